"""A k-nearest-neighbours attacker, with its own blocked search.

Manhattan distance suits tables, and Euclidean distance suits embeddings, so the width of the rows
decides which is used. Manhattan distance is slower. A large table is therefore searched by
Euclidean distance, and only the nearest few rows are then reordered by Manhattan distance.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, Ints, to_float32

# Each pair is a number of neighbours, and the power of a neighbour's rank that divides its vote.
VOTES = ((8, 1.0), (32, 1.0), (128, 1.0), (32, 0.5), (128, 0.5), (384, 0.5), (384, 0.0))
# Wider rows are treated as embeddings.
MAX_MANHATTAN_COLUMNS = 32
# The search by Manhattan distance is exact up to this many training values (rows × columns).
MAX_MANHATTAN_VALUES = 60_000
# With many classes the nearest few rows decide the vote, so the exact search is used for longer.
MANY_CLASSES = 10
MAX_MANHATTAN_VALUES_FOR_MANY_CLASSES = 1_000_000
# In a larger table, this many Euclidean neighbours are reordered by Manhattan distance.
REORDERED_NEIGHBOURS = 64
# These numbers of distances are computed at a time, so that they stay in the processor's cache.
MANHATTAN_BLOCK_SIZE = 80_000
EUCLIDEAN_BLOCK_SIZE = 1_000_000
# The larger of these two limits applies. More training rows would add little, and the search would
# grow with the square of the table.
MAX_TRAINING_ROWS = 60_000
MAX_TRAINING_ROWS_PER_CLASS = 200
# With this many validation rows, the training rows grow from the second number until the score
# stops rising. So many queries are slow to search for, and they measure a small gain precisely.
MANY_QUERIES, MIN_TRAINING_ROWS = 50_000, 3000
MAX_CACHE_BYTES = 64_000_000
# More groups give a tighter bound on the distance of the last neighbour, but take longer to rank.
GROUPS_PER_NEIGHBOUR = 4
# A float32 that is cast to float64 leaves this many low bits zero.
SPARE_BITS = 29


class Knn(Attacker):
    """A vote among the nearest known rows."""

    name = "knn"
    is_slow = True
    replaced_by_counting = True

    def fit(self, lesson: Lesson) -> Scorer:
        return _fit(lesson, _CachedSearch())

    def fit_many(self, lessons: Sequence[Lesson]) -> Iterator[Scorer]:
        search = _CachedSearch()
        return (_fit(lesson, search) for lesson in lessons)


class _CachedSearch:
    """Calls `nearest` and keeps recent results, since a release's secrets share neighbours."""

    def __init__(self) -> None:
        self.cache: dict[object, Ints] = {}

    def __call__(self, train: Floats, queries: Floats, count: int, many_classes: bool) -> Ints:
        train = np.ascontiguousarray(to_float32(train, 1e15))
        queries = np.ascontiguousarray(to_float32(queries, 1e15))
        hashes = hashlib.sha256(train.data).digest(), hashlib.sha256(queries.data).digest()
        key = count, many_classes, train.shape, hashes
        if key in self.cache:
            return self.cache[key]
        neighbours = nearest(train, queries, count, many_classes)
        self.cache[key] = neighbours
        while sum(each.nbytes for each in self.cache.values()) > MAX_CACHE_BYTES:
            oldest = next(iter(self.cache))
            del self.cache[oldest]
        return neighbours


def _fit(lesson: Lesson, search: _CachedSearch) -> Scorer:
    lesson = lesson.at_most(20_000)
    rows = max(MAX_TRAINING_ROWS, MAX_TRAINING_ROWS_PER_CLASS * lesson.classes)
    if len(lesson.values) > rows:
        lesson = replace(lesson, values=lesson.values[:rows], answers=lesson.answers[:rows])
    if len(lesson.validation) < MANY_QUERIES:
        return _fit_vote(lesson, search)
    return lesson.grow(partial(_fit_vote, search=search), MIN_TRAINING_ROWS)


