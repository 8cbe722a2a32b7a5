import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from veilbench.base.arrays import Floats, to_float32
from veilbench.base.threads import one_openmp_thread
from veilbench.plugins.attacker import Attacker, Lesson
from veilbench.plugins.defense import Scorer
from veilbench.training.boosting import class_shares

LEAF_SIZES = (1, 4, 16, 64, 256, 1024)
BOOSTING_STAGES = (10, 25, 50, 100, 200)
# Boosting grows a tree per class in every round.
MOST_BOOSTED_CLASSES = 8


class Trees(Attacker):
    """Extra trees that scale to thousands of classes, and gradient boosting for a few."""

    name = "trees"

    def fit(self, lesson: Lesson) -> Scorer:
        from veilbench.training.forest import Forest

        few_classes = lesson.classes <= MOST_BOOSTED_CLASSES
        trees = (64 if few_classes else 200) if lesson.effort == 1 else 12
        forest = Forest(lesson.at_most(20_000), trees)
        sizes = LEAF_SIZES[few_classes : 4 if lesson.classes > 200 else None]
        best = lesson.climb(forest.scorer(size) for size in sizes)
        if lesson.effort == 1 and few_classes and len(np.unique(lesson.answers)) > 1:
            return lesson.best([best, _best_boosted(lesson.at_most(40_000))])
        return best


def _best_boosted(lesson: Lesson) -> Scorer:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        learning_rate=0.1,
        max_leaf_nodes=12,
        min_samples_leaf=20 * lesson.draws,
        l2_regularization=1,
        max_features=0.5,
        max_bins=127 if lesson.values.shape[1] <= 64 else 31,
        early_stopping=False,
        warm_start=True,
        random_state=int(lesson.rng.integers(2**31)),
    )

    def stages() -> Iterator[Scorer]:
        for rounds in BOOSTING_STAGES:
            model.set_params(max_iter=rounds).fit(to_float32(lesson.values), lesson.answers)
            yield partial(_log_shares, copy.deepcopy(model), lesson.classes)

    with one_openmp_thread():
        return lesson.climb(stages())


def _log_shares(model: Any, classes: int, values: Floats) -> Floats:
    return np.asarray(np.log(class_shares(model, classes, values) + 1e-12))
