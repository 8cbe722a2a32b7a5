from pydantic import Field

from veilbench.bench.plugins import Layers
from veilbench.bench.training.adversarial import Adversarial, Head


class Gan(Adversarial):
    """An encoder helps an ally with the task and hinders an adversary (Yang et al.)."""

    name = "gan"

    alpha: float = Field(0.9, ge=0, le=1)
    """Weight of the ally's loss; the adversary's is 1 − alpha."""
    head_steps: int = Field(3, ge=1, le=100)
    """Steps of the ally and the adversary on each batch, after the encoder's."""
    adversary_layers: Layers = (100, 50)
    """Hidden layers of the head that predicts the secrets."""

    def terms(self) -> tuple[Head, ...]:
        return (
            Head("tasks", self.ally_layers, self.alpha),
            Head("secrets", self.adversary_layers, -(1 - self.alpha)),
        )
