"""The JSON record of one run. docs/record-keys.md is generated from the docstrings here."""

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
    """The score on the test rows, as a mean over the folds."""
    low: float
    """The lower end of its 95% interval."""
    high: float
    """The upper end of its 95% interval."""


class Exposed(Estimate):
    """The AUC of one class or range against the rest. Its name is under the key `class`."""

    pooled: dict[int, Estimate] = {}
    """The same from exactly 5 and 20 rows of one person, by the number of rows."""

    @property
    def name(self) -> str:
        return str(getattr(self, "class", ""))


class Pairing(_Part):
    """The influence values of a score, from which paired intervals of differences are made."""

    STEP: ClassVar[float] = 1e-6

    sums: list[int]
    """The summed influence of each bucket of five or more people, in millionths."""
    by_fold: list[float]
    """The score in each fold."""
    units: int
    """The number of sampled people or rows outside the commonest class."""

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
    """What a ceiling rests on: ε, or else a sample of released rows."""

    epsilon: float | None = None
    """The ε of local differential privacy, if the ceiling comes from it."""
    rows: int = 0
    """The rows in the sample."""
    values: int = 0
    """The distinct released values among them."""
    any_class: float
    """The ceiling of the class that has the highest."""
    margin: float = Field(0.0, ge=0)
    """The part of the ceiling that allows for sampling error."""
    risk: float = Field(0.05, gt=0, lt=1)
    """The probability that each bound behind it is wrong."""


class AtRisk(_Part):
    """The people whose secret is guessed right with high confidence."""

    share: float
    """Their share of the people who were tested."""
    people: int
    """Their number."""
    among: int
    """The number of people who were tested."""
    mostly: str = ""
    """The class that most of them are in, if it has a name."""
    boldest_right: float
    """The accuracy of the most confident tenth of the guesses."""
    boldest_blindly: float
    """That accuracy without the data."""


@dataclass(frozen=True)
class RowRisks:
    """Rows of the dataset, and the risk of each. It has no part in whether records are equal."""

    rows: Any = field(default=(), compare=False)
    risks: Any = field(default=(), compare=False)


class WholePerson(Estimate):
    """The strongest attack on all of a person's rows together. Each person counts once."""

    chance: float
    """The score of guessing."""
    rows: int
    """The mean number of rows that the attacker had of each test person."""
    attack: str
    """The attack that was chosen most often."""
    by_attack: dict[str, float] = {}
    """The score of each attack."""
    validation: Estimate | None = None
    """The same score on validation people."""
    pairing: dict[str, Pairing] = Field(default_factory=dict)
    """Its influence values."""
    most_exposed: Exposed | None = None
    """The class that is easiest to tell from the rest."""
    also: dict[str, float] = {}
    """Further metrics, such as `top-1`, the share of right first guesses."""
    ceiling: float | None = None
    """What no attacker of a bag can exceed, on average over the draws of the release. It is null
    where nothing is proved."""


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
    """An attack on something that a file shows beside its features, such as the order of rows."""

    chance: float
    """The score of guessing."""
    columns: list[str] = []
    """The file's columns that it read, if it is about columns."""
    most_exposed: Exposed | None = None
    """The class that is easiest to tell from the rest."""
    whole_person: WholePerson | None = None
    """The same attack on all of a person's rows."""


class _Detailed(Estimate, _Sparse):
    validation: Estimate | None = None
    """The same score on the validation rows. Choose settings by this one."""
    pairing: dict[str, Pairing] = Field(default_factory=dict)
    """The influence values for `test`, `validation` and `guessed`. It is empty with few people, and
    before scoring version 2."""
    chosen: list[str] = []
    """The model that the validation rows chose in each fold."""
    also: dict[str, float] = {}
    """Further metrics without an interval, such as `accuracy`, `balanced_accuracy`, `tpr@1%fpr`,
    `macro_f1`, `top-1` and `top-5`."""
    guessed: Estimate | None = None
    """The attacker's accuracy or micro F1, from which Coavoux et al. take their privacy."""
    most_exposed: Exposed | None = None
    """The class, or the range of a number, that is easiest to tell from the rest."""
    pooled: dict[int, Estimate] = {}
    """The score from exactly 5 and 20 rows of one person, by the number of rows."""
    whole_person: WholePerson | None = None
    """The strongest attack on all of a person's rows. It is absent where people have one row."""
    top_k: list[float] = []
    """The share of people who are named within 1, 2, 3 and more guesses."""
    parts: dict[str, Estimate] = Field(default_factory=dict)
    """The same metric on a part of the answers, such as the names among the words."""
    at_risk: AtRisk | None = None
    """The people whose secret is guessed with high confidence."""
    # These two describe single people, so they are never stored.
    row_risks: InstanceOf[RowRisks] = Field(RowRisks(), exclude=True, repr=False)
    examples: list[tuple[str, str]] = Field(default_factory=list, exclude=True, repr=False)


