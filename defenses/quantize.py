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

# More of either hardly changes which neighbours are kept.
KMEANS_STEPS, MOST_ROWS_PER_CENTROID = 8, 32
# Their distances to the centroids then stay in the processor's cache.
ROWS_TOGETHER = 256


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
            # About the mean, or a column that is never negative would release nothing.
            return Signs(fill, values.mean(axis=0))
        people, person = np.unique(rows.person, return_inverse=True)
        if len(people) < self.least_people:
            raise InputError(
                f"Each centroid needs {self.least_people} people, and these rows are of "
                f"{len(people)}. Use sign bits (parts=0), or lower least_people."
            )
        count = min(self.centroids, len(people) // self.least_people)
        parts = np.array_split(values, min(self.parts, values.shape[1]), axis=1)
        with one_thread():
            books = [self._shared(each, _kmeans(each, count, rows.rng), person) for each in parts]
        return Centroids(fill, tuple(books))

    def _shared(self, values: Floats, centroids: Floats, person: Ints) -> Floats:
        """k-means gives an outlier a centroid of its own, which would publish that row. Such
        centroids are dropped, and their rows join the others."""
        codes = nearest(values, centroids)
        people = np.bincount(codes, _one_vote_each(codes, person), len(centroids)).round()
        enough = people >= self.least_people
        kept = centroids[enough] if enough.any() else centroids[:1]
        codes = nearest(values, kept)
        votes, sums = _one_vote_each(codes, person), np.zeros_like(kept)
        np.add.at(sums, codes, values * votes[:, None])
        return np.asarray(sums / np.bincount(codes, votes)[:, None])


def _kmeans(values: Floats, count: int, rng: Rng) -> Floats:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample = values[rng.permutation(len(values))[: count * MOST_ROWS_PER_CENTROID]]
    with warnings.catch_warnings():
        # Columns of few values have fewer distinct rows than centroids.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = KMeans(count, init=sample[:count], n_init=1, max_iter=KMEANS_STEPS).fit(sample)
    return np.unique(model.cluster_centers_, axis=0)


def _one_vote_each(codes: Ints, person: Ints) -> Floats:
    """Weights under which each person's rows with one code add up to 1."""
    pairs = codes * (person.max() + 1) + person
    _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.asarray(1 / counts[pair])


def nearest(values: Floats, centroids: Floats) -> Ints:
    # From a point among them, since squares far from the origin lose their last digits.
    values, centroids = values - centroids[0], centroids - centroids[0]
    halves, codes = np.square(centroids).sum(axis=1) / 2, np.empty(len(values), np.int64)
    for at in range(0, len(values), ROWS_TOGETHER):
        closeness = values[at : at + ROWS_TOGETHER] @ centroids.T
        closeness -= halves
        codes[at : at + ROWS_TOGETHER] = closeness.argmax(axis=1)
    return codes


@dataclass(frozen=True)
class Signs:
    """As ±1, so that Euclidean and cosine distance both rank rows by the bits that differ."""

    fill: MissingValues
    centre: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return np.where(self.fill(values) > self.centre, 1.0, -1.0)


@dataclass(frozen=True)
class Centroids:
    """They are looked up, not computed, so that equal codes give equal bits."""

    fill: MissingValues
    codebooks: tuple[Floats, ...]

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        parts = np.array_split(self.fill(values), len(self.codebooks), axis=1)
        pairs = zip(parts, self.codebooks, strict=True)
        return np.hstack([book[nearest(part, book)] for part, book in pairs])


# By their names in a saved release.
SAVED_PARTS = {"sign-bits": Signs, "product-centroids": Centroids}
