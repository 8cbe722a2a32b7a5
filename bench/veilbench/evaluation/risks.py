"""Measures the risk of each test row, and the share of people whose secret is guessed surely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from veilbench.core.record import AtRisk, RowRisks
from veilbench.core.target import Target
from veilbench.evaluation.problem import Candidate, Predictions, Problem
from veilbench.models.boosting import class_probabilities
from veilbench.stats.arrays import Bools, Floats, Ints

# A run of guesses is sure if this share of it is right, and if it makes at most this share of the
# errors that guessing by the class frequencies would make.
PRECISION, ERRORS_LEFT = 0.9, 0.2
# Such a run must also be less likely than this to come about by luck.
MAX_P_VALUE = 1e-4
MAX_SCORES, MAX_SINGLE_CLASSES = 4_000_000, 10
TREES, LEAF_ROWS, MAX_FOREST_ROWS, MAX_FOREST_CLASSES = 60, 15, 12_000, 30


class RowGuesses(NamedTuple):
    """An attacker's guess for each test row.

    The gain of a class is the share of the way from its frequency to certainty.
    """

    rows: Ints
    risk: Floats
    # The class that gained the most, and then its gain and its frequency.
    guess: Ints
    gain: Floats
    frequency: Floats
    is_right: Bools


def _by_forest(problem: Problem) -> Floats | None:
    """Predicts the test rows' classes with a random forest, unless there are too many classes.

    Model selection rewards the mean over all rows, so its winner can miss a small exposed group.
    """
    from sklearn.ensemble import RandomForestClassifier

    if problem.target.classes > MAX_FOREST_CLASSES:
        return None
    view = problem.view(Candidate("ranks", "known"))
    values, answers = view.values[0], problem.target.values[view.rows]
    forest = RandomForestClassifier(
        TREES,
        min_samples_leaf=LEAF_ROWS,
        max_features=min(values.shape[1], round(2 * values.shape[1] ** 0.5)),
        max_samples=min(len(values), MAX_FOREST_ROWS, MAX_SCORES // 4 // values.shape[1] + 500),
        random_state=0,
    ).fit(values, answers)
    return class_probabilities(forest, problem.target.classes, view.test())


def guess_rows(problem: Problem, model: Predictions) -> RowGuesses:
    """Guesses each test row by the attacker's model or by a forest, whichever is more confident."""
    rows, prior = problem.released.split.test, np.exp(problem.log_prior)
    forest = _by_forest(problem)
    parts, step = [], max(MAX_SCORES // len(prior), 1)
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        gains = (scipy.special.softmax(model.test[start : start + step], 1) - prior) / (1 - prior)
        if forest is not None:
            other = (forest[start : start + step] - prior) / (1 - prior)
            gains = np.where((other.max(axis=1) > gains.max(axis=1))[:, None], other, gains)
        truth, best, at = problem.target.values[own], gains.argmax(axis=1), np.arange(len(own))
        # A sure guess of a class that nearly everyone has reveals little, so it counts for less.
        risk = gains[at, truth] * np.sqrt((1 - prior[truth]) / (1 - prior.min()))
        parts.append(RowGuesses(own, risk, best, gains[at, best], prior[best], best == truth))
    return _joined(parts)


def _joined(parts: Sequence[RowGuesses]) -> RowGuesses:
    return RowGuesses(*map(np.concatenate, zip(*parts, strict=True)))


def row_risks(folds: Sequence[RowGuesses]) -> RowRisks:
    every = _joined(folds)
    return RowRisks(every.rows, every.risk.clip(0, 1))


def at_risk(folds: Sequence[RowGuesses], person: Ints, secret: Target) -> AtRisk:
    """Counts the people who have a row whose secret is guessed surely.

    It goes by how often guesses are right, because an underconfident model's probabilities would
    understate the risk. One class may be sure where others are not, so each is also taken alone.
    """
    every = _joined(folds)
    order = np.argsort(-every.gain, kind="stable")
    commonest = np.argsort(-np.bincount(every.guess), kind="stable")[:MAX_SINGLE_CLASSES]
    runs = [order, *(order[every.guess[order] == each] for each in commonest)]
    sure = np.concatenate([_surely_right(every, run, person) for run in runs if len(run)])
    exposed, among = len(np.unique(person[sure])), len(np.unique(person[every.rows]))
    names, mostly = getattr(secret, "class_names", ()), ""
    if names and exposed:
        mostly = names[np.bincount(secret.values[np.unique(sure)]).argmax()]
    boldest = order[: max(len(order) // 10, 1)]
    return AtRisk(
        share=exposed / among,
        people=exposed,
        among=among,
        mostly=mostly,
        boldest_right=float(every.is_right[boldest].mean()),
        boldest_blindly=float(every.frequency[boldest].mean()),
    )


def _surely_right(every: RowGuesses, order: Ints, person: Ints) -> Ints:
    """Returns the rightly guessed rows of the longest sure run, starting at the most confident."""
    rows, gain, is_right = every.rows[order], every.gain[order], every.is_right[order]
    frequency = every.frequency[order]
    made, right = np.arange(1, len(rows) + 1), np.cumsum(is_right)
    needed = np.cumsum(np.maximum(PRECISION, 1 - ERRORS_LEFT * (1 - frequency)))
    # No attacker can stop between two guesses that are equally confident.
    ends = np.flatnonzero((right >= needed - 1e-9) & np.append(np.diff(gain) != 0, True))
    by_chance = np.cumsum(frequency)[ends] / made[ends]
    # A person's rows are right or wrong together, so luck is judged on as many guesses as people.
    people = np.sort(np.unique(person[rows], return_index=True)[1]).searchsorted(ends, "right")
    hits = np.floor(right[ends] / made[ends] * people + 1e-9)
    ends = ends[scipy.special.bdtrc(hits - 1, people, by_chance) < MAX_P_VALUE]
    sure = slice(ends.max(initial=-1) + 1)
    return np.asarray(rows[sure][is_right[sure]])
