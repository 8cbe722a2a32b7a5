"""The generative adversarial network of Yang et al.: their Algorithm 1, with their layer sizes.

The encoder minimises the loss of an ally, which predicts the tasks, and maximises the loss of an
adversary, which predicts the secrets. This version differs from the paper in three ways.

- It rank-transforms the inputs.
- It uses plain cross-entropy where the paper applies a sigmoid twice.
- It clips the encoder's gradient, because the adversary's loss has no upper bound.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from veilbench import Batch, Classifier, Layers, NoisyQuantiser, Rows, TorchDefense, TrainingPlan
from veilbench.core.defense import Curve, along, narrow_curves, narrow_widths

if TYPE_CHECKING:
    from torch import Tensor


class Gan(TorchDefense):
    """Releases vectors from an encoder trained to help a task and to hinder an adversary."""

    name = "gan"
    paper = (
        "Yang et al., Learning Informative and Private Representations via Generative "
        "Adversarial Networks"
    )
    version: ClassVar = 1
    grid = tuple({"alpha": alpha} for alpha in (0, 0.25, 0.5, 0.75, 0.9, 0.97, 1))

    alpha: float = Field(0.9, ge=0, le=1)
    """Weight of the ally's loss; the adversary's is 1 − alpha."""
    head_steps: int = Field(3, ge=1, le=100)
    """Steps of the heads on each batch, after the encoder's."""
    adversary_layers: Layers = (100, 50)
    """Hidden layers of the head that predicts the secrets."""
    noise: float = Field(0.0, ge=0, le=100)
    """Not in the paper: bound each value and add noise of this deviation, as `bottleneck` does."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        alphas = 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 1
        first, second = narrow_widths(task_width)
        return [
            *narrow_curves(task_width, "alpha", *alphas),
            # The middle setting of this curve is the one that the paper reports.
            along("alpha", 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1, size=9),
            # These have the two amounts of noise that the curves of `bottleneck` have.
            along("alpha", *alphas, size=first, noise=0.1),
            along("alpha", *alphas, size=first, noise=0.3),
            along("alpha", *alphas, size=second, noise=0.3),
        ]

    def our_change(self) -> str | None:
        return "our noise" if self.noise else None

    def plan(self, rows: Rows) -> TrainingPlan:
        plan = replace(super().plan(rows), task_weight=self.alpha)
        return replace(plan, channel=NoisyQuantiser(self.noise)) if self.noise else plan

    def networks(self, size: int, rows: Rows) -> dict[str, Classifier]:
        secrets = rows.needed("secrets")
        return {secret.name: Classifier(secret.name, self.adversary_layers) for secret in secrets}

    def loss(self, z: "Tensor", batch: Batch) -> "Tensor | float":
        losses = [adversary.loss(z, batch) for adversary in batch.networks.values()]
        return -(1 - self.alpha) / len(losses) * sum(losses)
