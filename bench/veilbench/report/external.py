"""How vectors that were made outside are marked, wherever they are shown."""

from collections.abc import Iterable

from veilbench.core.record import DefenseInfo, Record
from veilbench.core.warnings import WarningKind

MARK = "(outside)"
MADE_OUTSIDE = (
    f"{MARK} marks vectors that were made outside Veilbench. Nothing shows that their method "
    "never saw the test rows' labels, or that one which came with a single draw has no noise."
)
DOUBTS = {
    WarningKind.LEAKED_LABELS: "labels have probably leaked into {}",
    WarningKind.UNSURE_MATCH: "the rows of {} may be out of order, which would hide any leak",
    WarningKind.WEAK_PROTOCOL: "the attackers had too few draws of {}",
}


def defense_title(defense: DefenseInfo) -> str:
    return f"{defense.name} {MARK}" if defense.made_outside else defense.name


def doubt(records: Iterable[Record]) -> str:
    """What must be said beside any verdict on these records, if anything."""
    found = (
        words.format(record.defense.name)
        for record in records
        for kind, words in DOUBTS.items()
        if record.defense.made_outside and kind in record.warning_kinds
    )
    return ", and ".join(dict.fromkeys(found))
