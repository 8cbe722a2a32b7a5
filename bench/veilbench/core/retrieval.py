"""What is left of a row's nearest neighbours: the utility of vectors that have no labels.

Real queries against the released vectors, with people's judgements of what they should find.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from veilbench.core.spec import FOLDS
from veilbench.core.target import Attempt, FoldRows, NonClassTarget
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.intervals import Sampling, ScoredRows
from veilbench.stats.metrics import mean_of
from veilbench.stats.nearest_neighbours import DISTANCES, filled, nearest

NEAREST, MOST_QUERIES, MOST_SEARCHED = 10, 1000, 20_000
QUERY_DRAWS = 32


class Neighbours(NonClassTarget):
    title = kind = "neighbours"
    needs_source = True

    @classmethod
    def of_rows(cls, rows: int) -> Self:
        return cls(cls.title, np.arange(rows), 1)

    @property
    def metric(self) -> str:
        return "recall@10"

    def attempts(self, trial: FoldRows) -> Mapping[str, Attempt]:
        rows, released, parts = _searched(trial)
        source = trial.origin.vectors()[rows]
        marked = {each: list[ScoredRows]() for each in DISTANCES}
        source = filled(source, source)
        for places in parts:
            queries = trial.origin.of_rows(rows[places], QUERY_DRAWS)
            wanted = nearest(source[places], source, NEAREST, "euclidean", places)
            # A row as near as the tenth is as good, which matters where rows repeat.
            reach = _apart(source, places, wanted).max(axis=1, keepdims=True) * (1 + 1e-6)
            for distance, own in marked.items():
                found = nearest(queries, released, NEAREST, distance, places)
                kept = np.mean(_apart(source, places, found) <= reach, axis=1)
                own.append((mean_of(kept), rows[places]))
        return {distance: Attempt(own[0], own[1]) for distance, own in marked.items()}

    def blind_attempt(self, trial: FoldRows) -> Attempt:
        rows, _, parts = _searched(trial)

        def by_luck(places: Ints) -> ScoredRows:
            return mean_of(np.full(len(places), NEAREST / (len(rows) - 1))), rows[places]

        return Attempt(by_luck(parts[0]), by_luck(parts[1]))


def _searched(trial: FoldRows) -> tuple[Ints, Floats, list[Ints]]:
    """The rows and their release, shuffled to break ties, and the places of each part's queries."""
    few = [part.rows[:MOST_QUERIES] for part in (trial.validation, trial.test)]
    rows, released = trial.everything()
    order = np.argsort(~np.isin(rows, np.concatenate(few)), kind="stable")[:MOST_SEARCHED]
    order = trial.rng.permutation(order)
    return rows[order], released[order], [np.flatnonzero(np.isin(rows[order], e)) for e in few]


def _apart(source: Floats, places: Ints, others: Ints) -> Floats:
    return np.asarray(np.linalg.norm(source[others] - source[places, None], axis=2))


DISCOUNTS = 1 / np.log2(np.arange(NEAREST) + 2)


@dataclass(frozen=True, kw_only=True)
class Search(NonClassTarget):
    title = kind = "search"
    needs_source = True

    # Inputs of the dataset's own kind, and queries × rows of whether the row answers the query.
    queries: Any
    relevant: Floats

    @property
    def metric(self) -> str:
        return "ndcg@10"

    def content(self) -> bytes:
        return bytes(self.queries.content()) + np.packbits(self.relevant > 0).tobytes()

    def sampling(self, person: Ints, unit: Ints) -> Sampling:
        """The rows stay, and the queries are the sample."""
        return Sampling(np.arange(len(self.relevant)))

    def attempts(self, trial: FoldRows) -> Mapping[str, Attempt]:
        rows, released = trial.everything()
        queries = trial.origin.of_inputs(self.queries, QUERY_DRAWS)

        def by(distance: str) -> Attempt:
            found = self.values[rows[nearest(queries, released, NEAREST, distance)]]
            return self._marked(trial, np.take_along_axis(self.relevant, found, axis=1))

        return {distance: by(distance) for distance in DISTANCES}

    def blind_attempt(self, trial: FoldRows) -> Attempt:
        luck = self.relevant[:, self.values].mean(axis=1, keepdims=True)
        return self._marked(trial, luck.repeat(NEAREST, axis=1))

    def _marked(self, trial: FoldRows, gains: Floats) -> Attempt:
        """`gains` is queries × places. Each fold tests a fifth of the queries."""
        best = -np.sort(-self.relevant[:, self.values], axis=1)[:, :NEAREST]
        ndcg = gains @ DISCOUNTS / np.maximum(best @ DISCOUNTS, 1e-12)

        def fifth(number: int) -> ScoredRows:
            queries = np.arange(number % FOLDS, len(ndcg), FOLDS)
            return mean_of(ndcg[queries]), queries

        return Attempt(fifth(trial.fold + 1), fifth(trial.fold))
