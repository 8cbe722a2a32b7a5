"""An adversarial encoder that cannot win by shrinking its leak.

A spare value is room for a leak, so it has as few as the tasks need. Each is standardised, since an
LSTM's output starts far below the noise, and then bounded and drowned in noise. The encoder's step
size falls to zero while the adversary's stays, so the adversary ends up competent. Training does
not see the rounding to `levels`. Too much `strength` costs the task without hiding more.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from pydantic import Field

from veilbench.core.defense import Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.plugin import Layers
from veilbench.core.release import Release
from veilbench.core.target import Target
from veilbench.models.adversarial import (
    Adversarial,
    AdversaryLayers,
    EncoderLayers,
    Epochs,
    Head,
    HeadSteps,
    NoisyQuantiser,
    TrainingPlan,
)
from veilbench.models.boosting import Boosted
from veilbench.models.trainable import Shape

INPUT_BINS = 8
MOST_VALUES_PER_TASK = 8
VALUES_FOR_GENERAL_USE = 2
# Boosting grows a tree per class in every round.
MOST_TAUGHT_CLASSES = 10


class Bottleneck(Adversarial):
    """Very few values, bounded and noisy in training and in release.

    The noise means that shrinking a leak destroys it, and the bound means that the encoder cannot
    outrun its adversary, whose step size stays up while the encoder's falls.
    """

    name = "bottleneck"
    paper = "Veilbench's own"
    version: ClassVar = 2
    may_collapse = True
    grid = (
        *({"strength": strength, "levels": 8} for strength in (0, 0.035, 0.06)),
        *({"strength": strength, "levels": 4} for strength in (0.1, 0.5, 2)),
        {"strength": 0.035},
        {"general": 0.02},
    )
    defaults_for: ClassVar = {
        family: {"size": 0, "teacher": False, "strength": 0.5}
        for family in ("text", "events", "pretrained")
    }

    strength: float = Field(0.035, ge=0, le=1000)
    """Weight of hindering the adversary, against 1 for the task."""
    noise: float = Field(0.1, ge=0.001, le=100)
    """Standard deviation of the noise on each value, which lies in [−1, 1]."""
    levels: int = Field(0, ge=0, le=4096)
    """Round each noisy value to this many levels, so that it gets a ceiling; 0 for no rounding."""
    general: float = Field(0.0, ge=0, le=1000)
    """Weight of rebuilding the input, which keeps information for tasks it was not told about."""
    teacher: bool = True
    """Learn boosted trees' probabilities, which are less noisy than the task's own labels."""
    size: int = Field(0, ge=0, le=4096)
    """Values in the representation; 0 for as few as the tasks need."""
    epochs: Epochs = 40
    head_steps: HeadSteps = 2
    encoder_layers: EncoderLayers = (64, 32)
    ally_layers: Layers = ()
    """Hidden layers of the head that predicts the tasks. With none, it cannot settle on a code
    that is high at both ends."""
    adversary_layers: AdversaryLayers = (32,)

    def terms(self) -> tuple[Head, ...]:
        ally = Head("tasks", self.ally_layers, 1.0)
        # An adversary that is fooled can be read backwards, and fooling it costs the task.
        adversary = Head("secrets", self.adversary_layers, -self.strength, until_blind=True)
        return (ally, adversary, Head("inputs", (64,), self.general))[: 3 if self.general else 2]

    def reads_vectors(self) -> bool:
        return self.teacher

    def plan(self, rows: Rows) -> TrainingPlan:
        needed = sum(min(task.classes - 1, MOST_VALUES_PER_TASK) for task in rows.needed("tasks"))
        size = self.size or needed + (VALUES_FOR_GENERAL_USE if self.general else 0)
        shape = Shape(size, self.encoder_layers, INPUT_BINS)
        channel = NoisyQuantiser(self.noise, self.levels)
        return replace(super().plan(rows), shape=shape, channel=channel, settle=True)

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        setup.progress(0)
        taught = [(each, _taught(rows) if each.teacher else rows) for each, rows in jobs]
        return super().fit_many(taught, setup)


def _taught(rows: Rows) -> Rows:
    def soften(task: Target) -> Target:
        if task.classes > MOST_TAUGHT_CLASSES:
            return task
        return replace(task, soft=Boosted.fit(rows.values, task, rows.rng)(rows.values))

    return replace(rows, tasks=tuple(map(soften, rows.tasks)))