class Measured(_Detailed):
    """A score averaged over the folds, with the model that was chosen most often."""

    model: str = ""
    """The model that was chosen most often."""
    by_model: dict[str, float] = {}
    """The score of each model."""


class _Scored(_Detailed):
    goal: str = ""
    """The kind of task or secret. It is empty for a task in an old record."""
    metric: str
    """`auc`, `accuracy`, `map@5`, `word-f1`, `recall@10` or `ndcg@10`."""
    chance: float
    """The score of guessing by how common each class is."""
    unseen: bool = False
    """Whether the defense was not told of it."""
    baselines: dict[str, Measured]
    """The scores to compare with, such as `undefended`, `label_only` and `context`."""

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
    """The task model that was chosen most often."""
    by_model: dict[str, float] = {}
    """The score of each task model."""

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
    """The score of an attacker who sees nothing but the task's true label."""
    attack: str
    """The attacker that was chosen most often."""
    by_attack: dict[str, float]
    """The score of each attacker. Validation rows choose one, so `value` need not be the
    highest."""
    own_adversary: float | None = None
    """The score of the adversary that the defense trained against."""
    own_adversary_estimate: Estimate | None = None
    """That score with its interval."""
    ceiling: float | None = None
    """The score that no attacker of one row can exceed, with 95% confidence."""
    proof: Proof | None = None
    """What the ceiling rests on."""
    no_ceiling: str | None = None
    """Why there is no ceiling, as a code such as `many-values`."""
    side_channels: dict[str, SideChannel] = Field(default_factory=dict)
    """For an audited file, the score of each side channel by its name."""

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
    """The number of unprotected rows or people that each is matched among."""
    validation: float | None = None
    """The same share on the validation rows."""
    attack: str = ""
    """The attack that was chosen most often."""
    by_attack: dict[str, float] = {}
    """The score of each attack."""
    whole_person: "Linked | None" = None
    """The same for people, each matched by all their rows together."""

    @property
    def chance(self) -> float:
        return 1 / self.candidates


class Sharing(_Part):
    """The groups of two or more people who all have the same value of a secret."""

    groups: int
    """The number of such groups."""
    people: int
    """The number of people in them."""


class Groups(_Part):
    """The groups of people who have equal values in some columns."""

    columns: list[str]
    """The columns that are compared."""
    rows: int
    """The number of rows."""
    people: int
    """The number of people."""
    unique: float
    """The share of people who are alone in their group."""
    unique_people: int
    """Their number."""
    unique_together: int
    """That number, with those who stand out only when their rows are taken together."""
    smallest_group: int
    """The number of people in the smallest group."""
    without_id: int | None = None
    """The rows that have no person id. It is null where no column names the people."""
    sharing: dict[str, Sharing] = {}
    """For each secret, the groups whose people all have the same value of it."""


class LinkedBack(_Part):
    """What an outsider who knows the columns of `--known` finds in a protected file."""

    value: float
    """The share of rows that are found."""
    singled_out: float
    """The share of people who are unique on those columns, and are found with no tie."""
    candidates: int
    """The number of rows that each is sought among."""


class Exposure(Groups):
    """Who can be singled out by the known columns, or else by those that a file shows."""

    written: Groups | None = None
    """The groups in the columns that `protect` writes."""
    linked: LinkedBack | None = None
    """The attack that links the written rows back to the known columns."""
    has_other_values: bool = False
    """Whether the file holds released values beside the columns of `written`."""

    @property
    def singled_out(self) -> float:
        """The share of people who stand out in the shared file, by one row or by all of theirs."""
        if not (self.written or self.linked):
            return self.unique_together / self.people
        alone = self.written.unique_together / self.written.people if self.written else 0
        return max(alone, self.linked.singled_out if self.linked else 0)


