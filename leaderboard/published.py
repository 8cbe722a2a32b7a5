"""Where the records that ship with Veilbench are."""

from pathlib import Path

BOARDS = Path(__file__).parent / "results"
# Apart, since these hold more settings than may enter a board, and the papers' weaker attacker.
REPRODUCTION = Path(__file__).parent / "reproduction"
