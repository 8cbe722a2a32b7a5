"""An adversarial encoder with a narrow, bounded and noisy output.

An ordinary adversarial encoder can defeat its adversary by making a leak small, which a fresh
attacker then rescales. This one prevents that as follows.

- It releases only as many values as the tasks need, because spare values can carry a leak.
- It standardises each value, bounds it and adds noise. Without standardising, an LSTM's output
  would start far below the noise.
- The encoder's learning rate falls to zero while the adversary's does not, so training ends with a
  competent adversary.

Training does not see the rounding to `levels`. Too much `strength` costs utility and hides no more.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field

from veilbench import (
    Batch,
    Classifier,
    Decoder,
    Layers,
    NoisyQuantiser,
    Rows,
    TorchDefense,
    TrainingPlan,
)
from veilbench.core.defense import Curve, along, width_of
from veilbench.core.encoder import TrainingSetup
from veilbench.core.release import Release
from veilbench.models.boosting import BoostedTrees

if TYPE_CHECKING:
    from torch import Tensor

# The encoder's inputs get a piecewise-linear encoding with this many bins.
INPUT_BINS = 8
# The `general` setting adds this many values to the default size.
VALUES_FOR_GENERAL_USE = 2
# Boosting grows a tree per class in every round, so tasks with more classes get no teacher.
MAX_TEACHER_CLASSES = 10


class Bottleneck(TorchDefense):
    """Releases a few bounded, noisy values that are trained for the task and against the secrets.

    Because of the noise, shrinking a leak destroys it. Because of the bound, the encoder cannot
    escape the noise or its adversary by growing its values.
    """

    name = "bottleneck"
    paper = "Veilbench's own"
    version: ClassVar = 3
    may_collapse = True
    grid = (
        *({"strength": strength, "levels": 8} for strength in (0, 0.035, 0.06)),
        *({"strength": strength, "levels": 4} for strength in (0.1, 0.5, 2)),
        {"strength": 0.035},
        {"general": 0.02},
    )
    defaults_for: ClassVar = {
        family: {"size": 0, "teacher": False, "strength": 0.5}
        for family in ("text", "events", "signal", "pretrained")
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
    bounded: bool = True
    """Its values are always standardised and squashed into [−1, 1]."""
    epochs: int = Field(40, ge=1, le=10_000)
    """Passes over the defense's rows."""
    head_steps: int = Field(2, ge=1, le=100)
    """Steps of the heads on each batch, after the encoder's."""
    encoder_layers: Layers = (64, 32)
    """The encoder's hidden layers."""
    ally_layers: Layers = ()
    """Hidden layers of the head that predicts the tasks. With none, the encoder cannot learn a
    code in which both very low and very high values mean the same class."""
    adversary_layers: Layers = (32,)
    """Hidden layers of the head that predicts the secrets."""

    def model_post_init(self, context: object) -> None:
        if not self.bounded:
            raise ValueError("bounded must be true, since its noise hides nothing without a bound")

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        shapes = {"levels": 8}, {"noise": 0.3}, {"general": 0.02}
        return [along("strength", 10, 3, 1, 0.3, 0.1, 0.035, 0.01, 0, **each) for each in shapes]

    def networks(self, size: int, rows: Rows) -> dict[str, Classifier | Decoder]:
        networks: dict[str, Classifier | Decoder] = {
            f"adversary of {secret.name}": Classifier(secret.name, self.adversary_layers)
            for secret in rows.needed("secrets")
        }
        if self.general:
            networks["decoder"] = Decoder((64,))
        return networks

    def loss(self, z: "Tensor", batch: Batch) -> "Tensor | float":
        losses = [self.general * batch.networks["decoder"].loss(z, batch)] if self.general else []
        for secret in batch.secrets:
            adversary_loss = batch.networks[f"adversary of {secret.name}"].loss(z, batch)
            # The encoder stops pushing once the adversary is at chance. An adversary that is
            # reliably wrong still shows a leak, and making it wrong costs utility.
            if adversary_loss.item() < secret.chance_loss:
                losses.append(-self.strength / len(batch.secrets) * adversary_loss)
        return sum(losses)

    def reads_vectors(self) -> bool:
        return self.teacher

    def plan(self, rows: Rows) -> TrainingPlan:
        needed = width_of(rows.needed("tasks"))
        if self.general:
            needed += VALUES_FOR_GENERAL_USE
        return replace(
            super().plan(rows),
            size=self.size or needed,
            bins=INPUT_BINS,
            channel=NoisyQuantiser(self.noise, self.levels),
            settle=True,
        )

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        setup.progress(0)
        prepared = []
        for defense, rows in jobs:
            prepared.append((defense, _with_soft_labels(rows) if defense.teacher else rows))
        return super().fit_many(prepared, setup)


def _with_soft_labels(rows: Rows) -> Rows:
    """Gives each task the probabilities that boosted trees predict, as targets for distillation."""
    tasks = []
    for task in rows.tasks:
        if task.classes <= MAX_TEACHER_CLASSES:
            teacher = BoostedTrees.fit(rows.values, task, rows.rng)
            task = replace(task, soft=teacher(rows.values))
        tasks.append(task)
    return replace(rows, tasks=tuple(tasks))
