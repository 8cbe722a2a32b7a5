"""Ranges and common values, estimated with differential privacy.

Each function takes one value from each person. Its result is (ε, δ)-differentially private for
adding or removing a person. For a real release, OpenDP draws the noise.
"""

import math

import numpy as np

from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.rng import with_discrete_laplace

# However large ε is, a value needs a noisy count of this many people.
LEAST_PEOPLE = 5
# The share of the values that a range may leave out at one end.
TAIL = 0.05
# A range is narrowed so many times, each time by a histogram with so many bins.
NARROWINGS, BINS = 2, 16
# The power of two that stands for a value of 0.
ZERO = -1000


def common_values(codes: Ints, epsilon: float, delta: float, rng: Rng) -> tuple[Ints, Ints]:
    """The values whose noisy count passes a threshold, in order, and those counts.

    A value that only one person has passes with a chance of at most δ (Korolova et al. 2009).
    """
    values, counts = np.unique(codes, return_counts=True)
    noisy = with_discrete_laplace(counts, 1 / epsilon, rng) if len(counts) else counts
    passes = noisy >= max(1 + math.log(1 / delta) / epsilon, LEAST_PEOPLE)
    return values[passes], noisy[passes]


def value_range(
    values: Floats, epsilon: float, delta: float, rng: Rng
) -> tuple[float, float] | None:
    """A range that holds most of the values, or None if there are too few to find one.

    Half of ε finds their order of magnitude, and the other half narrows the range around them.
    """
    values = values[np.isfinite(values)]
    with np.errstate(divide="ignore"):
        each = np.ceil(np.log2(np.abs(values))).clip(ZERO, -ZERO).astype(np.int64)
    powers, counts = common_values(each, epsilon / 2, delta, rng)
    if not len(powers):
        return None
    powers, counts = powers[powers > ZERO], counts[powers > ZERO]
    if not len(powers):
        return 0.0, 0.0
    reach = 2.0 ** powers[np.searchsorted(np.cumsum(counts), (1 - TAIL) * counts.sum())]
    ends = -reach, reach
    for _ in range(NARROWINGS):
        ends = _narrowed(values, *ends, epsilon / 2 / NARROWINGS, rng)
    return ends


def _narrowed(
    values: Floats, low: float, high: float, epsilon: float, rng: Rng
) -> tuple[float, float]:
    """Drops the bins at each end that hold no more than noise."""
    edges = np.linspace(low, high, BINS + 1)
    noisy = with_discrete_laplace(np.histogram(values.clip(low, high), edges)[0], 1 / epsilon, rng)
    # Two standard deviations of the summed noise of the first n bins.
    noise = 2 * np.sqrt(2 * np.arange(1, BINS + 1)) / epsilon
    is_empty = (np.cumsum(e) <= np.minimum(noise, TAIL * noisy.sum()) for e in (noisy, noisy[::-1]))
    first, last = (int(np.argmin(each)) for each in is_empty)
    if first + last >= BINS:
        return low, high
    return float(edges[first]), float(edges[BINS - last])
