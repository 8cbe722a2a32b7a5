"""The attacker who holds a whole file, and solves for the secrets that balance it.

Erasure gives every class the same mean on the very rows that it was fitted on. The unknown rows
must then make up for whatever the known ones lean toward: one equation for each column.
"""

import numpy as np

from veilbench.evaluation.predictions import Predictions, by_frequency, calibrated
from veilbench.evaluation.problem import Problem
from veilbench.stats.arrays import to_float32
from veilbench.stats.preprocessing import MissingValues

BALANCE = "balance"
# As shares of the mean squared singular value. The larger ones suit a balance that is not exact.
RIDGES = (1e-10, 1e-3, 1e-1)
# In standard errors. Where the rows lean the usual way, this attacker is worse than none.
CLEAR_LEAD = 2


def by_balance(question: Problem) -> Predictions | None:
    """None unless it clearly beats guessing on the validation rows."""
    released = question.released
    values = np.vstack([released.known[0], released.validation, released.test])
    values = MissingValues.fit(values)(values)
    values -= values.mean(axis=0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    known, unknown = np.split(values, [len(released.split.known)])
    answers = question.goal.take(released.split.known).indicators()
    lean = known.T @ (answers - answers.mean(axis=0, dtype=np.float64))
    left, lengths, right = np.linalg.svd(unknown, full_matrices=False)
    if not lengths.any():
        return None

    def solved(ridge: float) -> Predictions:
        inverse = lengths / (lengths**2 + ridge * np.mean(lengths**2))
        scores = to_float32(-4 * (left * inverse) @ (right @ lean) + question.log_prior)
        validation, test = np.split(scores, [len(released.validation)])
        return calibrated(question, validation, test, "least squares on the whole file")

    best = max(map(solved, RIDGES), key=lambda guess: guess.grade)
    blind = question.reading(by_frequency(question).validation)
    return best if question.reading(best.validation).clearly_above(blind, CLEAR_LEAD) else None
