"""Extra trees whose memory does not grow with the number of classes.

A scikit-learn tree keeps a count per class in every node: over 100 MB a tree for a few thousand
classes. These trees are grown on a random projection of the classes (Joly et al. 2014), and vote
with sparse counts of the rows in each leaf.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from veilbench.core.attacker import Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Bools, Floats, Ints, Rng, to_float32

# More classes than this are projected on to a few random directions.
MAX_ONE_HOT_CLASSES, PROJECTED_CLASSES = 8, 6
# A tree with large leaves is grown on a sample of the rows. All rows are counted in its leaves.
MIN_SAMPLE, SAMPLED_PER_LEAF = 6000, 8
# This share of the class frequencies is added to the votes, so that no class has a chance of 0.
SMOOTHING = 0.02
ROWS_AT_ONCE = 4096


class _TreeArrays(NamedTuple):
    """One tree, or several that are concatenated."""

    # These have an entry for each node. A leaf's `left` is −1.
    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    rows: Floats
    # These have an entry for each class that occurs in each leaf.
    leaf: Ints
    label: Ints
    occurrences: Floats
    # The leaf of each validation row.
    validation_leaves: Ints

    def shifted(self, first_node: int) -> "_TreeArrays":
        """Renumbers the nodes to start at `first_node`. A leaf's `left` then means nothing."""
        return self._replace(
            left=self.left + first_node,
            right=self.right + first_node,
            leaf=self.leaf + first_node,
            validation_leaves=self.validation_leaves + first_node,
        )


class Forest:
    """A forest that is grown once, and can then be pruned to any larger leaf size."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self._trees: list[_TreeArrays] = []
        self._values = np.ascontiguousarray(to_float32(lesson.values))
        self._validation = np.ascontiguousarray(to_float32(lesson.validation))

    def grow(self, trees: int, leaf_size: int) -> None:
        """Adds trees until there are `trees` of them."""
        with config_context(skip_parameter_validation=True):
            for rng in self.lesson.rng.spawn(trees - len(self._trees)):
                self._trees.append(self._grow_tree(rng, leaf_size * self.lesson.draws))
        sizes = [len(tree.left) for tree in self._trees]
        self._roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        self._is_inner = np.concatenate([tree.left >= 0 for tree in self._trees])
        shifted = [tree.shifted(root) for tree, root in zip(self._trees, self._roots, strict=True)]
        self._nodes = _TreeArrays(*map(np.concatenate, zip(*shifted, strict=True)))

    def _class_codes(self, rng: Rng) -> Floats:
        """Returns the regression target for each class."""
        classes = self.lesson.classes
        if classes > MAX_ONE_HOT_CLASSES:
            return rng.choice((-1.0, 1.0), (classes, PROJECTED_CLASSES))
        if classes == 2:
            return np.array([[0.0], [1.0]])
        return np.eye(classes)

    def _grow_tree(self, rng: Rng, leaf_rows: int) -> _TreeArrays:
        classes, (rows, width) = self.lesson.classes, self._values.shape
        codes = self._class_codes(rng)
        share = min(max(MIN_SAMPLE / rows, SAMPLED_PER_LEAF / leaf_rows), 1)
        values, labels = self._values, self.lesson.answers
        if share < 1:
            sample = np.flatnonzero(rng.random(rows, np.float32) < share)
            values, labels = values.take(sample, axis=0), labels[sample]
        model = ExtraTreeRegressor(
            max_features=min(width, round(1.5 * width**0.5)),
            min_samples_split=int(leaf_rows * share) + 1,
            random_state=int(rng.integers(2**31)),
        )
        tree = model.fit(values, codes[labels], check_input=False).tree_
        pairs = tree.apply(self._values) * classes + self.lesson.answers
        pairs, occurrences = np.unique(pairs, return_counts=True)
        leaf, label = np.divmod(pairs, classes)
        return _TreeArrays(
            left=tree.children_left.astype(np.int32),
            right=tree.children_right.astype(np.int32),
            column=tree.feature.astype(np.int32),
            threshold=tree.threshold.copy(),
            rows=(tree.n_node_samples / share).astype(np.float32),
            leaf=leaf.astype(np.int32),
            label=label.astype(np.int32),
            occurrences=occurrences.astype(np.float32),
            validation_leaves=tree.apply(self._validation).astype(np.int32),
        )

    def _descend(self, values: Floats, stops: Bools) -> Ints:
        """Returns the node at which each row stops in each tree."""
        values, nodes, trees = to_float32(values), self._nodes, len(self._roots)
        reached = np.tile(self._roots, len(values))
        moving = np.flatnonzero(~stops[reached])
        while len(moving):
            at = reached[moving]
            seen = values.take(moving // trees * values.shape[1] + nodes.column.take(at))
            goes_left = seen <= nodes.threshold.take(at)
            children = np.where(goes_left, nodes.left.take(at), nodes.right.take(at))
            reached[moving] = children
            moving = moving[~stops.take(children)]
        return reached.reshape(len(values), trees)

    def _pruned_to(self, stops: Bools) -> Ints:
        """Returns each node's highest ancestor among `stops`, or else the node itself."""
        ancestor = np.arange(len(stops), dtype=np.int32)
        pruned = np.flatnonzero(self._is_inner & stops)
        ancestor[self._nodes.left[pruned]] = ancestor[self._nodes.right[pruned]] = pruned
        while not np.array_equal(higher := ancestor.take(ancestor), ancestor):
            ancestor = higher
        return ancestor

    def scorer(self, leaf_size: int) -> Scorer:
        """Returns the log of the forest's votes, with each tree pruned at this leaf size."""
        lesson, nodes, trees = self.lesson, self._nodes, len(self._roots)
        stops = ~self._is_inner | (nodes.rows <= leaf_size * lesson.draws)
        pruned_to = self._pruned_to(stops)
        leaves = pruned_to[nodes.leaf]
        totals = (trees * np.bincount(leaves, nodes.occurrences)[leaves]).astype(np.float32)
        shares = nodes.occurrences / totals
        votes = sparse.csr_array((shares, (leaves, nodes.label)), (len(stops), lesson.classes))
        floor = (lesson.frequencies * SMOOTHING).astype(np.float32)

        def log_votes(reached: Ints) -> Floats:
            starts, ones = np.arange(0, reached.size + 1, trees), np.ones(reached.size, np.float32)
            members = sparse.csr_array((ones, reached.ravel(), starts), (len(reached), len(stops)))
            return np.asarray(np.log((members @ votes).toarray() + floor))

        def score(values: Floats) -> Floats:
            if values is lesson.validation:
                return log_votes(pruned_to[nodes.validation_leaves].reshape(trees, -1).T)
            parts = np.array_split(values, len(values) // ROWS_AT_ONCE + 1)
            return np.concatenate([log_votes(self._descend(part, stops)) for part in parts])

        return score
