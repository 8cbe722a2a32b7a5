"""FARE: fairness with restricted encoders (Jovanović et al. 2023).

A decision tree is grown to separate the classes of the tasks while it keeps those of the secrets
mixed. Only a row's leaf is released. This version differs from the paper as follows.

- It releases an indicator of the leaf. The paper releases the leaf's median row, which can be the
  same for two leaves, and can be a real person's row.
- It fits on all its rows. The paper holds some out for its own bound, but here every defense gets
  the same ceiling.
- Each leaf must hold rows of at least five people.
- It averages over several tasks and secrets, and finds the categorical columns itself.
- It orders categories within 1, 2 and 4 bands of the secret, and also tries each category alone.
- It tries up to 1,024 thresholds for each column. Missing values are tried on both sides of each,
  because being missing can be informative.

The grid holds the eight of 220 settings that best cover the validation curves of `ufrgs` and
`adult` at equal ceilings. The default keeps most utility there with every secret's AUC below 0.58.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.core.target import Target
from veilbench.stats.arrays import Bools, Floats, Ints, Rng, spaced_rows
from veilbench.stats.microaggregation import MIN_PEOPLE_PER_GROUP

MAX_THRESHOLDS = 1024
# `least_rows` suits thousands of rows, and would leave a small table in one leaf. It is therefore
# lowered until this many leaves fit, but not below `MIN_LEAF_ROWS`.
MIN_POSSIBLE_LEAVES = 20
MIN_LEAF_ROWS = 5
# Categories are sorted by a secret and divided into each of these numbers of bands.
SECRET_BANDS = (2, 4)
# Gains that differ by less than this count as equal, so that rounding does not choose the split.
GAIN_TOLERANCE = 1e-9


class Fare(Defense):
    """Releases the leaf of a decision tree whose splits predict the task and not the secrets."""

    name = "fare"
    releases = "groups"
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

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        gammas = 0.999, 0.97, 0.9, 0.85, 0.75, 0.6, 0.3
        return [along("gamma", *gammas, leaves=each) for each in (4, 16, 64)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        """Grows the tree best first: each step splits the leaf whose best split gains most."""
        values = rows.values
        criterion = FairGini(
            _gini_terms(rows.needed("tasks"), 1 - self.gamma),
            _gini_terms(rows.needed("secrets"), -self.gamma),
        )
        features = list(_features(values))
        min_rows = min(self.least_rows, max(MIN_LEAF_ROWS, len(values) // MIN_POSSIBLE_LEAVES))

        def new_leaf(members: Ints) -> _GrowingLeaf:
            person = np.unique(rows.person[members], return_inverse=True)[1]
            split = _best_split(features, members, criterion.take(members), person, min_rows)
            return _GrowingLeaf(members, split)

        leaves = [new_leaf(np.arange(len(values)))]
        splits: list[TreeSplit] = []
        while len(leaves) < self.leaves:
            index = int(np.argmax([leaf.split.gain if leaf.split else 0 for leaf in leaves]))
            members, candidate = leaves[index]
            if candidate is None:
                break
            split = candidate.feature.split(index, candidate.moved)
            splits.append(split)
            moves = split.moves(values, members)
            leaves[index] = new_leaf(members[~moves])
            leaves.append(new_leaf(members[moves]))
        return FareTree(tuple(splits))


@dataclass(frozen=True)
class TreeSplit:
    """Moves the rows of a leaf to a new leaf if their sum over `columns` is above `threshold`."""

    leaf: int
    # This is either one numeric column, or the indicator columns of some categories.
    columns: Ints
    threshold: float
    # Whether rows with a missing value move.
    moves_gaps: bool

    def moves(self, values: Floats, rows: Ints) -> Bools:
        total = values[np.ix_(rows, self.columns)].sum(axis=1, dtype=np.float64)
        return np.where(np.isnan(total), self.moves_gaps, total > self.threshold)


@dataclass(frozen=True)
class FareTree:
    """Releases the one-hot code of a row's leaf. Split n, counted from 1, creates leaf n."""

    splits: tuple[TreeSplit, ...]

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        leaf = np.zeros(len(values), np.int64)
        for new_leaf, split in enumerate(self.splits, 1):
            rows = np.flatnonzero(leaf == split.leaf)
            leaf[rows[split.moves(values, rows)]] = new_leaf
        return np.eye(len(self.splits) + 1)[leaf]


class GiniTerm(NamedTuple):
    """One column of class labels, with the weight of its Gini impurity."""

    labels: Ints
    weight: float


def _gini_terms(targets: Sequence[Target], weight: float) -> list[GiniTerm]:
    """Divides a weight equally among the targets, and then among each target's label columns."""
    terms = []
    for target in targets:
        columns = target.questions()
        for column in columns:
            labels = column.values.astype(np.int64)
            terms.append(GiniTerm(labels, weight / len(targets) / len(columns)))
    return terms


