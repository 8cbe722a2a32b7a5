"""Adversarial classification (Coavoux et al. 2018).

A classifier learns to predict the secrets from the representation. The encoder is trained to solve
the tasks, and to make that classifier give wrong answers.
"""

from typing import ClassVar

from pydantic import Field

from veilbench.core.defense import along
from veilbench.models.adversarial import Adversarial, AdversaryLayers, Head, HeadSteps


class AdversarialClassifier(Adversarial):
    """An encoder leads a classifier of the secrets to wrong answers."""

    name = "adv-classifier"
    paper = "Coavoux et al. 2018, Privacy-preserving Neural Representations of Text"
    version: ClassVar = 1
    grid = along("strength", 0.03, 0.1, 0.3, 1, 10)

    defaults_for: ClassVar = {family: {"strength": 1.0} for family in ("text", "pretrained")}

    strength: float = Field(0.3, ge=0, le=1000)
    """Weight of misleading the adversary, against 1 for the task."""
    head_steps: HeadSteps = 3
    adversary_layers: AdversaryLayers = (100, 50)

    def terms(self) -> tuple[Head, ...]:
        return (
            Head("tasks", self.ally_layers, 1.0),
            Head("secrets", self.adversary_layers, self.strength, mislead=True),
        )
