"""A class that a person belongs to, such as a gender or an age band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from veilbench.base.arrays import Floats, Ints, Rng
from veilbench.base.errors import InputError
from veilbench.goals.goal import FOLDS, Details, Group, Secret, SplitRule
from veilbench.numerics.ceilings import Bound, auc_bound, auc_by_epsilon
from veilbench.numerics.scores import Reading
from veilbench.records.record import Leakage

LEAST_PEOPLE = 20
LEAST_VALUE_SHARE, LEAST_VALUE_ROWS = 0.005, 10
# As shares of the rows: a twentieth wherever it lies, and the tails.
RANGES = (
    *((step / 40, (step + 2) / 40) for step in range(39)),
    *(ends for tail in (0.01, 0.025, 0.1) for ends in ((0, tail), (1 - tail, 1))),
)


def _deal_whole_people(person: Ints, unit: Ints, stratum: Ints, rng: Rng) -> Ints:
    """The attacker must not get by on recognising the author.

    Each stratum is spread evenly. Otherwise a class that is common in the training rows is rare in
    the test rows, and guessing by frequency scores below chance.
    """
    _, first, unit, sizes = np.unique(
        unit, return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) < LEAST_PEOPLE:
        raise InputError(
            f"{len(sizes)} people are too few to split by person; the least is {LEAST_PEOPLE}. "
            "Rows that share a text count as one person, so there may be too few distinct texts."
        )
    tenth, filled = np.empty(len(sizes), np.int64), np.zeros(2 * FOLDS, np.int64)
    # In steps of all the rows, so that `filled` only breaks ties.
    by_stratum = np.zeros((stratum.max() + 1, 2 * FOLDS), np.int64)
    for someone in np.lexsort((rng.random(len(sizes)), -sizes)):
        own = by_stratum[stratum[first[someone]]]
        tenth[someone] = emptiest = (own + filled).argmin()
        filled[emptiest] += sizes[someone]
        own[emptiest] += sizes[someone] * len(unit)
    return tenth[unit]


@dataclass(frozen=True)
class Attribute(Secret):
    title = "attribute"
    split_rule = SplitRule(keeps_people_whole=True, deal=_deal_whole_people)

    class_names: tuple[str, ...] = ()
    # Each row's number, where the classes are ranges of one.
    amounts: Floats | None = None

    def take(self, rows: Ints) -> Self:
        amounts = None if self.amounts is None else self.amounts[rows]
        return replace(super().take(rows), amounts=amounts)

    def spread(self, rows: Ints, count: int) -> Self:
        amounts = None
        if self.amounts is not None:
            amounts = np.full(count, np.nan)
            amounts[rows] = self.amounts
        return replace(super().spread(rows, count), amounts=amounts)

    @cached_property
    def groups(self) -> Sequence[Group]:
        """Each class, and ranges narrower than the classes. Of two classes, the rarer will do."""

        def of_class(label: int) -> Group:
            name = self.class_names[label] if self.class_names else f"class {label}"
            return Group(name, [label], lambda rows: self.values[rows] == label)

        rarest = int(np.bincount(self.values[self.labelled], minlength=self.classes).argmin())
        classes = map(of_class, range(self.classes) if self.classes > 2 else [rarest])
        return [*classes, *(() if self.amounts is None else self._ranges(self.amounts))]

    def _ranges(self, amounts: Floats) -> Iterator[Group]:
        def of_range(low: float, high: float) -> Group:
            inside = (amounts >= low) & (amounts <= high)
            classes = np.unique(self.values[inside]).tolist()
            name = f"{low:.6g} to {high:.6g}"
            if low == np.nanmin(amounts) or high == np.nanmax(amounts):
                name = f"up to {high:.6g}" if low == np.nanmin(amounts) else f"{low:.6g} and over"
            if low == high and np.sum(inside) >= LEAST_VALUE_ROWS:
                name = f"{low:.10g}"
            return Group(name, classes, inside.__getitem__)

        # A number may be the code of a class, whose neighbours have nothing in common with it.
        values, rows = np.unique(amounts[~np.isnan(amounts)], return_counts=True)
        common = values[rows >= max(LEAST_VALUE_SHARE * len(amounts), LEAST_VALUE_ROWS)]
        ends = np.vstack([np.nanquantile(amounts, RANGES, method="lower"), np.c_[common, common]])
        for low, high in np.unique(ends, axis=0):
            yield of_range(low, high)

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        present, truth = np.unique(self.values[self.labelled]), self.values[rows]
        # Of two classes, each has the other's AUC.
        labels = present[1:] if len(present) == 2 else present
        return [auc_bound(group, truth == label, unit, weight) for label in labels]

    def ceiling_by_epsilon(self, epsilon: float) -> float:
        return auc_by_epsilon(epsilon)

    def guessed(self, fold: Sequence[Details]) -> Reading | None:
        return cast("Reading", fold[0].hits)

    @staticmethod
    def explained(leak: Leakage) -> str:
        return (
            f"Given two rows that differ in it, the best attacker tells which is which in "
            f"{leak.value:.0%} of cases; guessing gets 50%."
        )

    @classmethod
    def everyday(cls, name: str, leak: Leakage) -> str:
        """Plain accuracy would hide the leak of a rare class behind the common one."""
        found, blind = (e.also["balanced_accuracy"] for e in (leak, leak.baselines["chance"]))
        return (
            f"Of 100 people, evenly split by {name}, an attacker with this file guesses it right "
            f"for {100 * found:.0f}. Without the file, it would be {100 * blind:.0f}."
        )
