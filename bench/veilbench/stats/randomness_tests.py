"""Statistical tests of whether a sequence of class labels is in random order."""

import numpy as np
import scipy

from veilbench.stats.arrays import Ints

# Only this many of the commonest classes are tested for cycles.
MAX_PERIODIC_CLASSES = 32


def order_p_value(labels: Ints) -> float:
    """Returns a p-value for the hypothesis that `labels` are shuffled.

    Three tests look for runs, for a drift from start to end, and for cycles. Each gives one p-value
    for the classes taken singly and one for all together. The smallest is returned with a
    Bonferroni correction, so the result is conservative.
    """
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(counts) < 2 or counts.max() < 2:
        return 1.0
    p_values = [*_runs(labels, counts), *_drift(labels, counts), *_cycles(labels, counts)]
    return min(len(p_values) * min(p_values), 1.0)


def _runs(labels: Ints, counts: Ints) -> tuple[float, float]:
    """Tests the number of runs, which for one class is hypergeometric (Wald and Wolfowitz 1940)."""
    size = len(labels)
    starts = np.append(True, labels[1:] != labels[:-1])
    runs = np.bincount(labels[starts])
    null = scipy.stats.hypergeom(size, size - counts + 1, counts)
    singly = 2 * len(counts) * np.minimum(null.cdf(runs), null.sf(runs - 1)).min()
    repeat_probability = np.sum(counts * (counts - 1.0)) / (size * (size - 1.0))
    together = scipy.stats.binom.sf(size - starts.sum() - 1, size - 1, repeat_probability)
    return float(singly), float(together)


def _drift(labels: Ints, counts: Ints) -> tuple[float, float]:
    """Tests each class's positions by rank sums, and all classes by Kruskal–Wallis."""
    size = len(labels)
    excess = np.bincount(labels, np.arange(size) - (size - 1) / 2)
    squares = 12 * excess**2 / (counts * (size + 1.0))
    singly = len(counts) * scipy.stats.chi2.sf(np.max(squares / (size - counts)), 1)
    together = scipy.stats.chi2.sf(squares.sum() / size, len(counts) - 1)
    return float(singly), float(together)


def _cycles(labels: Ints, counts: Ints) -> tuple[float, float]:
    """Tests the peak of the periodogram, whose values are about exponential under a shuffle."""
    size = len(labels)
    commonest = np.argsort(-counts)[:MAX_PERIODIC_CLASSES]
    # The first and last frequencies are left out, because the other two tests cover them.
    frequencies = slice(1, (size + 1) // 2)
    peak = 0.0
    total = np.zeros((size - 1) // 2)
    for label in commonest:
        power = np.abs(np.fft.rfft(labels == label)[frequencies]) ** 2 / counts[label]
        peak = max(peak, power.max() / (1 - counts[label] / size))
        total += power
    degrees_of_freedom = min(len(commonest), len(counts) - 1)
    singly = len(commonest) * len(total) * np.exp(-peak)
    together = len(total) * scipy.stats.gamma.sf(total.max(), degrees_of_freedom)
    return float(singly), float(together)
