"""Classification metrics. Those that need an interval also give each row's influence value.

`scores` has a row for each example and a column for each class, and `truth` holds class numbers.
Tied scores get the metric's expected value under a random order of the ties.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from veilbench.stats.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class MetricValue:
    """A metric's value on some rows, with what is needed to estimate its standard error."""

    # This is NaN if the rows cannot give a value, as for an AUC over a single class.
    value: float
    # Each row's first-order effect on the value. The squares sum to the value's variance.
    influence: Floats
    # Marks the rows whose number limits the effective sample size, such as those of rare classes.
    limiting: Bools

    def clearly_above(self, other: "MetricValue", errors: float = 1) -> bool:
        """Checks that this exceeds `other`, on the same rows, by over `errors` standard errors."""
        error = np.sqrt(np.sum((self.influence - other.influence) ** 2))
        return bool(self.value - other.value > errors * error)


Metric = Callable[[Floats, Ints], MetricValue]


def mean_of(per_row: Floats) -> MetricValue:
    """Returns the mean of a score that each row has by itself."""
    if not len(per_row):
        return MetricValue(np.nan, per_row, np.ones(0, bool))
    value = float(per_row.mean())
    return MetricValue(value, (per_row - value) / len(per_row), np.ones(len(per_row), bool))


def _rank_of_truth(scores: Floats, truth: Ints) -> tuple[Ints, Ints]:
    """Counts the classes that outscore the true one, and those that tie with it, including it."""
    true_score = scores[np.arange(len(truth)), truth][:, None]
    ahead = np.count_nonzero(scores > true_score, axis=1)
    tied = np.count_nonzero(scores == true_score, axis=1)
    return ahead, tied


def map_at_5(scores: Floats, truth: Ints) -> MetricValue:
    """Returns the mean reciprocal rank of the true class, counting ranks beyond 5 as zero."""
    ahead, tied = _rank_of_truth(scores, truth)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, 6))])
    return mean_of((harmonic[np.minimum(ahead + tied, 5)] - harmonic[np.minimum(ahead, 5)]) / tied)


def accuracy(scores: Floats, truth: Ints) -> MetricValue:
    ahead, tied = _rank_of_truth(scores, truth)
    return mean_of((ahead == 0) / tied)


def top_k_curve(scores: Floats, truth: Ints) -> Floats:
    """Returns the top-k accuracy for each k from 1 to the number of classes."""
    ahead, tied = _rank_of_truth(scores, truth)
    size = scores.shape[1] + 1
    steps = np.bincount(ahead, 1 / tied, size) - np.bincount(ahead + tied, 1 / tied, size)
    return np.asarray(np.clip(np.cumsum(np.cumsum(steps))[:-1] / len(truth), 0, 1))


def _one_against_rest(scores: Floats, truth: Ints) -> list[tuple[Floats, Bools]]:
    """Splits a problem into binary ones: each class's scores, and a mask of its rows.

    Classes that are absent from `truth` are skipped, and two classes make a single problem.
    """
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return []
    if scores.shape[1] == 2:
        # The log-odds are used because confident probabilities would round to 1 and tie.
        return [(scores[:, 1].astype(np.float64) - scores[:, 0], truth == 1)]
    log_probabilities = scipy.special.log_softmax(scores.astype(np.float64), axis=1)
    return [(log_probabilities[:, label], truth == label) for label in present]


def _placement_values(scores: Floats, positive: Bools) -> Floats:
    """Returns, for each row, the share of the other class that it is ranked correctly against."""
    order = np.argsort(scores)
    ordered, is_positive = scores[order], positive[order]
    # Rows are handled in runs of equal scores, and a tie counts as half right.
    run_ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(order))
    run_sizes = np.diff(run_ends, prepend=0)
    positives_so_far = np.cumsum(is_positive)[run_ends - 1]
    positives = positives_so_far[-1]
    positives_below = positives_so_far - np.diff(positives_so_far, prepend=0) / 2
    of_positive = (run_ends - run_sizes / 2 - positives_below) / (len(order) - positives)
    of_negative = 1 - positives_below / positives
    placements = np.empty(len(order))
    placements[order] = np.where(
        is_positive, of_positive.repeat(run_sizes), of_negative.repeat(run_sizes)
    )
    return placements


