"""Extra trees whose memory does not grow with the number of classes.

A scikit-learn tree keeps a count per class in every node: over 100 MB a tree for a few thousand
classes. These trees are grown on a random projection of the classes (Joly et al. 2014), and vote
with sparse counts of the rows in each leaf.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.tree import ExtraTreeRegressor

from veilbench.base.arrays import Floats, Ints, Rng, to_float32
from veilbench.plugins.attacker import Lesson
from veilbench.plugins.defense import Scorer

PROJECTED_CLASSES = 12


class _Nodes(NamedTuple):
    left: Ints
    right: Ints
    column: Ints
    threshold: Floats
    rows: Ints


class Forest:
    """Grown once to full depth; `scorer` then cuts it at any leaf size."""

    def __init__(self, lesson: Lesson, trees: int) -> None:
        self.lesson = lesson
        self._values = np.ascontiguousarray(to_float32(lesson.values))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            grown, leaves = zip(*pool.map(self._grow, lesson.rng.spawn(trees)), strict=True)
        sizes = [len(nodes.left) for nodes in grown]
        self._roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        nodes = _Nodes(*map(np.concatenate, zip(*grown, strict=True)))
        self._inner = nodes.left >= 0
        offsets = np.repeat(self._roots, sizes)
        self._nodes = nodes._replace(left=nodes.left + offsets, right=nodes.right + offsets)
        self._training_leaves = np.column_stack(leaves) + self._roots
        self._validation_leaves = self._descend(lesson.validation)

    def _grow(self, rng: Rng) -> tuple[_Nodes, Ints]:
        classes, width = self.lesson.classes, self._values.shape[1]
        if classes > PROJECTED_CLASSES:
            codes = rng.choice((-1.0, 1.0), (classes, PROJECTED_CLASSES))
        else:
            codes = np.eye(classes)[:, classes == 2 :]
        # Few classes need no single-row leaves, and the deepest levels are most of the work.
        least = self.lesson.draws * (1 if classes > PROJECTED_CLASSES else 4)
        model = ExtraTreeRegressor(
            max_features=min(width, round(1.5 * width**0.5)),
            min_samples_split=least + 1,
            random_state=int(rng.integers(2**31)),
        ).fit(self._values, codes[self.lesson.answers], check_input=False)
        tree = model.tree_
        whole = (tree.children_left, tree.children_right, tree.feature)
        left, right, column = (part.astype(np.int32) for part in whole)
        rows = tree.n_node_samples.astype(np.int32)
        nodes = _Nodes(left, right, column, tree.threshold.copy(), rows)
        return nodes, tree.apply(self._values).astype(np.int32)

    def _descend(self, values: Floats) -> Ints:
        """The leaf of each row in each tree."""
        values, nodes, trees = to_float32(values), self._nodes, len(self._roots)
        reached = np.tile(self._roots, len(values))
        moving = np.flatnonzero(self._inner[reached])
        while len(moving):
            at = reached[moving]
            goes_left = values[moving // trees, nodes.column[at]] <= nodes.threshold[at]
            reached[moving] = at = np.where(goes_left, nodes.left[at], nodes.right[at])
            moving = moving[self._inner[at]]
        return reached.reshape(len(values), trees)

    def _cut(self, most_rows: int) -> Ints:
        """For each node, its highest ancestor that holds at most this many rows, or itself."""
        top = np.arange(len(self._inner), dtype=np.int32)
        small = np.flatnonzero(self._inner & (self._nodes.rows <= most_rows))
        top[self._nodes.left[small]] = top[self._nodes.right[small]] = small
        while not np.array_equal(higher := top[top], top):
            top = higher
        return top

    def scorer(self, leaf_size: int) -> Scorer:
        lesson, trees = self.lesson, len(self._roots)
        top = self._cut(leaf_size * lesson.draws)
        leaves = top[self._training_leaves].ravel()
        weights = (1 / (trees * self._nodes.rows[leaves])).astype(np.float32)
        votes = sparse.csr_array(
            (weights, (leaves, np.repeat(lesson.answers, trees))), (len(top), lesson.classes)
        )
        floor = (lesson.frequencies * 0.02).astype(np.float32)

        def score(values: Floats) -> Floats:
            known = values is lesson.validation
            reached = top[self._validation_leaves if known else self._descend(values)].ravel()
            starts = np.arange(0, len(reached) + 1, trees)
            ones = np.ones(len(reached), np.float32)
            members = sparse.csr_array((ones, reached, starts), (len(values), len(top)))
            return np.asarray(np.log((members @ votes).toarray() + floor))

        return score
