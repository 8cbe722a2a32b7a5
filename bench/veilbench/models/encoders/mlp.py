"""The encoder for tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.inputs import table_values
from veilbench.core.release import Encode
from veilbench.models.trainable import Network, Shape, Trainable

if TYPE_CHECKING:
    from veilbench.models.stack import Stack


class MlpEncoder(Trainable):
    """An MLP on rank-transformed columns. Undefended, the table is released as it is."""

    name = "mlp"
    reads = ("table",)

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        from veilbench.models.table_network import TableNetwork

        return TableNetwork(stack, samples, shape)

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        return [table_values] * len(samples)
