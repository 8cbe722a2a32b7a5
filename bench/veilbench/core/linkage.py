"""Matching released rows to their sources, for someone who holds the unprotected vectors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from veilbench.core.target import Attempt, FoldRows, NonClassTarget, ReleasedRows
from veilbench.stats.arrays import Floats, Ints, number_sets
from veilbench.stats.ceilings import number_alike
from veilbench.stats.intervals import ScoredRows
from veilbench.stats.metrics import mean_of
from veilbench.stats.preprocessing import Standardiser, centred

MOST_CANDIDATES, MOST_PAIRS = 1000, 4000
REPLAY_DRAWS = 8
# Of the mean variance: enough to invert a covariance, and too little to hide a faint direction.
RIDGE = 1e-9
FARTHEST = 1e8
LEAST_SQUARES = "least-squares"

# From the numbers of rows to their expected release, scaled.
Predictor = Callable[[Ints], Floats]


def column_trust(expected: Floats, seen: Floats) -> Floats:
    """A column counts for as much as it can be foreseen."""
    errors = np.mean((expected - seen) ** 2, axis=0)
    return np.asarray(1 / np.sqrt(errors + 1e-6 * errors.max() + 1e-12))


def match_people(expected: Floats, seen: Floats, person: Ints) -> Floats:
    """Distances from each person's released rows to each person's expected rows.

    People are numbered from 0. They are compared by the mean and the spread of each column.
    """
    sizes = np.bincount(person)[:, None]
    members = scipy.sparse.csr_array((np.ones(len(person)), (person, np.arange(len(person)))))

    def summary(values: Floats) -> Floats:
        mean = members @ values / sizes
        return np.hstack([mean, np.sqrt(members @ (values - mean[person]) ** 2 / sizes)])

    # Noise adds to everyone's spread, which centring takes off again.
    sought, found = (centred(summary(each)) for each in (expected, seen))
    trust = column_trust(sought, found)
    return np.asarray(scipy.spatial.distance.cdist(found * trust, sought * trust, "sqeuclidean"))


def _scaling(values: Floats) -> Callable[[Floats], Floats]:
    """Standardises, once a few huge values, or only tiny ones, can no longer drown the rest."""
    filled = np.nan_to_num(values.astype(np.float64))
    usual = np.array([np.median(abs(each[each != 0])) if each.any() else 1 for each in filled.T])
    # A power of two, by which dividing loses nothing.
    unit = 2.0 ** np.floor(np.log2(usual))

    # Never an ordinary number, though most of its column may be rounding residue.
    limit = FARTHEST * np.maximum(unit, 10)

    def tamed(rows: Floats) -> Floats:
        return np.asarray(np.clip(np.clip(rows, -limit, limit) / unit, -1e100, 1e100))

    standardise = Standardiser.fit(tamed(values))
    return lambda rows: standardise(tamed(rows))


def _predictors(trial: FoldRows) -> tuple[Callable[[Floats], Floats], dict[str, Predictor]]:
    """A scaling of the release, and two ways to predict it: by known pairs, or by the defense."""
    known, vectors = trial.known.first(MOST_PAIRS), trial.origin.vectors()
    scale, scale_source = _scaling(known.values), _scaling(vectors[known.rows])
    inputs, targets = scale_source(vectors[known.rows]), scale(known.values)
    gram = inputs.T @ inputs
    weights = np.linalg.solve(gram + RIDGE * len(inputs) * np.eye(len(gram)), inputs.T @ targets)
    return scale, {
        LEAST_SQUARES: lambda rows: scale_source(vectors[rows]) @ weights,
        "replay": lambda rows: scale(trial.origin.of_rows(rows, REPLAY_DRAWS)),
    }


@dataclass(frozen=True)
class Link(NonClassTarget):
    """`values` is equal for rows that look alike in whatever is copied beside the release."""

    title = kind = "link"
    needs_source = True

    @classmethod
    def of_rows(cls, rows: int, copied: Ints | None) -> Self:
        return cls(cls.title, np.zeros(rows, np.int64) if copied is None else copied, 1)

    @property
    def metric(self) -> str:
        return "top-1"

    def attempts(self, trial: FoldRows) -> Mapping[str, Attempt]:
        scale, predictors = _predictors(trial)
        # With fewer pairs than columns the fit is exact on them, so judge it on validation rows.
        other = trial.validation.first(MOST_CANDIDATES)

        def by(foresee: Predictor) -> Attempt:
            trust = column_trust(foresee(other.rows), scale(other.values))

            def apart(part: ReleasedRows) -> Floats:
                # Pair by pair, since a few huge values would drown the rest in a matrix product.
                sides = scale(part.values) * trust, foresee(part.rows) * trust
                return np.asarray(scipy.spatial.distance.cdist(*sides, "sqeuclidean"))

            return self._marked(trial, apart)

        return {name: by(foresee) for name, foresee in predictors.items()}

    def _marked(self, trial: FoldRows, distances: Callable[[ReleasedRows], Floats]) -> Attempt:
        def matched(whole: ReleasedRows) -> ScoredRows:
            part = whole.first(MOST_CANDIDATES)
            apart, copied = distances(part), self.values[part.rows]
            apart[copied[:, None] != copied] = np.inf
            first = apart == apart.min(axis=1, keepdims=True)
            # A copy of its source says all that the source does.
            source = number_alike(trial.origin.vectors()[part.rows])
            right = first & (source[:, None] == source)
            return mean_of(right.sum(axis=1) / first.sum(axis=1)), part.rows

        candidates = min(len(trial.test.rows), MOST_CANDIDATES)
        return Attempt(
            matched(trial.validation), matched(trial.test), also={"candidates": candidates}
        )


@dataclass(frozen=True, kw_only=True)
class PersonLink(Link):
    """Matches each released bag to one of the unprotected bags, among up to 1,000 people."""

    person: Ints

    def attempts(self, trial: FoldRows) -> Mapping[str, Attempt]:
        scale, predictors = _predictors(trial)
        rows, released = trial.everything()
        targets = [self._people(p)[: MOST_CANDIDATES // 2] for p in (trial.validation, trial.test)]
        pool = np.concatenate([*targets, self._people(trial.known)])
        people = np.sort(pool[np.sort(np.unique(pool, return_index=True)[1])][:MOST_CANDIDATES])
        # Least squares has learned the known rows by heart, so it may not use a target's own.
        is_learned = np.isin(rows, trial.known.rows)
        is_target = np.isin(self.person[rows], np.concatenate(targets))
        attempts = {}
        for name, foresee in predictors.items():
            usable = np.isin(self.person[rows], people)
            if name == LEAST_SQUARES:
                usable &= ~(is_learned & is_target)
            own, who = rows[usable], people.searchsorted(self.person[rows[usable]])
            apart = match_people(foresee(own), scale(released[usable]), who)
            copied = number_sets(self.values[own], who)
            apart[copied[:, None] != copied] = np.inf
            nearest = apart == apart.min(axis=1, keepdims=True)
            hits = nearest.diagonal() / nearest.sum(axis=1)
            first_row = own[np.unique(who, return_index=True)[1]]
            places = map(people.searchsorted, targets)
            validation, test = ((mean_of(hits[at]), first_row[at]) for at in places)
            attempts[name] = Attempt(validation, test, also={"candidates": len(people)})
        return attempts

    def _people(self, part: ReleasedRows) -> Ints:
        """The people of a part, in its own random order."""
        person = self.person[part.rows]
        return person[np.sort(np.unique(person, return_index=True)[1])]