def auc(scores: Floats, truth: Ints) -> MetricValue:
    """Returns the macro-averaged one-against-rest AUC, with influence values by DeLong's method."""
    problems = _one_against_rest(scores, truth)
    influence = np.zeros(len(truth))
    if not problems:
        return MetricValue(np.nan, influence, np.ones(len(truth), bool))
    values = []
    for class_scores, positive in problems:
        placements = _placement_values(class_scores, positive)
        positives = np.count_nonzero(positive)
        value = placements @ positive / positives
        values.append(value)
        influence += (placements - value) / np.where(positive, positives, len(truth) - positives)
    outside_commonest_class = truth != np.bincount(truth).argmax()
    return MetricValue(float(np.mean(values)), influence / len(problems), outside_commonest_class)


def tpr_at_1_percent_fpr(scores: Floats, truth: Ints) -> float:
    """Returns the true positive rate at a false positive rate of 1%, averaged over the classes."""
    rates = []
    for class_scores, positive in _one_against_rest(scores, truth):
        allowed = 0.01 * np.count_nonzero(~positive)
        threshold = np.sort(class_scores[~positive])[::-1][int(allowed)]
        above, tied = class_scores > threshold, class_scores == threshold
        tied_share = (allowed - above[~positive].sum()) / tied[~positive].sum()
        rates.append(above[positive].mean() + tied_share * tied[positive].mean())
    return float(np.mean(rates)) if rates else np.nan


def _class_counts(scores: Floats, truth: Ints) -> tuple[Floats, Floats, Floats]:
    """Counts, for each class, its correct predictions, all its predictions, and its true rows."""
    is_top = scores == scores.max(axis=1, keepdims=True)
    predicted = is_top / is_top.sum(axis=1, keepdims=True)
    classes = scores.shape[1]
    correct = np.bincount(truth, predicted[np.arange(len(truth)), truth], classes)
    actual = np.bincount(truth, minlength=classes)
    return correct.astype(float), predicted.sum(axis=0), actual.astype(float)


def detections(scores: Floats, truth: Ints) -> Floats:
    """Marks the true positives, predicted positives and actual positives of a binary label.

    The result has those three rows, and a column for each example.
    """
    predicted = (np.sign(scores[:, 1] - scores[:, 0], dtype=np.float64) + 1) / 2
    return np.stack([predicted * truth, predicted, truth])


def micro_f1(counts: Floats) -> MetricValue:
    """Returns the micro-averaged F1 of several binary labels, from their summed `detections`."""
    correct, predicted, actual = counts
    if not actual.any():
        return MetricValue(np.nan, np.zeros(len(actual)), actual > 0)
    total = predicted.sum() + actual.sum()
    value = float(2 * correct.sum() / total)
    return MetricValue(value, (2 * correct - value * (predicted + actual)) / total, actual > 0)


def balanced_accuracy(scores: Floats, truth: Ints) -> float:
    correct, _, actual = _class_counts(scores, truth)
    return float(np.mean(correct[actual > 0] / actual[actual > 0]))


def macro_f1(scores: Floats, truth: Ints) -> float:
    correct, predicted, actual = _class_counts(scores, truth)
    used = predicted + actual > 0
    return float(np.mean(2 * correct[used] / (predicted + actual)[used]))


def log_likelihood(scores: Floats, truth: Ints) -> float:
    """Returns the mean log-probability of the true class, where `scores` are logits."""
    return float(scipy.special.log_softmax(scores, axis=1)[np.arange(len(truth)), truth].mean())


# The metrics that a target can be scored by, under their names in a record.
HEADLINE_METRICS: dict[str, Metric] = {"auc": auc, "accuracy": accuracy, "map@5": map_at_5}
