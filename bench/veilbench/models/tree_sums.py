"""Boosted trees as plain arrays, which can be saved without a pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from veilbench.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class TreeSum:
    """Stands in for a fitted HistGradientBoostingClassifier. A leaf's `left` is −1."""

    classes_: Ints
    start: Floats
    # Rounds × outputs: where each tree begins among the nodes.
    roots: Ints
    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    gaps_go_left: Ints
    value: Floats

    @classmethod
    def of(cls, model: Any) -> "TreeSum":
        # scikit-learn has no public view of these trees. A test compares the predictions.
        trees = [tree.nodes for outputs in model._predictors for tree in outputs]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])
        left, right = (nodes[side] + np.repeat(roots, sizes) for side in ("left", "right"))
        own = ("feature_idx", "num_threshold", "missing_go_to_left", "value")
        return cls(
            model.classes_,
            np.ravel(model._baseline_prediction),
            roots.reshape(len(model._predictors), -1),
            np.where(nodes["is_leaf"], -1, left),
            right,
            *(nodes[name].copy() for name in own),
        )

    def predict_proba(self, values: Floats) -> Floats:
        logits, rows = np.tile(self.start, (len(values), 1)), np.arange(len(values))[:, None]
        for roots in self.roots:
            at = np.tile(roots, (len(values), 1))
            while (inner := self.left[at] >= 0).any():
                seen = values[rows, self.column[at]]
                left = np.where(np.isnan(seen), self.gaps_go_left[at], seen <= self.threshold[at])
                at = np.where(inner, np.where(left, self.left[at], self.right[at]), at)
            logits += self.value[at]
        if logits.shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        return np.asarray(scipy.special.softmax(logits, axis=1))
