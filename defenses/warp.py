"""Gives every person's rows the same mean and covariance, and nearly the same shape.

It first warps each column of a bag to a normal distribution, as speaker recognition does to remove
the microphone (Pelecanos and Sridharan 2001). That leaves the correlations, which still name a
person. So it then moves the rows as little as possible to give them the population's covariance.
Only higher moments are left to differ between people. Nothing is proved about those.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Rng, members_of
from veilbench.stats.preprocessing import RankProjection, centred

# Even without `noise`, ties must be broken at random. Their number would show in the release.
TIE_BREAK = 1e-6


class Warp(Defense):
    """Releases each person's vectors warped to one distribution per column and one covariance."""

    name = "warp"
    paper = "Ours; after Pelecanos and Sridharan 2001"
    version: ClassVar = 1
    per_bag = is_steady = stores_cut_points = True
    min_bag_rows = 2
    grid = (*along("noise", 0, 0.15, 0.3, 0.5, 0.8), *along("size", 2, 4, 6))

    noise: float = Field(0.5, ge=0, le=1000)
    """Gaussian noise before the rows are ranked, in standard deviations of the columns' ranks."""
    size: int = Field(12, ge=1, le=4096)
    """Wider rows are reduced to this many principal axes. Keep it below the rows in a bag."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("noise", 2, 1.2, 0.8, 0.5, 0.3, 0.15, 0, size=each) for each in (4, 12)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        project = RankProjection.fit(rows.values, rows.person, self.size)
        points = project(rows.values)
        bags = (points[each] for each in members_of(rows.person))
        warped = np.vstack([_warped(each, self.noise, rows.rng) for each in bags])
        variances, axes = np.linalg.eigh(warped.T @ warped / len(warped))
        return WarpedBag(project, self.noise, axes * np.sqrt(variances.clip(0)) @ axes.T)


def _warped(points: Floats, noise: float, rng: Rng) -> Floats:
    """Replaces each column by fresh normal draws, arranged in the order of its noisy values.

    Fixed normal scores would lose less, but would form a lattice. From that an attacker could solve
    for the map that is applied next, and so recover the bag's correlations.
    """
    noisy = points + (noise + TIE_BREAK) * rng.normal(size=points.shape)
    draws = np.sort(rng.normal(size=points.shape), axis=0)
    return centred(np.take_along_axis(draws, noisy.argsort(axis=0).argsort(axis=0), axis=0))


@dataclass(frozen=True)
class WarpedBag:
    """Warps the columns of one bag, and gives it the covariance whose square root is `root`."""

    project: RankProjection
    noise: float
    root: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        warped = _warped(self.project(values), self.noise, rng)
        # This solves the orthogonal Procrustes problem. Centred rows span one dimension fewer than
        # their number.
        left, _, right = np.linalg.svd(warped @ self.root, full_matrices=False)
        rank = len(values) - 1
        return np.asarray(np.sqrt(len(values)) * left[:, :rank] @ right[:rank] @ self.root)


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"warped-bag": WarpedBag}
