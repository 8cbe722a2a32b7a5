"""Whitening that keeps every direction, however faint: a leak can hide in the faintest.

The forms in which a release is shown to attackers.

A defense can shrink, rotate or bury a leak without removing it. Each view undoes one kind of
disguise, working in the release's full precision, and is fitted on a candidate's own rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from veilbench.stats.arrays import Bools, Floats, spaced_rows, to_float32
from veilbench.stats.preprocessing import MOST_KNOTS, Ranks
from veilbench.stats.rng import stream

MOST_ROWS = 20_000
MOST_PASSES = 3
# Below this share of the largest variance, float64 loses a direction in its own rounding.
FAINT = 1e-13
MOST_FAINT_DIRECTIONS = 128
OUTLIER_SPREADS = 30
OFF_PLANE_SPREADS, FAINTEST_AXES, MOST_TRIMS = 5, 16, 8


@dataclass(frozen=True)
class _Rotation:
    centre: Floats
    axes: Floats
    faint: Bools

    @classmethod
    def fit(cls, values: Floats, most_axes: int) -> "_Rotation":
        centre = values.mean(axis=0)
        centred = values - centre
        reach = np.abs(centred).max(axis=0)
        reach[reach < 1e-300] = 1
        centred /= reach
        spread = centred.std(axis=0)
        spread[spread == 0] = 1
        centred /= spread
        variances, axes = np.linalg.eigh(centred.T @ centred)
        variances, axes = variances[-most_axes:], axes[:, -most_axes:]
        faint = variances < FAINT * variances[-1]
        faint[MOST_FAINT_DIRECTIONS:] = False
        return cls(centre, axes / (reach * spread)[:, None], faint)

    def __call__(self, values: Floats) -> Floats:
        rotated = (values - self.centre) @ self.axes
        if self.faint.any():
            centred = values.astype(np.longdouble) - self.centre
            # At this precision `dot` is twice as fast as `@`.
            rotated[:, self.faint] = np.dot(centred, self.axes[:, self.faint].astype(np.longdouble))
        return rotated


@dataclass(frozen=True)
class Whitening:
    """Principal axes. One pass resolves seven orders of magnitude, so faint axes get another."""

    rotations: tuple[_Rotation, ...]

    @classmethod
    def fit(cls, values: Floats) -> "Whitening":
        values = _without_outliers(values[spaced_rows(len(values), MOST_ROWS)])
        values = _on_the_same_plane(values)
        rotations: list[_Rotation] = []
        while True:
            # With fewer rows, the last axes would be empty by accident.
            rotations.append(_Rotation.fit(values, most_axes=max(len(values) // 2, 1)))
            if len(rotations) == MOST_PASSES or not rotations[-1].faint.any():
                return cls(tuple(rotations))
            values = rotations[-1](values)

    def __call__(self, values: Floats) -> Floats:
        for rotation in self.rotations:
            values = rotation(values)
        return values


def _on_the_same_plane(values: Floats) -> Floats:
    """A filled gap or a clipped value looks ordinary in each column, yet swamps a faint axis."""
    least = max(len(values) // 2, 4 * values.shape[1])
    for _ in range(MOST_TRIMS):
        axes = _Rotation.fit(values, most_axes=values.shape[1]).axes[:, :FAINTEST_AXES]
        usual = _usual((values - values.mean(axis=0)) @ axes, OFF_PLANE_SPREADS)
        if usual.all() or usual.sum() < least:
            break
        values = values[usual]
    return values


def _without_outliers(values: Floats) -> Floats:
    usual = _usual(values, OUTLIER_SPREADS)
    return values[usual] if usual.mean() > 0.3 else values


def _usual(values: Floats, spreads: float) -> Bools:
    low, middle, high = np.quantile(values, (0.2, 0.5, 0.8), axis=0)
    far = (np.abs(values - middle) > spreads * (high - low)) & (high > low)
    return np.asarray(~far.any(axis=1))


View: TypeAlias = Callable[[Floats], Floats]

NARROW = 32
ORDER_STATISTICS = 9
KEPT_VALUES = 4_000_000
# The cost of a step grows with the square of the columns, and so do the rows that it needs.
MOST_ICA_COLUMNS, MOST_ICA_ROWS, ICA_STEPS = 128, 8000, 60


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
    """As fine as memory allows: values between two knots merge, and each may tell on its own."""
    return Ranks.fit(
        values, bell_shaped=True, knots=max(KEPT_VALUES // values.shape[1], MOST_KNOTS)
    )


def whitened(values: Floats) -> View:
    return _ranks_of(Whitening.fit(values), values)


def independent(values: Floats) -> View:
    """The independent components of the whitened values, found by FastICA.

    Whitening is unique only up to a rotation. This finds the original columns again wherever they
    were independent and not Gaussian.
    """
    from sklearn.decomposition import FastICA

    whitening = Whitening.fit(values)
    sample = whitening(values[spaced_rows(len(values), MOST_ICA_ROWS)])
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
    """Whitened after a tanh, sigmoid or exponential is undone: it hides a faint direction."""
    signed, bounded, edge = values.min() < 0, values.max() <= 1, 2.0**-53

    def straightened(rows: Floats) -> Floats:
        if signed:
            return np.arctanh(np.clip(rows, edge - 1, 1 - edge))
        rows = np.clip(rows, 1e-300, 1 - edge if bounded else None)
        return np.log(rows) - np.log1p(-rows) if bounded else np.log(rows)

    view = whitened(straightened(values))
    return lambda rows: view(straightened(rows))


def row_wise(values: Floats) -> View:
    """Each row measured against itself, which undoes a shift, scale or shuffle of the row."""
    width = values.shape[1]
    pivot = _steadiest_column(values) if width <= NARROW else None

    def describe(rows: Floats) -> Floats:
        mean = rows.mean(axis=1, keepdims=True)
        size, spread = (np.abs(r).mean(axis=1, keepdims=True) + 1e-300 for r in (rows, rows - mean))
        ordered = np.sort(rows, axis=1)[:, spaced_rows(width, ORDER_STATISTICS)]
        parts = (
            [(rows - mean) / spread] if pivot is None else [rows - rows[:, [pivot]], rows / size]
        )
        return np.hstack([*parts, ordered, mean, size, spread])

    return _ranks_of(describe, values)


def for_tasks(values: Floats) -> View:
    """Someone who wants to use a release prepares it well, but does not search for disguises."""
    if not 1 < values.shape[1] <= NARROW:
        return ranks(values)
    whitening = Whitening.fit(values)
    return _ranks_of(lambda rows: np.hstack([rows, whitening(rows)]), values)


def _ranks_of(transform: View, values: Floats) -> View:
    ranked = Ranks.fit(transform(values), bell_shaped=True)
    return lambda rows: ranked(transform(rows))


def _steadiest_column(values: Floats) -> int:
    """The column that, taken from the others, leaves the least spread."""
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
