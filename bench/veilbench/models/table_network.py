"""Stacked MLP encoders for tables."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from veilbench.core.encoder import Sample
from veilbench.core.inputs import table_values
from veilbench.core.release import Encode
from veilbench.models.frozen import FrozenTableEncoder, ScaledInputs, TableInputs
from veilbench.models.heads import LossTerm
from veilbench.models.layers import CorrectedMap, StackedMlp
from veilbench.models.stack import Stack, pick
from veilbench.models.trainable import Shape


class TableNetwork:
    prepare: list[TableInputs | ScaledInputs]
    network: StackedMlp | CorrectedMap

    def __init__(self, stack: Stack, samples: Sequence[Sample], shape: Shape) -> None:
        self.columns = table_values(samples[0].inputs).shape[1]
        self.stack, self.size = stack, shape.size or self.columns
        tables = [table_values(sample.inputs) for sample in samples]
        if shape.keeps_distances:
            self.size = min(self.size, self.columns)
            self.prepare = [ScaledInputs.fit(each) for each in tables]
        else:
            self.prepare = [TableInputs.fit(each, shape.bins) for each in tables]
        values = [p(s.inputs) for p, s in zip(self.prepare, samples, strict=True)]
        self.values = stack.join(values)
        widths = self.values.shape[1], *shape.layers, self.size
        self.network = (
            CorrectedMap(stack, values, widths)
            if shape.keeps_distances
            else StackedMlp(stack, widths)
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.network.parameters())}]

    def forward(self, rows: Tensor) -> Tensor:
        return self.network.forward(pick(self.values, rows))

    def rebuilder(self, layers: tuple[int, ...]) -> LossTerm:
        decoder = StackedMlp(self.stack, (self.size, *layers, self.columns))
        return _FeatureRebuilder(decoder, self.values[:, : self.columns].contiguous())

    def frozen(self, model: int) -> Encode:
        return FrozenTableEncoder(self.prepare[model], self.network.frozen(model))


class _FeatureRebuilder(LossTerm):
    def __init__(self, decoder: StackedMlp, features: Tensor) -> None:
        super().__init__()
        self.decoder, self.features = decoder, features

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return (self.decoder.forward(vectors) - pick(self.features, rows)).square().mean((1, 2))
