"""What the training loop needs from an encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from veilbench.bench.defense import Encode, Sample, Workshop
from veilbench.bench.plugins import Plugin

if TYPE_CHECKING:
    from torch import Tensor

    from veilbench.bench.training.heads import Player
    from veilbench.bench.training.stack import Stack


@dataclass(frozen=True)
class Shape:
    """The encoder that a defense asks for."""

    size: int
    layers: tuple[int, ...]
    bins: int = 0


class Network(Protocol):
    """A stack of encoders, bound to the rows that they train on."""

    def parameters(self) -> Iterator["Tensor"]: ...

    def forward(self, rows: "Tensor") -> "Tensor":
        """From row numbers, models × batch, to models × batch × size."""

    def rebuilder(self, layers: tuple[int, ...]) -> "Player":
        """A head that tries to rebuild the inputs from the representation."""

    def frozen(self, model: int) -> Encode: ...


class Encoder(Plugin):
    """Turns one kind of input into vectors."""

    reads: ClassVar[str]

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        raise NotImplementedError

    def undefended(self, samples: Sequence[Sample], workshop: Workshop) -> list[Encode]:
        """For each sample, the vectors that someone with no thought for privacy would share."""
        raise NotImplementedError
