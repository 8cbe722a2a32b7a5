"""Mondrian k-anonymity (LeFevre, DeWitt and Ramakrishnan 2006).

The rows are cut at a median again and again, until no cut leaves k people on both sides.

- `k` counts people and not rows, because ten rows of one person hide nobody.
- Categories are cut in alphabetical order, with rare and missing ones first.
- A released range runs from one cut to the next, so it is also true of new rows. But new rows fall
  into the groups by chance, so `k` holds only for the fitted rows.
- Attackers and arrays get a group's mean, which carries the same information as its ranges.
- `for_task` is not part of the paper.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.inputs import Table
from veilbench.core.release import ReleaseFunction
from veilbench.models.frozen import Axes, Partition
from veilbench.stats.arrays import Bools, Floats, Ints


class Mondrian(Defense):
    """Releases the columns as ranges and sets that groups of at least k people share."""

    name = "mondrian"
    releases = "groups"
    paper = "LeFevre, DeWitt and Ramakrishnan 2006"
    version: ClassVar = 2
    keeps_columns = True
    forms_groups = True
    grid = (
        *({"k": k, "for_task": False} for k in (10, 50, 500, 2500)),
        *({"k": k, "for_task": True} for k in (10, 50, 500, 2500)),
    )

    k: int = Field(10, ge=1)
    """The fewest people in a group, among the rows that it is fitted on."""
    for_task: bool = False
    """Cut the column that best sorts the tasks, and not the widest."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        sizes = 2500, 1000, 500, 200, 80, 50, 20, 10, 5
        return [along("k", *sizes, for_task=each) for each in (True, False)]

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        limit = (
            "A group hides which row is whose. It does not hide what its members have in common, "
            "and it proves nothing about their secrets."
        )
        if most_rows is None:
            limit += " Without --person, each row counts as a person."
        return [limit]

    def fit(self, rows: Rows) -> ReleaseFunction:
        axes = _axes(rows)
        positions = axes(rows.values)
        # Widths are measured in ranks, or a few huge values would keep their axis the widest.
        ranks = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in positions.T])
        full_widths = ranks.max(axis=0).clip(1)
        task_indicators = []
        if self.for_task:
            for task in rows.needed("tasks"):
                task_indicators += [each.indicators() for each in task.questions()]

        # The tree grows breadth first: `nodes` holds each node's rows, and grows during the loop.
        nodes = [np.arange(len(positions))]
        # Each node gets its axis, threshold and child, as `Partition` describes them.
        cuts: list[tuple[int, float, int]] = []
        means: list[Floats] = []
        for members in nodes:
            node_ranks, person = ranks[members], rows.person[members]
            widths = np.ptp(node_ranks, axis=0)
            if task_indicators:
                priority = _gini_gains(node_ranks, [each[members] for each in task_indicators])
            else:
                priority = widths / full_widths
            order = [axis for axis in np.argsort(-priority, kind="stable") if widths[axis]]
            cut = _first_allowed_cut(node_ranks, order, person, self.k)
            if cut is None:
                cuts.append((-1, 0.0, len(means)))
                # Columns that belong to no axis are zeroed, so that they are not released.
                means.append(_group_mean(rows.values[members], person, self.k) * (axes.axis >= 0))
                continue
            axis, is_above = cut
            below, above = members[~is_above], members[is_above]
            threshold = _round_between(positions[below, axis].max(), positions[above, axis].min())
            cuts.append((axis, threshold, len(nodes)))
            nodes += [below, above]

        cut_axes, thresholds, children = map(np.array, zip(*cuts, strict=True))
        has_missing = np.asarray(np.isneginf(positions).any(axis=0))
        return Partition(axes, cut_axes, thresholds, children, np.array(means), has_missing)


