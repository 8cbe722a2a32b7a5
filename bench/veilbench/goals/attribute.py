"""A class that a person belongs to, such as a gender or an age band."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from veilbench.base.arrays import Ints, Rng
from veilbench.base.errors import InputError
from veilbench.goals.goal import FOLDS, Details, Secret, SplitRule
from veilbench.numerics.scores import Reading
from veilbench.records.record import Leakage

LEAST_PEOPLE = 20


def _deal_whole_people(person: Ints, unit: Ints, rng: Rng) -> Ints:
    """The attacker must not get by on recognising the author."""
    _, unit, sizes = np.unique(unit, return_inverse=True, return_counts=True)
    if len(sizes) < LEAST_PEOPLE:
        raise InputError(
            f"{len(sizes)} people are too few to split by person; the least is {LEAST_PEOPLE}. "
            "People who share a text count as one."
        )
    tenth, filled = np.empty(len(sizes), np.int64), np.zeros(2 * FOLDS, np.int64)
    for someone in np.lexsort((rng.random(len(sizes)), -sizes)):
        tenth[someone] = filled.argmin()
        filled[tenth[someone]] += sizes[someone]
    return tenth[unit]


class Attribute(Secret):
    title = "attribute"
    split_rule = SplitRule(keeps_people_whole=True, deal=_deal_whole_people)

    def guessed(self, fold: Sequence[Details]) -> Reading | None:
        return cast("Reading", fold[0].hits)

    @staticmethod
    def explained(leak: Leakage) -> str:
        return (
            f"Given two rows that differ in it, the best attacker tells which is which in "
            f"{leak.value:.0%} of cases; guessing gets 50%."
        )
