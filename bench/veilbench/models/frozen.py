"""A trained network as plain arrays, which needs no PyTorch."""

from dataclasses import dataclass

import numpy as np

from veilbench.core.inputs import Inputs, table_values
from veilbench.stats.arrays import Floats
from veilbench.stats.preprocessing import (
    MissingValues,
    PiecewiseLinearEncoding,
    Ranks,
    Standardiser,
)

# Ramps help narrow tables; on wide ones they only add weights.
MOST_RAMPS = 512


@dataclass(frozen=True)
class FrozenMlp:
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def __call__(self, values: Floats) -> Floats:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (values.clip(0, np.inf) if layer else values) @ weight + bias
        return values


@dataclass(frozen=True)
class TableInputs:
    """Ranks, because a few huge values would swamp the rest. A gap counts as the top rank."""

    ranks: Ranks
    ramps: PiecewiseLinearEncoding

    @classmethod
    def fit(cls, values: Floats, bins: int) -> "TableInputs":
        ranks = Ranks.fit(values)
        return cls(
            ranks,
            PiecewiseLinearEncoding.fit(ranks(values), min(bins, MOST_RAMPS // values.shape[1])),
        )

    def __call__(self, inputs: Inputs) -> Floats:
        return self.ramps(self.ranks(table_values(inputs)))


@dataclass(frozen=True)
class ScaledInputs:
    """One scale for all columns, and no marks for gaps, so that each row keeps its neighbours."""

    standardise: Standardiser

    @classmethod
    def fit(cls, values: Floats) -> "ScaledInputs":
        fill = MissingValues.unmarked(values)
        filled = fill(values).astype(np.float64)
        spread = np.sqrt(filled.var(axis=0).mean()) or 1.0
        return cls(Standardiser(fill, filled.mean(axis=0), np.full(values.shape[1], spread)))

    def __call__(self, inputs: Inputs) -> Floats:
        return self.standardise(table_values(inputs))


@dataclass(frozen=True)
class FrozenCorrectedMap:
    linear: FrozenMlp
    correction: FrozenMlp

    def __call__(self, values: Floats) -> Floats:
        return self.linear(values) + self.correction(values)


@dataclass(frozen=True)
class FrozenTableEncoder:
    prepare: TableInputs | ScaledInputs
    network: FrozenMlp | FrozenCorrectedMap

    def __call__(self, inputs: Inputs) -> Floats:
        return self.network(self.prepare(inputs).astype(np.float64))
