"""Where the records that ship with Veilbench are."""

from collections.abc import Sequence
from pathlib import Path

from veilbench.core.record import SCORING, Record
from veilbench.io import store

BOARDS = Path(__file__).parent / "results"
# Apart, since these hold more settings than may enter a board, and the papers' weaker attacker.
REPRODUCTION = Path(__file__).parent / "papers/results"


def published_records() -> list[Record]:
    """From both folders: a paper's cell that is also on a board is published once, there."""
    return [record for folder in (BOARDS, REPRODUCTION) for record in store.load_all(folder)[0]]


def for_the_papers(records: Sequence[Record]) -> list[Record]:
    """Boards and papers may be renewed apart, and no claim may rest on two versions."""
    newest = max((each.scoring for each in records if each.protocol == "paper"), default=SCORING)
    return [each for each in records if each.scoring == newest]
