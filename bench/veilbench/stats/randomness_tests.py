"""Tests of whether a sequence of classes is in random order."""

import numpy as np
import scipy

from veilbench.stats.arrays import Ints

MOST_PERIODIC_CLASSES = 32


def order_p_value(labels: Ints) -> float:
    """The chance that a shuffle looks as orderly as `labels`, by the most telling of three tests.

    They find runs, a drift from start to end, and cycles. Each is made for every class alone and
    for all classes together, with a Bonferroni correction, so the value errs on the high side.
    """
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(counts) < 2 or counts.max() < 2:
        return 1.0
    found = [*_runs(labels, counts), *_drift(labels, counts), *_cycles(labels, counts)]
    return min(len(found) * min(found), 1.0)


def _runs(labels: Ints, counts: Ints) -> tuple[float, float]:
    """A class's number of runs is hypergeometric (Wald and Wolfowitz 1940)."""
    size, starts = len(labels), np.append(True, labels[1:] != labels[:-1])
    runs, exact = (
        np.bincount(labels[starts]),
        scipy.stats.hypergeom(size, size - counts + 1, counts),
    )
    alone = 2 * len(counts) * np.minimum(exact.cdf(runs), exact.sf(runs - 1)).min()
    alike = np.sum(counts * (counts - 1.0)) / (size * (size - 1.0))
    together = scipy.stats.binom.sf(size - starts.sum() - 1, size - 1, alike)
    return float(alone), float(together)


def _drift(labels: Ints, counts: Ints) -> tuple[float, float]:
    """The rank-sum test of each class's positions, and the Kruskal–Wallis test of all."""
    size = len(labels)
    excess = np.bincount(labels, np.arange(size) - (size - 1) / 2)
    squares = 12 * excess**2 / (counts * (size + 1.0))
    alone = len(counts) * scipy.stats.chi2.sf(np.max(squares / (size - counts)), 1)
    return float(alone), float(scipy.stats.chi2.sf(squares.sum() / size, len(counts) - 1))


def _cycles(labels: Ints, counts: Ints) -> tuple[float, float]:
    """The highest peak of the periodogram, whose values are about exponential under a shuffle."""
    size, commonest = len(labels), np.argsort(-counts)[:MOST_PERIODIC_CLASSES]
    # The first and last frequencies are left out: the other two tests cover them.
    frequencies = slice(1, (size + 1) // 2)
    peak, total = 0.0, np.zeros((size - 1) // 2)
    for label in commonest:
        power = np.abs(np.fft.rfft(labels == label)[frequencies]) ** 2 / counts[label]
        peak, total = max(peak, power.max() / (1 - counts[label] / size)), total + power
    freedom = min(len(commonest), len(counts) - 1)
    alone = len(commonest) * len(total) * np.exp(-peak)
    return float(alone), float(len(total) * scipy.stats.gamma.sf(total.max(), freedom))
