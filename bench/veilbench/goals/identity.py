"""Who a row is from."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from veilbench.base.arrays import Bools, Floats, Ints, Rng, number_by_appearance
from veilbench.goals.goal import FOLDS, Details, Secret, SplitRule
from veilbench.numerics.ceilings import Bound, map_at_5_bound, map_at_5_by_epsilon
from veilbench.numerics.intervals import Sampling
from veilbench.numerics.scores import top_k_curve
from veilbench.records.record import Leakage


def _deal_each_persons_rows(person: Ints, unit: Ints, stratum: Ints, rng: Rng) -> Ints:
    """To recognise someone, the attacker must have met them: spread their rows over all parts."""
    person = person[np.unique(unit, return_index=True)[1]]
    order = np.lexsort((rng.random(len(person)), rng.permutation(person.max() + 1)[person]))
    tenth = np.empty(len(person), np.int64)
    tenth[order] = np.arange(len(person)) % (2 * FOLDS)
    # Otherwise the partner of each test row would lie in the same part for all who have two.
    for rows in np.split(order, np.flatnonzero(np.diff(person[order])) + 1):
        if len(rows) < FOLDS:
            fifths = rng.permutation(FOLDS)[: len(rows)]
            tenth[rows] = fifths + FOLDS * rng.integers(2, size=len(rows))
    return tenth[unit]


def _has_another_row(person: Ints) -> Bools:
    return np.asarray(np.bincount(person)[person] > 1)


class Identity(Secret):
    title = kind = "identity"
    split_rule = SplitRule(False, _deal_each_persons_rows, _has_another_row)
    new_row = "a new row of these people"

    @property
    def metric(self) -> str:
        return "map@5"

    def sampling(self, person: Ints, unit: Ints) -> Sampling:
        """The people are the classes, and no sample."""
        return Sampling(person, within=unit)

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        """The people and their numbers of rows are no sample, so every row counts alike."""
        return [map_at_5_bound(group, self.values[rows], unit)]

    def ceiling_by_epsilon(self, epsilon: float) -> float:
        return map_at_5_by_epsilon(epsilon, self.values)

    def details(self, scores: Floats, truth: Ints, blind: Floats) -> Details:
        top_k = top_k_curve(scores, truth)
        return Details({"top-1": float(top_k[0]), "top-5": float(top_k[:5][-1])}, top_k=top_k)

    def narrowed(self, rows: Ints) -> Self:
        return self.of(self.name, number_by_appearance(self.values[rows]), self.unseen)

    @staticmethod
    def explained(leak: Leakage) -> str:
        found, blind = leak.also["top-1"], leak.baselines["chance"].also["top-1"]
        return (
            f"From one row, the best attacker names the right person of {len(leak.top_k):,} "
            f"in {found:.0%} of cases; guessing gets {blind:.0%}."
        )

    @classmethod
    def everyday(cls, name: str, leak: Leakage) -> str:
        found, blind = (each.also["top-1"] for each in (leak, leak.baselines["chance"]))
        return (
            f"Of 100 rows, an attacker who has met these people names the right {name} for "
            f"{100 * found:.0f}. Without the file, it would be {100 * blind:.0f}."
        )
