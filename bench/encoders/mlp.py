"""The encoder for tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from veilbench.bench.data.dataset import table_values
from veilbench.bench.defense import Encode, Sample, Workshop
from veilbench.bench.encoders.base import Encoder, Network, Shape

if TYPE_CHECKING:
    from veilbench.bench.training.stack import Stack


class MlpEncoder(Encoder):
    """An MLP on rank-transformed columns. Undefended, the table is released as it is."""

    name = "mlp"
    reads = ("table",)

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        from veilbench.bench.training.table_network import TableNetwork

        return TableNetwork(stack, samples, shape)

    def undefended(self, samples: Sequence[Sample], workshop: Workshop) -> list[Encode]:
        return [table_values] * len(samples)
