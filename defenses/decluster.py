"""Declustering (Coavoux et al. 2018).

The encoder is trained on the tasks, with a penalty that keeps rows with the same secrets from
clustering together. There is no adversary.
"""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from veilbench.core.defense import along
from veilbench.models.adversarial import Adversarial, Head, Penalty

if TYPE_CHECKING:
    from torch import Tensor


class Decluster(Adversarial):
    """Pushes apart rows whose secrets agree, and pulls the others together."""

    name = "decluster"
    paper = "Coavoux et al. 2018, Privacy-preserving Neural Representations of Text"
    version: ClassVar = 1
    grid = along("strength", 0.001, 0.01, 0.1, 1)

    strength: float = Field(0.1, ge=0, le=1000)
    """Weight of the declustering loss, against 1 for the task."""

    def terms(self) -> tuple[Head | Penalty, ...]:
        return Head("tasks", self.ally_layers, 1.0), Penalty(declustering, self.strength)


def declustering(vectors: "Tensor", secrets: list["Tensor"]) -> "Tensor":
    """Computes the mean of (0.5 − share of secrets that agree) × squared distance, over pairs.

    `vectors` is models × rows × values, and each secret is models × rows. Each row is paired with
    the one before it, which is a random partner because batches are shuffled.
    """
    agreements = [(labels == labels.roll(1, dims=1)).float() for labels in secrets]
    share_agreeing = sum(agreements[1:], agreements[0]) / len(secrets)
    distances = (vectors - vectors.roll(1, dims=1)).square().sum(2)
    return ((0.5 - share_agreeing) * distances).mean(1)
