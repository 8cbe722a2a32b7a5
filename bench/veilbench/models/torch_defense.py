"""The base class of defenses that are a PyTorch loss, and the networks that they can declare.

`training.py` trains them. Nothing here loads PyTorch, so listing the defenses stays quick.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.plugin import Layers
from veilbench.core.release import Release
from veilbench.models.batch import Batch
from veilbench.stats.arrays import Floats, Rng

if TYPE_CHECKING:
    from torch import Tensor, nn

# Added to a variance before dividing by its root.
MIN_VARIANCE = 1e-8


@dataclass(frozen=True)
class Classifier:
    """Declares an MLP that learns to predict the task or secret of this name, by cross-entropy.

    In `batch.networks`, calling it on `z` gives logits, and `loss(z, batch)` their cross-entropy.
    """

    target: str
    layers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Decoder:
    """Declares a network that learns to rebuild the inputs, whatever their kind.

    In `batch.networks` its `loss(z, batch)` is the squared error of an MLP
    for vectors, and the loss of a language model for texts and events. That loss is a mean over
    a row's values or steps, and `outputs_per_row` is their mean number.
    """

    layers: tuple[int, ...] = (64,)
    # Whether a language model gets the representation only as its first state, or at every step.
    first_state_only: bool = False


@dataclass(frozen=True, eq=False)
class Head:
    """Declares a module with a training step of its own, which minimises `loss(module, z, batch)`.

    That step cannot change the encoder, and the defense's loss cannot change the module. `steps`
    and `learning_rate` replace the defense's `head_steps` and `learning_rate`. In `batch.networks`
    it is the module itself.
    """

    module: "nn.Module"
    loss: Callable[[Any, "Tensor", Batch], "Tensor"]
    steps: int | None = None
    learning_rate: float | None = None


# A bare module is trained together with the encoder, on the defense's loss.
DeclaredNetwork: TypeAlias = "Classifier | Decoder | Head | nn.Module"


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
        noisy: Floats = self.rounded(squashed + rng.normal(0, self.noise, values.shape))
        return noisy

    def rounded(self, noisy: Any) -> Any:
        """Rounds an array or a tensor to its levels, if it has any."""
        if not self.levels:
            return noisy
        # Levels of equal width all get used, since tanh makes a standard normal almost uniform.
        level = ((noisy + 1) / 2 * self.levels // 1).clip(0, self.levels - 1)
        return (2 * level + 1) / self.levels - 1


@dataclass(frozen=True)
class TrainingPlan:
    """The encoder's architecture and the schedule of its training.

    Runs with equal plans can train as one stack. The weight of the tasks and the settings of the
    channel are left out of that comparison, since they may differ within a stack.
    """

    size: int
    """The width of the representation. With 0, the encoder keeps its own width."""
    encoder_layers: tuple[int, ...]
    ally_layers: tuple[int, ...] | None = None
    """The hidden layers of the heads that predict the tasks. With None, no task is learned."""
    epochs: int = 1
    batch: int = 128
    learning_rate: float = 0.003
    encoder_steps: int = 1
    head_steps: int = 1
    best_epoch: bool = False
    """Whether to hold back some rows, and keep the epoch that does the tasks best on them."""
    task_weight: float = field(default=1.0, compare=False)
    """The weight of the tasks' mean cross-entropy in the encoder's loss."""
    channel: NoisyQuantiser | None = None
    """What the representation passes through, in training and in release."""
    settle: bool = False
    """Whether the encoder's step size falls to zero, so that the heads catch up with it."""
    # The bins of the piecewise-linear encoding of each column of a table.
    bins: int = 0
    # Whether it reads a table's values as they are, and starts from their principal components.
    keeps_distances: bool = False


Training: TypeAlias = "tuple[TorchDefense, Rows]"


@runtime_checkable
class SupportsTraining(Protocol):
    """An encoder that a defense can train. See `Trainable` in encoders/base.py."""

    def train(self, jobs: Sequence[Training], setup: TrainingSetup) -> list[Release]: ...


class TorchDefense(Defense):
    """A defense that trains the encoder for the tasks, with a loss of its own added.

    A subclass writes `loss`. It may also declare `networks`, and change its `plan`.
    """

    trains_encoder = stores_cut_points = True

    size: int = Field(4, ge=0, le=4096)
    """Values in the representation; 0 for as many as the encoder gives by itself."""
    epochs: int = Field(20, ge=1, le=10_000)
    """Passes over the defense's rows."""
    batch: int = Field(128, ge=2, le=65_536)
    """Rows per step."""
    learning_rate: float = Field(0.003, gt=0)
    """Adam's step size."""
    encoder_steps: int = Field(1, ge=1, le=100)
    """Encoder steps on each batch."""
    head_steps: int = Field(1, ge=1, le=100)
    """Steps of the heads on each batch, after the encoder's."""
    encoder_layers: Layers = (20, 10)
    """The encoder's hidden layers."""
    ally_layers: Layers = (20, 10)
    """Hidden layers of the head that predicts the tasks."""
    best_epoch: bool = False
    """Hold back a tenth of its rows, and keep the epoch that does the tasks best on them."""
    bounded: bool = False
    """Standardise each value and squash it into [−1, 1]. Otherwise the encoder can drift until its
    adversary's ReLUs are all off, and the adversary then teaches it nothing."""

    def loss(self, z: "Tensor", batch: Batch) -> "Tensor | float":
        """Returns what is added to the tasks' loss. `z` is the representation, as rows × size."""
        raise NotImplementedError

    def networks(self, size: int, rows: Rows) -> Mapping[str, DeclaredNetwork]:
        """Declares new networks for one fit, by the names that they get in `batch.networks`.

        `size` is the width of the representation.
        """
        return {}

    def plan(self, rows: Rows) -> TrainingPlan:
        """Returns how to train on these rows. Change it with `dataclasses.replace`."""
        return TrainingPlan(
            size=self.size,
            encoder_layers=self.encoder_layers,
            ally_layers=self.ally_layers,
            epochs=self.epochs,
            batch=self.batch,
            learning_rate=self.learning_rate,
            encoder_steps=self.encoder_steps,
            head_steps=self.head_steps,
            best_epoch=self.best_epoch,
            channel=NoisyQuantiser(noise=0) if self.bounded else None,
        )

    def reads_vectors(self) -> bool:
        return False

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        if cls.loss is TorchDefense.loss:
            raise InputError(f"{cls.__name__} must define loss(z, batch).")
        if not isinstance(setup.encoder, SupportsTraining):
            raise InputError(
                f"{cls.name} trains its encoder, and {setup.encoder.title} cannot be trained."
            )
        return setup.encoder.train(jobs, setup)
