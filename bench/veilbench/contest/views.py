"""The forms in which a release is shown to attackers.

A defense can shrink, rotate or bury a leak without removing it. Each view undoes one kind of
disguise, working in the release's full precision, and is fitted on a candidate's own rows.
"""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from veilbench.base.arrays import Floats, spaced_rows, to_float32
from veilbench.base.seeds import stream
from veilbench.contest.whitening import Whitening
from veilbench.numerics.ranks import MOST_KNOTS, Ranks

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
