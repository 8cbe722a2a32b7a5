"""The warnings that a record can hold. Each has a kind, so that no code reads its wording."""

from enum import StrEnum
from typing import NamedTuple


class WarningKind(StrEnum):
    """The kinds of warning, which docs/records.md explains. Records store these values."""

    OTHER_COPY = "other-copy"
    PARTLY_READ = "partly-read"
    UNSURE_MATCH = "unsure-match"
    COPY = "copy"
    SUSPECT_COLUMN = "suspect-column"
    TELLING_SPELLING = "telling-spelling"
    SHARED_SETTING = "shared-setting"
    MISSING_ATTACKER = "missing-attacker"
    WEAK_PROTOCOL = "weak-protocol"
    BELOW_CHANCE = "below-chance"
    NOTHING_TO_DEFEND = "nothing-to-defend"
    OWN_ADVERSARY = "own-adversary"
    RECOGNISED = "recognised"
    NO_UTILITY = "no-utility"
    LIMITED_GUARANTEE = "limited-guarantee"
    DISCLOSED = "disclosed"
    FEW_SCORED = "few-scored"
    TOO_FEW_ROWS = "too-few-rows"
    LEAKED_LABELS = "leaked-labels"
    UNNAMED_PERSON = "unnamed-person"

    def __call__(self, text: str) -> "RunWarning":
        """Returns a warning of this kind."""
        return RunWarning(self.value, text)


class RunWarning(NamedTuple):
    kind: str
    text: str
