import math
from functools import partial
from typing import Any

import numpy as np

from veilbench.core.attacker import LEAST_GAIN, TOP_GRADE, Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.models.device import Arrays
from veilbench.models.perceptrons import cross_entropy
from veilbench.stats.arrays import Floats, to_float32

MOST_STEPS, PATIENCE = 150, 10
BLOCK_SCORES = 250_000


class Linear(Attacker):
    """Logistic regression by L-BFGS, held back by early stopping."""

    name = "linear"
    redundant_views = ("as-is", "independent")

    def fit(self, lesson: Lesson) -> Scorer:
        from scipy.optimize import minimize

        model = _Model(lesson)
        start = np.zeros((model.values.shape[1] + 1) * lesson.classes)
        steps, grades = [start], [-math.inf]

        def watch(step: Floats) -> None:
            grades.append(lesson.grade(model.scores(step, lesson.validation)))
            if grades[-1] > max(grades[:-1]):
                steps[:] = [step.copy()]
            earlier = max(grades[:-PATIENCE], default=-math.inf)
            if max(grades) < earlier + LEAST_GAIN or grades[-1] >= TOP_GRADE:
                raise StopIteration

        options = {"maxiter": math.ceil(MOST_STEPS * lesson.effort), "ftol": 1e-7, "gtol": 1e-7}
        minimize(model.loss, start, method="L-BFGS-B", jac=True, callback=watch, options=options)
        return partial(model.scores, steps[0])


class _Model:
    """Its weights are in units that make rare classes and common ones as quick to learn."""

    def __init__(self, lesson: Lesson) -> None:
        self.values, self.answers = to_float32(lesson.values, 1e4), lesson.answers
        self.log_prior = np.log(lesson.frequencies).astype(np.float32)
        self.units = (lesson.classes * lesson.frequencies)[:, None] ** -0.5
        self.arrays = Arrays("cpu")

    def _weights(self, flat: Floats) -> tuple[Any, Any]:
        weights = to_float32(flat.reshape(len(self.units), -1) * self.units)
        return weights[:, :-1], weights[:, -1] + self.log_prior

    def scores(self, flat: Floats, values: Floats) -> Floats:
        weights, biases = self._weights(flat)
        return np.asarray(to_float32(values, 1e4) @ weights.T + biases)

    def loss(self, flat: Floats) -> tuple[float, Floats]:
        (weights, biases), rows = self._weights(flat), len(self.values)
        loss, gradient = 0.0, np.zeros((len(weights), weights.shape[1] + 1))
        for start in range(0, rows, step := max(BLOCK_SCORES // len(weights), 256)):
            values, answers = self.values[start : start + step], self.answers[start : start + step]
            errors, share = weights @ values.T + biases[:, None], len(values) / rows
            loss += share * float(cross_entropy(self.arrays, errors[None], answers[None])[0])
            gradient += share * np.column_stack([errors @ values, errors.sum(axis=1)])
        return loss, (gradient * self.units).ravel()
