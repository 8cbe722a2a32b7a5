"""A release that cuts the space of rows into boxes, and gives away only a row's box."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from veilbench.stats.arrays import Bools, Floats, Ints, Rng


@dataclass(frozen=True)
class Axes:
    """A number is an axis, on which a gap comes first. So are a column's categories together."""

    # For each column of values: its axis, or −1; and its category's place from 1, or else 0.
    axis: Ints
    place: Ints

    def __call__(self, values: Floats) -> Floats:
        placed = np.zeros((len(values), int(self.axis.max()) + 1))
        for column in np.flatnonzero(self.axis >= 0):
            own, place = values[:, column], self.place[column]
            placed[:, self.axis[column]] += (
                place * (own == 1) if place else np.where(np.isnan(own), -np.inf, own)
            )
        return placed


@dataclass(frozen=True)
class Partition:
    """Gives the mean of the fitted rows in a row's box."""

    axes: Axes
    # By node. One with a `cut` of −1 is a box, and `child` is then its row of `means`. Others send
    # a row to `child`, or to the node after it if the row is above the `threshold` on that axis.
    cut: Ints
    threshold: Floats
    child: Ints
    means: Floats
    has_gaps: Bools

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.means[self.boxes(values)]

    def boxes(self, values: Floats) -> Ints:
        placed, node = self.axes(values), np.zeros(len(values), np.int64)
        while len(rows := np.flatnonzero(self.cut[node] >= 0)):
            at = node[rows]
            node[rows] = self.child[at] + (placed[rows, self.cut[at]] > self.threshold[at])
        return self.child[node]

    def ends(self, axis: int) -> Iterator[tuple[int, float | None, float]]:
        """Each box, with the value that its rows are over, if any, and the one they are up to."""
        waiting: list[tuple[int, float | None, float]] = [(0, None, np.inf)]
        while waiting:
            node, low, high = waiting.pop()
            child, threshold = int(self.child[node]), float(self.threshold[node])
            if self.cut[node] < 0:
                yield child, low, high
            elif self.cut[node] == axis:
                waiting += [(child, low, threshold), (child + 1, threshold, high)]
            else:
                waiting += [(child, low, high), (child + 1, low, high)]
