"""Training on top of a pretrained encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from veilbench.core.encoder import Sample
from veilbench.core.inputs import Inputs, Table
from veilbench.core.release import Encode
from veilbench.models.encoders.pretrained.embeddings import Embed
from veilbench.models.encoders.sequences.generator import Generator
from veilbench.models.heads import LossTerm
from veilbench.models.stack import Stack
from veilbench.models.table_network import TableNetwork
from veilbench.models.trainable import Shape
from veilbench.stats.arrays import Floats


@dataclass(frozen=True)
class AfterEmbedding:
    embed: Embed
    encode: Encode

    def __call__(self, inputs: Inputs) -> Floats:
        return self.encode(Table(self.embed(inputs)))


class OnEmbeddings(TableNetwork):
    """The embeddings are a table to the encoder, and the texts are what a generator rebuilds."""

    def __init__(self, embed: Embed, stack: Stack, samples: Sequence[Sample], shape: Shape) -> None:
        self.embed, self.texts = embed, [sample.inputs for sample in samples]
        tables = [replace(sample, inputs=Table(embed(sample.inputs))) for sample in samples]
        self.keeps_distances = shape.keeps_distances
        super().__init__(stack, tables, replace(shape, bins=0))

    def rebuilder(self, layers: tuple[int, ...]) -> LossTerm:
        # The embedding itself: hindering a generator of its words protects them no better.
        if self.keeps_distances:
            return super().rebuilder(layers)
        return Generator(self.stack, self.texts, self.size, layers)

    def frozen(self, model: int) -> Encode:
        return AfterEmbedding(self.embed, super().frozen(model))
