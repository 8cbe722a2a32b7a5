"""Binary and product quantisation, as vector databases use them to compress embeddings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.parallel import one_thread
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.codebooks import means_over_people, nearest_centroid, shared_clusters
from veilbench.stats.preprocessing import MissingValues


class Quantize(Defense):
    """Releases a sign bit for each value, or a product-quantised vector, and needs no labels."""

    name = "quantize"
    paper = "Jégou et al. 2011"
    version: ClassVar = 1
    keeps_columns = True
    is_steady = True
    grid = (*along("parts", 0, 192, 96, 48, 16, 4), {"parts": 4, "centroids": 16})

    parts: int = Field(0, ge=0, le=65_536)
    """Runs of columns that are each replaced by their nearest centroid; 0 for sign bits."""
    centroids: int = Field(256, ge=2, le=65_536)
    """The most that one of the `parts` may have."""
    least_people: int = Field(10, ge=1, le=1_000_000)
    """Each centroid is the mean of at least this many people, so that it is nobody's own row."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        one_part = along("centroids", 4, 16, 64, parts=1)
        return [(*one_part, *along("parts", 1, 2, 4, 8, 16, 32, 0, 96, 192))]

    def fit(self, rows: Rows) -> ReleaseFunction:
        fill = MissingValues.unmarked(rows.values)
        values = fill(rows.values).astype(np.float64)
        if not self.parts:
            # Signs are taken about the mean, or a column that is never negative would be constant.
            return SignBits(fill, values.mean(axis=0))
        person = rows.people_for_means(self.least_people)
        count = min(self.centroids, (person.max() + 1) // self.least_people)
        parts = np.array_split(values, min(self.parts, values.shape[1]), axis=1)
        codebooks = []
        with one_thread():
            for part in parts:
                codes = shared_clusters(part, person, count, self.least_people, rows.rng)
                codebooks.append(means_over_people(part, codes, person))
        return ProductQuantiser(fill, tuple(codebooks))


@dataclass(frozen=True)
class SignBits:
    """Releases +1 for each value above its column's mean, and −1 for the others.

    With ±1, both Euclidean and cosine distance rank rows by the number of bits that differ.
    """

    fill: MissingValues
    centre: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return np.where(self.fill(values) > self.centre, 1.0, -1.0)


@dataclass(frozen=True)
class ProductQuantiser:
    """Replaces each run of columns by the nearest centroid in that run's codebook.

    Centroids are looked up and not computed, so rows with equal codes are equal bit for bit.
    """

    fill: MissingValues
    codebooks: tuple[Floats, ...]

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        parts = np.array_split(self.fill(values), len(self.codebooks), axis=1)
        pairs = zip(parts, self.codebooks, strict=True)
        return np.hstack([codebook[nearest_centroid(part, codebook)] for part, codebook in pairs])


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"sign-bits": SignBits, "product-centroids": ProductQuantiser}
