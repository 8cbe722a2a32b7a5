"""The JSON record of one cell. docs/records.md describes each key."""

import json
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT = 1

Protocol = Literal["strict", "paper"]
UNDERSTATES = (
    "The papers' protocol has one plain attacker, which misses a leak that is merely shrunk or "
    "disguised. A low score here is no sign of privacy."
)


class _Part(BaseModel):
    # Keys added by a later release are kept, so that adding one needs no new format.
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Estimate(_Part):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class _Detailed(Estimate):
    validation: Estimate | None = None
    chosen: list[str] = []
    also: dict[str, float] = {}
    # The attacker's accuracy or micro F1, from which Coavoux et al. take their privacy.
    guessed: Estimate | None = None
    pooled: dict[int, Estimate] = {}
    top_k: list[float] = []


class Measured(_Detailed):
    model: str = ""
    by_model: dict[str, float] = {}


class _Scored(_Detailed):
    metric: str
    chance: float
    unseen: bool = False
    baselines: dict[str, Measured]

    @property
    def undefended(self) -> Measured:
        return self.baselines["undefended"]

    def model_post_init(self, context: object) -> None:
        if "undefended" not in self.baselines:
            raise ValueError("the undefended baseline is missing")


class Utility(_Scored):
    model: str = ""
    by_model: dict[str, float] = {}

    @property
    def floor(self) -> float:
        """What can be had without the release."""
        context = self.baselines.get("context")
        return max(self.chance, context.value) if context else self.chance

    @property
    def kept(self) -> float | None:
        """Utility above the floor, as a share of the undefended. None when that has none."""
        if self.undefended.low <= self.floor:
            return None
        return (self.value - self.floor) / (self.undefended.value - self.floor)


class Leakage(_Scored):
    label_only: float
    attack: str
    by_attack: dict[str, float]
    own_adversary: float | None = None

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


class DatasetFacts(_Part):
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


class DefenseFacts(Configured):
    guarantee: str | None = None
    # What it found in its rows, as a mean over the folds.
    found: dict[str, float] = {}


class Record(_Part):
    format: int = FORMAT
    status: Literal["ok", "failed"]
    error: str | None = None
    protocol: Protocol
    command: str
    dataset: DatasetFacts
    encoder: Configured
    defense: DefenseFacts
    attacks: list[str]
    folds: int
    seed: int
    utility: dict[str, Utility]
    leakage: dict[str, Leakage]
    attention: Attention | None = None
    notes: list[str] = []
    warnings: list[str] = []
    seconds: dict[str, float]
    # Changes with anything that can change the scores.
    key: str
    code_sha256: str
    device: str
    versions: dict[str, str]
    created: str

    def to_json(self) -> str:
        """Indented, but with each list of numbers on one line."""
        text = json.dumps(self.model_dump(mode="json"), indent=1)
        return re.sub(r"\[\n[-+\d\s.,e]*\]", lambda found: "".join(found[0].split()), text)
