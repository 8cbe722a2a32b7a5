"""The JSON record of one run. docs/records.md describes each key."""

import json
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import zip_longest
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from veilbench.core.migration import migrated
from veilbench.core.spec import RunSpec, Spec
from veilbench.core.warnings import RunWarning

FORMAT = 1
# The version of the protocol, the encoders and the built-in attackers. Raise it when a change to
# them moves a score: tests/test_known_scores.py fails until then.
SCORING = 5

Protocol = Literal["strict", "paper"]


class _Part(BaseModel):
    # Keys added by a later release are kept, so that adding one needs no new format.
    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)


class _Sparse(_Part):
    """Leaves the keys in `ABSENT` out of its JSON while they are None."""

    ABSENT: ClassVar[tuple[str, ...]] = ("whole_person", "verdict")

    @model_serializer(mode="wrap")
    def _without_absent(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        content: dict[str, Any] = dump(self)
        for key in self.ABSENT:
            if key in content and content[key] is None:
                del content[key]
        return content


class Estimate(_Part):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class Exposed(Estimate):
    """The AUC of one class or range against the rest. Its name is under the key `class`."""

    pooled: dict[int, Estimate] = {}

    @property
    def name(self) -> str:
        return str(getattr(self, "class", ""))


class Pairing(_Part):
    """The influence values of a score, from which paired intervals of differences are made."""

    STEP: ClassVar[float] = 1e-6

    # The summed influence of each bucket of five or more people, in multiples of STEP.
    sums: list[int]
    by_fold: list[float]
    # The sampled units outside the commonest class.
    units: int

    @field_validator("sums")
    @classmethod
    def _can_be_halved(cls, sums: list[int]) -> list[int]:
        if len(sums) < 2 or len(sums).bit_count() > 1:
            raise ValueError("the count of buckets must be a power of two")
        return sums


class NoCeiling(StrEnum):
    """Why nothing is proved. The values are stored, and must not change."""

    MANY_VALUES = "many-values"
    TEXT = "text"
    NO_METHOD = "no-method"
    MIXES_ROWS = "mixes-rows"
    FITTED_ROWS = "fitted-rows"
    BALANCED = "balanced"
    UNEXAMINED = "unexamined"
    NOT_KEPT_OUT = "not-kept-out"
    MADE_OUTSIDE = "made-outside"


class Proof(_Part):
    """The basis of a ceiling: ε, or else a sample of `rows` with this many distinct `values`."""

    epsilon: float | None = None
    rows: int = 0
    values: int = 0
    # The ceiling of the class that has the highest.
    any_class: float
    # The part of the ceiling that allows for sampling error, and the probability that each bound
    # behind it is wrong.
    margin: float = Field(0.0, ge=0)
    risk: float = Field(0.05, gt=0, lt=1)


class AtRisk(_Part):
    """The people whose secret is guessed right with high confidence, `among` those tested."""

    share: float
    people: int
    among: int
    # The class that most of them are in, if it has a name.
    mostly: str = ""
    # The accuracy of the most confident tenth of the guesses, and what it is without the data.
    boldest_right: float
    boldest_blindly: float


@dataclass(frozen=True)
class RowRisks:
    """Rows of the dataset, and the risk of each. It has no part in whether records are equal."""

    rows: Any = field(default=(), compare=False)
    risks: Any = field(default=(), compare=False)


class WholePerson(Estimate):
    """The strongest attack on all of a person's rows together. Each person counts once."""

    chance: float
    # The mean number of rows that the attacker had of each test person.
    rows: int
    attack: str
    by_attack: dict[str, float] = {}
    validation: Estimate | None = None
    pairing: dict[str, Pairing] = Field(default_factory=dict)
    most_exposed: Exposed | None = None
    also: dict[str, float] = {}
    # What no attacker of a bag can exceed, on average over the draws of the release.
    ceiling: float | None = None


class SideChannelKind(StrEnum):
    """What a recipient gets beside the features. The values are stored, and must not change."""

    TASK_COLUMNS = "task_columns"
    PERSON_ID = "person_id"
    ROW_INDEX = "row_index"
    OTHER_COLUMNS = "other_columns"
    READINGS = "readings"
    FILE_NAMES = "file_names"
    ROW_ORDER = "row_order"
    ROW_COUNT = "row_count"
    UNLABELLED_ROWS = "unlabelled_rows"
    RARE_CLASSES = "rare_classes"
    WHICH_RARE_CLASS = "which_rare_class"
    SPELLING = "spelling"
    MISSING_SECRET = "missing_secret"
    WHOLE_FILE = "whole_file"


class SideChannel(Estimate, _Sparse):
    """An attack on one side channel of a file. docs/audit-table.md describes each."""

    chance: float
    # The file's columns that it read, if it is about columns.
    columns: list[str] = []
    most_exposed: Exposed | None = None
    whole_person: WholePerson | None = None


class _Detailed(Estimate, _Sparse):
    validation: Estimate | None = None
    # For the `test` and the `validation` rows, and for `guessed`. Empty before scoring version 2,
    # or with few people.
    pairing: dict[str, Pairing] = Field(default_factory=dict)
    chosen: list[str] = []
    also: dict[str, float] = {}
    # The attacker's accuracy or micro F1, from which Coavoux et al. take their privacy.
    guessed: Estimate | None = None
    most_exposed: Exposed | None = None
    pooled: dict[int, Estimate] = {}
    whole_person: WholePerson | None = None
    top_k: list[float] = []
    # The same metric on a part of the answers, such as the names among the words.
    parts: dict[str, Estimate] = Field(default_factory=dict)
    at_risk: AtRisk | None = None
    # These two describe single people, so they are never stored.
    row_risks: InstanceOf[RowRisks] = Field(RowRisks(), exclude=True, repr=False)
    examples: list[tuple[str, str]] = Field(default_factory=list, exclude=True, repr=False)


class Measured(_Detailed):
    """A score averaged over the folds, with the model that was chosen most often."""

    model: str = ""
    by_model: dict[str, float] = {}


class _Scored(_Detailed):
    # The kind of target, which is its class's `title`. It is empty for a task in an old record.
    goal: str = ""
    metric: str
    chance: float
    unseen: bool = False
    baselines: dict[str, Measured]

    @field_validator("baselines", mode="wrap")
    @classmethod
    def _shared(
        cls, content: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        """Validates equal baselines once, among the records that have one dict as their context.

        Baselines are most of a record, and all the records of a board have the same ones.
        """
        if info.context is None:
            return validate(content)
        try:
            key = content["undefended"]["value"], content["undefended"]["low"]
            seen, baselines = info.context.get(key, (None, None))
        except (KeyError, TypeError):
            return validate(content)
        if seen != content:
            baselines = validate(content)
            info.context[key] = content, baselines
        return baselines

    @property
    def undefended(self) -> Measured:
        return self.baselines["undefended"]

    def model_post_init(self, context: object) -> None:
        if "undefended" not in self.baselines:
            raise ValueError("the undefended baseline is missing")


class Utility(_Scored):
    """How well a release serves one task, beside its baselines."""

    model: str = ""
    by_model: dict[str, float] = {}

    @property
    def floor(self) -> float:
        """The score that can be reached without the release."""
        context = self.baselines.get("context")
        return max(self.chance, context.value) if context else self.chance

    @property
    def kept(self) -> float | None:
        """Utility above the floor, as a share of the undefended. None when that has none."""
        if self.undefended.low <= self.floor:
            return None
        return (self.value - self.floor) / (self.undefended.value - self.floor)


class Leakage(_Scored):
    """How well the strongest attacker finds one secret, beside its baselines and ceiling."""

    label_only: float
    attack: str
    by_attack: dict[str, float]
    own_adversary: float | None = None
    own_adversary_estimate: Estimate | None = None
    ceiling: float | None = None
    proof: Proof | None = None
    no_ceiling: str | None = None
    # For an audited file: the score of each side channel, by its `SideChannelKind`.
    side_channels: dict[str, SideChannel] = Field(default_factory=dict)

    def with_ceiling_of(self, other: "Leakage") -> Self:
        keys = {"ceiling": other.ceiling, "proof": other.proof, "no_ceiling": other.no_ceiling}
        return self.model_copy(update=keys)

    def without_ceiling(self, reason: NoCeiling) -> Self:
        return self.model_copy(update={"ceiling": None, "proof": None, "no_ceiling": reason.value})

    def ceiling_among(self, tries: int) -> float | None:
        """Returns the ceiling, raised so that it holds for the best of `tries` records."""
        if self.ceiling is None or self.proof is None:
            return self.ceiling
        growth = math.sqrt(1 - math.log(tries) / math.log(self.proof.risk)) - 1
        return min(self.ceiling + growth * self.proof.margin, 1.0)

    @property
    def floor(self) -> float:
        return max(self.chance, self.label_only)

    @property
    def outdone_by_own_adversary(self) -> bool:
        return self.own_adversary is not None and self.own_adversary > self.high

    @property
    def has_something_to_defend(self) -> bool:
        return self.undefended.low > self.floor

    @property
    def share(self) -> float | None:
        """Leakage above the floor, as a share of the undefended. None when that has no leak."""
        if not self.has_something_to_defend:
            return None
        return (self.value - self.floor) / (self.undefended.value - self.floor)


class Linked(Estimate, _Sparse):
    """The share of released rows that are matched to their own source, among the candidates."""

    candidates: int = Field(ge=1)
    validation: float | None = None
    attack: str = ""
    by_attack: dict[str, float] = {}
    # The same for people, each matched by all their rows together.
    whole_person: "Linked | None" = None

    @property
    def chance(self) -> float:
        return 1 / self.candidates


class Sharing(_Part):
    """The groups of two or more people who all have the same value of a secret."""

    groups: int
    people: int


class Groups(_Part):
    """The groups of people who are alike in `columns`. `unique` is the share who are alone."""

    columns: list[str]
    rows: int
    people: int
    unique: float
    unique_people: int
    # It also counts those who stand out only when their rows are taken together.
    unique_together: int
    smallest_group: int
    # The rows that have no person id. It is None where no column names the people.
    without_id: int | None = None
    sharing: dict[str, Sharing] = {}


class LinkedBack(_Part):
    """The share of rows that an outsider finds by the known columns, and the share of people who
    are unique on them and are found with no tie."""

    value: float
    singled_out: float
    candidates: int


class Exposure(Groups):
    """Who can be singled out by the known columns, or else by those that a file shows."""

    written: Groups | None = None
    linked: LinkedBack | None = None
    # Whether the file holds released values beside the columns of `written`.
    has_other_values: bool = False

    @property
    def singled_out(self) -> float:
        """The share of people who stand out in the shared file, by one row or by all of theirs."""
        if not (self.written or self.linked):
            return self.unique_together / self.people
        alone = self.written.unique_together / self.written.people if self.written else 0
        return max(alone, self.linked.singled_out if self.linked else 0)


class ColumnEffect(_Part):
    """What a column tells of a secret, from 0 at chance to 1. `effect` is the larger figure."""

    column: str
    effect: float
    alone: float
    together: float


class Left(_Part):
    """The scores on the first fold after this many of the worst columns are dropped."""

    dropped: int
    leak: Estimate
    leaks: bool
    utility: dict[str, Estimate]


class Tried(_Part):
    """A setting that `--defense auto` tried, as it did on the validation rows."""

    defense: str
    settings: str
    # The same settings as data. Old records lack them.
    values: dict[str, Any] = {}
    kept: float
    useful: bool
    # The score for each limit, and how far the worst of them is over its limit.
    scores: dict[str, float]
    excess: float
    within: bool
    # Whether its intervals, or its ceilings, are within them too.
    safely: bool
    proved: bool
    chosen: bool = False


Result = Literal["pass", "fail", "inconclusive"]


class GateFinding(_Part):
    """One thing that the gate judged. The figures are None where nothing was measured."""

    result: Result
    # The secret, `unique` or `link`. It is empty where the finding is about the whole file.
    name: str
    kind: str
    text: str
    # Which audit of `bench protect` found it.
    audit: str = ""
    limit: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    # About how many more people would settle an inconclusive score.
    more_people: int | None = None


class Verdict(_Part):
    """The decision of --fail-above: the worst result among its findings."""

    result: Result
    findings: list[GateFinding]
    # The file's columns that were left out by --features, and must not be shared.
    not_examined: list[str] = []

    @property
    def reasons(self) -> list[GateFinding]:
        """The findings that keep the file from passing."""
        return [each for each in self.findings if each.result != "pass"]


class DatasetInfo(_Part):
    name: str
    rows: int
    people: int
    simulated: bool
    sha256: str
    inputs: str = "table"
    # Only those that differ from the defaults.
    settings: dict[str, Any] = {}
    context: str | None = None
    dropped: dict[str, int] = {}


class Attention(_Part):
    """Mean weights: at each position, over the `rows` that reach it, and in each tenth of a row."""

    by_position: list[float]
    rows: list[int]
    by_tenth: list[float]


class Configured(_Part):
    name: str
    settings: dict[str, Any] = {}


class EncoderInfo(Configured):
    # The hub's commit. It is no part of `conditions`, since a record may lack it.
    revision: str | None = None


class DefenseInfo(Configured):
    # Raised when a built-in defense changes. A plug-in's is always 1.
    version: int = 1
    # The hash of a plug-in's files.
    source_sha256: str | None = None
    guarantee: str | None = None
    # What it found in its rows, as a mean over the folds.
    found: dict[str, float] = {}
    # Whether another seed can give quite another release.
    depends_on_luck: bool = False
    # Whether its vectors came from `bench score`, so that nothing shows how they were made.
    made_outside: bool = False
    # What its settings add to the method of its paper.
    our_change: str | None = None


class Record(_Sparse):
    """The result of one run. It is built once, and cannot be changed."""

    format: int = FORMAT
    scoring: int = 1
    status: Literal["ok", "failed"]
    error: str | None = None
    protocol: Protocol
    # None only in an old record whose command is no `bench run` or `bench score`.
    spec: Annotated[Spec, Field(discriminator="action")] | None = None
    command: str
    dataset: DatasetInfo
    encoder: EncoderInfo
    defense: DefenseInfo
    attacks: list[str]
    folds: int
    seed: int
    utility: dict[str, Utility]
    leakage: dict[str, Leakage]
    link: Linked | None = None
    # From here to `dropping`, the keys are for a user's own file.
    verdict: Verdict | None = None
    features: list[str] = []
    not_examined: list[str] = []
    tried: list[Tried] = []
    exposure: Exposure | None = None
    columns: dict[str, list[ColumnEffect]] = Field(default_factory=dict)
    dropping: dict[str, list[Left]] = Field(default_factory=dict)
    attention: Attention | None = None
    notes: list[str] = []
    warnings: list[str] = []
    warning_kinds: list[str] = []
    seconds: dict[str, float]
    # Changes with anything that can change the scores.
    key: str
    code_sha256: str
    device: str
    versions: dict[str, str]
    created: str

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, content: Any) -> Any:
        return migrated(content)

    @property
    def coded_warnings(self) -> list[RunWarning]:
        """Each warning with its kind."""
        pairs = zip_longest(self.warning_kinds[: len(self.warnings)], self.warnings, fillvalue="")
        return [RunWarning(kind, text) for kind, text in pairs]

    @property
    def general_attackers(self) -> tuple[str, ...]:
        """The attackers that met the undefended data, which excludes any aimed at one defense."""
        met = {name for leak in self.leakage.values() for name in leak.undefended.by_model}
        return tuple(sorted(met or self.attacks))

    @property
    def conditions_by_name(self) -> dict[str, Hashable]:
        return {
            "data": (self.dataset.name, self.dataset.sha256),
            "encoder": json.dumps(self.encoder.model_dump(exclude={"revision"}), sort_keys=True),
            "protocol": self.protocol,
            "folds": self.folds,
            "attackers": self.general_attackers,
            "tasks or secrets": (tuple(self.utility), tuple(self.leakage)),
        }

    @property
    def conditions(self) -> Hashable:
        """A value that is equal for records that can be compared, given an equal `scoring`."""
        return tuple(self.conditions_by_name.values())

    def was_set(self, key: str) -> bool:
        """Checks whether this setting of the defense was given, and not left at its default."""
        given = self.spec.settings if isinstance(self.spec, RunSpec) else {}
        return key in given or f"defense.{key}" in given

    def to_json(self) -> str:
        """Returns indented JSON, with each list of numbers on one line."""
        text = json.dumps(self.model_dump(mode="json"), indent=1)
        return re.sub(r"\[\n[-+\d\s.,e]*\]", lambda found: "".join(found[0].split()), text)


class Contents(_Part):
    """What the protected file holds, or would have held if the gate had passed."""

    # The first line of the defense's docstring.
    description: str = ""
    rows: int
    input_rows: int
    # The number of columns that stand for the features, and the columns that are copied.
    released_columns: int
    kept: list[str] = []
    pseudonyms: bool = False
    shuffled: bool = False
    # The share of the released cells that say "any". It is None unless they are ranges and sets.
    any_share: float | None = None


class ProtectRecord(Record):
    """The record of `bench protect`. Its own scores are those of the defense on new rows."""

    # The audits of the file as written, and of the rows that --prove held out of the fit.
    fitted_rows: Record | None = None
    unseen_rows: Record | None = None
    file_is_proved: bool = False
    contents: Contents | None = None


def warning_keys(warnings: Sequence[RunWarning]) -> dict[str, Any]:
    """Returns the two keys under which a record stores these warnings."""
    return {
        "warnings": [each.text for each in warnings],
        "warning_kinds": [each.kind for each in warnings],
    }
