"""Views: the transformations in which a release is shown to attackers.

A defense can shrink, rotate or bury a leak without removing it. Each view undoes one kind of
disguise, working in the release's full precision, and is fitted on a candidate's own rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy

from veilbench.stats.arrays import Bools, Floats, Ints, spaced_rows, to_float32
from veilbench.stats.preprocessing import MAX_KNOTS, RankTransform
from veilbench.stats.rng import stream

View: TypeAlias = Callable[[Floats], Floats]

# A release is narrow if it has at most this many columns.
NARROW = 32
ORDER_STATISTICS = 9
# The "ranks" view stores about this many knots over all columns.
TOTAL_KNOTS = 4_000_000
# The other views have far fewer knots, and find them in a sample of this many rows.
MAX_RANKED_ROWS = 100_000
# The cost of a step grows with the square of the columns, and so do the rows that it needs.
MAX_ICA_COLUMNS, MAX_ICA_ROWS, ICA_STEPS = 128, 8000, 60

MAX_WHITENING_ROWS, MAX_WHITENING_PASSES = 20_000, 3
# Whitening works on about this many values at a time, so that they stay in the processor's cache.
VALUES_AT_ONCE = 200_000
# Below this share of the largest variance, float64 loses a direction in its own rounding.
FAINT = 1e-13
MAX_FAINT_DIRECTIONS = 128
# Whitening ignores a row that lies this many spreads from the median of a column.
OUTLIER_SPREADS = 30
# It also ignores one that is an outlier along any of the faintest axes.
OFF_PLANE_SPREADS, FAINTEST_AXES, MAX_TRIMS = 5, 16, 8

# The limits of feature selection, on single columns, pairs of columns, and classes to contrast.
MIN_SELECTED, MAX_SELECTED, MAX_SELECTED_PAIRS, MAX_CONTRASTS = 2, 32, 8, 4
FALSE_ALARM_RATE = 0.2


@dataclass(frozen=True)
class _Rotation:
    """One pass of whitening. The faint axes are applied in extended precision."""

    centre: Floats
    axes: Floats
    faint: Bools
    # The largest distance of each column from its centre.
    reach: Floats

    @classmethod
    def fit(cls, values: Floats, max_axes: int) -> "_Rotation":
        centre = values.mean(axis=0)
        centred = values - centre
        reach = np.abs(centred).max(axis=0)
        reach[reach < 1e-300] = 1
        centred /= reach
        spread = centred.std(axis=0)
        spread[spread == 0] = 1
        centred /= spread
        variances, axes = np.linalg.eigh(centred.T @ centred)
        variances, axes = variances[-max_axes:], axes[:, -max_axes:]
        faint = variances < FAINT * variances[-1]
        faint[MAX_FAINT_DIRECTIONS:] = False
        return cls(centre, axes / (reach * spread)[:, None], faint, reach)

    def __call__(self, values: Floats) -> Floats:
        rotated = (values - self.centre) @ self.axes
        if self.faint.any():
            rotated[:, self.faint] = self._along_faint_axes(values)
        return rotated

    def _along_faint_axes(self, values: Floats) -> Floats:
        """Multiplies with about twenty more bits than float64 has (Ozaki et al. 2012).

        Each factor is split into its leading bits and the rest. The leading parts are so short
        that their product has no rounding error, and the other products are tiny.
        """
        bits = (51 - values.shape[1].bit_length()) // 2
        unit = np.ldexp(1.0, np.frexp(self.reach)[1])
        axes = self.axes[:, self.faint] * unit[:, None]
        axes_high, axes_low = _split(axes, np.frexp(np.abs(axes).max(axis=0))[1] - bits)
        high, low = _split(values / unit, -bits)
        centre_high, centre_low = _split(self.centre / unit, -bits)
        high -= centre_high
        low -= centre_low
        return np.asarray(high @ axes_high + (high @ axes_low + low @ axes))


def _split(values: Floats, exponent: Ints | int) -> tuple[Floats, Floats]:
    """Returns the nearest multiples of 2 to this power, and the exact remainders."""
    step = np.ldexp(1.0, exponent)
    high = values / step
    np.rint(high, out=high)
    high *= step
    return high, values - high


@dataclass(frozen=True)
class Whitening:
    """A rotation to principal axes that keeps every direction, since a leak can be in any.

    One pass resolves seven orders of magnitude, so fainter axes get another pass.
    """

    rotations: tuple[_Rotation, ...]

    @classmethod
    def fit(cls, values: Floats) -> "Whitening":
        values = _without_outliers(values[spaced_rows(len(values), MAX_WHITENING_ROWS)])
        values = _without_off_plane_rows(values)
        rotations: list[_Rotation] = []
        while True:
            # With fewer rows, the last axes would be empty by accident.
            rotations.append(_Rotation.fit(values, max_axes=max(len(values) // 2, 1)))
            if len(rotations) == MAX_WHITENING_PASSES or not rotations[-1].faint.any():
                return cls(tuple(rotations))
            values = rotations[-1](values)

    def __call__(self, values: Floats) -> Floats:
        blocks = np.array_split(values, values.size // VALUES_AT_ONCE + 1)
        for rotation in self.rotations:
            blocks = [rotation(block) for block in blocks]
        return np.concatenate(blocks)


def _without_off_plane_rows(values: Floats) -> Floats:
    """Drops the rows that are outliers along the faintest axes.

    A filled or clipped value looks ordinary in its column, but it would swamp a faint axis.
    """
    least = max(len(values) // 2, 4 * values.shape[1])
    for _ in range(MAX_TRIMS):
        axes = _Rotation.fit(values, max_axes=values.shape[1]).axes[:, :FAINTEST_AXES]
        usual = _is_inlier((values - values.mean(axis=0)) @ axes, OFF_PLANE_SPREADS)
        if usual.all() or usual.sum() < least:
            break
        values = values[usual]
    return values


def _without_outliers(values: Floats) -> Floats:
    usual = _is_inlier(values, OUTLIER_SPREADS)
    return values[usual] if usual.mean() > 0.3 else values


def _is_inlier(values: Floats, spreads: float) -> Bools:
    """Marks the rows that are within so many spreads of the median in every column."""
    low, middle, high = np.quantile(values, (0.2, 0.5, 0.8), axis=0)
    far = (np.abs(values - middle) > spreads * (high - low)) & (high > low)
    return np.asarray(~far.any(axis=1))


def as_is(values: Floats) -> View:
    return lambda rows: rows


def standardised(values: Floats) -> View:
    centre = values.mean(axis=0)
    # Dividing first keeps the squares of very large or very small values in range.
    reach = np.maximum(np.abs(values - centre).max(axis=0), 1e-300)
    spread = reach * ((values - centre) / reach).std(axis=0)
    spread[spread == 0] = 1
    return lambda rows: to_float32((rows - centre) / spread, limit=100)


def ranks(values: Floats) -> View:
    """Ranks each column, as finely as memory allows, because a single value may leak."""
    return RankTransform.fit(
        values, bell_shaped=True, knots=max(TOTAL_KNOTS // values.shape[1], MAX_KNOTS)
    )


def whitened(values: Floats) -> View:
    return _ranks_of(Whitening.fit(values), values)


def independent(values: Floats) -> View:
    """Finds the independent components of the whitened values, by FastICA.

    Whitening is unique only up to a rotation. This finds the original columns again wherever they
    were independent and not Gaussian.
    """
    from sklearn.decomposition import FastICA

    whitening = Whitening.fit(values)
    sample = whitening(values[spaced_rows(len(values), MAX_ICA_ROWS)])
    scale = standardised(sample)
    # The small noise keeps the covariance invertible where a column is constant or repeated.
    sample = scale(sample) + stream("independent").normal(0, 1e-3, sample.shape)
    # FastICA's own whitening picks arbitrary axes of white data, which differ between processors.
    variances, directions = np.linalg.eigh(np.cov(sample.T))
    symmetric = directions / np.sqrt(variances.clip(1e-9)) @ directions.T
    analysis = FastICA(whiten=False, max_iter=ICA_STEPS, tol=1e-3, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        # Gaussian columns never converge, and the last step's rotation serves as well as any.
        axes = symmetric @ analysis.fit(sample @ symmetric).components_.T
    return _ranks_of(lambda rows: scale(whitening(rows)) @ axes, values)


def unsquashed(values: Floats) -> View:
    """Undoes a tanh, sigmoid or exponential, which can hide a faint direction, and whitens."""
    signed, bounded, edge = values.min() < 0, values.max() <= 1, 2.0**-53

    def straightened(rows: Floats) -> Floats:
        if signed:
            return np.arctanh(np.clip(rows, edge - 1, 1 - edge))
        rows = np.clip(rows, 1e-300, 1 - edge if bounded else None)
        return np.log(rows) - np.log1p(-rows) if bounded else np.log(rows)

    view = whitened(straightened(values))
    return lambda rows: view(straightened(rows))


def row_wise(values: Floats) -> View:
    """Describes each row relative to itself, which undoes a shift, scale or shuffle of the row."""
    width = values.shape[1]
    pivot = _steadiest_column(values) if width <= NARROW else None

    def describe(rows: Floats) -> Floats:
        mean = rows.mean(axis=1, keepdims=True)
        size = np.abs(rows).mean(axis=1, keepdims=True) + 1e-300
        spread = np.abs(rows - mean).mean(axis=1, keepdims=True) + 1e-300
        ordered = np.sort(rows, axis=1)[:, spaced_rows(width, ORDER_STATISTICS)]
        if pivot is None:
            parts = [(rows - mean) / spread]
        else:
            parts = [rows - rows[:, [pivot]], rows / size]
        return np.hstack([*parts, ordered, mean, size, spread])

    return _ranks_of(describe, values)


def for_tasks(values: Floats) -> View:
    """Prepares a release as its user would: with ranks and whitening, but with no search."""
    if not 1 < values.shape[1] <= NARROW:
        return ranks(values)
    whitening = Whitening.fit(values)
    return _ranks_of(lambda rows: np.hstack([rows, whitening(rows)]), values)


def _ranks_of(transform: View, values: Floats) -> View:
    sample = values[spaced_rows(len(values), MAX_RANKED_ROWS)]
    ranked = RankTransform.fit(transform(sample), bell_shaped=True)
    return lambda rows: ranked(transform(rows))


def _steadiest_column(values: Floats) -> int:
    """Finds the column that leaves the least spread when it is subtracted from the others."""
    sample = values[spaced_rows(len(values), 500)]
    low, high = np.quantile(sample[:, :, None] - sample[:, None, :], (0.25, 0.75), axis=0)
    return int((high - low).sum(axis=0).argmin())


VIEWS: dict[str, Callable[[Floats], View]] = {
    "ranks": ranks,
    "as-is": as_is,
    "standardised": standardised,
    "whitened": whitened,
    "independent": independent,
    "unsquashed": unsquashed,
    "row-wise": row_wise,
    "prepared": for_tasks,
}


def select_columns(values: Floats, answers: Ints) -> Ints:
    """Selects the columns of bell-shaped ranks that depend on the answers, alone or in pairs.

    In a wide release, hundreds of other columns would otherwise swamp the few that leak.
    """
    _, answers, counts = np.unique(answers, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return np.arange(MIN_SELECTED)
    return np.union1d(
        _single_columns(values, answers, counts), _column_pairs(values, answers, counts)
    )


def _z_scores(values: Floats) -> Floats:
    return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6))


def _single_columns(values: Floats, answers: Ints, counts: Ints) -> Ints:
    """Selects columns by a chi-squared test of each."""
    members = scipy.sparse.csr_array(
        (np.ones(len(answers), np.float32), (answers, np.arange(len(answers))))
    )
    # Differences between the classes in place, in spread, in skew and in peakedness.
    transforms = (np.positive, np.square, lambda v: np.sin(2 * v), lambda v: np.cos(2.5 * v))
    gaps = [
        ((members @ _z_scores(transform(values))) ** 2 / counts[:, None]).sum(0)
        for transform in transforms
    ]
    strength = np.max(gaps, axis=0)
    threshold = scipy.stats.chi2.isf(
        FALSE_ALARM_RATE / (len(transforms) * len(strength)), len(counts) - 1
    )
    return np.argsort(-strength)[
        : np.clip(np.sum(strength > threshold), MIN_SELECTED, MAX_SELECTED)
    ]


def _column_pairs(values: Floats, answers: Ints, counts: Ints) -> Ints:
    """Selects the pairs of columns whose product depends on one of the commonest classes."""
    contrasts = np.argsort(-counts)[: min(len(counts) - 1, MAX_CONTRASTS)]
    values = _z_scores(values)
    strength = np.zeros((values.shape[1],) * 2, np.float32)
    for label in contrasts:
        sign = _z_scores((answers == label).astype(np.float32))
        strength += ((values.T * sign) @ values) ** 2 / len(values)
    first, second = np.triu_indices(len(strength), 1)
    per_pair = strength[first, second]
    threshold = scipy.stats.chi2.isf(FALSE_ALARM_RATE / len(per_pair), len(contrasts))
    found = np.flatnonzero(per_pair > threshold)
    best = found[np.argsort(-per_pair[found])[:MAX_SELECTED_PAIRS]]
    return np.concatenate([first[best], second[best]])
