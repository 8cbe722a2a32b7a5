"""The base class of encoders that a defense can train."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from veilbench.core.encoder import Encoder, Sample, TrainingSetup
from veilbench.core.release import Encode, Release
from veilbench.models.adversarial import EncoderShape, Head, TrainingPlan

if TYPE_CHECKING:
    from veilbench.models.networks import Network
    from veilbench.models.stack import Stack

# How an undefended encoder is trained, where its `suggested` settings do not say.
UNDEFENDED_DEFAULTS: dict[str, Any] = {
    "size": 0,
    "ally_layers": (32,),
    "epochs": 20,
    "batch": 128,
    "learning_rate": 0.003,
    "best_epoch": True,
}


class Trainable(Encoder):
    """An encoder that the shared training loop can train.

    Subclasses write `network`. To train a `torch.nn.Module`, return a `ModuleNetwork` from it.
    Import PyTorch inside that method, so that listing the encoders stays quick.
    """

    @property
    def stacks(self) -> bool:
        return False

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: EncoderShape) -> "Network":
        """Returns new, untrained networks. There is one sample, unless `stacks` is true."""
        raise NotImplementedError

    def train(
        self, jobs: Sequence[tuple[TrainingPlan, Sample]], setup: TrainingSetup
    ) -> list[Release]:
        """Trains a new network for each plan and its rows."""
        from veilbench.models.training import train_encoders

        return train_encoders(jobs, self.network, setup)

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        """Trains the encoder for the tasks alone or, with no task, to reconstruct its input."""
        settings = UNDEFENDED_DEFAULTS | self.suggested(samples[0].inputs.kind)
        head = Head("tasks" if samples[0].tasks else "inputs", settings["ally_layers"], 1.0)
        plan = TrainingPlan(
            EncoderShape(settings["size"], ()),
            (head,),
            settings["epochs"],
            settings["batch"],
            settings["learning_rate"],
            best_epoch=settings["best_epoch"],
        )
        trained = self.train([(plan, sample) for sample in samples], setup)
        return [release.encode for release in trained if release.encode]
