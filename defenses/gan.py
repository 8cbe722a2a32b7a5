"""The generative adversarial network of Yang et al.: their Algorithm 1, with their layer sizes.

The encoder minimises the loss of an ally, which predicts the tasks, and maximises the loss of an
adversary, which predicts the secrets. This version differs from the paper in three ways.

- It rank-transforms the inputs.
- It uses plain cross-entropy where the paper applies a sigmoid twice.
- It clips the encoder's gradient, because the adversary's loss has no upper bound.
"""

from typing import ClassVar

from pydantic import Field

from veilbench.core.defense import along
from veilbench.models.adversarial import Adversarial, AdversaryLayers, Head, HeadSteps


class Gan(Adversarial):
    """An encoder helps an ally with the task and hinders an adversary."""

    name = "gan"
    paper = (
        "Yang et al., Learning Informative and Private Representations via Generative "
        "Adversarial Networks"
    )
    version: ClassVar = 1
    grid = along("alpha", 0, 0.25, 0.5, 0.75, 0.9, 0.97, 1)

    alpha: float = Field(0.9, ge=0, le=1)
    """Weight of the ally's loss; the adversary's is 1 − alpha."""
    head_steps: HeadSteps = 3
    adversary_layers: AdversaryLayers = (100, 50)

    def terms(self) -> tuple[Head, ...]:
        return (
            Head("tasks", self.ally_layers, self.alpha),
            Head("secrets", self.adversary_layers, -(1 - self.alpha)),
        )
