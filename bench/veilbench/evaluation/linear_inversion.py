from dataclasses import replace

import numpy as np

from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.stats.arrays import Floats
from veilbench.stats.preprocessing import MissingValues, Standardiser

MAX_INVERSION_ROWS = 20_000
# A release counts as mixed if all its columns together leave at most this share of some input's
# variance unexplained, and the best single column leaves this many times more.
MOST_UNEXPLAINED, MIN_MIXING_RATIO = 0.1, 2
# Where the fit is nearly exact, a value within this many median errors of a known one is set to it.
NEARLY_EXACT, SNAP_ERRORS = 1e-6, 10
ROUNDING, MAX_RELATIVE_SIZE = 1e-12, 1e12


def with_linear_inversion(released: ReleasedFold, undefended: Floats) -> ReleasedFold:
    """Rebuilds the inputs from a release that has mixed them linearly, and adds them to the fold.

    Whitening finds a leak again after a rotation, but not the inputs' own columns, whose ties and
    long tails can leak much more. Least squares on the known rows recovers those. It reads the
    inputs of known and validation rows, and never those of test rows.
    """
    split = released.split
    pairs, rows = released.known[0, :MAX_INVERSION_ROWS], split.known[:MAX_INVERSION_ROWS]
    # Dividing first keeps the squares of very small values in range.
    size = np.maximum(np.abs(np.nan_to_num(pairs)).max(axis=0), 1e-300)
    standardise, fill = Standardiser.fit(pairs / size), MissingValues.fit(undefended[rows])

    def scale(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return standardise(np.clip(values / size, -MAX_RELATIVE_SIZE, MAX_RELATIVE_SIZE))

    known_inputs = fill(undefended[rows]).astype(np.float64)
    validation_inputs = fill(undefended[split.validation]).astype(np.float64)
    centre = known_inputs.mean(axis=0)
    weights = np.linalg.lstsq(scale(pairs), known_inputs - centre, rcond=None)[0]
    errors = scale(released.validation) @ weights + centre - validation_inputs
    unexplained = np.mean(errors**2, axis=0) / np.maximum(validation_inputs.var(axis=0), 1e-300)
    first, second = (
        Standardiser.fit(each)(each) for each in (scale(released.validation), validation_inputs)
    )
    best_single = np.max((first.T @ second / len(validation_inputs)) ** 2, axis=0)
    is_mixed = (unexplained <= MOST_UNEXPLAINED) & (
        1 - best_single > MIN_MIXING_RATIO * unexplained + ROUNDING
    )
    if not np.any(is_mixed & (np.ptp(validation_inputs, axis=0) > 0)):
        return released
    reach = np.where(unexplained <= NEARLY_EXACT, SNAP_ERRORS * np.median(abs(errors), axis=0), 0)
    seen = np.sort(known_inputs, axis=0)

    def rebuilt(values: Floats) -> Floats:
        return _snapped(scale(values) @ weights + centre, seen, reach)

    known = np.stack([rebuilt(draw) for draw in released.known])
    inverted = ReleasedFold(split, known, rebuilt(released.validation), rebuilt(released.test))
    return replace(released, inverted=inverted)


def _snapped(values: Floats, seen: Floats, reach: Floats) -> Floats:
    """Moves values onto a known one within reach, to restore the ties that rounding has broken."""
    for column in np.flatnonzero(reach):
        own, known = values[:, column], seen[:, column]
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, own)]
        values[:, column] = np.where(abs(own - nearest) <= reach[column], nearest, own)
    return values
