"""The secrets that are classes: an attribute, the entities that a text names, and identity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Self, cast

import numpy as np

from veilbench.core.errors import InputError
from veilbench.core.spec import FOLDS
from veilbench.core.target import FoldDetails, Secret, SplitRule, Subgroup, Target
from veilbench.stats.arrays import Bools, Floats, Ints, Rng, number_by_appearance
from veilbench.stats.ceilings import (
    Bound,
    auc_bound,
    auc_by_epsilon,
    map_at_5_bound,
    map_at_5_by_epsilon,
)
from veilbench.stats.intervals import Sampling
from veilbench.stats.metrics import MetricValue, accuracy, detections, micro_f1, top_k_curve

MIN_PEOPLE = 20
# A single value of a number is a subgroup if it has this share of the rows, and this many.
MIN_VALUE_SHARE, MIN_VALUE_ROWS = 0.005, 10
# The ranges of a number that are subgroups, as quantiles: overlapping twentieths, and the tails.
RANGES = (
    *((step / 40, (step + 2) / 40) for step in range(39)),
    *(ends for tail in (0.01, 0.025, 0.1) for ends in ((0, tail), (1 - tail, 1))),
)


def _split_by_person(person: Ints, unit: Ints, stratum: Ints, rng: Rng) -> Ints:
    """Assigns whole people to tenths, so that recognising a person does not help the attacker.

    Each stratum is spread evenly. Otherwise a class that is common in the training rows is rare in
    the test rows, and guessing by frequency scores below chance.
    """
    _, first, unit, sizes = np.unique(
        unit, return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) < MIN_PEOPLE:
        raise InputError(
            f"{len(sizes)} people are too few to split by person; the least is {MIN_PEOPLE}. "
            "Rows that share a text count as one person, so there may be too few distinct texts."
        )
    order = np.lexsort((rng.random(len(sizes)), -sizes))
    # This loop visits every person, and on ten numbers lists are faster than arrays.
    chosen, filled = [], [0] * (2 * FOLDS)
    # These counts are multiplied by the number of rows, so that `filled` only breaks ties.
    by_stratum = [filled.copy() for _ in range(stratum.max() + 1)]
    for group, size in zip(stratum[first[order]].tolist(), sizes[order].tolist(), strict=True):
        own = by_stratum[group]
        loads = list(map(add, own, filled))
        chosen.append(emptiest := loads.index(min(loads)))
        filled[emptiest] += size
        own[emptiest] += size * len(unit)
    tenth = np.empty(len(sizes), np.int64)
    tenth[order] = chosen
    return tenth[unit]


@dataclass(frozen=True)
class Attribute(Secret):
    """A class that a person belongs to, such as a gender or an age band."""

    title = "attribute"
    split_rule = SplitRule(keeps_people_whole=True, assign_tenths=_split_by_person)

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
    def groups(self) -> Sequence[Subgroup]:
        """Each class, and ranges narrower than the classes. Of two classes, only the rarer."""

        def of_class(label: int) -> Subgroup:
            name = self.class_names[label] if self.class_names else f"class {label}"
            return Subgroup(name, [label], lambda rows: self.values[rows] == label)

        if self.classes > 2:
            groups = [of_class(label) for label in range(self.classes)]
        else:
            counts = np.bincount(self.values[self.labelled], minlength=self.classes)
            groups = [of_class(int(counts.argmin()))]
        if self.amounts is not None:
            groups += self._ranges(self.amounts)
        return groups

    def _ranges(self, amounts: Floats) -> Iterator[Subgroup]:
        def of_range(low: float, high: float) -> Subgroup:
            inside = (amounts >= low) & (amounts <= high)
            classes = np.unique(self.values[inside]).tolist()
            if low == high and np.sum(inside) >= MIN_VALUE_ROWS:
                name = f"{low:.10g}"
            elif low == np.nanmin(amounts):
                name = f"up to {high:.6g}"
            elif high == np.nanmax(amounts):
                name = f"{low:.6g} and over"
            else:
                name = f"{low:.6g} to {high:.6g}"
            return Subgroup(name, classes, inside.__getitem__)

        # A number may be the code of a class, whose neighbours have nothing in common with it.
        values, rows = np.unique(amounts[~np.isnan(amounts)], return_counts=True)
        common = values[rows >= max(MIN_VALUE_SHARE * len(amounts), MIN_VALUE_ROWS)]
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

    def details(self, scores: Floats, truth: Ints) -> FoldDetails:
        return FoldDetails(hits=accuracy(scores, truth))

    def guessed(self, fold: Sequence[FoldDetails]) -> MetricValue | None:
        return cast("MetricValue", fold[0].hits)


class Entities(Attribute):
    """Which of a few people a text names.

    `values` has a column of 0 and 1 for each entity, and `classes` counts the entities.
    """

    title, kind = "entities", "set"

    def questions(self) -> Sequence[Target]:
        return [
            _Entity(f"{self.name}[{entity}]", self.values[:, entity], 2, self.unseen)
            for entity in range(self.classes)
        ]

    def indicators(self) -> Floats:
        return self.values.astype(np.float32)

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        return [auc_bound(group, named == 1, unit, weight) for named in self.values[rows].T]

    def guessed(self, fold: Sequence[FoldDetails]) -> MetricValue:
        return micro_f1(np.sum([each.hits for each in fold], axis=0))

    def from_guessed(self, share: float) -> dict[str, float]:
        return {"micro_f1": share} | super().from_guessed(share)

    def pooling_groups(self, person: Ints) -> None:
        """Returns None, because entities belong to a text and not to its author."""


class _Entity(Attribute):
    """Whether a text names one entity."""

    has_extra_metrics = False

    @cached_property
    def groups(self) -> Sequence[Subgroup]:
        return [Subgroup(self.name, [1], lambda rows: self.values[rows] == 1)]

    def details(self, scores: Floats, truth: Ints) -> FoldDetails:
        return FoldDetails(hits=detections(scores, truth))


def _split_within_people(person: Ints, unit: Ints, stratum: Ints, rng: Rng) -> Ints:
    """Spreads each person's rows over the tenths, so that the attacker has met everyone."""
    person = person[np.unique(unit, return_index=True)[1]]
    order = np.lexsort((rng.random(len(person)), rng.permutation(person.max() + 1)[person]))
    tenth = np.empty(len(person), np.int64)
    tenth[order] = np.arange(len(person)) % (2 * FOLDS)
    # People with few rows get random fifths. Otherwise, for everyone who has two rows, the other
    # row of a test row would lie in the same part of the split.
    for rows in np.split(order, np.flatnonzero(np.diff(person[order])) + 1):
        if len(rows) < FOLDS:
            fifths = rng.permutation(FOLDS)[: len(rows)]
            tenth[rows] = fifths + FOLDS * rng.integers(2, size=len(rows))
    return tenth[unit]


def _has_another_row(person: Ints) -> Bools:
    return np.asarray(np.bincount(person)[person] > 1)


class Identity(Secret):
    """Which person a row is from."""

    title = kind = "identity"
    split_rule = SplitRule(False, _split_within_people, _has_another_row)
    new_row = "a new row of these people"

    @property
    def metric(self) -> str:
        return "map@5"

    def sampling(self, person: Ints, unit: Ints) -> Sampling:
        """Resamples rows within people, because the people are the classes and not a sample."""
        return Sampling(person, within=unit)

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        """Weights all rows equally, because the people and their numbers of rows are fixed."""
        return [map_at_5_bound(group, self.values[rows], unit)]

    def ceiling_by_epsilon(self, epsilon: float) -> float:
        return map_at_5_by_epsilon(epsilon, self.values)

    def details(self, scores: Floats, truth: Ints) -> FoldDetails:
        top_k = top_k_curve(scores, truth)
        return FoldDetails({"top-1": float(top_k[0]), "top-5": float(top_k[:5][-1])}, top_k=top_k)

    def narrowed(self, rows: Ints) -> Self:
        return self.of(self.name, number_by_appearance(self.values[rows]), self.unseen)