def _axes(rows: Rows) -> Axes:
    """Makes an axis of each numeric column, and one axis of the indicators of each text column."""
    width, table = rows.values.shape[1], rows.inputs
    # An indicator's place among its text column's categories counts from 1. A number's place is 0.
    place = np.zeros(width, np.int64)
    if isinstance(table, Table) and len(table.sources) == width:
        for column, (name, source) in enumerate(zip(table.columns, table.sources, strict=True)):
            if name.startswith(f"{source}="):
                continues = column > 0 and table.sources[column - 1] == source
                place[column] = place[column - 1] + 1 if continues else 1
            elif name.startswith(f"{source} ("):
                # The codes of rare values get no axis, because a reader could not interpret them.
                place[column] = -1
    starts_axis = np.isin(place, (0, 1))
    axis = np.where(place < 0, -1, np.cumsum(starts_axis) - 1)
    if axis.max() < 0:
        # Every column is such a code. A partition needs an axis, so they share one.
        return Axes(np.zeros_like(axis), np.ones_like(place))
    return Axes(axis, place.clip(0))


def _first_allowed_cut(
    ranks: Ints, order: Sequence[int], person: Ints, k: int
) -> tuple[int, Bools] | None:
    """Finds the cut nearest the median that leaves k people on each side.

    Returns the first axis in `order` that has such a cut, and a mask of the rows above the cut.
    """
    rows = len(person)
    if rows < 2 * k or len(np.unique(person)) < k:
        return None
    for axis in order:
        by_rank = np.argsort(ranks[:, axis], kind="stable")
        sorted_ranks, sorted_people = ranks[by_rank, axis], person[by_rank]
        min_below = _rows_to_reach(k, sorted_people)
        min_above = _rows_to_reach(k, sorted_people[::-1])
        # A cut must fall where the rank changes. Each is given as the number of rows below it.
        cuts = np.flatnonzero(np.diff(sorted_ranks)) + 1
        allowed = cuts[(cuts >= min_below) & (rows - cuts >= min_above)]
        if len(allowed):
            cut = allowed[np.abs(allowed - rows / 2).argmin()]
            return int(axis), ranks[:, axis] >= sorted_ranks[cut]
    return None


def _rows_to_reach(k: int, person: Ints) -> int:
    """Counts the leading rows that are needed to include k distinct people."""
    first_rows = np.sort(np.unique(person, return_index=True)[1])
    return int(first_rows[k - 1]) + 1


def _gini_gains(ranks: Ints, task_indicators: Sequence[Floats]) -> Floats:
    """Returns, for each axis, how far a cut at its median lowers the tasks' Gini impurity."""
    median = np.median(ranks, axis=0)
    above, below = ranks > median, ranks < median
    side = np.where(above.sum(axis=0) >= below.sum(axis=0), above, below).astype(np.float64)
    size = side.sum(axis=0)
    separation = sum(
        np.square(side.T @ (each - each.mean(axis=0))).sum(axis=1) for each in task_indicators
    )
    return np.asarray(separation / (size * (len(side) - size)).clip(1))


def _round_between(low: float, high: float) -> float:
    """Returns a round number that is at least `low` and below `high`.

    A released range then need not end on one person's exact value.
    """
    if low == -np.inf:
        return low
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high))))
    for decimals in range(coarsest, coarsest + 12):
        for target in (low / 2 + high / 2, low):
            rounded = round(float(target), decimals)
            if low <= rounded < high:
                # Adding zero turns −0.0 into 0.0.
                return rounded + 0.0
    return low


def _group_mean(values: Floats, person: Ints, k: int) -> Floats:
    """Returns each column's mean over people, with each person's rows averaged first.

    The mean is missing where fewer than k people have a value, because the mean of one person is
    that person's value. A table of fewer than k people releases only zeros.
    """
    people, person = np.unique(person, return_inverse=True)
    if len(people) < k:
        return np.zeros(values.shape[1])
    sums, counts = np.zeros((2, len(people), values.shape[1]))
    np.add.at(sums, person, np.nan_to_num(values))
    np.add.at(counts, person, ~np.isnan(values))
    contributors = np.count_nonzero(counts, axis=0)
    means = np.sum(sums / counts.clip(1), axis=0) / contributors.clip(1)
    return np.where(contributors >= k, means, np.nan)
