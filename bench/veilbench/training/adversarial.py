"""Defenses that learn an encoder declare its heads here, and share one training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field

from veilbench.base.arrays import Floats, Rng
from veilbench.plugins.defense import Defense, Fitted, Rows, TrainingSetup
from veilbench.plugins.plugin import Layers
from veilbench.training.trainable import Shape

if TYPE_CHECKING:
    from torch import Tensor

# Settings whose defaults differ between defenses.
Epochs = Annotated[int, Field(ge=1, le=10_000, description="Passes over the defense's rows.")]
HeadSteps = Annotated[
    int, Field(ge=1, le=100, description="Steps of the heads on each batch, after the encoder's.")
]
EncoderLayers = Annotated[Layers, Field(description="The encoder's hidden layers.")]
AdversaryLayers = Annotated[
    Layers, Field(description="Hidden layers of the head that predicts the secrets.")
]


@dataclass(frozen=True)
class Head:
    """A network that learns to predict something from the representation.

    The encoder minimises `weight` times the head's loss, so a negative weight makes an adversary.
    With `mislead`, that loss is taken against wrong answers: flipped ones or, with more than two
    classes, the class frequencies. Weights may differ within a stack.
    """

    predicts: Literal["tasks", "secrets", "inputs"]
    layers: tuple[int, ...]
    weight: float = field(compare=False)
    mislead: bool = False


@dataclass(frozen=True)
class Penalty:
    """A loss with no network: from representations and each secret's answers, to one per model."""

    loss: Callable[["Tensor", list["Tensor"]], "Tensor"]
    weight: float = field(compare=False)


@dataclass(frozen=True)
class Channel:
    """Squashes each value into [−1, 1], then adds Gaussian noise: in training and in release."""

    noise: float = field(compare=False)

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return np.tanh(values) + rng.normal(0, self.noise, values.shape)


@dataclass(frozen=True)
class TrainingPlan:
    """Everything about a training run but its rows. Equal plans can share a stack."""

    shape: Shape
    terms: tuple[Head | Penalty, ...]
    epochs: int
    batch: int
    learning_rate: float
    encoder_steps: int = 1
    head_steps: int = 1
    channel: Channel | None = None
    # Whether the encoder's step size falls to zero, so that the heads catch up with it.
    settle: bool = False
    best_epoch: bool = False


class Adversarial(Defense):
    """Subclasses write `terms`, the parts of the encoder's loss."""

    trains_encoder = True

    size: int = Field(4, ge=0, le=4096)
    """Values in the representation; 0 for as many as the encoder gives by itself."""
    epochs: Epochs = 20
    batch: int = Field(128, ge=2, le=65_536)
    """Rows per step."""
    learning_rate: float = Field(0.003, gt=0)
    """Adam's step size."""
    encoder_steps: int = Field(1, ge=1, le=100)
    """Encoder steps on each batch."""
    head_steps: HeadSteps = 1
    encoder_layers: EncoderLayers = (20, 10)
    ally_layers: Layers = (20, 10)
    """Hidden layers of the head that predicts the tasks."""
    best_epoch: bool = False
    """Hold back a tenth of its rows, and keep the epoch that does the tasks best on them."""

    def terms(self) -> tuple[Head | Penalty, ...]:
        raise NotImplementedError

    def reads_vectors(self) -> bool:
        return False

    def plan(self, rows: Rows) -> TrainingPlan:
        return TrainingPlan(
            Shape(self.size, self.encoder_layers),
            self.terms(),
            self.epochs,
            self.batch,
            self.learning_rate,
            self.encoder_steps,
            self.head_steps,
            best_epoch=self.best_epoch,
        )

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Fitted]:
        from veilbench.training.loop import train_encoders

        return train_encoders([(defense.plan(rows), rows) for defense, rows in jobs], setup)
