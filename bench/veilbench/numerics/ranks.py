"""The rank transform, which undoes any stretching of a column."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

from veilbench.base.arrays import Floats, spaced_rows

MOST_KNOTS, FEW_KNOTS = 4096, 64


@dataclass(frozen=True)
class Ranks:
    """Maps each value to its mid-rank among the fitted rows, with mean 0 and variance about 1.

    scikit-learn's QuantileTransformer merges values within 1e-7 of a column's ends, which would
    erase a leak that a defense has merely shrunk. This one only compares.
    """

    knots: Floats
    bell_shaped: bool

    @classmethod
    def fit(cls, values: Floats, bell_shaped: bool = False, knots: int = MOST_KNOTS) -> "Ranks":
        ordered = np.sort(values.T, axis=1)
        return cls(ordered[:, spaced_rows(len(values), knots)].copy(), bell_shaped)

    def __call__(self, values: Floats) -> Floats:
        count = self.knots.shape[1]
        levels = _levels(count, self.bell_shaped)
        ranks = np.empty(values.shape[::-1], np.float32)
        for rank, knots, column in zip(ranks, self.knots, values.T.copy(), strict=True):
            # Knots are in order, with any gaps last, and a gap ties with a gap.
            starts = np.flatnonzero(
                np.append(True, (knots[1:] != knots[:-1]) & ~np.isnan(knots[:-1]))
            )
            distinct, bounds = knots[starts], np.append(starts, [count, count])
            # Searching many knots in order is several times faster than searching at random.
            order: Any = np.argsort(column) if len(distinct) > FEW_KNOTS else slice(None)
            at = distinct.searchsorted(ordered := column[order])
            found = distinct.take(at, mode="clip")
            ties = (found == ordered) | (np.isnan(found) & np.isnan(ordered))
            rank[order] = levels[bounds[at] + bounds[at + ties]]
        return np.ascontiguousarray(ranks.T)


@lru_cache(maxsize=4)
def _levels(knots: int, bell_shaped: bool) -> Floats:
    """At each knot, and between each two."""
    shares = (np.arange(2 * knots + 1) + 1) / (2 * knots + 2)
    levels = scipy.special.ndtri(shares) if bell_shaped else (shares - 0.5) * np.sqrt(12)
    return np.asarray(levels, np.float32)
