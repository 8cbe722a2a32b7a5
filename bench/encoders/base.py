"""What the training loop needs from an encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from veilbench.bench.data.dataset import Inputs
from veilbench.bench.defense import Encode, Sample, Workshop
from veilbench.bench.plugins import Plugin

if TYPE_CHECKING:
    from torch import Tensor

    from veilbench.bench.training.heads import Player
    from veilbench.bench.training.stack import Stack


@dataclass(frozen=True)
class Shape:
    """The encoder that a defense asks for. A size of 0 leaves the width to the encoder."""

    size: int
    layers: tuple[int, ...]
    bins: int = 0


class Network(Protocol):
    """A stack of encoders, bound to the rows that they train on."""

    size: int

    def parameter_groups(self) -> list[dict[str, Any]]:
        """As PyTorch's optimisers take them."""

    def forward(self, rows: "Tensor") -> "Tensor":
        """From row numbers, models × batch, to models × batch × size."""

    def rebuilder(self, layers: tuple[int, ...]) -> "Player":
        """A head that tries to rebuild the inputs from the representation."""

    def frozen(self, model: int) -> Encode: ...


class Encoder(Plugin):
    """Turns some kinds of input into vectors."""

    reads: ClassVar[tuple[str, ...]]
    shares_the_text: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """As it is typed after --encoder."""
        return self.name

    @property
    def stacks(self) -> bool:
        """Whether several of its networks can train as one."""
        return True

    @property
    def learns_undefended(self) -> bool:
        """Whether even its undefended vectors come from training on the rows."""
        return not self.stacks

    def family(self, kind: str) -> str:
        """Names the defaults that suit it, in a defense's `defaults_for`."""
        return kind

    def suggested(self, kind: str) -> dict[str, Any]:
        """Settings that suit it, for any defense that has them."""
        return {}

    def notes(self, inputs: Inputs, workshop: Workshop) -> list[str]:
        """What a reader should know about how it treats these rows."""
        return []

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        raise NotImplementedError

    def undefended(self, samples: Sequence[Sample], workshop: Workshop) -> list[Encode]:
        """For each sample, the vectors that someone with no thought for privacy would share.

        By default the encoder is trained for the tasks alone or, with none, to rebuild its input.
        """
        from veilbench.bench.training.adversarial import Game, Head
        from veilbench.bench.training.loop import play

        plan = self.suggested(samples[0].inputs.kind)
        head = Head("tasks" if samples[0].tasks else "inputs", plan["ally_layers"], 1.0)
        schedule = {key: plan[key] for key in ("epochs", "batch", "learning_rate", "best_epoch")}
        game = Game(Shape(plan["size"], ()), (head,), **schedule)
        return [each.encode for each in play([(game, s) for s in samples], workshop) if each.encode]


def cut_short(count: int, inputs: Inputs, limit: str) -> list[str]:
    return [f"{count:,} of {len(inputs):,} rows were cut to {limit}."] if count else []
