"""Exact nearest-neighbour search by Euclidean or cosine distance."""

import numpy as np

from veilbench.stats.arrays import Floats, Ints

DISTANCES = ("euclidean", "cosine")
QUERIES_PER_BLOCK = 256


def fill_missing(values: Floats, like: Floats) -> Floats:
    """Replaces each missing value by the mean of its column in `like`."""
    if not np.isnan(values).any():
        return np.asarray(values, np.float64)
    means = np.nansum(like, axis=0) / np.maximum(np.sum(~np.isnan(like), axis=0), 1)
    return np.where(np.isnan(values), means, values).astype(np.float64)


def _relative_distances(queries: Floats, corpus: Floats) -> Floats:
    """Returns squared distances, less a constant for each query that does not affect the order."""
    centre = corpus[0]
    corpus = corpus - centre
    return np.asarray(np.einsum("ij,ij->i", corpus, corpus) - 2 * (queries - centre) @ corpus.T)


def nearest(
    queries: Floats, corpus: Floats, count: int, distance: str, own: Ints | None = None
) -> Ints:
    """Returns the row numbers of each query's `count` nearest corpus rows, the nearest first.

    If the queries are in the corpus, `own` gives their row numbers, so that none finds itself.
    """
    queries = fill_missing(queries, corpus)
    corpus = fill_missing(corpus, corpus)
    if distance == "cosine":
        corpus = corpus / np.maximum(np.linalg.norm(corpus, axis=1, keepdims=True), 1e-300)
    neighbours = []
    for start in range(0, len(queries), QUERIES_PER_BLOCK):
        block = slice(start, start + QUERIES_PER_BLOCK)
        distances = _relative_distances(queries[block], corpus)
        if own is not None:
            distances[np.arange(len(distances)), own[block]] = np.inf
        closest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distances, closest, axis=1), axis=1)
        neighbours.append(np.take_along_axis(closest, order, axis=1))
    return np.concatenate(neighbours)