class ColumnEffect(_Part):
    """What a column tells of a secret, from 0 at chance to 1."""

    column: str
    """The column's name."""
    effect: float
    """The larger of `alone` and `together`."""
    alone: float
    """What it tells by itself."""
    together: float
    """What a model of all the columns loses without it."""


class Left(_Part):
    """The scores on the first fold after the columns that leak most are dropped."""

    dropped: int
    """The number of columns that are dropped."""
    leak: Estimate
    """The attacker's score on the other columns."""
    leaks: bool
    """Whether a leak is still found."""
    utility: dict[str, Estimate]
    """The score of each task on the other columns."""


class Tried(_Part):
    """A setting that `--defense auto` tried, as it did on the validation rows."""

    defense: str
    """The defense's name."""
    settings: str
    """Its settings, as text."""
    values: dict[str, Any] = {}
    """The same settings as data. Old records lack them."""
    kept: float
    """The utility kept."""
    useful: bool
    """Whether it keeps enough utility to be released."""
    scores: dict[str, float]
    """The score for each limit."""
    excess: float
    """How far the worst of those scores is over its limit."""
    within: bool
    """Whether all the scores are within their limits."""
    safely: bool
    """Whether their intervals, or its ceilings, are within them too."""
    proved: bool
    """Whether its ceilings are within them."""
    chosen: bool = False
    """Whether this setting was chosen."""


Result = Literal["pass", "fail", "inconclusive"]


class GateFinding(_Part):
    """One check behind a verdict. The figures are null where nothing was measured."""

    result: Result
    """`pass`, `fail` or `inconclusive`."""
    name: str
    """The secret, `unique` or `link`. It is empty where the check is about the whole file."""
    kind: str
    """What was checked, such as one row, a whole person or a side channel."""
    text: str
    """The check in words, which may change between releases."""
    audit: str = ""
    """Which audit of `bench protect` made it."""
    limit: float | None = None
    """The limit that applies."""
    value: float | None = None
    """The score."""
    low: float | None = None
    """The lower end of its 95% interval."""
    high: float | None = None
    """The upper end of its 95% interval."""
    more_people: int | None = None
    """About how many more people would settle an inconclusive score."""


class Verdict(_Part):
    """The decision of `--fail-above`."""

    result: Result
    """`pass`, `fail` or `inconclusive`: the worst result among the findings."""
    findings: list[GateFinding]
    """Every check that was made."""
    not_examined: list[str] = []
    """The file's columns that `--features` left out. They must not be shared."""

    @property
    def reasons(self) -> list[GateFinding]:
        """The findings that keep the file from passing."""
        return [each for each in self.findings if each.result != "pass"]


class DatasetInfo(_Part):
    """The data that was scored."""

    name: str
    """The name of the dataset or the file."""
    rows: int
    """The number of rows."""
    people: int
    """The number of people."""
    simulated: bool
    """Whether the rows are made up."""
    sha256: str
    """A hash of the rows and their labels."""
    inputs: str = "table"
    """The kind of input: `table`, `text`, `events` or `signal`."""
    settings: dict[str, Any] = {}
    """The dataset's settings that differ from their defaults."""
    context: str | None = None
    """What every model is given beside the release, such as a video's id."""
    dropped: dict[str, int] = {}
    """The number of rows that were left out, by the reason."""


class Attention(_Part):
    """The mean attention weights of the encoder `lstm-attention`."""

    by_position: list[float]
    """The mean weight at each position of a sequence."""
    rows: list[int]
    """The number of rows that reach each position."""
    by_tenth: list[float]
    """The mean weight in each tenth of a sequence."""


class Configured(_Part):
    name: str
    """Its name."""
    settings: dict[str, Any] = {}
    """Its settings."""


class EncoderInfo(Configured):
    """The encoder that turned the inputs into vectors."""

    revision: str | None = None
    """The commit of a Hugging Face model. A record may lack it, so boards do not compare it."""


