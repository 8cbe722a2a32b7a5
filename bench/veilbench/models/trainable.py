"""An encoder whose networks the shared loop can train."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from veilbench.core.encoder import Encoder, Sample, TrainingSetup
from veilbench.core.release import Encode

if TYPE_CHECKING:
    from torch import Tensor

    from veilbench.models.heads import LossTerm
    from veilbench.models.stack import Stack


@dataclass(frozen=True)
class Shape:
    """The encoder that a defense asks for. A size of 0 leaves the width to the encoder."""

    size: int
    layers: tuple[int, ...]
    bins: int = 0
    # Whether it reads a table's values as they are, and starts from their principal components.
    keeps_distances: bool = False


class Network(Protocol):
    """A stack of encoders, bound to the rows that they train on."""

    size: int

    def parameter_groups(self) -> list[dict[str, Any]]:
        """As PyTorch's optimisers take them."""

    def forward(self, rows: "Tensor") -> "Tensor":
        """From row numbers, models × batch, to models × batch × size."""

    def rebuilder(self, layers: tuple[int, ...]) -> "LossTerm":
        """A head that tries to rebuild the inputs from the representation."""

    def frozen(self, model: int) -> Encode: ...


class Trainable(Encoder):
    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        raise NotImplementedError

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        """Trained for the tasks alone or, with none, to rebuild its input."""
        from veilbench.models.adversarial import Head, TrainingPlan
        from veilbench.models.loop import train_encoders

        suited = self.suggested(samples[0].inputs.kind)
        head = Head("tasks" if samples[0].tasks else "inputs", suited["ally_layers"], 1.0)
        schedule = {key: suited[key] for key in ("epochs", "batch", "learning_rate", "best_epoch")}
        plan = TrainingPlan(Shape(suited["size"], ()), (head,), **schedule)
        trained = train_encoders([(plan, sample) for sample in samples], setup)
        return [each.encode for each in trained if each.encode]
