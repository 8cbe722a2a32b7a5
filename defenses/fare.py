"""FARE (Jovanović et al. 2023), with these changes.

- It releases an indicator of each leaf, and not the leaf's median row.
- It fits on all its rows. The paper keeps some back for its own bound; here every defense gets the
  same ceiling.
- A leaf also needs the rows of five people.
- It averages over several tasks and secrets, and finds the categories among the columns itself.
- It orders categories within 1, 2 and 4 bands of the secret, and also tries each alone.
- It tries up to 1,024 thresholds a column, with gaps on either side, since a gap can matter.

The grid is the eight of 220 settings that best cover the validation curves of `ufrgs` and `adult`
at equal ceilings. The default keeps most there with every secret's AUC below 0.58.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows
from veilbench.core.release import ReleaseFunction
from veilbench.core.target import Target
from veilbench.stats.arrays import Bools, Floats, Ints, Rng, spaced_rows
from veilbench.stats.microaggregation import LEAST_PEOPLE

MOST_THRESHOLDS = 1024
# Lest a leaf's least size, which suits thousands of rows, leave a small table in one leaf.
LEAVES_THAT_FIT, FEW_ROWS = 20, 5
# Into how many bands of the secret a column's categories are dealt.
BANDS = (2, 4)
ROUNDING = 1e-9


class Fare(Defense):
    """Releases the leaf of a tree that splits for the task, not the secret."""

    name = "fare"
    paper = "Jovanović et al. 2023"
    version: ClassVar = 2
    stores_cut_points = True
    grid = (
        {"gamma": 0.8, "leaves": 2},
        {"gamma": 0.85, "leaves": 3},
        {"gamma": 0.85, "leaves": 4},
        {"gamma": 0.9, "leaves": 12},
        {"gamma": 0.85, "leaves": 16},
        {"gamma": 0.7, "leaves": 12, "least_rows": 1000},
        {"gamma": 0.7, "leaves": 64},
        {"gamma": 0.3, "leaves": 64},
    )

    gamma: float = Field(0.85, ge=0, le=1)
    """Weight of keeping the secrets mixed in each leaf; that of sorting the tasks is 1 − gamma."""
    leaves: int = Field(16, ge=2, le=1000)
    """The most leaves. It stops sooner if every split costs more than it gains."""
    least_rows: int = Field(100, ge=1)
    """The fewest fitted rows in a leaf. Small tables lower it to a twentieth of theirs, or 5."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        values = rows.values
        criterion = FairGini(
            _weighted(rows.needed("tasks"), 1 - self.gamma),
            _weighted(rows.needed("secrets"), -self.gamma),
        )
        features = list(_features(values))
        least = min(self.least_rows, max(FEW_ROWS, len(values) // LEAVES_THAT_FIT))

        def with_offer(members: Ints) -> tuple[Ints, _Offer | None]:
            size = LeafSize(least, np.unique(rows.person[members], return_inverse=True)[1])
            return members, _best_offer(features, members, criterion.take(members), size)

        leaves, splits = [with_offer(np.arange(len(values)))], list[TreeSplit]()
        while len(leaves) < self.leaves:
            leaf = int(np.argmax([offer.gain if offer else 0 for _, offer in leaves]))
            members, offer = leaves[leaf]
            if offer is None:
                break
            splits.append(offer.feature.split(leaf, offer.moved))
            moves = splits[-1].moves(values, members)
            leaves[leaf] = with_offer(members[~moves])
            leaves.append(with_offer(members[moves]))
        return Tree(tuple(splits))


@dataclass(frozen=True)
class TreeSplit:
    """Moves a leaf's rows to a new leaf where the sum of `columns` is above the threshold. They
    are one column of numbers, or the indicators of some categories."""

    leaf: int
    columns: Ints
    threshold: float
    moves_gaps: bool

    def moves(self, values: Floats, rows: Ints) -> Bools:
        seen = values[np.ix_(rows, self.columns)].sum(axis=1, dtype=np.float64)
        return np.where(np.isnan(seen), self.moves_gaps, seen > self.threshold)


@dataclass(frozen=True)
class Tree:
    """Releases an indicator of each leaf. The paper's median rows can be equal in two leaves, and
    can be a real person's row."""

    splits: tuple[TreeSplit, ...]

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        leaf = np.zeros(len(values), np.int64)
        for new, split in enumerate(self.splits, 1):
            rows = np.flatnonzero(leaf == split.leaf)
            leaf[rows[split.moves(values, rows)]] = new
        return np.eye(len(self.splits) + 1)[leaf]


class Term(NamedTuple):
    """One question's answers, and the weight of their Gini impurity."""

    answers: Ints
    weight: float


def _weighted(goals: Sequence[Target], weight: float) -> list[Term]:
    return [
        Term(each.values.astype(np.int64), weight / len(goals) / len(questions))
        for questions in (goal.questions() for goal in goals)
        for each in questions
    ]


class FairGini(NamedTuple):
    """(1 − gamma) × the tasks' Gini impurity − gamma × the secrets'. The paper adds a constant."""

    tasks: list[Term]
    secrets: list[Term]

    def take(self, rows: Ints) -> "FairGini":
        return FairGini(*([Term(t.answers[rows], t.weight) for t in terms] for terms in self))

    def gains(self, places: Ints) -> Floats:
        """For a cut after each place: the fall in impurity, summed over the rows."""
        before = np.cumsum(np.bincount(places))
        after = len(places) - before
        gains = np.zeros(len(before))
        for answers, weight in (*self.tasks, *self.secrets):
            # With L of a class's T rows before the cut, the sum of (T − L)² needs no table either.
            totals = np.bincount(answers).astype(np.float64)
            whole, shared = totals @ totals, np.cumsum(np.bincount(places, totals[answers]))
            own = _squared_counts(places, answers, (len(totals), len(before)))
            purity = own / before.clip(1) + (whole - 2 * shared + own) / after.clip(1)
            gains += weight * (purity - whole / len(places))
        return gains


class LeafSize(NamedTuple):
    """The fewest rows that a leaf may have, and whose the rows to be split are, numbered from 0."""

    least_rows: int
    person: Ints

    def allows(self, places: Ints) -> Bools:
        """For a cut after each place: whether both sides have enough rows and enough people."""
        people, before = self.person.max() + 1, np.cumsum(np.bincount(places))
        first, last = np.full(people, len(before)), np.zeros(people, np.int64)
        np.minimum.at(first, self.person, places)
        np.maximum.at(last, self.person, places)
        begun, ended = (np.cumsum(np.bincount(e, minlength=len(before))) for e in (first, last))
        has_rows = np.minimum(before, len(places) - before) >= self.least_rows
        return np.asarray(has_rows & (np.minimum(begun, people - ended) >= LEAST_PEOPLE))


def _squared_counts(places: Ints, answers: Ints, shape: tuple[int, int]) -> Floats:
    """Up to each place, the sum over the classes of their squared counts."""
    classes, length = shape
    cells = answers * length + places
    if classes * length <= 4 * len(places):
        table = np.bincount(cells, minlength=classes * length).reshape(shape)
        return np.asarray(np.square(table.cumsum(axis=1), dtype=np.float64).sum(axis=0))
    # Without a table of many classes: a class's row after n others adds 2n + 1 to its square.
    answers, places = np.divmod(np.sort(cells), length)
    totals = np.bincount(answers)
    earlier = np.arange(len(answers)) - (totals.cumsum() - totals)[answers]
    return np.cumsum(np.bincount(places, 2 * earlier + 1), dtype=np.float64)


@dataclass(frozen=True)
class _Number:
    """A row's level is the number of thresholds below it. Gaps have a last level of their own."""

    levels: Ints
    column: int
    thresholds: Floats

    @classmethod
    def of(cls, values: Floats, column: int) -> "_Number":
        own = values[:, column].astype(np.float64)
        ordered = np.sort(own[~np.isnan(own)])
        distinct = np.unique(ordered)
        below = np.arange(len(distinct))
        if len(distinct) > MOST_THRESHOLDS:
            quantiles = ordered[spaced_rows(len(ordered), MOST_THRESHOLDS)]
            below = np.unique(distinct.searchsorted(quantiles))
        low, high = distinct[below[:-1]], distinct[below[:-1] + 1]
        # The middle of two neighbouring floats can round to the upper one.
        middles = np.minimum(low / 2 + high / 2, np.nextafter(high, low))
        thresholds = np.append(middles, np.finfo(np.float64).max)
        return cls(thresholds.searchsorted(own).astype(np.uint16), column, thresholds)

    @property
    def count(self) -> int:
        return len(self.thresholds) + 1

    def orders(self, levels: Ints, criterion: FairGini) -> Iterator[Ints]:
        gaps_last = np.arange(self.count)
        yield gaps_last
        if levels.max() == gaps_last[-1]:
            yield np.roll(gaps_last, 1)

    def split(self, leaf: int, moved: Bools) -> TreeSplit:
        # Where only the gaps stay, every number moves.
        threshold = np.max(self.thresholds[~moved[:-1]], initial=np.finfo(np.float64).min)
        return TreeSplit(leaf, np.array([self.column]), float(threshold), bool(moved[-1]))


@dataclass(frozen=True)
class _Category:
    """A row's level is which of the indicators it has, counted from 1, or 0 for none."""

    levels: Ints
    columns: Ints

    @property
    def count(self) -> int:
        return len(self.columns) + 1

    def orders(self, levels: Ints, criterion: FairGini) -> Iterator[Ints]:
        """In the order of a task's share, the best cut for that task is among the first few
        categories and the rest. Taking turns among bands of a secret keeps those few mixed."""
        present, places = np.unique(levels, return_inverse=True)
        by_task, by_secret = ([_leaning(places, t.answers) for t in terms] for terms in criterion)
        for task in by_task:
            yield present[np.argsort(task, kind="stable")]
            for secret in by_secret:
                for count in BANDS:
                    turns = np.zeros(len(present))
                    for band in np.array_split(np.argsort(secret, kind="stable"), count):
                        turns[band[np.argsort(task[band], kind="stable")]] = np.arange(len(band))
                    yield present[np.lexsort((task, turns))]

    def split(self, leaf: int, moved: Bools) -> TreeSplit:
        return TreeSplit(leaf, self.columns[moved[1:] != moved[0]], 0.5, False)


def _leaning(places: Ints, answers: Ints) -> Floats:
    """Each category's class shares along their first principal axis: for two classes, a share."""
    shape = (places.max() + 1, answers.max() + 1)
    table = np.bincount(places * shape[1] + answers, minlength=shape[0] * shape[1]).reshape(shape)
    sizes = table.sum(axis=1, keepdims=True)
    shares = table / sizes - table.sum(axis=0) / len(places)
    axis = np.linalg.svd(np.sqrt(sizes) * shares, full_matrices=False)[2][0]
    # Its sign is arbitrary, and must not depend on the machine.
    leaning = (shares @ axis).round(12)
    return np.asarray(leaning * np.sign(leaning[np.argmax(leaning != 0)]))


def _features(values: Floats) -> Iterator[_Number | _Category]:
    """Tables arrive with a column for each category. Neighbouring columns of 0 and 1 that are
    never 1 together become one feature again, so that a split can take several categories."""
    start = 0
    while start < values.shape[1]:
        levels, end = np.zeros(len(values), np.int32), start
        while end < values.shape[1]:
            ones = values[:, end] == 1
            if not np.all(ones | (values[:, end] == 0)) or levels[ones].any():
                break
            end += 1
            levels[ones] = end - start
        if end - start > 1:
            yield _Category(levels, np.arange(start, end))
        # A single indicator is a split too, which the orders of its category can miss.
        end = max(end, start + 1)
        yield from (_Number.of(values, column) for column in range(start, end))
        start = end


class _Offer(NamedTuple):
    gain: float
    feature: _Number | _Category
    # For each of the feature's levels, whether its rows go to the new leaf.
    moved: Bools


def _best_offer(
    features: Sequence[_Number | _Category], rows: Ints, criterion: FairGini, size: LeafSize
) -> _Offer | None:
    best, to_beat = None, ROUNDING
    for feature in features if len(rows) >= 2 * size.least_rows else ():
        levels = feature.levels[rows]
        for order in feature.orders(levels, criterion):
            place_of = np.zeros(feature.count, np.int64)
            place_of[order] = np.arange(len(order))
            gains = np.where(size.allows(places := place_of[levels]), criterion.gains(places), 0)
            if gains[cut := gains.argmax()] > to_beat:
                best, to_beat = _Offer(gains[cut], feature, place_of > cut), gains[cut] + ROUNDING
    return best


# By their names in a saved release.
SAVED_PARTS = {"fare-split": TreeSplit, "fare-tree": Tree}
