"""A linear attacker: multinomial logistic regression, regularised only by early stopping."""

import math
from functools import partial
from typing import Any

import numpy as np

from veilbench.core.attacker import MIN_GAIN, TOP_GRADE, Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.models.device import ArrayBackend
from veilbench.models.fast_mlp import cross_entropy
from veilbench.stats.arrays import Floats, to_float32

MAX_ITERATIONS = 150
# Training stops after this many iterations without a gain on the validation rows.
PATIENCE = 10
# The loss is computed on about this many logits (rows × classes) at a time.
LOGITS_PER_BLOCK = 250_000


class Linear(Attacker):
    """Logistic regression by L-BFGS, held back by early stopping."""

    name = "linear"
    redundant_views = ("as-is", "independent")

    def fit(self, lesson: Lesson) -> Scorer:
        from scipy.optimize import minimize

        model = _LogisticModel(lesson)
        start = np.zeros((model.values.shape[1] + 1) * lesson.classes)
        best = start
        grades = [-math.inf]

        def stop_early(parameters: Floats) -> None:
            nonlocal best
            grade = lesson.grade(model.scores(parameters, lesson.validation))
            if grade > max(grades):
                best = parameters.copy()
            grades.append(grade)
            earlier = max(grades[:-PATIENCE], default=-math.inf)
            if max(grades) < earlier + MIN_GAIN or grade >= TOP_GRADE:
                raise StopIteration

        iterations = math.ceil(MAX_ITERATIONS * lesson.effort)
        options = {"maxiter": iterations, "ftol": 1e-7, "gtol": 1e-7}
        minimize(
            model.loss, start, method="L-BFGS-B", jac=True, callback=stop_early, options=options
        )
        return partial(model.scores, best)


class _LogisticModel:
    """The scores and the loss of logistic regression, as functions of a flat parameter vector."""

    def __init__(self, lesson: Lesson) -> None:
        self.values = to_float32(lesson.values, 1e4)
        self.labels = lesson.answers
        self.log_prior = np.log(lesson.frequencies).astype(np.float32)
        # Each class's parameters are scaled, so that rare classes learn as fast as common ones.
        self.class_scale = (lesson.classes * lesson.frequencies)[:, None] ** -0.5
        self.arrays = ArrayBackend("cpu")

    def _weights_and_biases(self, parameters: Floats) -> tuple[Any, Any]:
        scaled = to_float32(parameters.reshape(len(self.class_scale), -1) * self.class_scale)
        return scaled[:, :-1], scaled[:, -1] + self.log_prior

    def scores(self, parameters: Floats, values: Floats) -> Floats:
        weights, biases = self._weights_and_biases(parameters)
        return np.asarray(to_float32(values, 1e4) @ weights.T + biases)

    def loss(self, parameters: Floats) -> tuple[float, Floats]:
        """Returns the mean cross-entropy on the training rows, and its gradient."""
        weights, biases = self._weights_and_biases(parameters)
        rows = len(self.values)
        loss = 0.0
        gradient = np.zeros((len(weights), weights.shape[1] + 1))
        step = max(LOGITS_PER_BLOCK // len(weights), 256)
        for start in range(0, rows, step):
            values = self.values[start : start + step]
            labels = self.labels[start : start + step]
            share = len(values) / rows
            logits = weights @ values.T + biases[:, None]
            loss += share * float(cross_entropy(self.arrays, logits[None], labels[None])[0])
            # `cross_entropy` has overwritten the logits with their gradient.
            gradient += share * np.column_stack([logits @ values, logits.sum(axis=1)])
        return loss, (gradient * self.class_scale).ravel()
