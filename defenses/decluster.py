"""Declustering (Coavoux et al. 2018).

The encoder is trained on the tasks, with a penalty that keeps rows with the same secrets from
clustering together. There is no adversary.
"""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from veilbench import Batch, Rows, TorchDefense, TrainingPlan
from veilbench.core.defense import Curve, along, narrow_curves

if TYPE_CHECKING:
    from torch import Tensor


class Decluster(TorchDefense):
    """Releases vectors from an encoder that is trained to push apart rows with the same secrets."""

    name = "decluster"
    paper = "Coavoux et al. 2018, Privacy-preserving Neural Representations of Text"
    version: ClassVar = 1
    grid = tuple({"strength": strength} for strength in (0.001, 0.01, 0.1, 1))

    strength: float = Field(0.1, ge=0, le=1000)
    """Weight of the declustering loss, against 1 for the task."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        strengths = 30, 10, 3, 1, 0.3, 0.1, 0.01
        narrow = narrow_curves(task_width, "strength", *strengths)
        # The middle setting of the last curve is the authors'.
        return [*narrow, along("strength", 30, 3, 1, 0.1, 0.03, 0.01, 0.001, size=0)]

    def plan(self, rows: Rows) -> TrainingPlan:
        rows.needed("secrets")
        return super().plan(rows)

    def loss(self, z: "Tensor", batch: Batch) -> "Tensor":
        """Computes the mean of (0.5 − share of secrets that agree) × squared distance, over pairs.

        Each row is paired with the one before it, which is a random partner because batches are
        shuffled. Each member of a set counts as a secret.
        """
        import torch

        labels = torch.column_stack([secret.values for secret in batch.secrets])
        share_agreeing = (labels == labels.roll(1, dims=0)).float().mean(1)
        distances = (z - z.roll(1, dims=0)).square().sum(1)
        return self.strength * ((0.5 - share_agreeing) * distances).mean()
