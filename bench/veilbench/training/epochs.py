"""Choosing an encoder's epoch on rows of the defense's own, so that no other row shapes it."""

import math
from collections.abc import Mapping

import numpy as np

from veilbench.plugins.defense import Fitted, Sample, Scorer

HELD_BACK_ONE_IN = 10


class EpochKeeper:
    """Keeps the epoch whose allies do the tasks best on the rows held back, or else the last."""

    best: Fitted

    def __init__(self, sample: Sample, choose: bool) -> None:
        self.training, self.held_back, self.grade = sample, None, -math.inf
        if choose:
            rows = len(sample.inputs)
            unit = np.arange(rows) if sample.unit is None else sample.unit
            # Ranked first, so that the draw does not depend on units outside the sample.
            unit = np.unique(unit, return_inverse=True)[1]
            order = np.argsort(sample.rng.permutation(unit.max() + 1)[unit], kind="stable")
            self.held_back, self.training = map(
                sample.take, np.split(order, [rows // HELD_BACK_ONE_IN])
            )

    def offer(self, fitted: Fitted, allies: Mapping[str, Scorer]) -> None:
        grades = []
        if self.held_back and allies and fitted.encode:
            vectors = fitted.release(fitted.encode(self.held_back.inputs), self.held_back.rng)
            for question in (each for task in self.held_back.tasks for each in task.questions()):
                grades.append(question.score(allies[question.name](vectors), question.values).value)
        if (grade := float(np.nansum(grades))) >= self.grade:
            self.best, self.grade = fitted, grade