class FairGini(NamedTuple):
    """The split criterion: (1 − gamma) × the tasks' Gini impurity − gamma × the secrets'.

    The paper's criterion differs from this by a constant.
    """

    tasks: list[GiniTerm]
    secrets: list[GiniTerm]

    def take(self, rows: Ints) -> "FairGini":
        return FairGini(
            [GiniTerm(labels[rows], weight) for labels, weight in self.tasks],
            [GiniTerm(labels[rows], weight) for labels, weight in self.secrets],
        )

    def gains(self, positions: Ints) -> Floats:
        """Returns the fall in impurity, summed over the rows, for a cut after each position."""
        rows_left = np.cumsum(np.bincount(positions))
        rows_right = len(positions) - rows_left
        gains = np.zeros(len(rows_left))
        for labels, weight in (*self.tasks, *self.secrets):
            # If L of a class's T rows are left of the cut, the right side needs the sum of
            # (T − L)². Expanding it as T² − 2 T L + L² avoids a table of classes × positions.
            totals = np.bincount(labels).astype(np.float64)
            total_squares = totals @ totals
            products = np.cumsum(np.bincount(positions, totals[labels]))
            left_squares = _squared_counts(positions, labels, len(totals), len(rows_left))
            right_squares = total_squares - 2 * products + left_squares
            purity = left_squares / rows_left.clip(1) + right_squares / rows_right.clip(1)
            gains += weight * (purity - total_squares / len(positions))
        return gains


def _squared_counts(positions: Ints, labels: Ints, classes: int, length: int) -> Floats:
    """Returns the sum of the squared class counts, over the rows up to each position."""
    cells = labels * length + positions
    if classes * length <= 4 * len(positions):
        table = np.bincount(cells, minlength=classes * length).reshape(classes, length)
        return np.asarray(np.square(table.cumsum(axis=1), dtype=np.float64).sum(axis=0))
    # With many classes the table would be too large. Instead, a row that follows n others of its
    # class adds 2n + 1 to that class's square.
    labels, positions = np.divmod(np.sort(cells), length)
    totals = np.bincount(labels)
    earlier = np.arange(len(labels)) - (totals.cumsum() - totals)[labels]
    return np.cumsum(np.bincount(positions, 2 * earlier + 1), dtype=np.float64)


def _allowed_cuts(positions: Ints, person: Ints, min_rows: int) -> Bools:
    """Marks the positions after which a cut leaves enough rows and people on both sides.

    `person` must number the people of these rows from 0.
    """
    rows_left = np.cumsum(np.bincount(positions))
    length, people = len(rows_left), person.max() + 1
    first_position = np.full(people, length)
    last_position = np.zeros(people, np.int64)
    np.minimum.at(first_position, person, positions)
    np.maximum.at(last_position, person, positions)
    people_left = np.cumsum(np.bincount(first_position, minlength=length))
    people_right = people - np.cumsum(np.bincount(last_position, minlength=length))
    enough_rows = np.minimum(rows_left, len(positions) - rows_left) >= min_rows
    enough_people = np.minimum(people_left, people_right) >= MIN_PEOPLE_PER_GROUP
    return np.asarray(enough_rows & enough_people)


@dataclass(frozen=True)
class _NumericFeature:
    """A numeric column, binned by its candidate thresholds."""

    # A row's level is the number of thresholds below its value. Missing values get the last level.
    levels: Ints
    column: int
    thresholds: Floats

    @classmethod
    def of(cls, values: Floats, column: int) -> "_NumericFeature":
        numbers = values[:, column].astype(np.float64)
        ordered = np.sort(numbers[~np.isnan(numbers)])
        distinct = np.unique(ordered)
        # A threshold lies just above each of these distinct values, except the last.
        chosen = np.arange(len(distinct))
        if len(distinct) > MAX_THRESHOLDS:
            quantiles = ordered[spaced_rows(len(ordered), MAX_THRESHOLDS)]
            chosen = np.unique(distinct.searchsorted(quantiles))
        low, high = distinct[chosen[:-1]], distinct[chosen[:-1] + 1]
        # The midpoint of two neighbouring floats can round up to the higher one.
        midpoints = np.minimum(low / 2 + high / 2, np.nextafter(high, low))
        thresholds = np.append(midpoints, np.finfo(np.float64).max)
        return cls(thresholds.searchsorted(numbers).astype(np.uint16), column, thresholds)

    @property
    def level_count(self) -> int:
        return len(self.thresholds) + 1

    def orders(self, levels: Ints, criterion: FairGini) -> Iterator[Ints]:
        """Yields the levels in order with missing values last and, if there are any, first."""
        missing_last = np.arange(self.level_count)
        yield missing_last
        if levels.max() == missing_last[-1]:
            yield np.roll(missing_last, 1)

    def split(self, leaf: int, moved: Bools) -> TreeSplit:
        # If only the missing values stay, the threshold is below every number.
        threshold = np.max(self.thresholds[~moved[:-1]], initial=np.finfo(np.float64).min)
        return TreeSplit(leaf, np.array([self.column]), float(threshold), bool(moved[-1]))


