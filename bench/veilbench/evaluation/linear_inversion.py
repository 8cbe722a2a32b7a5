"""A release turned back into its inputs, by an attacker who has run the defense on known rows.

Whitening finds a leak again after a rotation, but not the inputs' own columns, whose ties and long
tails tell much. Least squares on the known rows does, for any linear mixing of them.
"""

from dataclasses import replace

import numpy as np

from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.stats.arrays import Floats
from veilbench.stats.preprocessing import MissingValues, Standardiser

MOST_PAIRS = 20_000
# It is tried where all columns together leave at most this share of some input's variance, and
# any one alone leaves so many times more.
MOST_UNEXPLAINED, LEAST_GAIN = 0.1, 2
# Where the fit is nearly exact, a value within so many median errors of a known one is that one.
NEARLY_EXACT, SNAP = 1e-6, 10
ROUNDING, FARTHEST = 1e-12, 1e12


def with_linear_inversion(released: ReleasedFold, undefended: Floats) -> ReleasedFold:
    """It reads the inputs of known and validation rows, and never those of test rows."""
    split = released.split
    pairs, rows = released.known[0, :MOST_PAIRS], split.known[:MOST_PAIRS]
    # Dividing first keeps the squares of very small values in range.
    size = np.maximum(np.abs(np.nan_to_num(pairs)).max(axis=0), 1e-300)
    standardise, fill = Standardiser.fit(pairs / size), MissingValues.fit(undefended[rows])

    def scale(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return standardise(np.clip(values / size, -FARTHEST, FARTHEST))

    targets, checks = (fill(undefended[e]).astype(np.float64) for e in (rows, split.validation))
    centre = targets.mean(axis=0)
    weights = np.linalg.lstsq(scale(pairs), targets - centre, rcond=None)[0]
    errors = scale(released.validation) @ weights + centre - checks
    left = np.mean(errors**2, axis=0) / np.maximum(checks.var(axis=0), 1e-300)
    first, second = (Standardiser.fit(e)(e) for e in (scale(released.validation), checks))
    alone = np.max((first.T @ second / len(checks)) ** 2, axis=0)
    is_mixed = (left <= MOST_UNEXPLAINED) & (1 - alone > LEAST_GAIN * left + ROUNDING)
    if not np.any(is_mixed & (np.ptp(checks, axis=0) > 0)):
        return released
    reach = SNAP * np.median(abs(errors), axis=0) * (left <= NEARLY_EXACT)
    seen = np.sort(targets, axis=0)

    def rebuilt(values: Floats) -> Floats:
        return _snapped(scale(values) @ weights + centre, seen, reach)

    known = np.stack([rebuilt(draw) for draw in released.known])
    inverted = ReleasedFold(split, known, rebuilt(released.validation), rebuilt(released.test))
    return replace(released, inverted=inverted)


def _snapped(values: Floats, seen: Floats, reach: Floats) -> Floats:
    """Rounding errors would part the values that were equal."""
    for column in np.flatnonzero(reach):
        own, known = values[:, column], seen[:, column]
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, own)]
        values[:, column] = np.where(abs(own - nearest) <= reach[column], nearest, own)
    return values
