"""Training on top of a pretrained encoder, or through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from veilbench.base.arrays import Floats
from veilbench.data.dataset import Inputs, Table
from veilbench.encoders.pretrained.embedder import Embedder
from veilbench.encoders.pretrained.embeddings import Embed, loaded
from veilbench.encoders.pretrained.hub import Model
from veilbench.encoders.sequences.generator import Generator
from veilbench.encoders.sequences.network import SequenceNetwork
from veilbench.plugins.defense import Encode, Sample
from veilbench.training.heads import LossTerm
from veilbench.training.stack import Stack
from veilbench.training.table_network import TableNetwork
from veilbench.training.trainable import Shape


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

    def rebuilder(self, layers: tuple[int, ...]) -> LossTerm:
        return Generator(self.stack, self.texts, self.size, layers)

    def frozen(self, model: int) -> Encode:
        return AfterEmbedding(self.embed, super().frozen(model))


def fine_tuned(
    model: Model, stack: Stack, inputs: Inputs, shape: Shape, rate: float
) -> SequenceNetwork:
    prepare = loaded(model, stack.device).steps
    return SequenceNetwork(stack, inputs, shape, prepare, lambda: Embedder(model), rate)
