"""Centring each person's rows, which speech recognition calls mean and variance normalisation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.preprocessing import RankTransform, Standardiser, centred

RANK_KNOTS = 256


class Centre(Defense):
    """Releases each person's vectors minus their mean, with optional scaling and noise."""

    name = "centre"
    paper = "A baseline, with no paper"
    version: ClassVar = 1
    per_bag = is_steady = stores_cut_points = True
    min_bag_rows = 2
    grid = ({}, *({"ranks": True, "noise": each} for each in (0, 0.5, 1, 1.25, 1.5, 2, 3)))

    noise: float = Field(0.0, ge=0, le=1000)
    """The deviation of Gaussian noise, in standard deviations of each column."""
    scale: bool = False
    """Also divide each column by its deviation in the bag."""
    ranks: bool = False
    """Rank the values first, so that a long tail does not set the size of the noise."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        noises = 5, 3, 2, 1.5, 1, 0.5, 0
        return [along("noise", *noises, ranks=True, scale=each) for each in (False, True)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        ranks = RankTransform.fit(rows.values, knots=RANK_KNOTS) if self.ranks else None
        standardise = Standardiser.fit(ranks(rows.values) if ranks else rows.values)
        return CentredBag(ranks, standardise, self.scale, self.noise)


@dataclass(frozen=True)
class CentredBag:
    """Standardises the rows of one bag, centres them, and adds noise."""

    ranks: RankTransform | None
    standardise: Standardiser
    scale: bool
    noise: float

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        values = self.standardise(self.ranks(values) if self.ranks else values)
        # The first row is taken off first, so that a constant column becomes exactly zero.
        # Otherwise the rounding error of its mean would show its value.
        values = centred(values - values[0])
        if self.scale:
            spread = values.std(axis=0)
            values /= np.where(spread > 0, spread, 1)
        return values + self.noise * rng.normal(size=values.shape) if self.noise else values


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"centred-bag": CentredBag}