@dataclass(frozen=True)
class _CategoricalFeature:
    """A run of indicator columns that together encode one categorical variable."""

    # A row's level is the number of its indicator, counted from 1, or 0 if it has none.
    levels: Ints
    columns: Ints

    @property
    def level_count(self) -> int:
        return len(self.columns) + 1

    def orders(self, levels: Ints, criterion: FairGini) -> Iterator[Ints]:
        """Yields the orders of the categories along which cuts are tried.

        The best cut for a task alone lies along the order of that task's class shares. Further
        orders take categories from each band of a secret in turn, which keeps the secret mixed.
        """
        present, category = np.unique(levels, return_inverse=True)
        task_scores = [_category_scores(category, term.labels) for term in criterion.tasks]
        secret_scores = [_category_scores(category, term.labels) for term in criterion.secrets]
        for task in task_scores:
            yield present[np.argsort(task, kind="stable")]
            for secret in secret_scores:
                for bands in SECRET_BANDS:
                    yield present[_interleaved_order(task, secret, bands)]

    def split(self, leaf: int, moved: Bools) -> TreeSplit:
        # Level 0 has no indicator, so the split names the categories on the other side from it.
        return TreeSplit(leaf, self.columns[moved[1:] != moved[0]], 0.5, False)


_SplitFeature = _NumericFeature | _CategoricalFeature


def _category_scores(category: Ints, labels: Ints) -> Floats:
    """Projects each category's class shares onto their first principal axis.

    With two classes, this orders the categories by the share of one class.
    """
    shape = (category.max() + 1, labels.max() + 1)
    counts = np.bincount(category * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape)
    sizes = counts.sum(axis=1, keepdims=True)
    shares = counts / sizes - counts.sum(axis=0) / len(category)
    axis = np.linalg.svd(np.sqrt(sizes) * shares, full_matrices=False)[2][0]
    scores = (shares @ axis).round(12)
    # The axis's sign can differ between machines, so the first nonzero score is made positive.
    return np.asarray(scores * np.sign(scores[np.argmax(scores != 0)]))


def _interleaved_order(task: Floats, secret: Floats, bands: int) -> Ints:
    """Orders categories by the rank of their task score within their band of the secret score."""
    rank_in_band = np.zeros(len(task))
    for band in np.array_split(np.argsort(secret, kind="stable"), bands):
        rank_in_band[band[np.argsort(task[band], kind="stable")]] = np.arange(len(band))
    return np.lexsort((task, rank_in_band))


def _features(values: Floats) -> Iterator[_SplitFeature]:
    """Yields a numeric feature for every column, and a categorical one for each one-hot run.

    Tables arrive with a column for each category. Neighbouring columns of 0 and 1 that are never 1
    together are joined again, so that one split can take several categories.
    """
    start = 0
    while start < values.shape[1]:
        levels = np.zeros(len(values), np.int32)
        end = start
        while end < values.shape[1]:
            ones = values[:, end] == 1
            if not np.all(ones | (values[:, end] == 0)) or levels[ones].any():
                break
            end += 1
            levels[ones] = end - start
        if end - start > 1:
            yield _CategoricalFeature(levels, np.arange(start, end))
        # Each indicator is also tried alone, because the orders of its category can miss that cut.
        end = max(end, start + 1)
        for column in range(start, end):
            yield _NumericFeature.of(values, column)
        start = end


class _SplitCandidate(NamedTuple):
    gain: float
    feature: _SplitFeature
    # Marks the levels of the feature whose rows go to the new leaf.
    moved: Bools


class _GrowingLeaf(NamedTuple):
    rows: Ints
    # The best split of these rows, or None if no allowed split gains anything.
    split: _SplitCandidate | None


def _best_split(
    features: Sequence[_SplitFeature], rows: Ints, criterion: FairGini, person: Ints, min_rows: int
) -> _SplitCandidate | None:
    """Tries every cut along every order of every feature. Among equal gains, the first wins."""
    if len(rows) < 2 * min_rows:
        return None
    best = None
    gain_to_beat = GAIN_TOLERANCE
    for feature in features:
        levels = feature.levels[rows]
        for order in feature.orders(levels, criterion):
            position_of_level = np.zeros(feature.level_count, np.int64)
            position_of_level[order] = np.arange(len(order))
            positions = position_of_level[levels]
            allowed = _allowed_cuts(positions, person, min_rows)
            gains = np.where(allowed, criterion.gains(positions), 0)
            cut = gains.argmax()
            if gains[cut] > gain_to_beat:
                best = _SplitCandidate(gains[cut], feature, position_of_level > cut)
                gain_to_beat = gains[cut] + GAIN_TOLERANCE
    return best


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"fare-split": TreeSplit, "fare-tree": FareTree}
