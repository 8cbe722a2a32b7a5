"""Attacking a release that has only a few distinct rows, where counting is the best there is."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from veilbench.evaluation.predictions import Predictions, calibrated
from veilbench.evaluation.problem import Problem
from veilbench.stats.arrays import Floats, Ints

# Rows for each value and class that the counts start from, shared out as among all the rows.
PRIOR_ROWS = (0.5, 4)
# The weight of the rows of a value at the usual distance. Near values may help a rare one.
NEIGHBOURS = (0, 1e-12, 1e-4, 0.05)


class _Counted(NamedTuple):
    grade: float
    table: Floats
    source: str


def by_counting(question: Problem) -> Predictions | None:
    """None where the release has too many values, or public context tells its rows apart."""
    released, classes = question.released, question.goal.classes
    if question.context or (few := released.few_values) is None:
        return None
    answers, prior = question.goal.values[released.split.known], np.exp(question.log_prior)
    nearness = _nearness(few.values)
    tried = []
    for source in released.sources:
        start = released.start_of(source)
        counts = _counts(few.known[:, start:], answers[start:], len(nearness), classes)
        for weight in NEIGHBOURS:
            for rows in PRIOR_ROWS:
                smoothed = weight**nearness @ counts + rows * classes * prior
                table = np.log(smoothed / smoothed.sum(axis=1, keepdims=True), dtype=np.float32)
                tried.append(_Counted(question.grade(table[few.validation]), table, source))
    _, table, source = max(tried, key=lambda each: each.grade)
    table = np.vstack([table, question.log_prior], dtype=np.float32)
    return calibrated(question, table[few.validation], table[few.test], f"counts, {source} rows")


def _counts(value: Ints, answers: Ints, values: int, classes: int) -> Floats:
    """`value` is draws × rows."""
    cells = np.bincount((value * classes + answers).ravel(), minlength=values * classes)
    return np.asarray(cells.reshape(values, classes) / len(value))


def _nearness(values: Floats) -> Floats:
    """Squared distances between the values' ranks, of which the usual one is 1."""
    ranks = np.column_stack([np.unique(each, return_inverse=True)[1] for each in values.T])
    ranks = ranks / np.maximum(ranks.max(axis=0), 1)
    squares = cdist(ranks, ranks, "sqeuclidean")
    apart = np.maximum(squares / max(squares.mean(), 1e-9), 1e-9)
    return np.asarray(apart * (1 - np.eye(len(values))))
