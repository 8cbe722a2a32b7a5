"""Exact search among vectors."""

import numpy as np

from veilbench.stats.arrays import Floats, Ints

DISTANCES = ("euclidean", "cosine")
QUERIES_TOGETHER = 256


def filled(values: Floats, like: Floats) -> Floats:
    """A gap counts as the mean of its column in `like`."""
    if not np.isnan(values).any():
        return np.asarray(values, np.float64)
    means = np.nansum(like, axis=0) / np.maximum(np.sum(~np.isnan(like), axis=0), 1)
    return np.where(np.isnan(values), means, values).astype(np.float64)


def squared_distances(queries: Floats, corpus: Floats) -> Floats:
    """Less each query's own length, which orders nothing."""
    centre = corpus[0]
    corpus = corpus - centre
    return np.asarray(np.einsum("ij,ij->i", corpus, corpus) - 2 * (queries - centre) @ corpus.T)


def nearest(
    queries: Floats, corpus: Floats, count: int, distance: str, own: Ints | None = None
) -> Ints:
    """Places in the corpus, the nearest first. `own` is each query's place, which is left out."""
    queries, corpus, found = filled(queries, corpus), filled(corpus, corpus), []
    if distance == "cosine":
        corpus = corpus / np.maximum(np.linalg.norm(corpus, axis=1, keepdims=True), 1e-300)
    for start in range(0, len(queries), QUERIES_TOGETHER):
        piece = slice(start, start + QUERIES_TOGETHER)
        apart = squared_distances(queries[piece], corpus)
        if own is not None:
            apart[np.arange(len(apart)), own[piece]] = np.inf
        first = np.argpartition(apart, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(apart, first, axis=1), axis=1)
        found.append(np.take_along_axis(first, order, axis=1))
    return np.concatenate(found)
