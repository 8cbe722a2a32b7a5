"""Bags of rows, and their summaries. A bag is the rows of one person in one part of a split."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilbench.stats.arrays import Floats, Ints, Rng, number_by_appearance

QUANTILES = (0, 0.25, 0.5, 0.75, 1)
# A wider release gets means and spreads of all its columns, and the rest of its leading axes.
MOST_DETAILED_COLUMNS, LEADING_AXES = 24, 12
# Ranks lie within ±6. Adding this much for each bag lets one sort order the values of all bags.
BAG_OFFSET = 1024


@dataclass(frozen=True)
class Bags:
    """`positions` index the rows of a part, bag after bag, and each bag in the file's order."""

    positions: Ints
    sizes: Ints

    @classmethod
    def of(cls, rows: Ints, person: Ints) -> "Bags":
        bag = number_by_appearance(person[rows])
        return cls(np.lexsort((rows, bag)), np.bincount(bag))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def bag(self) -> Ints:
        """The bag of each of the `positions`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def representatives(self) -> Ints:
        """The position of one row of each bag. A part is shuffled, so it is a random one."""
        return np.minimum.reduceat(self.positions, self.starts)

    def sums(self, values: Floats) -> Floats:
        """Sums values that are given in the order of `positions`."""
        return np.add.reduceat(values, self.starts, axis=0, dtype=np.float64)

    def means(self, values: Floats) -> Floats:
        return np.asarray(self.sums(values) / self.sizes[:, None])

    def resampled(self, share: float, rng: Rng) -> "Bags":
        """Keeps about this share of each bag's rows, chosen at random, and at least one."""
        sizes = np.floor(share * self.sizes + rng.random(len(self))).astype(np.int64).clip(1)
        shuffled = np.lexsort((rng.random(len(self.bag)), self.bag))
        place = np.arange(len(self.bag)) - self.starts[self.bag]
        return Bags(self.positions[np.sort(shuffled[place < sizes[self.bag]])], sizes)


def leading_axes(ranks: Floats) -> Floats:
    """The directions whose quantiles and correlations are summarised, as columns."""
    if ranks.shape[1] <= MOST_DETAILED_COLUMNS:
        return np.eye(ranks.shape[1], dtype=np.float32)
    variances, axes = np.linalg.eigh(np.cov(ranks[:5000].T))
    return np.asarray(axes / np.sqrt(variances.clip(1e-3)), np.float32)[:, -LEADING_AXES:]


def summaries(bags: Bags, linear: Floats, ranks: Floats, axes: Floats, ordered: bool) -> Floats:
    """One row for each bag: means, spreads, quantiles and correlations.

    `linear` and `ranks` are the part's standardised and ranked values. The mean of the ranks comes
    first. If the rows are `ordered`, the mean change from each row to the next is added.
    """
    values = ranks[bags.positions]
    mean = bags.means(values)
    centred = (values - mean[bags.bag]).astype(np.float32)
    spread = np.sqrt(bags.means(centred**2))
    parts = [mean, spread, np.linalg.norm(spread, axis=1, keepdims=True)]
    parts += [bags.means(linear[bags.positions]), *_quantiles(bags, values @ axes)]
    parts += _correlations(bags, centred @ axes)
    if ordered:
        change = np.abs(np.diff(values, axis=0, prepend=values[:1]))
        change[bags.starts] = 0
        # Against the spread, it shows a trend or a cycle whatever the size of the values.
        parts.append(bags.sums(change) / (bags.sizes[:, None] - 1).clip(1) / (spread + 1e-3))
    # Rounding errors of the sums depend on a bag's size, and must not pass for a signal.
    return np.asarray(np.hstack(parts).round(5) + 0.0)


def _quantiles(bags: Bags, values: Floats) -> list[Floats]:
    offsets = BAG_OFFSET * bags.bag[:, None].astype(np.float64)
    in_order = np.sort(values + offsets, axis=0) - offsets
    return [in_order[bags.starts + np.rint(q * (bags.sizes - 1)).astype(int)] for q in QUANTILES]


def _correlations(bags: Bags, centred: Floats) -> list[Floats]:
    unit = (centred / (np.sqrt(bags.means(centred**2)) + 1e-3)[bags.bag]).astype(np.float32)
    return [bags.means(unit[:, [at]] * unit[:, at + 1 :]) for at in range(unit.shape[1] - 1)]
