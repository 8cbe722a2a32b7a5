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
from veilbench.stats.arrays import Floats, Ints, Rng, to_float32

MOST_PLAIN_CLASSES, PROJECTED_CLASSES = 8, 6
# A tree with large leaves is shaped by a sample of the rows. All of them are counted in its leaves.
LEAST_SAMPLE, SAMPLED_PER_LEAF = 6000, 8


class _Tree(NamedTuple):
    """A leaf's `left` is −1."""

    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    rows: Floats
    # Each class that a leaf holds, and how often.
    leaf: Ints
    answer: Ints
    times: Floats
    validation_leaves: Ints


class Forest:
    """`scorer` cuts the trees at any leaf size that they were grown down to."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson, self._trees = lesson, list[_Tree]()
        self._values, self._validation = (
            np.ascontiguousarray(to_float32(each)) for each in (lesson.values, lesson.validation)
        )

    def grow(self, trees: int, leaf_size: int) -> None:
        """Until it has so many trees."""
        with config_context(skip_parameter_validation=True):
            rngs = self.lesson.rng.spawn(trees - len(self._trees))
            self._trees += [self._tree(rng, leaf_size * self.lesson.draws) for rng in rngs]
        sizes = [len(tree.left) for tree in self._trees]
        self._roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        shifted = (
            t._replace(**{name: getattr(t, name) + root for name in _NODE_NUMBERS})
            for t, root in zip(self._trees, self._roots, strict=True)
        )
        self._inner = np.concatenate([tree.left >= 0 for tree in self._trees])
        self._all = _Tree(*map(np.concatenate, zip(*shifted, strict=True)))

    def _tree(self, rng: Rng, leaf_rows: int) -> _Tree:
        classes, (rows, width) = self.lesson.classes, self._values.shape
        if classes > MOST_PLAIN_CLASSES:
            codes = rng.choice((-1.0, 1.0), (classes, PROJECTED_CLASSES))
        else:
            codes = np.eye(classes)[:, classes == 2 :]
        share = min(max(LEAST_SAMPLE / rows, SAMPLED_PER_LEAF / leaf_rows), 1)
        values, answers = self._values, self.lesson.answers
        if share < 1:
            sample = np.flatnonzero(rng.random(rows, np.float32) < share)
            values, answers = values.take(sample, axis=0), answers[sample]
        model = ExtraTreeRegressor(
            max_features=min(width, round(1.5 * width**0.5)),
            min_samples_split=int(leaf_rows * share) + 1,
            random_state=int(rng.integers(2**31)),
        )
        tree = model.fit(values, codes[answers], check_input=False).tree_
        pairs = tree.apply(self._values) * classes + self.lesson.answers
        pairs, times = np.unique(pairs, return_counts=True)
        whole = tree.children_left, tree.children_right, tree.feature
        left, right, column, leaf, answer, reached = (
            part.astype(np.int32)
            for part in (*whole, *np.divmod(pairs, classes), tree.apply(self._validation))
        )
        sizes = (tree.n_node_samples / share).astype(np.float32)
        nodes = left, right, column, tree.threshold.copy(), sizes
        return _Tree(*nodes, leaf, answer, times.astype(np.float32), reached)

    def _descend(self, values: Floats, stops: Ints) -> Ints:
        """The node at which each row stops in each tree."""
        values, nodes, trees = to_float32(values), self._all, len(self._roots)
        reached = np.tile(self._roots, len(values))
        moving = np.flatnonzero(~stops[reached])
        while len(moving):
            at = reached[moving]
            seen = values.take(moving // trees * values.shape[1] + nodes.column.take(at))
            goes_left = seen <= nodes.threshold.take(at)
            reached[moving] = at = np.where(goes_left, nodes.left.take(at), nodes.right.take(at))
            moving = moving[~stops.take(at)]
        return reached.reshape(len(values), trees)

    def scorer(self, leaf_size: int) -> Scorer:
        lesson, nodes, trees = self.lesson, self._all, len(self._roots)
        stops = ~self._inner | (nodes.rows <= leaf_size * lesson.draws)
        # For each node, its highest ancestor that is small enough, or itself.
        top, small = np.arange(len(stops), dtype=np.int32), np.flatnonzero(self._inner & stops)
        top[nodes.left[small]] = top[nodes.right[small]] = small
        while not np.array_equal(higher := top.take(top), top):
            top = higher
        leaves = top[nodes.leaf]
        shares = nodes.times / (trees * np.bincount(leaves, nodes.times)[leaves]).astype(np.float32)
        votes = sparse.csr_array((shares, (leaves, nodes.answer)), (len(top), lesson.classes))
        floor = (lesson.frequencies * 0.02).astype(np.float32)

        def voted(reached: Ints) -> Floats:
            starts, ones = np.arange(0, reached.size + 1, trees), np.ones(reached.size, np.float32)
            members = sparse.csr_array((ones, reached.ravel(), starts), (len(reached), len(top)))
            return np.asarray(np.log((members @ votes).toarray() + floor))

        def score(values: Floats) -> Floats:
            if values is lesson.validation:
                return voted(top[nodes.validation_leaves].reshape(trees, -1).T)
            parts = np.array_split(values, len(values) // 4096 + 1)
            return np.concatenate([voted(self._descend(part, stops)) for part in parts])

        return score


_NODE_NUMBERS = ("left", "right", "leaf", "validation_leaves")
