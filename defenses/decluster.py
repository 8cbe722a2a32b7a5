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
    """(0.5 − share of secrets that agree) × squared distance. A batch is shuffled, so each row's
    neighbour is a random partner."""
    agreements = [(answers == answers.roll(1, dims=1)).float() for answers in secrets]
    share = sum(agreements[1:], agreements[0]) / len(secrets)
    distances = (vectors - vectors.roll(1, dims=1)).square().sum(2)
    return ((0.5 - share) * distances).mean(1)
