"""The base class of defenses that train an encoder, and the terms of their losses.

A defense describes its training as a `TrainingPlan`, which `training.py` carries out. Nothing here
loads PyTorch, so listing the defenses stays quick.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, Self, runtime_checkable

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.plugin import Layers
from veilbench.core.release import Release
from veilbench.stats.arrays import Floats, Rng

if TYPE_CHECKING:
    from torch import Tensor

# Added to a variance before dividing by its root.
MIN_VARIANCE = 1e-8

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
class EncoderShape:
    """The architecture that a defense asks of the encoder."""

    # The width of the representation. With 0, the encoder keeps its own width.
    size: int
    layers: tuple[int, ...]
    # The bins of the piecewise-linear encoding of each column of a table.
    bins: int = 0
    # Whether it reads a table's values as they are, and starts from their principal components.
    keeps_distances: bool = False


@dataclass(frozen=True)
class Head:
    """A network that learns to predict something from the representation.

    The encoder minimises `weight` times the head's loss, so a negative weight makes an adversary.
    With `mislead`, the encoder's loss is taken against wrong labels: flipped ones or, with more
    than two classes, the class frequencies. With `until_blind`, the encoder ignores the head on any
    batch where the head does no better than guessing the class frequencies.
    """

    predicts: Literal["tasks", "secrets", "inputs"]
    layers: tuple[int, ...]
    weight: float = field(compare=False)
    mislead: bool = False
    until_blind: bool = False


@dataclass(frozen=True)
class Penalty:
    """A loss that needs no network.

    `loss` takes the representations (models × batch × size) and the labels of each secret
    (models × batch), and returns one loss for each model.
    """

    loss: Callable[["Tensor", list["Tensor"]], "Tensor"]
    weight: float = field(compare=False)


@dataclass(frozen=True)
class Neighbourhoods:
    """A loss that keeps rows near in the representation if they are near in the input.

    It needs no labels, but it needs a `EncoderShape` that keeps distances.
    """

    weight: float = field(compare=False)


Term = Head | Penalty | Neighbourhoods


@dataclass(frozen=True)
class NoisyQuantiser:
    """Standardises each value, squashes it into [−1, 1], adds Gaussian noise, and rounds it.

    Without standardising, an encoder's output starts far below the noise, or drifts to where tanh
    is flat, and in both cases it learns nothing. Training standardises by the batch. A release uses
    the `mean` and `spread` of the rows that it was fitted on, so that it acts on each row alone.
    """

    noise: float = field(compare=False)
    levels: int = field(default=0, compare=False)
    mean: Floats | float = field(default=0.0, compare=False)
    spread: Floats | float = field(default=1.0, compare=False)

    def fitted_to(self, values: Floats) -> "NoisyQuantiser":
        """Returns a copy that standardises by the mean and spread of these rows."""
        return replace(self, mean=values.mean(0), spread=np.sqrt(values.var(0) + MIN_VARIANCE))

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        squashed = np.tanh((values - self.mean) / self.spread)
        noisy: Floats = squashed + rng.normal(0, self.noise, values.shape)
        if not self.levels:
            return noisy
        # Levels of equal width all get used, since tanh makes a standard normal almost uniform.
        level: Floats = np.floor((noisy + 1) / 2 * self.levels).clip(0, self.levels - 1)
        return (2 * level + 1) / self.levels - 1


@dataclass(frozen=True)
class TrainingPlan:
    """Describes a training run, apart from its rows.

    Runs with equal plans can train as one stack. The weights of the terms and the settings of the
    channel are left out of that comparison, since they may differ within a stack.
    """

    shape: EncoderShape
    terms: tuple[Term, ...]
    epochs: int
    batch: int
    learning_rate: float
    encoder_steps: int = 1
    head_steps: int = 1
    channel: NoisyQuantiser | None = None
    # Whether the encoder's step size falls to zero, so that the heads catch up with it.
    settle: bool = False
    # Whether to hold back some rows, and keep the epoch that does the tasks best on them.
    best_epoch: bool = False


@runtime_checkable
class SupportsTraining(Protocol):
    """An encoder that can carry out training plans. See `Trainable` in encoders/base.py."""

    def train(
        self, jobs: Sequence[tuple[TrainingPlan, Sample]], setup: TrainingSetup
    ) -> list[Release]: ...


class Adversarial(Defense):
    """A defense that trains the encoder. Subclasses write `terms`."""

    trains_encoder = stores_cut_points = True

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
        """Returns the terms whose weighted sum is the encoder's loss."""
        raise NotImplementedError

    def reads_vectors(self) -> bool:
        return False

    def plan(self, rows: Rows) -> TrainingPlan:
        return TrainingPlan(
            EncoderShape(self.size, self.encoder_layers),
            self.terms(),
            self.epochs,
            self.batch,
            self.learning_rate,
            self.encoder_steps,
            self.head_steps,
            best_epoch=self.best_epoch,
        )

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        if not isinstance(setup.encoder, SupportsTraining):
            raise InputError(
                f"{cls.name} trains its encoder, and {setup.encoder.title} cannot be trained."
            )
        return setup.encoder.train([(defense.plan(rows), rows) for defense, rows in jobs], setup)
