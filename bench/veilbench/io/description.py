"""A table's description: a TOML file that names its files and gives each column a role."""

import itertools
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import format_value
from veilbench.io.parsing import folded
from veilbench.io.text import parsed_toml

FORMAT = 1
MOST_CHARACTERS = 1_000_000
_MISPLACED = "belongs above the first [table] of the file"


def _as_text(given: object) -> object:
    """A column may go by its number, and a cell's value may be a number or a truth value."""
    return format_value(given) if isinstance(given, int | float) else given


def _as_list(given: object) -> object:
    return given if isinstance(given, list) else [given]


def _as_rules(given: object) -> object:
    """A name alone is a column that is taken as it stands."""
    if isinstance(given, dict):
        for name, rule in given.items():
            # TOML puts a line that is added at the end of the file into its last table.
            if Description.key_of(name) in Description.model_fields and not isinstance(rule, dict):
                raise ValueError(
                    f"{name} {_MISPLACED}. For a label, write {name} = {{column = ...}}"
                )
        return {n: e if isinstance(e, dict) else {"column": e} for n, e in given.items()}
    names = list(map(_as_text, given if isinstance(given, list) else [given]))
    if not all(isinstance(name, str) for name in names):
        raise ValueError("it should be a list of columns, or a table such as [secrets.NAME]")
    return {name: {} for name in names}


def _as_conditions(given: object) -> object:
    if not isinstance(given, dict):
        return given
    return {name: e if isinstance(e, dict) else {"is": e} for name, e in given.items()}


def _by_column(given: object) -> object:
    return given if isinstance(given, dict) else {"": given}


Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$"), BeforeValidator(_as_text)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Values = Annotated[list[Text], BeforeValidator(_as_list)]
Number = Annotated[float, Field(strict=True)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # Other names for keys, which people are as likely to type.
    spellings: ClassVar[dict[str, str]] = {}

    @classmethod
    def key_of(cls, typed: str) -> str:
        return cls.spellings.get(folded(typed), folded(typed))

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys, found = [each.alias or name for name, each in cls.model_fields.items()], {}
        for typed, value in given.items():
            key = cls.key_of(typed)
            if key not in keys and key in Description.model_fields:
                raise ValueError(f"{typed} {_MISPLACED}")
            if key not in keys:
                raise unknown("key", typed, keys)
            if key in found:
                raise ValueError(f"{key} is given twice")
            found[key] = value
        return found


class Condition(_Table):
    """A cell meets it by passing every test that is given."""

    among: Values = Field([], alias="is")
    is_not: Values = []
    over: Number | None = None
    at_least: Number | None = None
    under: Number | None = None
    at_most: Number | None = None

    @property
    def limits(self) -> dict[str, float]:
        every = {key: getattr(self, key) for key in ("over", "at_least", "under", "at_most")}
        return {key: limit for key, limit in every.items() if limit is not None}

    @property
    def wording(self) -> str:
        """Empty if it has no test."""
        parts = [" or ".join(self.among), " and ".join(f"not {each}" for each in self.is_not)]
        parts += [f"{key.replace('_', ' ')} {format_value(n)}" for key, n in self.limits.items()]
        return " and ".join(filter(None, parts))


class Label(Condition):
    """A column as it stands, cut at `cuts`, or whether any of its columns meets the condition."""

    spellings = {"columns": "column"}

    column: Names = []
    cuts: Annotated[list[Number], BeforeValidator(_as_list)] = []
    if_missing: StrictBool | None = None

    @property
    def is_plain(self) -> bool:
        return not (self.cuts or self.wording)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.cuts and self.wording:
            raise ValueError("give `cuts` or a test such as `over`, not both")
        if any(low >= high for low, high in itertools.pairwise(self.cuts)):
            raise ValueError("the cuts should rise")
        if (len(self.column) > 1 or self.if_missing is not None) and not self.wording:
            needing = "several columns need" if len(self.column) > 1 else "`if_missing` needs"
            raise ValueError(f"{needing} a test, such as `is` or `over`")
        return self


class PublicCopy(_Table):
    sha256: str
    urls: Names


Labels = Annotated[dict[Name, Label], BeforeValidator(_as_rules)]


class Description(_Table):
    """docs/datasets.md says what each key means."""

    spellings = {
        "file": "files",
        "task": "tasks",
        "secret": "secrets",
        "origin": "credit",
    }

    format: Literal[1] = 1
    summary: str = "A table of your own."
    credit: str = "Not stated."
    terms: str = "Not stated."
    source: Name | None = None
    files: Annotated[Names, Field(min_length=1)]
    encoding: str | None = None
    sheet: Name | None = None
    rows: int | None = None
    columns: Names = []
    # The marks of every column are under the empty name.
    missing: Annotated[dict[str, Values], BeforeValidator(_by_column)] = {}
    where: Annotated[dict[Name, Condition], BeforeValidator(_as_conditions)] = {}
    tasks: Labels = {}
    secrets: Annotated[Labels, Field(min_length=1)]
    person: Name | None = None
    features: Annotated[Names, Field(min_length=1)] | None = None
    drop: Names = []
    categories: Names = []
    text: Name | None = None
    bins: int = 4
    download: dict[str, PublicCopy] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.features and self.drop:
            raise ValueError("give `features` or `drop`, not both")
        if self.text and self.drop:
            raise ValueError(
                "beside `text`, only named `features` count. Name them, without `drop`"
            )
        named = {"tasks and secrets": [*self.tasks, *self.secrets], "columns": self.columns}
        for what, names in named.items():
            for name, times in Counter(map(folded, names)).most_common(1):
                if times > 1:
                    raise ValueError(f"{name} is named twice among the {what}")
        for name in (name for name, test in self.where.items() if not test.wording):
            raise ValueError(f"where.{name} needs a test, such as `is` or `over`")
        return self

    @property
    def labels(self) -> dict[str, Label]:
        """The tasks and the secrets, each with its columns filled in."""
        return {
            name: label.model_copy(update={"column": label.column or [name]})
            for name, label in (self.tasks | self.secrets).items()
        }

    @property
    def needed(self) -> list[str]:
        """The columns that every file must have."""
        sources = [name for label in self.labels.values() for name in label.column]
        others = filter(None, (self.person, self.text, *self.where, *(self.features or ())))
        return list(dict.fromkeys([*sources, *others]))


def parse_description(text: str, path: Path) -> Description:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{path} is over the limit of {MOST_CHARACTERS:,} characters.")
    content = parsed_toml(text, path)
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise InputError(f"{path} has format {version}; upgrade Veilbench to read it.")
    try:
        return Description.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
    place = ".".join(part for part in problem["loc"] if part and isinstance(part, str))
    if problem["type"] in ("missing", "too_short", "string_pattern_mismatch"):
        raise InputError(f"{path} needs a value for {place}.")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    raise InputError(f"{path}{', in ' * bool(place)}{place}: {reason.rstrip('.')}.")
