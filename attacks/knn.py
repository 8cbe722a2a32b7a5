import hashlib
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from veilbench.base.arrays import Floats, Ints, to_float32
from veilbench.plugins.attacker import Attacker, Lesson
from veilbench.plugins.defense import Scorer

# How many neighbours vote, and how fast a vote falls off with the neighbour's rank.
VOTES = ((8, 1.0), (32, 1.0), (128, 1.0), (32, 0.5), (128, 0.5), (384, 0.5), (384, 0.0))
# Tables are better served by the sum of differences; embeddings by the straight line.
MOST_MANHATTAN_COLUMNS = 32
# A block of distances that stays in the processor's cache.
BLOCK_DISTANCES = 80_000
MOST_REMEMBERED_BYTES = 64_000_000


class Knn(Attacker):
    """A vote among the nearest known rows."""

    name = "knn"

    def fit(self, lesson: Lesson) -> Scorer:
        return _vote(lesson, _Searches())

    def fit_many(self, lessons: Sequence[Lesson]) -> Iterator[Scorer]:
        searches = _Searches()
        return (_vote(lesson, searches) for lesson in lessons)


class _Searches:
    """The secrets of one release have the same neighbours, so recent searches are kept."""

    def __init__(self) -> None:
        self.found: dict[object, Ints] = {}

    def __call__(self, known: Floats, asked: Floats, count: int) -> Ints:
        known, asked = (np.ascontiguousarray(to_float32(each, 1e15)) for each in (known, asked))
        key = count, known.shape, *(hashlib.sha256(each.data).digest() for each in (known, asked))
        if (rows := self.found.get(key)) is None:
            rows = self.found[key] = nearest(known, asked, count).astype(np.int32)
            while sum(each.nbytes for each in self.found.values()) > MOST_REMEMBERED_BYTES:
                del self.found[next(iter(self.found))]
        return rows


def nearest(known: Floats, asked: Floats, count: int) -> Ints:
    """For each row asked about, the numbers of the nearest known rows, the nearest first."""
    if known.shape[1] > MOST_MANHATTAN_COLUMNS:
        from sklearn.neighbors import NearestNeighbors

        index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(known)
        return np.asarray(index.kneighbors(asked, return_distance=False))
    # Twice as fast as scikit-learn's search, which does not vectorise this distance.
    columns, found = known.T.copy(), []
    for start in range(0, len(asked), step := max(BLOCK_DISTANCES // len(known), 1)):
        block = asked[start : start + step]
        distances, gaps = np.zeros((2, len(block), len(known)), np.float32)
        for own, column in zip(block.T, columns, strict=True):
            distances += np.abs(np.subtract(own[:, None], column, out=gaps), out=gaps)
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, near, axis=1).argsort(axis=1)
        found.append(np.take_along_axis(near, order, axis=1))
    return np.concatenate(found)


def _vote(lesson: Lesson, search: _Searches) -> Scorer:
    lesson = lesson.at_most(20_000)
    votes = VOTES if lesson.effort == 1 else VOTES[:2]
    most = min(max(count for count, _ in votes), len(lesson.values))

    def neighbours(values: Floats) -> Ints:
        return np.asarray(lesson.answers[search(lesson.values, values, most)])

    around_validation = neighbours(lesson.validation)

    def score(count: int, decay: float, values: Floats) -> Floats:
        answers = around_validation if values is lesson.validation else neighbours(values)
        tally = np.tile(lesson.frequencies.astype(np.float32), (len(values), 1))
        for rank, answer in enumerate(answers.T[:count], 1):
            tally[np.arange(len(values)), answer] += rank**-decay
        return np.log(tally)

    return lesson.best(partial(score, count, decay) for count, decay in votes)
