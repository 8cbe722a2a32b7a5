import itertools
from typing import Any

import numpy as np

from veilbench.core.attacker import LEAST_GAIN, TOP_GRADE, Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, spaced_rows, to_float32

LEAF_SIZES = (1, 4, 16, 64, 256, 1024)
ROUGH_TREES, PILOT_TREES, TREES = 12, 6, 48
# A leaf votes for few classes, so the more there are, the more trees it takes.
TREES_FOR_MANY_CLASSES = 100, 200
# A pilot forest that is this far behind the boosted trees will not catch up with them.
HOPELESS = 0.03
BOOSTING_STAGES, ROUNDS_PER_GRADE = (30, 70, 150), 5
# Boosting grows a tree per class in every round.
MOST_BOOSTED_CLASSES = 8
# Fine bins cost time in each column that fills them, so many such columns get coarse ones.
FINE_BINS, COARSE_BINS, MOST_FINE_COLUMNS = 127, 31, 64


class Trees(Attacker):
    """Extra trees that scale to thousands of classes, and gradient boosting for a few."""

    name = "trees"
    redundant_views = ("as-is", "standardised")
    is_slow = tends_to_counts = True

    def fit(self, lesson: Lesson) -> Scorer:
        from veilbench.models.forest import Forest

        few_classes = lesson.classes <= MOST_BOOSTED_CLASSES
        # Few classes need no single-row leaves, and the deepest levels are most of the work.
        sizes = LEAF_SIZES[few_classes : 4 if lesson.classes > 200 else None]
        forest = Forest(lesson.at_most(20_000))
        if lesson.effort < 1:
            sizes = tuple(each for each in sizes if each > 1)
            forest.grow(ROUGH_TREES, sizes[0])
            return lesson.climb(map(forest.scorer, sizes))
        if not few_classes:
            forest.grow(int(np.clip(lesson.classes, *TREES_FOR_MANY_CLASSES)), sizes[0])
            return lesson.climb(map(forest.scorer, sizes))
        forest.grow(PILOT_TREES, sizes[0])
        grades = [lesson.grade(forest.scorer(size)(lesson.validation)) for size in sizes]
        boosted = _boosted(lesson.at_most(40_000)) if np.ptp(lesson.answers) else None
        # Small leaves are noisy, and gain much more from further trees.
        within_reach = max(grades) + HOPELESS * (3 if np.argmax(grades) < 2 else 1)
        if boosted and lesson.grade(boosted(lesson.validation)) > min(within_reach, TOP_GRADE):
            return boosted
        # More trees can do with smaller leaves than a few.
        sizes = sizes[max(int(np.argmax(grades)) - 1, 0) :]
        forest.grow(TREES, sizes[0])
        return lesson.best(filter(None, [lesson.climb(map(forest.scorer, sizes[:3])), boosted]))


def _boosted(lesson: Lesson) -> Scorer:
    from sklearn.ensemble import HistGradientBoostingClassifier

    binned, bins = _binning(lesson.values)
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

    def scores(margins: Floats) -> Floats:
        margins = np.column_stack([-margins / 2, margins / 2]) if margins.ndim == 1 else margins
        every = np.full((len(margins), lesson.classes), margins.min() - 20, np.float32)
        every[:, model.classes_] = margins
        return every

    def staged(values: Floats) -> Any:
        stages = model.staged_decision_function(values)
        return itertools.islice(stages, ROUNDS_PER_GRADE - 1, None, ROUNDS_PER_GRADE)

    known, validation = binned(lesson.values), binned(lesson.validation)
    for rounds in BOOSTING_STAGES:
        model.set_params(max_iter=rounds).fit(known, lesson.answers)
        tried = list(map(scores, staged(validation)))
        grades = list(map(lesson.grade, tried))
        earlier = max(grades[: 2 * len(grades) // 3])
        is_level = max(grades) < earlier + 5 * LEAST_GAIN
        if max(grades) >= TOP_GRADE or (is_level and not lesson.is_faint(max(grades))):
            break
    best = int(np.argmax(grades))
    on_validation = tried[best]

    def score(values: Floats) -> Floats:
        if values is lesson.validation:
            return on_validation
        return scores(next(itertools.islice(staged(binned(values)), best, None)))

    return score


def _binning(values: Floats) -> tuple[Scorer, int]:
    """Done once, since scikit-learn would seek the quantiles again at every stage."""
    ordered = np.sort(to_float32(values[spaced_rows(len(values), 50_000)]).T, axis=1)
    # A table's categories make it wide, but each of their columns has two values.
    many_valued = np.sum(np.sum(ordered[:, 1:] > ordered[:, :-1], axis=1) >= COARSE_BINS)
    bins, edges = FINE_BINS if many_valued <= MOST_FINE_COLUMNS else COARSE_BINS, []
    for column in ordered:
        distinct = np.unique(column)
        edges.append(
            distinct[:-1]
            if len(distinct) <= bins
            else np.unique(column[spaced_rows(len(column), bins + 1)[1:-1]])
        )

    def binned(rows: Floats) -> Floats:
        pairs = zip(edges, to_float32(rows).T, strict=True)
        return np.array([own.searchsorted(column) for own, column in pairs], np.float64).T

    return binned, bins
