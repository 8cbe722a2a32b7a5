"""A release that is an affine map."""

from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Floats, Rng
from veilbench.numerics.gaps import Gaps


@dataclass(frozen=True)
class Standardiser:
    """Fills gaps, then centres and scales each column."""

    gaps: Gaps
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, values: Floats) -> "Standardiser":
        gaps = Gaps.fit(values)
        filled = gaps(values).astype(np.float64)
        spread = filled.std(axis=0)
        return cls(gaps, filled.mean(axis=0), np.where(spread > 0, spread, 1))

    def __call__(self, values: Floats) -> Floats:
        return (self.gaps(values) - self.centre) / self.spread


@dataclass(frozen=True)
class Projection:
    standardise: Standardiser
    matrix: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.standardise(values) @ self.matrix
