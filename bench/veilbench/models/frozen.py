"""Fitted models as plain arrays, which can be saved and applied without PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from veilbench.core.inputs import Inputs, table_values
from veilbench.stats.arrays import Bools, Floats, Ints, Rng
from veilbench.stats.preprocessing import (
    MissingValues,
    PiecewiseLinearEncoding,
    RankTransform,
    Standardiser,
)

# The most bins over all columns. Bins help on narrow tables, and only add weights on wide ones.
MAX_TOTAL_BINS = 512


@dataclass(frozen=True)
class FrozenMlp:
    """Linear layers with ReLU between them."""

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def __call__(self, values: Floats) -> Floats:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer > 0:
                values = values.clip(0, np.inf)
            values = values @ weight + bias
        return values


@dataclass(frozen=True)
class FrozenCorrectedMap:
    """The sum of a linear map and an MLP."""

    linear: FrozenMlp
    correction: FrozenMlp

    def __call__(self, values: Floats) -> Floats:
        return self.linear(values) + self.correction(values)


@dataclass(frozen=True)
class TableInputs:
    """Prepares a table for a network: ranks, followed by their piecewise-linear encoding.

    Ranks keep a few huge values from outweighing the rest. A missing value gets the top rank.
    """

    ranks: RankTransform
    ramps: PiecewiseLinearEncoding

    @classmethod
    def fit(cls, values: Floats, bins: int) -> "TableInputs":
        ranks = RankTransform.fit(values)
        bins = min(bins, MAX_TOTAL_BINS // values.shape[1])
        return cls(ranks, PiecewiseLinearEncoding.fit(ranks(values), bins))

    def __call__(self, inputs: Inputs) -> Floats:
        return self.ramps(self.ranks(table_values(inputs)))


@dataclass(frozen=True)
class ScaledInputs:
    """Prepares a table for a network in a way that keeps each row's neighbours.

    It divides all columns by one scale, and adds no indicators for missing values.
    """

    standardise: Standardiser

    @classmethod
    def fit(cls, values: Floats) -> "ScaledInputs":
        fill = MissingValues.unmarked(values)
        filled = fill(values).astype(np.float64)
        spread = np.sqrt(filled.var(axis=0).mean()) or 1.0
        return cls(Standardiser(fill, filled.mean(axis=0), np.full(values.shape[1], spread)))

    def __call__(self, inputs: Inputs) -> Floats:
        return self.standardise(table_values(inputs))


@dataclass(frozen=True)
class FrozenTableEncoder:
    """A trained encoder of tables, with its preprocessing."""

    prepare: TableInputs | ScaledInputs
    network: FrozenMlp | FrozenCorrectedMap

    def __call__(self, inputs: Inputs) -> Floats:
        return self.network(self.prepare(inputs).astype(np.float64))


@dataclass(frozen=True)
class Axes:
    """Maps rows to coordinates on the axes that a `Partition` cuts.

    A numeric column is one axis, on which a missing value comes first. The indicators of one
    categorical column share an axis.
    """

    # The axis of each column of values, or −1 if it has none.
    axis: Ints
    # The position of each indicator's category on its axis, from 1. It is 0 for a numeric column.
    place: Ints

    def __call__(self, values: Floats) -> Floats:
        coordinates = np.zeros((len(values), int(self.axis.max()) + 1))
        for column in np.flatnonzero(self.axis >= 0):
            own, axis, place = values[:, column], self.axis[column], self.place[column]
            if place:
                coordinates[own == 1, axis] += place
            else:
                coordinates[:, axis] += np.where(np.isnan(own), -np.inf, own)
        return coordinates


@dataclass(frozen=True)
class Partition:
    """A tree that cuts the rows into boxes. It releases the mean of the fitted rows in each box."""

    axes: Axes
    # These three have an entry for each node. A node whose `cut` is −1 is a box, and `child` is its
    # row of `means`. Any other node sends a row to `child`, or to the node after `child` if the row
    # is above `threshold` on the axis `cut`.
    cut: Ints
    threshold: Floats
    child: Ints
    means: Floats
    has_gaps: Bools

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.means[self.boxes(values)]

    def boxes(self, values: Floats) -> Ints:
        """Returns the box of each row."""
        coordinates, node = self.axes(values), np.zeros(len(values), np.int64)
        while len(rows := np.flatnonzero(self.cut[node] >= 0)):
            at = node[rows]
            node[rows] = self.child[at] + (coordinates[rows, self.cut[at]] > self.threshold[at])
        return self.child[node]

    def ends(self, axis: int) -> Iterator[tuple[int, float | None, float]]:
        """Yields each box with its bounds on an axis: above the first, and up to the second.

        The lower bound is None if the box has none.
        """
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