class DefenseInfo(Configured):
    """The defense that was scored."""

    version: int = 1
    """Raised when a built-in defense changes. A plug-in's is always 1."""
    source_sha256: str | None = None
    """The hash of a plug-in's files."""
    guarantee: str | None = None
    """What is proved about the release, in words."""
    found: dict[str, float] = {}
    """What the defense found in its rows, as a mean over the folds."""
    depends_on_luck: bool = False
    """Whether another seed can give quite another release."""
    made_outside: bool = False
    """Whether its vectors came from `bench score`, so that nothing shows how they were made."""
    our_change: str | None = None
    """What its settings add to the method of its paper."""


class Record(_Sparse):
    """The result of one run. It is built once, and cannot be changed."""

    format: int = FORMAT
    """The version of this layout."""
    scoring: int = 1
    """The scoring version. Scores compare only within one."""
    status: Literal["ok", "failed"]
    """`ok`, or `failed` if the run gave no scores."""
    error: str | None = None
    """Why it failed."""
    protocol: Protocol
    """`strict`, or `paper` for the papers' weaker attack."""
    spec: Annotated[Spec, Field(discriminator="action")] | None = None
    """What was asked for. Its `action` is `run`, `score`, `audit` or `protect`, and its other keys
    are that command's options. It is null only in an old record of an audit or a protect."""
    command: str
    """The command line, as it is printed from `spec`."""
    dataset: DatasetInfo
    """The data."""
    encoder: EncoderInfo
    """The encoder."""
    defense: DefenseInfo
    """The defense."""
    attacks: list[str]
    """The attackers that were chosen with `--attack`."""
    folds: int
    """The number of folds."""
    seed: int
    """The seed."""
    utility: dict[str, Utility]
    """The score of each task, by its name."""
    leakage: dict[str, Leakage]
    """The attackers' score on each secret, by its name."""
    link: Linked | None = None
    """How well released rows are matched to their unprotected sources."""
    verdict: Verdict | None = None
    """The decision on a user's file. It is absent without `--fail-above`."""
    features: list[str] = []
    """The features of a user's file."""
    not_examined: list[str] = []
    """The columns of that file that were not examined."""
    tried: list[Tried] = []
    """The settings that `--defense auto` tried."""
    exposure: Exposure | None = None
    """Who can be singled out in a user's file."""
    columns: dict[str, list[ColumnEffect]] = Field(default_factory=dict)
    """From `--explain`: for each secret, what each column tells of it."""
    dropping: dict[str, list[Left]] = Field(default_factory=dict)
    """From `--explain`: for each secret, what is left as columns are dropped."""
    attention: Attention | None = None
    """The mean weights of `lstm-attention`."""
    notes: list[str] = []
    """Remarks on the data and the run."""
    warnings: list[str] = []
    """Warnings in words, which may change between releases."""
    warning_kinds: list[str] = []
    """The kind of each warning, which does not change."""
    seconds: dict[str, float]
    """The time that each stage took, and the `total`."""
    key: str
    """A hash of everything that can change the scores."""
    code_sha256: str
    """A hash of the scoring version, the built-in defense's version and any plug-in's files."""
    device: str
    """Where networks were trained."""
    versions: dict[str, str]
    """The versions of the libraries."""
    created: str
    """When the record was made."""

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

    description: str = ""
    """What the defense releases, in words."""
    rows: int
    """The number of rows that are written."""
    input_rows: int
    """The number of rows of the input."""
    released_columns: int
    """The number of columns that stand for the features."""
    kept: list[str] = []
    """The columns that are copied unchanged."""
    pseudonyms: bool = False
    """Whether the rows are grouped under pseudonyms."""
    shuffled: bool = False
    """Whether the rows are shuffled."""
    any_share: float | None = None
    """The share of the released cells that say "any". It is null unless they are ranges and
    sets."""


class ProtectRecord(Record):
    """The record of `bench protect`, which has these keys beside those of any record.

    Its own scores are those of the defense on new rows.
    """

    fitted_rows: Record | None = None
    """The audit of the rows as they are written."""
    unseen_rows: Record | None = None
    """The audit of the rows that `--prove` held out of the fit."""
    file_is_proved: bool = False
    """Whether the ceilings cover the written file."""
    contents: Contents | None = None
    """What the protected file holds. It is null if no defense was found."""


def warning_keys(warnings: Sequence[RunWarning]) -> dict[str, Any]:
    """Returns the two keys under which a record stores these warnings."""
    return {
        "warnings": [each.text for each in warnings],
        "warning_kinds": [each.kind for each in warnings],
    }
