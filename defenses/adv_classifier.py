"""Adversarial classification (Coavoux et al. 2018).

A classifier learns to predict the secrets from the representation. The encoder is trained to solve
the tasks, and to make that classifier give wrong answers.
"""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from veilbench import Batch, Classifier, Labels, Layers, Rows, TorchDefense
from veilbench.core.defense import Curve, along, narrow_curves

if TYPE_CHECKING:
    from torch import Tensor


class AdversarialClassifier(TorchDefense):
    """Releases vectors from an encoder that is trained to mislead a classifier of the secrets."""

    name = "adv-classifier"
    paper = "Coavoux et al. 2018, Privacy-preserving Neural Representations of Text"
    version: ClassVar = 1
    grid = tuple({"strength": strength} for strength in (0.03, 0.1, 0.3, 1, 10))

    defaults_for: ClassVar = {family: {"strength": 1.0} for family in ("text", "pretrained")}

    strength: float = Field(0.3, ge=0, le=1000)
    """Weight of misleading the adversary, against 1 for the task."""
    summed: bool = False
    """Sum the loss over the secrets and a set's members, as the authors do, or else average."""
    head_steps: int = Field(3, ge=1, le=100)
    """Steps of the heads on each batch, after the encoder's."""
    adversary_layers: Layers = (100, 50)
    """Hidden layers of the head that predicts the secrets."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        strengths = 30, 10, 3, 1, 0.3, 0.1, 0.03
        narrow = narrow_curves(task_width, "strength", *strengths)
        # The middle setting of the last curve is the authors'.
        return [*narrow, along("strength", *strengths, size=0, summed=True)]

    def networks(self, size: int, rows: Rows) -> dict[str, Classifier]:
        secrets = rows.needed("secrets")
        return {secret.name: Classifier(secret.name, self.adversary_layers) for secret in secrets}

    def loss(self, z: "Tensor", batch: Batch) -> "Tensor | float":
        losses = [
            secret.cross_entropy(batch.networks[secret.name](z), wrong_answers(secret))
            for secret in batch.secrets
        ]
        if not self.summed:
            return self.strength / len(losses) * sum(losses)
        members = [secret.classes if secret.kind == "set" else 1 for secret in batch.secrets]
        return self.strength * sum(n * loss for n, loss in zip(members, losses, strict=True))


def wrong_answers(secret: Labels) -> "Tensor":
    """Returns the flipped labels or, with more than two classes, the class frequencies."""
    if secret.kind == "set" or secret.classes == 2:
        return 1 - secret.indicators
    return secret.frequencies.expand(len(secret.values), -1)
