import hashlib
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, Ints, to_float32

# How many neighbours vote, and how fast a vote falls off with the neighbour's rank.
VOTES = ((8, 1.0), (32, 1.0), (128, 1.0), (32, 0.5), (128, 0.5), (384, 0.5), (384, 0.0))
# Tables are better served by the sum of differences; embeddings by the straight line.
MOST_MANHATTAN_COLUMNS = 32
# Among more values, the straight line finds the neighbours, and that sum orders the first few.
MOST_MANHATTAN_VALUES, REORDERED = 60_000, 64
# With many classes all hangs on the nearest few, so that shortcut starts later.
MANY_CLASSES, MOST_MANHATTAN_VALUES_FOR_MANY = 10, 1_000_000
# Blocks of distances that stay in the processor's cache.
BLOCK_DISTANCES, BLOCK_PRODUCTS = 80_000, 1_000_000
# More known rows would add little, and the search would grow with the square of the table.
MOST_KNOWN, MOST_KNOWN_PER_CLASS = 60_000, 200
MOST_REMEMBERED_BYTES = 64_000_000


class Knn(Attacker):
    """A vote among the nearest known rows."""

    name = "knn"
    is_slow = tends_to_counts = True

    def fit(self, lesson: Lesson) -> Scorer:
        return _vote(lesson, _Searches())

    def fit_many(self, lessons: Sequence[Lesson]) -> Iterator[Scorer]:
        searches = _Searches()
        return (_vote(lesson, searches) for lesson in lessons)


class _Searches:
    """The secrets of one release have the same neighbours, so recent searches are kept."""

    def __init__(self) -> None:
        self.found: dict[object, Ints] = {}

    def __call__(self, known: Floats, asked: Floats, count: int, many: bool) -> Ints:
        known, asked = (np.ascontiguousarray(to_float32(each, 1e15)) for each in (known, asked))
        key = count, many, known.shape, *(hashlib.sha256(e.data).digest() for e in (known, asked))
        if (rows := self.found.get(key)) is None:
            rows = self.found[key] = nearest(known, asked, count, many)
            while sum(each.nbytes for each in self.found.values()) > MOST_REMEMBERED_BYTES:
                del self.found[next(iter(self.found))]
        return rows


def nearest(known: Floats, asked: Floats, count: int, many_classes: bool = False) -> Ints:
    """For each row asked about, the numbers of the nearest known rows, the nearest first."""
    is_narrow, kind = known.shape[1] <= MOST_MANHATTAN_COLUMNS, np.min_scalar_type(len(known))
    most = MOST_MANHATTAN_VALUES_FOR_MANY if many_classes else MOST_MANHATTAN_VALUES
    if is_narrow and known.size <= most:
        return np.concatenate([_least(each, count).astype(kind) for each in _sums(known, asked)])
    found = np.concatenate([_least(each, count).astype(kind) for each in _lines(known, asked)])
    if not is_narrow:
        return found
    for start in range(0, len(asked), 256):
        near, own = found[start : start + 256, :REORDERED], asked[start : start + 256, None]
        gaps = np.abs(known.take(near, axis=0) - own) @ np.ones(known.shape[1], np.float32)
        near[:] = _first(gaps, near, near.shape[1])
    return found


