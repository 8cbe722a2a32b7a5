"""Algorithm 1 of Yang et al., with their layer sizes.

We rank-transform the inputs, use plain cross-entropy where the paper applies a sigmoid twice, and
clip the encoder's gradient, since the adversary's loss has no upper bound.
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
