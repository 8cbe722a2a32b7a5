"""A tree-ensemble attacker: extremely randomised trees, and gradient boosting.

One forest is grown and then scored at several minimum leaf sizes. With few classes, gradient
boosting competes with it, and a small pilot forest decides whether a full one is worth growing.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from veilbench.core.attacker import MIN_GAIN, TOP_GRADE, Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, spaced_rows, to_float32

if TYPE_CHECKING:
    from veilbench.models.forest import Forest

LEAF_SIZES = (1, 4, 16, 64, 256, 1024)
# The sizes of a forest for model selection, of a pilot forest, and of a full one.
SCREENING_TREES = 12
PILOT_TREES = 6
FULL_TREES = 48
# A leaf votes for few classes, so many classes get a tree each, within this range.
TREES_FOR_MANY_CLASSES = (100, 200)
# A full forest is not expected to beat its pilot's validation score by more than this.
MAX_GAIN_OVER_PILOT = 0.03
# Boosting may stop after each of these numbers of rounds.
BOOSTING_STAGES = (30, 70, 150)
ROUNDS_PER_VALIDATION = 5
# Boosting grows a tree per class in every round, so it is too slow for more classes than this.
MAX_BOOSTED_CLASSES = 8
# Fine bins cost time in each column that fills them, so many such columns get coarse bins.
FINE_BINS = 127
COARSE_BINS = 31
MAX_FINE_COLUMNS = 64


class Trees(Attacker):
    """Extra trees that scale to thousands of classes, and gradient boosting for a few."""

    name = "trees"
    redundant_views = ("as-is", "standardised")
    is_slow = True
    replaced_by_counting = True

    def fit(self, lesson: Lesson) -> Scorer:
        from veilbench.models.forest import Forest

        forest = Forest(lesson.at_most(20_000))
        leaf_sizes = _leaf_sizes(lesson)
        if lesson.effort < 1:
            trees = SCREENING_TREES
        elif lesson.classes > MAX_BOOSTED_CLASSES:
            trees = int(np.clip(lesson.classes, *TREES_FOR_MANY_CLASSES))
        else:
            return _forest_or_boosting(forest, leaf_sizes, lesson)
        forest.grow(trees, leaf_sizes[0])
        return lesson.climb(map(forest.scorer, leaf_sizes))


def _leaf_sizes(lesson: Lesson) -> tuple[int, ...]:
    """Returns the minimum leaf sizes to try, the smallest first."""
    sizes = LEAF_SIZES[:4] if lesson.classes > 200 else LEAF_SIZES
    # The deepest levels are most of the work, and only a full fit of many classes needs them.
    if lesson.effort < 1 or lesson.classes <= MAX_BOOSTED_CLASSES:
        return sizes[1:]
    return sizes


def _forest_or_boosting(forest: "Forest", leaf_sizes: tuple[int, ...], lesson: Lesson) -> Scorer:
    """Returns the better of the two. The full forest is grown only if it might win."""
    forest.grow(PILOT_TREES, leaf_sizes[0])
    grades = [lesson.grade(forest.scorer(size)(lesson.validation)) for size in leaf_sizes]
    best = int(np.argmax(grades))
    rivals = []
    # Boosting cannot be fitted on a single class.
    if np.ptp(lesson.answers):
        boosted = _fit_boosting(lesson.at_most(40_000))
        # Small leaves are noisy, so they gain much more from further trees.
        reachable = max(grades) + MAX_GAIN_OVER_PILOT * (3 if best < 2 else 1)
        if lesson.grade(boosted(lesson.validation)) > min(reachable, TOP_GRADE):
            return boosted
        rivals.append(boosted)
    # A full forest can use smaller leaves than its pilot, so the search starts one size lower.
    leaf_sizes = leaf_sizes[max(best - 1, 0) :]
    forest.grow(FULL_TREES, leaf_sizes[0])
    return lesson.best([lesson.climb(map(forest.scorer, leaf_sizes[:3])), *rivals])


def _fit_boosting(lesson: Lesson) -> Scorer:
    """Fits gradient-boosted trees, and keeps the number of rounds that validates best."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    to_bins, bins = _fit_binning(lesson.values)
    model = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_leaf_nodes=12,
        min_samples_leaf=20 * lesson.draws,
        l2_regularization=1,
        max_features=0.5,
        max_bins=bins,
        early_stopping=False,
        warm_start=True,
        random_state=int(lesson.rng.integers(2**31)),
    )

    def class_scores(margins: Floats) -> Floats:
        """Gives every class a score, including a very low one to classes not seen in training."""
        if margins.ndim == 1:
            margins = np.column_stack([-margins / 2, margins / 2])
        scores = np.full((len(margins), lesson.classes), margins.min() - 20, np.float32)
        scores[:, model.classes_] = margins
        return scores

    def checkpoints(binned: Floats) -> Iterator[Floats]:
        """Yields the margins after every few rounds."""
        by_round = model.staged_decision_function(binned)
        return islice(by_round, ROUNDS_PER_VALIDATION - 1, None, ROUNDS_PER_VALIDATION)

    train, validation = to_bins(lesson.values), to_bins(lesson.validation)
    for rounds in BOOSTING_STAGES:
        model.set_params(max_iter=rounds).fit(train, lesson.answers)
        validation_scores = [class_scores(margins) for margins in checkpoints(validation)]
        grades = [lesson.grade(scores) for scores in validation_scores]
        earlier = max(grades[: 2 * len(grades) // 3])
        has_plateaued = max(grades) < earlier + 5 * MIN_GAIN
        if max(grades) >= TOP_GRADE or (has_plateaued and not lesson.is_faint(max(grades))):
            break
    best = int(np.argmax(grades))
    best_validation_scores = validation_scores[best]

    def score(values: Floats) -> Floats:
        if values is lesson.validation:
            return best_validation_scores
        return class_scores(next(islice(checkpoints(to_bins(values)), best, None)))

    return score


def _fit_binning(values: Floats) -> tuple[Callable[[Floats], Floats], int]:
    """Returns a function that maps values to quantile bins, and the number of bins.

    Binning is done here once, because scikit-learn would find the quantiles again at every stage.
    """
    ordered = np.sort(to_float32(values[spaced_rows(len(values), 50_000)]).T, axis=1)
    # One-hot columns make a table wide but fill only two bins each, so they are not counted.
    many_valued = np.sum(np.sum(ordered[:, 1:] > ordered[:, :-1], axis=1) >= COARSE_BINS)
    bins = FINE_BINS if many_valued <= MAX_FINE_COLUMNS else COARSE_BINS
    edges_by_column = []
    for column in ordered:
        distinct = np.unique(column)
        if len(distinct) <= bins:
            edges_by_column.append(distinct[:-1])
        else:
            edges_by_column.append(np.unique(column[spaced_rows(len(column), bins + 1)[1:-1]]))

    def to_bins(rows: Floats) -> Floats:
        pairs = zip(edges_by_column, to_float32(rows).T, strict=True)
        return np.array([edges.searchsorted(column) for edges, column in pairs], np.float64).T

    return to_bins, bins
