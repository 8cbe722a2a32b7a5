"""Gradient-boosted trees that predict a target from a defense's own rows.

Benchmarks use scikit-learn's histogram booster, which is the faster one. It has no public view of
its trees, so it cannot be saved without a pickle. A release that may be saved uses the classic
booster with the same settings, and copies its trees into a `TreeSum`.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy
from pydantic import PrivateAttr

from veilbench.core.defense import Defense
from veilbench.core.parallel import one_thread
from veilbench.core.target import Target
from veilbench.stats.arrays import Floats, Ints, Rng, to_float32

# Each member of the ensemble stops early on another part of the rows, so together they use all.
MEMBERS = 4
MAX_ROUNDS, MAX_LEAVES = 200, 8
MIN_LEAF_ROWS, MAX_LEAF_MINIMUM = 5, 40
VALIDATION_FRACTION, PATIENCE = 0.15, 30
# Early stopping makes a stratified split, which needs a few rows of each class.
MIN_CLASS_ROWS_TO_STOP_EARLY = 10
MAX_NARROW_COLUMNS = 64
# With more rows than this, small steps run out of rounds before the trees have learned enough.
MANY_ROWS = 10_000
# Every tree passes over all the rows that are predicted, so they should fit in the cache.
ROWS_AT_ONCE = 2048
# A `TreeSum` follows about this many pairs of a row and a tree at once.
PATHS_AT_ONCE = 2**14


@dataclass(frozen=True)
class BoostedTrees:
    """An ensemble of boosted classifiers. Calling it gives the probability of each class."""

    models: tuple[Any, ...]
    classes: int

    @classmethod
    def fit(
        cls,
        values: Floats,
        target: Target,
        rng: Rng,
        members: int = MEMBERS,
        saveable: bool = False,
    ) -> "BoostedTrees":
        # scikit-learn fails on a column that is all missing, and these are too empty to split on.
        values = np.where(np.sum(~np.isnan(values), axis=0) < MIN_LEAF_ROWS, 0, values)
        class_sizes = np.unique(target.values, return_counts=True)[1]
        stops_early = bool(class_sizes.min() >= MIN_CLASS_ROWS_TO_STOP_EARLY)
        bins = 31 if is_wide(values) else 127
        settings = {
            "learning_rate": 0.06 if len(values) < MANY_ROWS else 0.12,
            "max_leaf_nodes": MAX_LEAVES,
            "min_samples_leaf": int(np.clip(len(values) // 100, MIN_LEAF_ROWS, MAX_LEAF_MINIMUM)),
            "max_features": min(0.4, 4 / values.shape[1] ** 0.5),
            "validation_fraction": VALIDATION_FRACTION,
        }
        fit = _fit_tree_sum if saveable else _fit_histogram_booster
        values, models = to_float32(values), []
        with one_thread():
            for seed in rng.integers(2**31, size=members):
                seeded = settings | {"random_state": int(seed)}
                models.append(fit(values, target.values, bins, stops_early, seeded))
        return cls(tuple(models), target.classes)

    def __call__(self, values: Floats) -> Floats:
        with one_thread():
            by_member = [class_probabilities(model, self.classes, values) for model in self.models]
        return np.asarray(np.mean(by_member, axis=0))


class BoostedDefense(Defense):
    """A defense whose release holds boosted trees. It passes `saveable` on to `BoostedTrees`."""

    _saveable: bool = PrivateAttr(False)

    @property
    def saveable(self) -> bool:
        return self._saveable

    def for_real_release(self) -> Self:
        # An audit fits this copy too, so it attacks the same kind of trees that will be released.
        copy = self.model_copy()
        copy._saveable = True
        return copy

    def outside_input(self) -> str:
        # The two boosters give different results, so their runs must have different keys.
        return "saveable trees" if self.saveable else ""


def is_wide(values: Floats) -> bool:
    """Checks for many columns. Indicators are not counted, since each needs only two bins."""
    return bool(np.sum(np.any((values != 0) & (values != 1), axis=0)) > MAX_NARROW_COLUMNS)


def class_probabilities(model: Any, classes: int, values: Floats) -> Floats:
    """Returns a scikit-learn model's probabilities, with zeros for classes that it never saw."""
    probabilities = np.zeros((len(values), classes))
    for start in range(0, len(values), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        predicted = model.predict_proba(to_float32(values[rows]))
        probabilities[rows, model.classes_] = predicted[:, : len(model.classes_)]
    return probabilities


def _fit_histogram_booster(
    values: Floats, labels: Ints, bins: int, stops_early: bool, settings: dict[str, Any]
) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        max_iter=MAX_ROUNDS,
        max_bins=bins,
        early_stopping=stops_early,
        n_iter_no_change=PATIENCE,
        **settings,
    )
    return model.fit(values, labels)


