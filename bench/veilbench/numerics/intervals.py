"""95% intervals in which the person, not the row, is the unit that was sampled."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from veilbench.base.arrays import Ints
from veilbench.numerics.scores import Reading

# Folds share training rows, so their errors are correlated. Doubling the variance covers that.
FOLD_VARIANCE_FACTOR = 2


def interval(readings: Sequence[tuple[Reading, Ints]], folds: int) -> tuple[float, float, float]:
    """The mean of the readings, and its bounds. Each reading comes with its rows' people.

    The variance is that of resampling people, in closed form (the infinitesimal jackknife).
    It sets the sample size of a Wilson interval, which keeps its width at 0% and 100%.
    """
    usable = [(reading, who) for reading, who in readings if not math.isnan(reading.value)]
    if not usable:
        return math.nan, 0.0, 1.0
    value = float(np.mean([reading.value for reading, _ in usable]))
    _, person = np.unique(np.concatenate([who for _, who in usable]), return_inverse=True)
    influence = np.concatenate([reading.influence for reading, _ in usable]) / len(usable)
    rarest = np.concatenate([reading.rarest for reading, _ in usable])
    people, limiting = int(person.max()) + 1, len(np.unique(person[rarest]))
    if limiting < 2:
        return value, 0.0, 1.0
    variance = float(np.sum(np.bincount(person, influence) ** 2)) * people / (people - 1)
    # No spread at all says little: count each person as a single observation.
    size = value * (1 - value) / variance if variance > 1e-20 else limiting
    # A few near-ties must not pass for a vast sample. An AUC at chance is worth 3 per row.
    size = min(size, 3 * int(rarest.sum()))
    if folds > 1:
        size /= FOLD_VARIANCE_FACTOR
    low, high = _wilson(value, size, float(scipy.special.stdtrit(limiting - 1, 0.975)))
    return value, min(low, value), max(high, value)


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)
