"""Boosted trees that predict a task from a defense's own rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from veilbench.core.parallel import one_thread
from veilbench.core.target import Target
from veilbench.stats.arrays import Floats, Rng, to_float32

# Each member stops early on another part of the rows, so together they use them all.
MEMBERS = 4
LEAST_LEAF_ROWS, MOST_NARROW_COLUMNS = 5, 64
# With more, small steps run out of rounds before the trees have learned what they can.
MANY_ROWS = 10_000
# Every tree passes over all the rows, so they should fit in the processor's cache.
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Boosted:
    models: tuple[Any, ...]
    classes: int

    @classmethod
    def fit(cls, values: Floats, question: Target, rng: Rng, members: int = MEMBERS) -> "Boosted":
        from sklearn.ensemble import HistGradientBoostingClassifier

        counts = np.unique(question.values, return_counts=True)[1]
        # scikit-learn fails on a column of nothing but gaps, and these are too empty to split on.
        values = np.where(np.sum(~np.isnan(values), axis=0) < LEAST_LEAF_ROWS, 0, values)
        models = [
            HistGradientBoostingClassifier(
                learning_rate=0.06 if len(values) < MANY_ROWS else 0.12,
                max_iter=200,
                max_leaf_nodes=8,
                min_samples_leaf=int(np.clip(len(values) // 100, LEAST_LEAF_ROWS, 40)),
                max_features=min(0.4, 4 / values.shape[1] ** 0.5),
                max_bins=31 if is_wide(values) else 127,
                # Its stratified split needs a few rows of each class.
                early_stopping=bool(counts.min() >= 10),
                validation_fraction=0.15,
                n_iter_no_change=30,
                random_state=int(seed),
            )
            for seed in rng.integers(2**31, size=members)
        ]
        with one_thread():
            fitted = tuple(model.fit(to_float32(values), question.values) for model in models)
        return cls(fitted, question.classes)

    def __call__(self, values: Floats) -> Floats:
        """The probability of each class."""
        with one_thread():
            return np.asarray(
                np.mean([class_shares(m, self.classes, values) for m in self.models], axis=0)
            )


def is_wide(values: Floats) -> bool:
    """Indicators do not count: each needs two bins, and suits a tree."""
    return bool(np.sum(np.any((values != 0) & (values != 1), axis=0)) > MOST_NARROW_COLUMNS)


def class_shares(model: Any, classes: int, values: Floats) -> Floats:
    """A scikit-learn model's probabilities, with zeros for the classes that it never saw."""
    shares = np.zeros((len(values), classes))
    for start in range(0, len(values), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        found = model.predict_proba(to_float32(values[rows]))
        shares[rows, model.classes_] = found[:, : len(model.classes_)]
    return shares
