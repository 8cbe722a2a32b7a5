"""Who is most at risk: how far an attacker gets with each test row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from veilbench.core.record import AtRisk, RowRisks
from veilbench.core.target import Target
from veilbench.evaluation.predictions import Predictions
from veilbench.evaluation.problem import Candidate, Problem
from veilbench.models.boosting import class_shares
from veilbench.stats.arrays import Bools, Floats, Ints

# Guesses are sure if this share of them is right, and at most this part of the errors is left that
# the classes' frequencies alone would make.
PRECISION, ERRORS_LEFT = 0.9, 0.2
MOST_BY_LUCK = 1e-4
MOST_SCORES, MOST_CLASSES = 4_000_000, 10
TREES, LEAF_ROWS, MOST_FOREST_ROWS, MOST_FOREST_CLASSES = 60, 15, 12_000, 30


class Guessed(NamedTuple):
    """A gain is the part of the way from a class's frequency to certainty."""

    rows: Ints
    risk: Floats
    # The class that gained the most, and then its gain and its frequency.
    guess: Ints
    gain: Floats
    frequency: Floats
    is_right: Bools


def _by_forest(question: Problem) -> Floats | None:
    """The contest rewards the mean over all rows, and its winner can miss a small exposed group."""
    from sklearn.ensemble import RandomForestClassifier

    if question.goal.classes > MOST_FOREST_CLASSES:
        return None
    shown = question.shown(Candidate("ranks", "known"))
    values, answers = shown.values[0], question.goal.values[shown.rows]
    forest = RandomForestClassifier(
        TREES,
        min_samples_leaf=LEAF_ROWS,
        max_features=min(values.shape[1], round(2 * values.shape[1] ** 0.5)),
        max_samples=min(len(values), MOST_FOREST_ROWS, MOST_SCORES // 4 // values.shape[1] + 500),
        random_state=0,
    ).fit(values, answers)
    return class_shares(forest, question.goal.classes, shown.test())


def guessed(question: Problem, surest: Predictions) -> Guessed:
    """For each row, by whichever is bolder: the surest attacker, or a forest."""
    rows, prior = question.released.split.test, np.exp(question.log_prior)
    forest = _by_forest(question)
    parts, step = [], max(MOST_SCORES // len(prior), 1)
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        gains = (scipy.special.softmax(surest.test[start : start + step], 1) - prior) / (1 - prior)
        if forest is not None:
            other = (forest[start : start + step] - prior) / (1 - prior)
            gains = np.where((other.max(axis=1) > gains.max(axis=1))[:, None], other, gains)
        truth, best, at = question.goal.values[own], gains.argmax(axis=1), np.arange(len(own))
        # To be sure of what is true of nearly everyone is to learn little.
        risk = gains[at, truth] * np.sqrt((1 - prior[truth]) / (1 - prior.min()))
        parts.append(Guessed(own, risk, best, gains[at, best], prior[best], best == truth))
    return _joined(parts)


def _joined(parts: Sequence[Guessed]) -> Guessed:
    return Guessed(*map(np.concatenate, zip(*parts, strict=True)))


def row_risks(folds: Sequence[Guessed]) -> RowRisks:
    every = _joined(folds)
    return RowRisks(every.rows, every.risk.clip(0, 1))


def at_risk(folds: Sequence[Guessed], person: Ints, secret: Target) -> AtRisk:
    """It goes by how often guesses are right, since a timid model's probabilities would look calm.
    One class may be sure where the others are not, so each common one is also taken alone."""
    every = _joined(folds)
    order = np.argsort(-every.gain, kind="stable")
    commonest = np.argsort(-np.bincount(every.guess), kind="stable")[:MOST_CLASSES]
    runs = [order, *(order[every.guess[order] == each] for each in commonest)]
    sure = np.concatenate([_surely_right(every, run, person) for run in runs if len(run)])
    exposed, among = len(np.unique(person[sure])), len(np.unique(person[every.rows]))
    names = getattr(secret, "class_names", ())
    boldest = order[: max(len(order) // 10, 1)]
    return AtRisk(
        share=exposed / among,
        people=exposed,
        among=among,
        mostly=names[np.bincount(secret.values[np.unique(sure)]).argmax()]
        if names and exposed
        else "",
        boldest_right=float(every.is_right[boldest].mean()),
        boldest_blindly=float(every.frequency[boldest].mean()),
    )


def _surely_right(every: Guessed, order: Ints, person: Ints) -> Ints:
    """The rows that are guessed right in the longest sure run, of guesses from the boldest down."""
    rows, gain, is_right = every.rows[order], every.gain[order], every.is_right[order]
    frequency = every.frequency[order]
    made, right = np.arange(1, len(rows) + 1), np.cumsum(is_right)
    needed = np.cumsum(np.maximum(PRECISION, 1 - ERRORS_LEFT * (1 - frequency)))
    # No attacker can stop between two guesses that are equally bold.
    ends = np.flatnonzero((right >= needed - 1e-9) & np.append(np.diff(gain) != 0, True))
    blindly = np.cumsum(frequency)[ends] / made[ends]
    # A person's rows are right or wrong together, so luck is judged on as many guesses as people.
    people = np.sort(np.unique(person[rows], return_index=True)[1]).searchsorted(ends, "right")
    hits = np.floor(right[ends] / made[ends] * people + 1e-9)
    ends = ends[scipy.special.bdtrc(hits - 1, people, blindly) < MOST_BY_LUCK]
    sure = slice(ends.max(initial=-1) + 1)
    return np.asarray(rows[sure][is_right[sure]])
