"""Where an encoder's attention goes, averaged over test rows."""

from collections.abc import Sequence

import numpy as np

from veilbench.core.record import Attention
from veilbench.stats.arrays import Floats

MOST_POSITIONS = 30
# A mean over fewer people would describe single people.
LEAST_PEOPLE = 5
LEAST_ROWS = 20
PARTS = 10


def averaged(weights: Sequence[Floats], person: Sequence[int]) -> Attention | None:
    """Averages each row's weights, at the positions that enough rows and people reach."""
    longest: dict[int, int] = {}
    for row, someone in zip(weights, person, strict=True):
        longest[someone] = max(longest.get(someone, 0), len(row))
    if len(weights) < LEAST_ROWS or len(longest) < LEAST_PEOPLE:
        return None
    sums, rows, parts = np.zeros(MOST_POSITIONS), np.zeros(MOST_POSITIONS, int), np.zeros(PARTS)
    for row in weights:
        sums[: len(row)] += row[:MOST_POSITIONS]
        rows[: len(row)] += 1
        borders = np.linspace(0, len(row), PARTS + 1)
        parts += np.diff(np.interp(borders, np.arange(len(row) + 1), np.cumsum([0, *row])))
    reached = np.arange(MOST_POSITIONS) < sorted(longest.values())[-LEAST_PEOPLE]
    enough = reached & (rows >= LEAST_ROWS)
    return Attention(
        by_position=(sums[enough] / rows[enough]).round(4).tolist(),
        rows=rows[enough].tolist(),
        by_tenth=(parts / len(weights)).round(4).tolist(),
    )
