from typing import ClassVar

from pydantic import Field

from veilbench.plugins.defense import along
from veilbench.plugins.plugin import Layers
from veilbench.training.adversarial import Adversarial, Head


class AdversarialGeneration(Adversarial):
    """An encoder hinders a generator that rebuilds the input; needs no secrets (Coavoux et al.)."""

    name = "adv-generation"
    version: ClassVar = 1
    grid = along("strength", 0.01, 0.1, 1, 3)

    defaults_for: ClassVar = {family: {"strength": 1.0} for family in ("text", "pretrained")}

    strength: float = Field(0.1, ge=0, le=1000)
    """Weight of hindering the generator, against 1 for the task."""
    generator_layers: Layers = (100, 50)
    """The generator's hidden layers."""

    def terms(self) -> tuple[Head, ...]:
        return (
            Head("tasks", self.ally_layers, 1.0),
            Head("inputs", self.generator_layers, -self.strength),
        )
