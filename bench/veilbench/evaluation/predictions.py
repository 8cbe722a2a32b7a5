"""A model's scores for one fold, put on a common scale so that they can be blended and pooled."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from veilbench.core.errors import DivergedError
from veilbench.evaluation.problem import Problem
from veilbench.stats.arrays import Floats, to_float32

BLEND = "blend"
# In standard errors. A smaller lead on a tenth of the rows is often luck.
CLEAR_LEAD = 1.5
CALIBRATION_SCORES = 1_000_000


@dataclass(frozen=True)
class Predictions:
    """Log-probabilities for the validation and test rows, and the former's grade."""

    validation: Floats
    test: Floats
    grade: float
    how: str


def as_logits(scores: Floats, rows: int, classes: int, who: str) -> Floats:
    scores = np.asarray(scores)
    if scores.shape != (rows, classes):
        raise ValueError(f"{who} must give scores of shape {(rows, classes)}, not {scores.shape}.")
    if np.isnan(scores).any():
        raise DivergedError(f"{who} diverged: its scores hold NaN.")
    if scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1):
        scores = np.log(scores + 1e-6 / classes)
    if not (finite := np.isfinite(scores)).all():
        low, high = scores[finite].min(initial=0), scores[finite].max(initial=0)
        scores = np.clip(scores, low - 1, high + 1)
    return to_float32(scores)


def by_frequency(question: Problem) -> Predictions:
    split, prior = question.released.split, question.log_prior
    validation, test = (
        np.broadcast_to(prior, (len(r), len(prior))) for r in (split.validation, split.test)
    )
    return Predictions(validation, test, question.grade(validation), "class frequencies")


def calibrated(question: Problem, validation: Floats, test: Floats, how: str) -> Predictions:
    """Trust the scores as far as the validation rows bear them out, and the prior for the rest.

    Trust stays positive, so a two-class ranking is unchanged.
    """
    prior = question.log_prior.astype(np.float32)

    def trusted(scores: Floats, trust: float) -> Floats:
        return np.asarray(np.float32(trust) * scores + np.float32(max(1 - trust, 0)) * prior)

    sample = validation[: max(CALIBRATION_SCORES // len(prior), 200)]
    spread = float((sample - prior).astype(np.float64).std(axis=1).mean())
    least = min(0.02 / max(spread, 1e-6), 0.5)
    search = minimize_scalar(
        lambda log_trust: -question.likelihood(trusted(sample, np.exp(log_trust))),
        bounds=(np.log(least), np.log(4)),
        options={"xatol": 0.05},
    )
    trust = float(np.exp(search.x))
    validation, test = (log_softmax(trusted(s, trust), axis=1) for s in (validation, test))
    return Predictions(validation, test, question.grade(validation), how)


def with_context(question: Problem, guess: Predictions) -> Predictions:
    """Adds the context's evidence, as far as the model has not learned it already."""
    if (evidence := question.context_evidence) is None:
        return guess

    def adding(weight: float) -> Predictions:
        validation, test = (
            log_softmax(scores + np.float32(weight) * more, axis=1)
            for scores, more in zip((guess.validation, guess.test), evidence, strict=True)
        )
        return Predictions(
            validation, test, question.grade(validation), f"{guess.how}, with context"
        )

    return max(adding(1), adding(0.5), guess, key=lambda each: each.grade)


def blended(question: Problem, guesses: dict[str, Predictions]) -> Predictions:
    """The mean probability of the best two, and of any other that is not clearly worse."""
    ranked = sorted(guesses, key=lambda name: -guesses[name].grade)
    readings = {name: question.reading(guesses[name].validation) for name in ranked}
    leader = readings[ranked[0]]
    names = ranked[:2] + [
        n for n in ranked[2:] if not leader.clearly_above(readings[n], CLEAR_LEAD)
    ]

    def mean(scores: list[Floats]) -> Floats:
        return np.asarray(np.log(sum(map(np.exp, scores)) / len(scores) + 1e-30))

    validation = mean([guesses[name].validation for name in names])
    test = mean([guesses[name].test for name in names])
    return calibrated(question, validation, test, " + ".join(names))


def strongest(question: Problem, guesses: dict[str, Predictions]) -> str:
    """The best grade. A blend is steadier than its parts, so it yields only to a clear lead."""
    best = max(guesses, key=lambda name: guesses[name].grade)
    if BLEND not in guesses:
        return best
    leader, blend = (question.reading(guesses[name].validation) for name in (best, BLEND))
    return best if leader.clearly_above(blend, CLEAR_LEAD) else BLEND
