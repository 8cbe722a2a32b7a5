from functools import partial

import numpy as np

from veilbench.bench.arrays import Floats, Ints, to_float32
from veilbench.bench.attacker import Attacker, Lesson
from veilbench.bench.defense import Scorer

# How many neighbours vote, and how fast a vote falls off with the neighbour's rank.
VOTES = ((8, 1.0), (32, 1.0), (128, 1.0), (32, 0.5), (128, 0.5), (384, 0.5), (384, 0.0))
# Tables are better served by the sum of differences; embeddings by the straight line.
MOST_MANHATTAN_COLUMNS = 32


class Knn(Attacker):
    """A vote among the nearest known rows."""

    name = "knn"

    def fit(self, lesson: Lesson) -> Scorer:
        from sklearn.neighbors import NearestNeighbors

        lesson = lesson.at_most(20_000)
        votes = VOTES if lesson.effort == 1 else VOTES[:2]
        narrow = lesson.values.shape[1] <= MOST_MANHATTAN_COLUMNS
        index = NearestNeighbors(
            n_neighbors=min(max(count for count, _ in votes), len(lesson.values)),
            algorithm="brute",
            metric="manhattan" if narrow else "euclidean",
        ).fit(to_float32(lesson.values, 1e15))

        def neighbours(values: Floats) -> Ints:
            found = index.kneighbors(to_float32(values, 1e15), return_distance=False)
            return np.asarray(lesson.answers[found])

        around_validation = neighbours(lesson.validation)

        def score(count: int, decay: float, values: Floats) -> Floats:
            answers = around_validation if values is lesson.validation else neighbours(values)
            tally = np.tile(lesson.frequencies.astype(np.float32), (len(values), 1))
            for rank, answer in enumerate(answers.T[:count], 1):
                tally[np.arange(len(values)), answer] += rank**-decay
            return np.log(tally)

        return lesson.best(partial(score, count, decay) for count, decay in votes)
