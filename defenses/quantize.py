"""Binary and product quantisation, as vector databases use them to compress embeddings."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.errors import InputError
from veilbench.core.parallel import one_thread
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.preprocessing import MissingValues

# Raising either limit hardly changes which neighbours are kept.
KMEANS_ITERATIONS = 8
MAX_ROWS_PER_CENTROID = 32
# The distances from this many rows to the centroids stay in the processor's cache.
ROWS_PER_BLOCK = 256


class Quantize(Defense):
    """A sign bit for each value, or product quantisation (Jégou et al.); needs no labels."""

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

    def fit(self, rows: Rows) -> ReleaseFunction:
        fill = MissingValues.unmarked(rows.values)
        values = fill(rows.values).astype(np.float64)
        if not self.parts:
            # Signs are taken about the mean, or a column that is never negative would be constant.
            return SignBits(fill, values.mean(axis=0))
        people, person = np.unique(rows.person, return_inverse=True)
        if len(people) < self.least_people:
            raise InputError(
                f"Each centroid needs {self.least_people} people, and these rows are of "
                f"{len(people)}. Use sign bits (parts=0), or lower least_people."
            )
        count = min(self.centroids, len(people) // self.least_people)
        parts = np.array_split(values, min(self.parts, values.shape[1]), axis=1)
        codebooks = []
        with one_thread():
            for part in parts:
                centroids = _kmeans(part, count, rows.rng)
                codebooks.append(_shared_centroids(part, centroids, person, self.least_people))
        return ProductQuantiser(fill, tuple(codebooks))


def _kmeans(values: Floats, count: int, rng: Rng) -> Floats:
    """Returns up to `count` distinct centroids, found on a sample of the rows."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample = values[rng.permutation(len(values))[: count * MAX_ROWS_PER_CENTROID]]
    with warnings.catch_warnings():
        # scikit-learn warns if there are fewer distinct rows than centroids, which is harmless.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = KMeans(count, init=sample[:count], n_init=1, max_iter=KMEANS_ITERATIONS).fit(sample)
    return np.unique(model.cluster_centers_, axis=0)


def _shared_centroids(values: Floats, centroids: Floats, person: Ints, min_people: int) -> Floats:
    """Drops the centroids of fewer than `min_people`, and recomputes the rest as means over people.

    k-means gives an outlier a centroid of its own, which would publish that row.
    """
    codes = _nearest_centroid(values, centroids)
    people = np.bincount(codes, _person_weights(codes, person), len(centroids)).round()
    enough = people >= min_people
    kept = centroids[enough] if enough.any() else centroids[:1]
    codes = _nearest_centroid(values, kept)
    weights = _person_weights(codes, person)
    sums = np.zeros_like(kept)
    np.add.at(sums, codes, values * weights[:, None])
    return np.asarray(sums / np.bincount(codes, weights)[:, None])


def _person_weights(codes: Ints, person: Ints) -> Floats:
    """Returns row weights under which each person's rows with the same code add up to 1."""
    pairs = codes * (person.max() + 1) + person
    _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.asarray(1 / counts[pair])


def _nearest_centroid(values: Floats, centroids: Floats) -> Ints:
    # The origin is moved to a centroid, because the squares of large numbers lose precision.
    values, centroids = values - centroids[0], centroids - centroids[0]
    half_squared_norms = np.square(centroids).sum(axis=1) / 2
    codes = np.empty(len(values), np.int64)
    for start in range(0, len(values), ROWS_PER_BLOCK):
        block = slice(start, start + ROWS_PER_BLOCK)
        closeness = values[block] @ centroids.T
        closeness -= half_squared_norms
        codes[block] = closeness.argmax(axis=1)
    return codes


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
        return np.hstack([codebook[_nearest_centroid(part, codebook)] for part, codebook in pairs])


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"sign-bits": SignBits, "product-centroids": ProductQuantiser}
