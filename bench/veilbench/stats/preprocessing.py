"""Missing values, turned into something that a model can learn from.

A release that is an affine map.

The rank transform, which undoes any stretching of a column.

Piecewise-linear inputs (Gorishniy et al. 2022), with which an MLP can match trees on tables.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

from veilbench.stats.arrays import Floats, Ints, Rng, spaced_rows


@dataclass(frozen=True)
class MissingValues:
    """Fills each gap with a typical value, and adds columns that mark where the gaps were.

    That value is the mean of the middle half of the column. It is saved with a release, and a
    median would be one person's own value.
    """

    # Saved releases fix this name.
    medians: Floats
    marked: Ints

    @classmethod
    def fit(cls, values: Floats) -> "MissingValues":
        missing = np.isnan(values)
        marked = np.flatnonzero(missing.any(axis=0))
        typical = _interquartile_mean(values)
        for column in marked:
            known = values[~missing[:, column], column]
            typical[column] = _interquartile_mean(known) if len(known) else 0
        return cls(typical, marked)

    @classmethod
    def unmarked(cls, values: Floats) -> "MissingValues":
        """Only fills, so that the rows keep their width."""
        return cls(cls.fit(values).medians, marked=np.zeros(0, np.int64))

    def __call__(self, values: Floats) -> Floats:
        missing = np.isnan(values)
        filled = np.where(missing, self.medians, values) if missing.any() else values
        return np.hstack([filled, missing[:, self.marked]]) if len(self.marked) else filled


def _interquartile_mean(values: Floats) -> Floats:
    middle = np.sort(values, axis=0)[len(values) // 4 : len(values) - len(values) // 4]
    # Measured from the lowest, so that the mean of equal values is exactly that value.
    return np.asarray(middle[0] + (middle - middle[0]).mean(axis=0))


# A direction this much narrower than the widest holds little but rounding errors.
EMPTY = 1e-6


@dataclass(frozen=True)
class Standardiser:
    """Fills gaps, then centres and scales each column."""

    gaps: MissingValues
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, values: Floats) -> "Standardiser":
        gaps = MissingValues.fit(values)
        filled = gaps(values).astype(np.float64)
        # A constant's deviation is not always 0, since its mean is rounded.
        spread = np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), 0)
        return cls(gaps, filled.mean(axis=0), np.where(spread > 0, spread, 1))

    def __call__(self, values: Floats) -> Floats:
        # In place, since fresh memory costs more than the arithmetic.
        shifted = self.gaps(values) - self.centre
        shifted /= self.spread
        return shifted


@dataclass(frozen=True)
class Projection:
    standardise: Standardiser
    matrix: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.standardise(values) @ self.matrix

    @classmethod
    def onto(cls, standardise: Standardiser, matrix: Floats) -> "Projection":
        """Where no direction is left, it releases a column of zeros."""
        return cls(standardise, matrix if matrix.size else np.zeros((len(matrix), 1)))


def centred(values: Floats) -> Floats:
    return np.asarray(values - values.mean(axis=0))


def principal_axes(values: Floats) -> tuple[Floats, Floats]:
    """The directions in which centred rows vary, as columns, and the deviation along each.

    Indicators that sum to one, repeated columns and too few rows all leave empty directions. A
    release must not keep them: their rounding errors, scaled up, tell what was erased.
    """
    # From the rows themselves, since their covariance has half as many good digits.
    _, lengths, axes = np.linalg.svd(np.linalg.qr(values, mode="r"), full_matrices=False)
    filled = lengths > EMPTY * lengths[0]
    return axes[filled].T, lengths[filled] / np.sqrt(len(values))


def complement(directions: Floats) -> Floats:
    """Orthonormal axes for all that is at right angles to these independent columns."""
    return np.linalg.qr(directions, mode="complete")[0][:, directions.shape[1] :]


def span(directions: Floats) -> Floats:
    """Orthonormal axes for these independent columns. Where few directions are missing, they lie
    near the table's own columns, which suits trees."""
    return complement(complement(directions))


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


@dataclass(frozen=True)
class PiecewiseLinearEncoding:
    """Adds to each column some ramps from −1 to 1, one between each pair of its quantiles."""

    middles: Floats
    slopes: Floats

    @classmethod
    def fit(cls, values: Floats, bins: int) -> "PiecewiseLinearEncoding":
        sample = values[spaced_rows(len(values), 8192)]
        edges = np.quantile(sample, np.linspace(0, 1, bins + 1), axis=0).T
        widths = np.diff(edges)
        slopes = np.where(widths > 1e-30, 2 / np.maximum(widths, 1e-30), 0)
        return cls((edges[:, :-1] + widths / 2).astype(np.float32), slopes.astype(np.float32))

    def __call__(self, values: Floats) -> Floats:
        if not self.slopes.size:
            return values
        ramps = np.clip((values[:, :, None] - self.middles) * self.slopes, -1, 1)
        return np.hstack([values, ramps.reshape(len(values), -1)])