def _fit_tree_sum(
    values: Floats, labels: Ints, bins: int, stops_early: bool, settings: dict[str, Any]
) -> "TreeSum":
    from sklearn.ensemble import GradientBoostingClassifier

    if np.all(labels == labels[0]):
        # The classic booster refuses labels of one class.
        return TreeSum.constant(labels[0])
    # Fit on bin numbers, which sort faster than raw values and have a place for missing ones.
    edges = [_bin_edges(column, bins) for column in values.T]
    binned = np.empty(values.shape, np.float32, order="F")
    for number, column in enumerate(values.T):
        binned[:, number] = np.where(np.isnan(column), 0, edges[number].searchsorted(column))
    model = GradientBoostingClassifier(
        n_estimators=MAX_ROUNDS,
        max_depth=None,
        n_iter_no_change=PATIENCE if stops_early else None,
        tol=1e-7,
        **settings,
    )
    return TreeSum.of(model.fit(binned, labels), edges)


def _bin_edges(column: Floats, bins: int) -> Floats:
    """Returns the upper edge of each bin but the last. Bin 0 is kept for missing values."""
    present = column[~np.isnan(column)].astype(np.float64)
    distinct = np.unique(present)
    if len(distinct) <= bins:
        cuts = (distinct[:-1] + distinct[1:]) / 2
    else:
        cuts = np.unique(np.quantile(present, np.arange(1, bins) / bins))
    return np.concatenate([[-np.inf], cuts])


@dataclass(frozen=True)
class TreeSum:
    """Boosted trees as plain arrays, with the `predict_proba` of a scikit-learn classifier."""

    classes_: Ints
    # The logit of each output before any tree. Two classes have a single output.
    start: Floats
    # Rounds × outputs: the node at which each tree begins.
    roots: Ints
    # The rest have an entry for each node of every tree. A leaf's `left` is −1.
    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    gaps_go_left: Ints
    value: Floats

    @classmethod
    def of(cls, model: Any, edges: list[Floats]) -> "TreeSum":
        """Copies a GradientBoostingClassifier that was fitted on the bins that `edges` bound."""
        trees = [estimator.tree_ for estimator in model.estimators_.ravel()]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        offsets = np.repeat(roots, sizes)
        left = np.concatenate([tree.children_left for tree in trees])
        right = np.concatenate([tree.children_right for tree in trees])
        is_leaf = left < 0
        column = np.where(is_leaf, 0, np.concatenate([tree.feature for tree in trees]))
        last_left_bin = np.concatenate([tree.threshold for tree in trees]).astype(int)
        threshold = np.zeros(len(left))
        for node in np.flatnonzero(~is_leaf):
            threshold[node] = edges[column[node]][last_left_bin[node]]
        value = model.learning_rate * np.concatenate([tree.value.ravel() for tree in trees])
        log_prior = np.log(model.init_.class_prior_)
        return cls(
            classes_=model.classes_,
            start=np.diff(log_prior) if len(log_prior) == 2 else log_prior,
            roots=roots.reshape(model.estimators_.shape),
            left=np.where(is_leaf, -1, left + offsets),
            right=np.where(is_leaf, -1, right + offsets),
            column=column,
            threshold=threshold,
            gaps_go_left=np.ones(len(left), np.int64),
            # Only leaves are read. The others hold means of training rows, and are not stored.
            value=np.where(is_leaf, value, 0),
        )

    @classmethod
    def constant(cls, label: int) -> "TreeSum":
        """Returns a model without trees that is certain of one class."""
        no_ints, no_floats = np.zeros(0, np.int64), np.zeros(0)
        return cls(
            classes_=np.array([label]),
            start=np.array([-np.inf]),
            roots=np.zeros((0, 1), np.int64),
            left=no_ints,
            right=no_ints,
            column=no_ints,
            threshold=no_floats,
            gaps_go_left=no_ints,
            value=no_floats,
        )

    def predict_proba(self, values: Floats) -> Floats:
        logits = np.tile(self.start, (len(values), 1))
        rounds = max(PATHS_AT_ONCE // max(logits.size, 1), 1)
        for first in range(0, len(self.roots), rounds):
            for leaves in self._leaves(values, self.roots[first : first + rounds]):
                logits += self.value[leaves]
        if logits.shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        return np.asarray(scipy.special.softmax(logits, axis=1))

    def _leaves(self, values: Floats, roots: Ints) -> Ints:
        """Returns the leaf that each row reaches in these trees, as rounds × rows × outputs."""
        rounds, outputs = roots.shape
        nodes = np.repeat(roots, len(values), axis=0).ravel()
        rows = np.tile(np.repeat(np.arange(len(values)), outputs), rounds)
        moving = np.flatnonzero(self.left[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            seen = values[rows[moving], self.column[at]]
            goes_left = np.where(np.isnan(seen), self.gaps_go_left[at], seen <= self.threshold[at])
            children = np.where(goes_left, self.left[at], self.right[at])
            nodes[moving] = children
            moving = moving[self.left[children] >= 0]
        return nodes.reshape(rounds, len(values), outputs)