def _sums(known: Floats, asked: Floats) -> Iterator[Floats]:
    """Twice as fast as scikit-learn, which does not vectorise this distance."""
    columns = known.T.copy()
    for start in range(0, len(asked), step := max(BLOCK_DISTANCES // len(known), 1)):
        block = asked[start : start + step]
        distances, gaps = np.zeros((2, len(block), len(known)), np.float32)
        for own, column in zip(block.T, columns, strict=True):
            distances += np.abs(np.subtract(own[:, None], column, out=gaps), out=gaps)
        yield distances


def _lines(known: Floats, asked: Floats) -> Iterator[Floats]:
    """Squared distances, less what is the same for all the known rows."""
    centre = np.median(known[:1000], axis=0)
    kind = np.float64 if _has_far_clusters(known[:2000] - centre) else np.float32
    known, asked = (np.subtract(each, centre, dtype=kind) for each in (known, asked))
    columns = np.vstack([-2 * known.T, np.einsum("ij,ij->i", known, known)])
    # Wide rows need a taller block to multiply at full speed.
    step = max(BLOCK_PRODUCTS // len(known), min(known.shape[1], 128), 8)
    for start in range(0, len(asked), step):
        block = asked[start : start + step]
        distances = np.column_stack([block, np.ones(len(block), kind)]) @ columns
        yield distances if kind is np.float32 else distances - distances.min(axis=1, keepdims=True)


def _has_far_clusters(centred: Floats) -> bool:
    """Whether near rows are so near, beside their lengths, that rounding would reorder them."""
    probes = centred[:32].astype(np.float64)
    squares = cdist(probes, centred, "sqeuclidean")
    nearest_other = np.where(squares > 0, squares, np.inf).min(axis=1)
    return bool(np.mean(nearest_other < 1e-5 * np.sum(probes**2, axis=1)) > 0.1)


def _least(distances: Floats, count: int) -> Ints:
    """The places of each row's least, in order. Most are ruled out a group at a time."""
    rows, size = distances.shape
    if (each := int(np.sqrt(size / count))) < 2:
        return _first(distances, np.arange(size), count)
    groups = size // each
    lows = distances[:, : each * groups].reshape(rows, each, groups).min(axis=1)
    chosen = _first(lows, np.arange(groups), count, in_order=False)[:, None]
    inside = (chosen + groups * np.arange(each)[:, None]).reshape(rows, -1)
    places = np.hstack([inside, np.tile(np.arange(each * groups, size), (rows, 1))])
    return _first(distances.take(places + size * np.arange(rows)[:, None]), places, count)


def _first(distances: Floats, places: Ints, count: int, in_order: bool = True) -> Ints:
    """A float32's place rides in the spare bits of a float64. That sorts faster than `argsort`."""
    keys = distances.astype(np.float32, copy=False).astype(np.float64)
    keys.view(np.int64)[:] |= places
    keys.partition(count - 1, axis=1)
    keys = np.sort(keys[:, :count], axis=1) if in_order else keys[:, :count]
    return keys.view(np.int64) & 2**29 - 1


def _vote(lesson: Lesson, search: _Searches) -> Scorer:
    lesson = lesson.at_most(20_000)
    known = lesson.values[: max(MOST_KNOWN, MOST_KNOWN_PER_CLASS * lesson.classes)]
    votes = VOTES if lesson.effort == 1 else VOTES[:2]
    answers = lesson.answers.astype(np.min_scalar_type(lesson.classes))
    widest = min(max(count for count, _ in votes), len(known))
    many = lesson.classes > MANY_CLASSES
    around_validation = answers[search(known, lesson.validation, widest, many)]

    def score(count: int, decay: float, values: Floats) -> Floats:
        near = around_validation
        if values is not lesson.validation:
            near = answers[search(known, values, min(max(count, REORDERED), widest), many)]
        weights = np.arange(1.0, min(count, widest) + 1) ** -decay
        parts = np.array_split(near[:, :count], len(near) // 2048 + 1)
        tally = np.concatenate([_tally(part, weights, lesson.classes) for part in parts])
        return np.asarray(np.log(tally + lesson.frequencies.astype(np.float32)))

    return lesson.best(partial(score, count, decay) for count, decay in votes)


def _tally(answers: Ints, weights: Floats, classes: int) -> Floats:
    if classes == 2:
        yes = answers @ weights
        return np.column_stack([np.maximum(weights.sum() - yes, 0), yes]).astype(np.float32)
    cells = (answers + classes * np.arange(len(answers))[:, None]).ravel()
    sums = np.bincount(cells, np.tile(weights, len(answers)), len(answers) * classes)
    return sums.reshape(-1, classes).astype(np.float32)
