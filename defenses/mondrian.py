"""Mondrian k-anonymity (LeFevre, DeWitt and Ramakrishnan 2006): median cuts, until none is allowed.

`k` counts people, since ten rows of one person hide nobody. Categories are cut in alphabetical
order, rare and missing ones first. A range runs between the cuts, so it is true of new rows too,
but those fall into the groups by chance, and `k` holds for the fitted rows alone. Attackers and
arrays get a group's mean, which tells the same as its ranges. `for_task` is no part of the paper.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows
from veilbench.core.inputs import Table
from veilbench.core.release import ReleaseFunction
from veilbench.models.partition import Axes, Partition
from veilbench.stats.arrays import Bools, Floats, Ints


class Mondrian(Defense):
    """The columns as ranges and sets, in groups of at least k people."""

    name = "mondrian"
    paper = "LeFevre, DeWitt and Ramakrishnan 2006"
    version: ClassVar = 2
    keeps_columns = forms_groups = True
    grid = tuple({"k": k, "for_task": own} for own in (False, True) for k in (10, 50, 500, 2500))

    k: int = Field(10, ge=1)
    """The fewest people in a group, among the rows that it is fitted on."""
    for_task: bool = False
    """Cut the column that best sorts the tasks, and not the widest."""

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        unnamed = " Without --person, each row counts as a person." * (most_rows is None)
        return [
            "A group hides which row is whose. It does not hide what its members have in common, "
            f"and it proves nothing about their secrets.{unnamed}"
        ]

    def fit(self, rows: Rows) -> ReleaseFunction:
        axes = _axes(rows)
        placed = axes(rows.values)
        # Ranks, since a few huge values would keep their column the widest for ever.
        levels = np.column_stack([np.unique(each, return_inverse=True)[1] for each in placed.T])
        tops = levels.max(axis=0).clip(1)
        tasks = (
            [q for task in rows.needed("tasks") for q in task.questions()] if self.for_task else []
        )
        answers = [each.indicators() for each in tasks]

        nodes, cuts, means = (
            [np.arange(len(placed))],
            list[tuple[int, float, int]](),
            list[Floats](),
        )
        for members in nodes:
            own = levels[members]
            spans = np.ptp(own, axis=0)
            merit = _gains(own, [each[members] for each in answers]) if answers else spans / tops
            order = [axis for axis in np.argsort(-merit, kind="stable") if spans[axis]]
            if found := _first_cut(own, order, rows.person[members], self.k):
                axis, above = found
                sides = placed[members[~above], axis].max(), placed[members[above], axis].min()
                cuts.append((axis, _roundest(*sides), len(nodes)))
                nodes += [members[~above], members[above]]
            else:
                cuts.append((-1, 0.0, len(means)))
                means.append(
                    _mean(rows.values[members], rows.person[members], self.k) * (axes.axis >= 0)
                )
        cut, threshold, child = map(np.array, zip(*cuts, strict=True))
        return Partition(
            axes, cut, threshold, child, np.array(means), np.asarray(np.isneginf(placed).any(0))
        )


def _axes(rows: Rows) -> Axes:
    width = rows.values.shape[1]
    axis, place = np.arange(width), np.zeros(width, np.int64)
    if isinstance(table := rows.inputs, Table) and len(table.sources) == width:
        for at, (name, source) in enumerate(zip(table.columns, table.sources, strict=True)):
            if name.startswith(f"{source}="):
                place[at] = 1 + (place[at - 1] if at and table.sources[at - 1] == source else 0)
            elif name.startswith(f"{source} ("):
                # The codes of rare values, which no reader could follow.
                place[at] = -1
        axis = np.where(place < 0, -1, np.cumsum(np.isin(place, (0, 1))) - 1)
    return Axes(axis, place.clip(0)) if axis.max() >= 0 else Axes(axis.clip(0), place * 0 + 1)


def _first_cut(
    levels: Ints, order: Sequence[int], person: Ints, k: int
) -> tuple[int, Bools] | None:
    """On the first axis that allows one, the cut nearest the median with k people on each side."""
    for axis in order if len(np.unique(person)) >= k and len(person) >= 2 * k else ():
        by_level = np.argsort(levels[:, axis], kind="stable")
        ordered, who = levels[by_level, axis], person[by_level]
        first, last = (np.sort(np.unique(e, return_index=True)[1])[k - 1] for e in (who, who[::-1]))
        # After each of these many rows, the level changes.
        steps = np.flatnonzero(np.diff(ordered)) + 1
        if len(allowed := steps[(steps > first) & (steps < len(who) - last)]):
            step = allowed[np.abs(allowed - len(who) / 2).argmin()]
            return int(axis), levels[:, axis] >= ordered[step]
    return None


def _gains(levels: Ints, answers: Sequence[Floats]) -> Floats:
    """For each axis, how far a cut at its median lowers the tasks' Gini impurity."""
    middle = np.median(levels, axis=0)
    over, under = levels > middle, levels < middle
    side = np.where(over.sum(axis=0) >= under.sum(axis=0), over, under).astype(np.float64)
    size = side.sum(axis=0)
    apart = sum(np.square(side.T @ (each - each.mean(axis=0))).sum(axis=1) for each in answers)
    return np.asarray(apart / (size * (len(side) - size)).clip(1))


def _roundest(low: float, high: float) -> float:
    """From `low` up to just below `high`, so that a range need not end on one person's value."""
    if low == -np.inf:
        return low
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high))))
    for places in range(coarsest, coarsest + 12):
        if low <= (middle := round(float(low / 2 + high / 2), places)) < high:
            return middle + 0.0
        if low <= (near := round(float(low), places)) < high:
            return near + 0.0
    return low


def _mean(values: Floats, person: Ints, k: int) -> Floats:
    """The mean over people. It is a gap where fewer than k people have a value, since the mean of
    one person is that person's value. A table of fewer than k people releases only zeros."""
    people, person = np.unique(person, return_inverse=True)
    if len(people) < k:
        return np.zeros(values.shape[1])
    sums, filled = np.zeros((2, len(people), values.shape[1]))
    np.add.at(sums, person, np.nan_to_num(values))
    np.add.at(filled, person, ~np.isnan(values))
    holders = np.count_nonzero(filled, axis=0)
    return np.where(holders >= k, np.sum(sums / filled.clip(1), axis=0) / holders.clip(1), np.nan)
