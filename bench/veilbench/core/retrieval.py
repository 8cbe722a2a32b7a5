"""Retrieval tasks, which measure the utility of vectors that have no labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from veilbench.core.spec import FOLDS
from veilbench.core.target import FoldRows, MethodScore, NonClassTarget
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.intervals import Sampling, ScoredRows
from veilbench.stats.metrics import mean_of
from veilbench.stats.nearest_neighbours import DISTANCES, fill_missing, nearest

TOP_K = 10
MAX_QUERIES, MAX_CORPUS_ROWS = 1000, 20_000
# Whoever searches can average the noise out of their own query.
QUERY_DRAWS = 32
NDCG_DISCOUNTS = 1 / np.log2(np.arange(TOP_K) + 2)


class Neighbours(NonClassTarget):
    """The task of finding, in the release, a row's ten nearest neighbours before the defense."""

    title = kind = "neighbours"
    needs_source = True

    @classmethod
    def of_rows(cls, rows: int) -> Self:
        return cls(cls.title, np.arange(rows), 1)

    @property
    def metric(self) -> str:
        return "recall@10"

    def score_methods(self, fold: FoldRows) -> list[MethodScore]:
        rows, released, query_positions = _corpus(fold)
        source = fold.require_source()
        undefended = source.vectors()[rows]
        undefended = fill_missing(undefended, undefended)
        recalls = {distance: list[ScoredRows]() for distance in DISTANCES}
        for positions in query_positions:
            queries = source.of_rows(rows[positions], QUERY_DRAWS)
            wanted = nearest(undefended[positions], undefended, TOP_K, "euclidean", positions)
            # Any row as near as the tenth counts as a hit, which matters where rows repeat.
            radius = _distances(undefended, positions, wanted).max(axis=1, keepdims=True)
            radius = radius * (1 + 1e-6)
            for distance in DISTANCES:
                found = nearest(queries, released, TOP_K, distance, positions)
                recall = np.mean(_distances(undefended, positions, found) <= radius, axis=1)
                recalls[distance].append((mean_of(recall), rows[positions]))
        return [MethodScore(name, validation, test) for name, (validation, test) in recalls.items()]

    def score_chance(self, fold: FoldRows) -> MethodScore:
        rows, _, (validation, test) = _corpus(fold)

        def recall(positions: Ints) -> ScoredRows:
            return mean_of(np.full(len(positions), TOP_K / (len(rows) - 1))), rows[positions]

        return MethodScore("chance", recall(validation), recall(test))


def _corpus(fold: FoldRows) -> tuple[Ints, Floats, list[Ints]]:
    """Returns the rows to search, their release, and where the validation and test queries are.

    The rows are shuffled, so that ties are broken at random.
    """
    queries = [part.rows[:MAX_QUERIES] for part in (fold.validation, fold.test)]
    rows, released = fold.all_rows()
    queries_first = np.argsort(~np.isin(rows, np.concatenate(queries)), kind="stable")
    order = fold.rng.permutation(queries_first[:MAX_CORPUS_ROWS])
    positions: list[Ints] = [np.flatnonzero(np.isin(rows[order], part)) for part in queries]
    return rows[order], released[order], positions


def _distances(vectors: Floats, queries: Ints, neighbours: Ints) -> Floats:
    return np.asarray(np.linalg.norm(vectors[neighbours] - vectors[queries, None], axis=2))


@dataclass(frozen=True, kw_only=True)
class Search(NonClassTarget):
    """The task of answering real queries from the release, scored by judgements of relevance."""

    title = kind = "search"
    needs_source = True

    # Inputs of the dataset's own kind.
    queries: Any
    # Queries × rows: whether the row answers the query.
    relevant: Floats

    @property
    def metric(self) -> str:
        return "ndcg@10"

    def content(self) -> bytes:
        return bytes(self.queries.content()) + np.packbits(self.relevant > 0).tobytes()

    def sampling(self, person: Ints, unit: Ints) -> Sampling:
        """Resamples the queries, since the rows are fixed."""
        return Sampling(np.arange(len(self.relevant)))

    def score_methods(self, fold: FoldRows) -> list[MethodScore]:
        rows, released = fold.all_rows()
        queries = fold.require_source().of_inputs(self.queries, QUERY_DRAWS)
        scores = []
        for distance in DISTANCES:
            found = self.values[rows[nearest(queries, released, TOP_K, distance)]]
            gains = np.take_along_axis(self.relevant, found, axis=1)
            scores.append(self._ndcg(distance, fold, gains))
        return scores

    def score_chance(self, fold: FoldRows) -> MethodScore:
        expected_gain = self.relevant[:, self.values].mean(axis=1, keepdims=True)
        return self._ndcg("chance", fold, expected_gain.repeat(TOP_K, axis=1))

    def _ndcg(self, name: str, fold: FoldRows, gains: Floats) -> MethodScore:
        """Scores gains, as queries × ranks. Each fold tests a fifth of the queries."""
        ideal = -np.sort(-self.relevant[:, self.values], axis=1)[:, :TOP_K]
        ndcg = gains @ NDCG_DISCOUNTS / np.maximum(ideal @ NDCG_DISCOUNTS, 1e-12)

        def fifth(number: int) -> ScoredRows:
            queries = np.arange(number % FOLDS, len(ndcg), FOLDS)
            return mean_of(ndcg[queries]), queries

        return MethodScore(name, fifth(fold.number + 1), fifth(fold.number))
