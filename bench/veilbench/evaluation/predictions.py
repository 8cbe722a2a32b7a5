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
# Calibration looks at about this many validation rows × classes.
CALIBRATION_SCORES = 1_000_000


@dataclass(frozen=True)
class Predictions:
    """A model's log-probabilities for the validation and test rows, and its validation grade."""

    validation: Floats
    test: Floats
    grade: float
    how: str


def as_logits(scores: Floats, rows: int, classes: int, who: str) -> Floats:
    """Checks a model's scores, and turns probabilities and infinite values into finite logits."""
    scores = np.asarray(scores)
    if scores.shape != (rows, classes):
        raise ValueError(f"{who} must give scores of shape {(rows, classes)}, not {scores.shape}.")
    if np.isnan(scores).any():
        raise DivergedError(f"{who} diverged: its scores hold NaN.")
    if scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1):
        scores = np.log(scores + 1e-6 / classes)
    finite = np.isfinite(scores)
    if not finite.all():
        low, high = scores[finite].min(initial=0), scores[finite].max(initial=0)
        scores = np.clip(scores, low - 1, high + 1)
    return to_float32(scores)


def by_frequency(problem: Problem) -> Predictions:
    """Predicts the class frequencies for every row. Its score is the chance level."""
    split, prior = problem.released.split, problem.log_prior
    validation = np.broadcast_to(prior, (len(split.validation), len(prior)))
    test = np.broadcast_to(prior, (len(split.test), len(prior)))
    return Predictions(validation, test, problem.grade(validation), "class frequencies")


def calibrated(problem: Problem, validation: Floats, test: Floats, how: str) -> Predictions:
    """Calibrates scores by temperature scaling, so that they can be blended and pooled.

    The validation rows choose a weight for the scores. Below 1, the prior gets the remainder. The
    weight stays positive, so a ranking of two classes is unchanged.
    """
    prior = problem.log_prior.astype(np.float32)

    def scaled(scores: Floats, weight: float) -> Floats:
        return np.asarray(np.float32(weight) * scores + np.float32(max(1 - weight, 0)) * prior)

    sample = validation[: max(CALIBRATION_SCORES // len(prior), 200)]
    spread = float((sample - prior).astype(np.float64).std(axis=1).mean())
    lowest = min(0.02 / max(spread, 1e-6), 0.5)
    search = minimize_scalar(
        lambda log_weight: -problem.likelihood(scaled(sample, np.exp(log_weight))),
        bounds=(np.log(lowest), np.log(4)),
        options={"xatol": 0.05},
    )
    weight = float(np.exp(search.x))
    validation, test = (log_softmax(scaled(each, weight), axis=1) for each in (validation, test))
    return Predictions(validation, test, problem.grade(validation), how)


def with_context(problem: Problem, model: Predictions) -> Predictions:
    """Adds the context's evidence, as far as the model has not learned it already."""
    if (evidence := problem.context_evidence) is None:
        return model

    def adding(weight: float) -> Predictions:
        validation, test = (
            log_softmax(scores + np.float32(weight) * more, axis=1)
            for scores, more in zip((model.validation, model.test), evidence, strict=True)
        )
        return Predictions(
            validation, test, problem.grade(validation), f"{model.how}, with context"
        )

    return max(adding(1), adding(0.5), model, key=lambda each: each.grade)


def blended(problem: Problem, models: dict[str, Predictions]) -> Predictions:
    """Averages the probabilities of the best two models, and of any that is not clearly worse."""
    ranked = sorted(models, key=lambda name: -models[name].grade)
    values = {name: problem.validation_score(models[name].validation) for name in ranked}
    leader = values[ranked[0]]
    names = ranked[:2]
    names += [name for name in ranked[2:] if not leader.clearly_above(values[name], CLEAR_LEAD)]

    def mean(scores: list[Floats]) -> Floats:
        return np.asarray(np.log(sum(map(np.exp, scores)) / len(scores) + 1e-30))

    validation = mean([models[name].validation for name in names])
    test = mean([models[name].test for name in names])
    return calibrated(problem, validation, test, " + ".join(names))


def strongest(problem: Problem, models: dict[str, Predictions]) -> str:
    """Names the model with the best grade. The steadier blend wins unless clearly beaten."""
    best = max(models, key=lambda name: models[name].grade)
    if BLEND not in models:
        return best
    leader, blend = (problem.validation_score(models[name].validation) for name in (best, BLEND))
    return best if leader.clearly_above(blend, CLEAR_LEAD) else BLEND
