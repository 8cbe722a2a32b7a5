"""Training on top of a pretrained encoder, or through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from veilbench.bench.arrays import Floats
from veilbench.bench.data.dataset import Inputs, Table
from veilbench.bench.data.texts import texts_of
from veilbench.bench.defense import Encode, Sample
from veilbench.bench.encoders.base import Shape
from veilbench.bench.pretrained.embedder import Embedder, Tokenise
from veilbench.bench.pretrained.embeddings import Embed
from veilbench.bench.pretrained.hub import Model
from veilbench.bench.training.generator import Generator
from veilbench.bench.training.heads import Player
from veilbench.bench.training.sequence_network import SequenceNetwork
from veilbench.bench.training.stack import Stack
from veilbench.bench.training.table_network import TableNetwork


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
        super().__init__(stack, tables, replace(shape, bins=0))

    def rebuilder(self, layers: tuple[int, ...]) -> Player:
        return Generator(self.stack, self.texts, self.size, layers)

    def frozen(self, model: int) -> Encode:
        return AfterEmbedding(self.embed, super().frozen(model))


def fine_tuned(
    model: Model, stack: Stack, inputs: Inputs, shape: Shape, rate: float
) -> SequenceNetwork:
    tokenise = Tokenise(model)
    return SequenceNetwork(
        stack,
        inputs,
        shape,
        lambda rows: tokenise(texts_of(rows))[0],
        lambda: Embedder(model),
        rate,
    )
