from pydantic import Field

from veilbench.bench.plugins import Layers
from veilbench.bench.training.adversarial import Adversarial, Head


class AdversarialClassifier(Adversarial):
    """An encoder leads a classifier of the secrets to wrong answers (Coavoux et al.)."""

    name = "adv-classifier"

    strength: float = Field(1.0, ge=0, le=1000)
    """Weight of misleading the adversary, against 1 for the task."""
    adversary_layers: Layers = (100, 50)
    """Hidden layers of the head that predicts the secrets."""

    def terms(self) -> tuple[Head, ...]:
        return (
            Head("tasks", self.ally_layers, 1.0),
            Head("secrets", self.adversary_layers, self.strength, mislead=True),
        )
