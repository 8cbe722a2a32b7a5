"""Where the records that ship with Veilbench are."""

from pathlib import Path

from veilbench.records import store
from veilbench.records.record import Record

BOARDS = Path(__file__).parent / "results"
# Apart, since these hold more settings than may enter a board, and the papers' weaker attacker.
REPRODUCTION = Path(__file__).parent / "papers/results"


def published_records() -> list[Record]:
    """From both folders: a paper's cell that is also on a board is published once, there."""
    return [record for folder in (BOARDS, REPRODUCTION) for record in store.load_all(folder)[0]]
