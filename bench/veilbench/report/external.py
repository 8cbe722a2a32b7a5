"""Marks the records of `bench score`, whose vectors were made outside Veilbench."""

from collections.abc import Iterable

from veilbench.core.record import DefenseInfo, Record
from veilbench.core.warnings import WarningKind

MARK = "(outside)"
MADE_OUTSIDE = (
    f"{MARK} marks vectors that were made outside Veilbench. Nothing shows that their method "
    "never saw the test rows' labels, or that one which came with a single draw has no noise."
)
# The warnings that make the scores of external vectors unreliable. Each takes the method's name.
RELIABILITY_WARNINGS = {
    WarningKind.LEAKED_LABELS: "labels have probably leaked into {}",
    WarningKind.UNSURE_MATCH: "the rows of {} may be out of order, which would hide any leak",
    WarningKind.WEAK_PROTOCOL: "the attackers had too few draws of {}",
}


def defense_title(defense: DefenseInfo) -> str:
    if defense.our_change:
        return f"{defense.name} ({defense.our_change})"
    return f"{defense.name} {MARK}" if defense.made_outside else defense.name


def reliability_warning(records: Iterable[Record]) -> str:
    """Says why the scores of these records are unreliable, or returns an empty string.

    It must be shown beside any conclusion that is drawn from them.
    """
    reasons = []
    for record in records:
        for kind, reason in RELIABILITY_WARNINGS.items():
            if record.defense.made_outside and kind in record.warning_kinds:
                reasons.append(reason.format(record.defense.name))
    return ", and ".join(dict.fromkeys(reasons))
