"""Type aliases for arrays, and small functions that sample, cast or number their values."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Rng: TypeAlias = np.random.Generator


def to_float32(values: Floats, limit: float = 1e30) -> Floats:
    """Casts to float32, after clipping to ±`limit` so that the cast cannot overflow."""
    return np.clip(values, -limit, limit).astype(np.float32, copy=False)


def spaced_rows(rows: int, most: int) -> Ints:
    """Returns up to `most` evenly spaced row numbers, for estimates that do not need every row."""
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(np.int64)


def number_by_appearance(names: ArrayLike) -> Ints:
    """Numbers names from 0 in order of first appearance, so that their spelling has no effect."""
    _, first, codes = np.unique(np.asarray(names), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def members_of(group: Ints) -> list[Ints]:
    """Returns the positions of each group's entries, in order, and the groups in order."""
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def shuffle_groups(group: ArrayLike, rng: Rng) -> Ints:
    """Returns positions that put the groups in a random order and keep each one whole and in order.

    The draw depends only on the groups that are present.
    """
    distinct, codes = np.unique(np.asarray(group), return_inverse=True)
    return np.argsort(rng.permutation(len(distinct))[codes], kind="stable")


def rank_within(group: Ints) -> Ints:
    """Counts, for each entry, the earlier entries of its group."""
    order = np.argsort(group, kind="stable")
    ranks = np.empty(len(group), np.int64)
    ranks[order] = np.arange(len(group)) - group[order].searchsorted(group[order])
    return ranks


def distinct_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Returns the distinct (first, second) pairs of non-negative codes, sorted, as two arrays."""
    base = int(second.max()) + 1
    return np.divmod(np.unique(first * base + second), base)


def count_pairs(first: Ints, second: Ints, shape: tuple[int, int]) -> Ints:
    """Returns a table of how often each pair occurs. The two arrays are broadcast together."""
    cells = (first * shape[1] + second).ravel()
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def number_pairs(first: Ints, second: Ints) -> Ints:
    """Gives equal numbers, from 0, to entries that agree in both arrays."""
    return np.unique(np.c_[first, second], axis=0, return_inverse=True)[1].ravel()


def number_sets(values: Ints, owner: Ints) -> Ints:
    """Returns a number for each owner, in order. Owners with the same set of values share one."""
    owners, distinct = distinct_pairs(owner, values)
    sets = np.split(distinct, np.flatnonzero(np.diff(owners)) + 1)
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(each.tobytes(), len(numbers)) for each in sets])


def class_frequencies(values: Ints, classes: int) -> Floats:
    """Returns each class's frequency, smoothed so that an absent class is not impossible."""
    counts = np.bincount(values, minlength=classes) + 0.5
    return np.asarray(counts / counts.sum())
