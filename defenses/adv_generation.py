"""Adversarial generation (Coavoux et al. 2018).

A generator learns to rebuild the input from the representation. The encoder is trained to solve
the tasks, and to make the generator fail. If there is no task, the encoder is trained to keep each
row's nearest neighbours instead.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from veilbench import Batch, Decoder, Layers, Rows, TorchDefense, TrainingPlan
from veilbench.core.defense import Curve, along, narrow_curves
from veilbench.core.inputs import Texts

if TYPE_CHECKING:
    from torch import Tensor

SIZE_WITHOUT_TASK = 64
# With a larger weight, no strength in the grid moves the encoder off the principal components.
NEIGHBOURS_WEIGHT = 0.01
# Without a task, `head_steps` is multiplied by this. With fewer steps, the encoder changes faster
# than the generator can follow, and hides nothing.
GENERATOR_STEPS_WITHOUT_TASK = 4
# The unit is a mean squared difference between values of variance 1. For unit vectors, this
# temperature equals a tenth of a cosine.
NEIGHBOUR_TEMPERATURE = 0.2


class AdversarialGeneration(TorchDefense):
    """Releases vectors from an encoder that is trained to hinder rebuilding its input."""

    name = "adv-generation"
    paper = "Coavoux et al. 2018, Privacy-preserving Neural Representations of Text"
    version: ClassVar = 1
    grid = tuple({"strength": strength} for strength in (0.01, 0.1, 1, 3))

    defaults_for: ClassVar = {family: {"strength": 1.0} for family in ("text", "pretrained")}

    strength: float = Field(0.1, ge=0, le=1000)
    """Weight of hindering the generator, against 1 for the task, or else 0.01 for neighbours."""
    summed: bool = False
    """Use the authors' loss, a sum over a row's characters or values, or else our mean."""
    generator_layers: Layers = (100, 50)
    """The generator's hidden layers."""
    size_without_task: int = Field(SIZE_WITHOUT_TASK, ge=1, le=4096)
    """Replaces `size` when there is no task, since neighbours need many more values."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        strengths = 30, 10, 3, 1, 0.3, 0.1, 0.01
        if not task_width:
            # Here the strength changes little above 1, and the width spans the range.
            widths = 1, 2, 4, 8, 16, 64, 128
            return [along("size_without_task", *widths, strength=each) for each in (0.01, 1)]
        narrow = narrow_curves(task_width, "strength", *strengths)
        # The middle setting of the last curve is the authors'.
        return [*narrow, along("strength", 30, 10, 3, 1, 0.1, 0.01, 0.001, size=0, summed=True)]

    def plan(self, rows: Rows) -> TrainingPlan:
        if rows.tasks:
            return super().plan(rows)
        return replace(
            super().plan(rows),
            size=self.size_without_task,
            keeps_distances=True,
            ally_layers=None,
            head_steps=self.head_steps * GENERATOR_STEPS_WITHOUT_TASK,
            settle=True,
            best_epoch=False,
        )

    def networks(self, size: int, rows: Rows) -> dict[str, Decoder]:
        # The authors' generator gets the representation only as its first state. Ours gets it at
        # every character, so a sum of its losses would weigh far more than theirs.
        first_state_only = self.summed and isinstance(rows.inputs, Texts)
        return {"generator": Decoder(self.generator_layers, first_state_only)}

    def loss(self, z: "Tensor", batch: Batch) -> "Tensor":
        generator = batch.networks["generator"]
        weight = self.strength * (generator.outputs_per_row if self.summed else 1)
        loss: Tensor = -weight * generator.loss(z, batch)
        if batch.tasks:
            return loss
        return loss + NEIGHBOURS_WEIGHT * neighbour_loss(batch.inputs, z)


def neighbour_loss(inputs: "Tensor", z: "Tensor") -> "Tensor":
    """Computes the loss of stochastic neighbour embedding (Hinton and Roweis 2002) on a batch.

    Each row picks a neighbour, with a higher chance for nearer rows. The loss is the KL divergence
    between those chances by the inputs and those by the representation.
    """
    wanted, got = _neighbour_log_probabilities(inputs), _neighbour_log_probabilities(z)
    return (wanted.exp() * (wanted - got)).sum(1).mean()


def _neighbour_log_probabilities(vectors: "Tensor") -> "Tensor":
    # These are the negative squared distances, less a constant for each row that softmax ignores.
    similarity = (2 * vectors @ vectors.T - vectors.square().sum(1)) / vectors.shape[1]
    # No row picks itself. The mask is finite, since the loss multiplies it by a probability of 0.
    return (similarity / NEIGHBOUR_TEMPERATURE).fill_diagonal_(-1e9).log_softmax(1)
