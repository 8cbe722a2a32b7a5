"""Differentially private estimates of a column's range and of its common values.

Each function takes one value from each person. Its result is (ε, δ)-differentially private for
adding or removing a person. For a real release, OpenDP draws the noise.
"""

import math

import numpy as np

from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.rng import with_discrete_laplace

# However large ε is, a value is reported only if its noisy count reaches this.
MIN_NOISY_COUNT = 5
# The share of the values that a range may leave out at each end.
TAIL = 0.05
# A range is narrowed this many times, each time with a histogram of `BINS` bins.
NARROWING_ROUNDS = 2
BINS = 16
# The exponent that stands for a value of 0, whose logarithm is not finite.
EXPONENT_OF_ZERO = -1000


def common_values(codes: Ints, epsilon: float, delta: float, rng: Rng) -> tuple[Ints, Ints]:
    """Returns the sorted values whose noisy count passes a threshold, and those counts.

    A value that only one person has passes with probability at most δ (Korolova et al. 2009).
    """
    values, counts = np.unique(codes, return_counts=True)
    noisy = with_discrete_laplace(counts, 1 / epsilon, rng) if len(counts) else counts
    passes = noisy >= max(1 + math.log(1 / delta) / epsilon, MIN_NOISY_COUNT)
    return values[passes], noisy[passes]


def value_range(
    values: Floats, epsilon: float, delta: float, rng: Rng
) -> tuple[float, float] | None:
    """Estimates a range that holds most of the values. Returns None if there are too few.

    Half of ε is spent on their order of magnitude, and the other half on narrowing the range.
    """
    values = values[np.isfinite(values)]
    with np.errstate(divide="ignore"):
        magnitudes = np.ceil(np.log2(np.abs(values)))
    magnitudes = magnitudes.clip(EXPONENT_OF_ZERO, -EXPONENT_OF_ZERO).astype(np.int64)
    exponents, counts = common_values(magnitudes, epsilon / 2, delta, rng)
    if not len(exponents):
        return None
    nonzero = exponents > EXPONENT_OF_ZERO
    if not nonzero.any():
        return 0.0, 0.0
    exponents, counts = exponents[nonzero], counts[nonzero]
    high = 2.0 ** exponents[np.searchsorted(np.cumsum(counts), (1 - TAIL) * counts.sum())]
    low = -high
    for _ in range(NARROWING_ROUNDS):
        low, high = _narrow(values, low, high, epsilon / 2 / NARROWING_ROUNDS, rng)
    return low, high


def _narrow(
    values: Floats, low: float, high: float, epsilon: float, rng: Rng
) -> tuple[float, float]:
    """Narrows a range by dropping the bins at each end whose noisy counts noise can explain."""
    edges = np.linspace(low, high, BINS + 1)
    noisy = with_discrete_laplace(np.histogram(values.clip(low, high), edges)[0], 1 / epsilon, rng)
    # This is two standard deviations of the summed noise of the first n bins, for each n.
    noise = 2 * np.sqrt(2 * np.arange(1, BINS + 1)) / epsilon
    negligible = np.minimum(noise, TAIL * noisy.sum())
    empty_below = int(np.argmin(np.cumsum(noisy) <= negligible))
    empty_above = int(np.argmin(np.cumsum(noisy[::-1]) <= negligible))
    if empty_below + empty_above >= BINS:
        return low, high
    return float(edges[empty_below]), float(edges[BINS - empty_above])
