"""Metrics of class scores. Ties get the metric's expected value under a random order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from veilbench.stats.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class MetricValue:
    """A metric on some rows. `influence` is how far each row pulls the value from the rest.

    The value is NaN when these rows cannot give one, as for an AUC over a single class.
    `rarest` marks the rows whose count limits what a perfect score can show.
    """

    value: float
    influence: Floats
    rarest: Bools

    def clearly_above(self, other: "MetricValue", errors: float = 1) -> bool:
        """By more than so many standard errors of the difference, on the same rows."""
        error = np.sqrt(np.sum((self.influence - other.influence) ** 2))
        return bool(self.value - other.value > errors * error)


Metric = Callable[[Floats, Ints], MetricValue]


def mean_of(per_row: Floats) -> MetricValue:
    if not len(per_row):
        return MetricValue(np.nan, per_row, np.ones(0, bool))
    value = float(per_row.mean())
    return MetricValue(value, (per_row - value) / len(per_row), np.ones(len(per_row), bool))


def _places(scores: Floats, truth: Ints) -> tuple[Ints, Ints]:
    """How many classes outscore the true one, and how many share its score, itself included."""
    own = scores[np.arange(len(truth)), truth][:, None]
    return np.count_nonzero(scores > own, axis=1), np.count_nonzero(scores == own, axis=1)


def map_at_5(scores: Floats, truth: Ints) -> MetricValue:
    ahead, tied = _places(scores, truth)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, 6))])
    return mean_of((harmonic[np.minimum(ahead + tied, 5)] - harmonic[np.minimum(ahead, 5)]) / tied)


def accuracy(scores: Floats, truth: Ints) -> MetricValue:
    ahead, tied = _places(scores, truth)
    return mean_of((ahead == 0) / tied)


def top_k_curve(scores: Floats, truth: Ints) -> Floats:
    """The share of rows whose true class is among the first K, for K from 1 to all classes."""
    ahead, tied = _places(scores, truth)
    size = scores.shape[1] + 1
    steps = np.bincount(ahead, 1 / tied, size) - np.bincount(ahead + tied, 1 / tied, size)
    return np.asarray(np.clip(np.cumsum(np.cumsum(steps))[:-1] / len(truth), 0, 1))


def _one_against_rest(scores: Floats, truth: Ints) -> list[tuple[Floats, Bools]]:
    """For each class that can be judged here: the evidence for it, and the rows that have it."""
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return []
    if scores.shape[1] == 2:
        # Probabilities would round to 1 and tie.
        return [(scores[:, 1].astype(np.float64) - scores[:, 0], truth == 1)]
    evidence = scipy.special.log_softmax(scores.astype(np.float64), axis=1)
    return [(evidence[:, label], truth == label) for label in present]


def _placements(evidence: Floats, has: Bools) -> Floats:
    """For each row, the share of the rows on the other side that it is rightly ordered with."""
    order = np.argsort(evidence)
    ordered, inside = evidence[order], has[order]
    ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(order))
    positives, sizes = np.cumsum(inside)[ends - 1], np.diff(ends, prepend=0)
    # For each run of equal values: the rows below it, and half of those in it.
    below = positives - np.diff(positives, prepend=0) / 2
    ahead = (ends - sizes / 2 - below) / (len(order) - positives[-1])
    placed = np.empty(len(order))
    placed[order] = np.where(inside, ahead.repeat(sizes), (1 - below / positives[-1]).repeat(sizes))
    return placed


def auc(scores: Floats, truth: Ints) -> MetricValue:
    """Macro-averaged over classes. The influences are DeLong's placement values."""
    contrasts = _one_against_rest(scores, truth)
    values, influence = [], np.zeros(len(truth))
    if not contrasts:
        return MetricValue(np.nan, influence, np.ones(len(truth), bool))
    for evidence, has in contrasts:
        placed, count = _placements(evidence, has), np.count_nonzero(has)
        values.append(placed @ has / count)
        influence += (placed - values[-1]) / np.where(has, count, len(has) - count)
    rarest = truth != np.bincount(truth).argmax()
    return MetricValue(float(np.mean(values)), influence / len(contrasts), rarest)


def tpr_at_1_percent_fpr(scores: Floats, truth: Ints) -> float:
    rates = []
    for evidence, has in _one_against_rest(scores, truth):
        allowed = 0.01 * np.count_nonzero(~has)
        threshold = np.sort(evidence[~has])[::-1][int(allowed)]
        above, at = evidence > threshold, evidence == threshold
        tied_share = (allowed - above[~has].sum()) / at[~has].sum()
        rates.append(above[has].mean() + tied_share * at[has].mean())
    return float(np.mean(rates)) if rates else np.nan


def confusion(scores: Floats, truth: Ints) -> tuple[Floats, Floats, Floats]:
    """Per class: the right guesses of it, all guesses of it, and the rows that have it."""
    best = scores == scores.max(axis=1, keepdims=True)
    guesses = best / best.sum(axis=1, keepdims=True)
    classes = scores.shape[1]
    right = np.bincount(truth, guesses[np.arange(len(truth)), truth], classes)
    actual = np.bincount(truth, minlength=classes)
    return right.astype(float), guesses.sum(axis=0), actual.astype(float)


def detections(scores: Floats, truth: Ints) -> Floats:
    """For a yes-or-no question, by row: a right yes, any yes, and whether it is true."""
    said = (np.sign(scores[:, 1] - scores[:, 0], dtype=np.float64) + 1) / 2
    return np.stack([said * truth, said, truth])


def micro_f1(counts: Floats) -> MetricValue:
    """`counts` are the `detections` of several questions, summed."""
    right, said, true = counts
    if not true.any():
        return MetricValue(np.nan, np.zeros(len(true)), true > 0)
    total = said.sum() + true.sum()
    value = float(2 * right.sum() / total)
    return MetricValue(value, (2 * right - value * (said + true)) / total, true > 0)


def balanced_accuracy(scores: Floats, truth: Ints) -> float:
    right, _, actual = confusion(scores, truth)
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def macro_f1(scores: Floats, truth: Ints) -> float:
    right, guessed, actual = confusion(scores, truth)
    used = guessed + actual > 0
    return float(np.mean(2 * right[used] / (guessed + actual)[used]))


def log_likelihood(scores: Floats, truth: Ints) -> float:
    return float(scipy.special.log_softmax(scores, axis=1)[np.arange(len(truth)), truth].mean())


HEADLINES: dict[str, Metric] = {"auc": auc, "accuracy": accuracy, "map@5": map_at_5}