def _fit_vote(lesson: Lesson, search: _CachedSearch) -> Scorer:
    """Returns the weighting in `VOTES` that does best on the validation rows."""
    train = lesson.values
    labels = lesson.answers.astype(np.min_scalar_type(lesson.classes))
    votes = VOTES if lesson.effort == 1 else VOTES[:2]
    max_count = min(max(count for count, _ in votes), len(train))
    many_classes = lesson.classes > MANY_CLASSES
    validation_labels = labels[search(train, lesson.validation, max_count, many_classes)]

    def score(count: int, decay: float, values: Floats) -> Floats:
        if values is lesson.validation:
            neighbour_labels = validation_labels
        else:
            searched = min(max(count, REORDERED_NEIGHBOURS), max_count)
            neighbour_labels = labels[search(train, values, searched, many_classes)]
        weights = np.arange(1.0, min(count, max_count) + 1) ** -decay
        blocks = np.array_split(neighbour_labels[:, :count], len(neighbour_labels) // 2048 + 1)
        totals = np.concatenate([_sum_votes(block, weights, lesson.classes) for block in blocks])
        return np.asarray(np.log(totals + lesson.frequencies.astype(np.float32)))

    return lesson.best(partial(score, count, decay) for count, decay in votes)


def _sum_votes(labels: Ints, weights: Floats, classes: int) -> Floats:
    """Sums the weights by class. `labels` is queries × neighbours."""
    if classes == 2:
        positive = labels @ weights
        negative = np.maximum(weights.sum() - positive, 0)
        return np.column_stack([negative, positive]).astype(np.float32)
    cells = (labels + classes * np.arange(len(labels))[:, None]).ravel()
    sums = np.bincount(cells, np.tile(weights, len(labels)), len(labels) * classes)
    return sums.reshape(-1, classes).astype(np.float32)


def nearest(train: Floats, queries: Floats, count: int, many_classes: bool = False) -> Ints:
    """Returns the numbers of the `count` training rows nearest to each query, the nearest first."""
    # Rows of categories repeat, and each is searched for only once.
    as_bytes = np.ascontiguousarray(queries).view(f"V{queries[0].nbytes}").ravel()
    _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    return _search(train, queries[first], count, many_classes)[copy_of]


def _search(train: Floats, queries: Floats, count: int, many_classes: bool) -> Ints:
    index_type = np.min_scalar_type(len(train))
    if train.shape[1] == 1 and len(train) > 2 * count:
        return np.concatenate(list(_nearest_on_a_line(train, queries, count, index_type)))

    def select(blocks: Iterable[Floats]) -> Ints:
        return np.concatenate([_argsmallest(block, count).astype(index_type) for block in blocks])

    if train.shape[1] > MAX_MANHATTAN_COLUMNS:
        return select(_euclidean_blocks(train, queries))
    limit = MAX_MANHATTAN_VALUES_FOR_MANY_CLASSES if many_classes else MAX_MANHATTAN_VALUES
    if train.size <= limit:
        return select(_manhattan_blocks(train, queries))
    neighbours = select(_euclidean_blocks(train, queries))
    for start in range(0, len(queries), 256):
        block = slice(start, start + 256)
        closest = neighbours[block, :REORDERED_NEIGHBOURS]
        differences = np.abs(train.take(closest, axis=0) - queries[block, None])
        distances = differences @ np.ones(train.shape[1], np.float32)
        closest[:] = _indices_of_smallest(distances, closest, closest.shape[1])
    return neighbours


def _nearest_on_a_line(
    train: Floats, queries: Floats, count: int, index_type: "np.dtype[Any]"
) -> Iterator[Ints]:
    """Yields neighbours by block. In one sorted column, they lie within `count` places."""
    order = np.argsort(train[:, 0], kind="stable")
    line = train[order, 0]
    for block in np.array_split(queries, len(queries) // 128 + 1):
        first = np.clip(line.searchsorted(block) - count, 0, len(line) - 2 * count)
        window = first + np.arange(2 * count)
        distances = np.abs(line[window] - block)
        yield _indices_of_smallest(distances, order[window], count).astype(index_type)


def _manhattan_blocks(train: Floats, queries: Floats) -> Iterator[Floats]:
    """Yields the Manhattan distances from a block of queries at a time to all training rows.

    This is twice as fast as scikit-learn, which does not vectorise this distance.
    """
    train_columns = train.T.copy()
    step = max(MANHATTAN_BLOCK_SIZE // len(train), 1)
    for start in range(0, len(queries), step):
        block = queries[start : start + step]
        distances, buffer = np.zeros((2, len(block), len(train)), np.float32)
        for query_column, train_column in zip(block.T, train_columns, strict=True):
            np.subtract(query_column[:, None], train_column, out=buffer)
            distances += np.abs(buffer, out=buffer)
        yield distances


def _euclidean_blocks(train: Floats, queries: Floats) -> Iterator[Floats]:
    """Yields squared Euclidean distances by block, less a constant for each query."""
    centre = np.median(train[:1000], axis=0)
    dtype = np.float64 if _needs_float64(train[:2000] - centre) else np.float32
    train = np.subtract(train, centre, dtype=dtype)
    queries = np.subtract(queries, centre, dtype=dtype)
    coefficients = np.vstack([-2 * train.T, np.einsum("ij,ij->i", train, train)])
    # Wide rows need a taller block to multiply at full speed.
    step = max(EUCLIDEAN_BLOCK_SIZE // len(train), min(train.shape[1], 128), 8)
    for start in range(0, len(queries), step):
        block = queries[start : start + step]
        distances = np.column_stack([block, np.ones(len(block), dtype)]) @ coefficients
        if dtype is np.float64:
            # Distances are later sorted as float32, which is precise enough only near zero.
            distances = distances - distances.min(axis=1, keepdims=True)
        yield distances


def _needs_float64(centred: Floats) -> bool:
    """Checks whether neighbours are so close, for their norms, that float32 would misorder them."""
    probes = centred[:32].astype(np.float64)
    squares = cdist(probes, centred, "sqeuclidean")
    nearest_other = np.where(squares > 0, squares, np.inf).min(axis=1)
    return bool(np.mean(nearest_other < 1e-5 * np.sum(probes**2, axis=1)) > 0.1)


def _argsmallest(distances: Floats, count: int) -> Ints:
    """Returns the column numbers of the `count` smallest distances in each row, in order.

    Columns are dealt into groups. The `count` smallest of the groups' minima are that many
    distances, so nothing above the largest of them can be in the result, and it is not sorted.
    """
    rows, size = distances.shape
    groups = GROUPS_PER_NEIGHBOUR * max(count, 64)
    if size < 2 * groups:
        return _indices_of_smallest(distances, np.arange(size), count)
    minima = distances[:, : size - size % groups].reshape(rows, -1, groups).min(axis=1)
    minima.partition(count - 1, axis=1)
    kept = np.flatnonzero(distances <= minima[:, count - 1, None])
    # Rows keep different numbers of distances, so they are padded to one length.
    lengths = np.diff(kept.searchsorted(size * np.arange(rows + 1)))
    is_used = np.arange(lengths.max()) < lengths[:, None]
    padded = np.full(is_used.shape, np.finfo(np.float32).max)
    places = np.zeros(is_used.shape, np.int64)
    padded[is_used], places[is_used] = distances.take(kept), kept
    places -= size * np.arange(rows)[:, None] * is_used
    return _indices_of_smallest(padded, places, count)


def _indices_of_smallest(distances: Floats, indices: Ints, count: int) -> Ints:
    """Returns the entries of `indices` that go with the `count` smallest distances in each row.

    Each index is packed into the spare low bits of its distance, because sorting those values is
    faster than `argsort`.
    """
    keys = distances.astype(np.float32, copy=False).astype(np.float64)
    keys.view(np.int64)[:] |= indices
    if keys.shape[1] > 2 * count:
        keys.partition(count - 1, axis=1)
        keys = keys[:, :count]
    return np.sort(keys, axis=1)[:, :count].view(np.int64) & ((1 << SPARE_BITS) - 1)
