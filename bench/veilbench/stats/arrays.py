"""Array types, and small tools for arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Rng: TypeAlias = np.random.Generator


def to_float32(values: Floats, limit: float = 1e30) -> Floats:
    """A cast that cannot overflow."""
    return np.clip(values, -limit, limit).astype(np.float32, copy=False)


def spaced_rows(rows: int, most: int) -> Ints:
    """Evenly spaced row numbers, for estimates that do not need every row."""
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(np.int64)


def number_by_appearance(names: ArrayLike) -> Ints:
    """Codes 0, 1, ... that do not depend on how the names are spelled."""
    _, first, codes = np.unique(np.asarray(names), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def number_sets(values: Ints, owner: Ints) -> Ints:
    """For each owner, in order: equal numbers for the owners who have the same set of values."""
    span = int(values.max()) + 1
    owners, distinct = np.divmod(np.unique(owner * span + values), span)
    sets, numbers = np.split(distinct, np.flatnonzero(np.diff(owners)) + 1), dict[bytes, int]()
    return np.array([numbers.setdefault(each.tobytes(), len(numbers)) for each in sets])


def class_frequencies(values: Ints, classes: int) -> Floats:
    """Smoothed, so that a class absent from these rows is unlikely and not impossible."""
    counts = np.bincount(values, minlength=classes) + 0.5
    return np.asarray(counts / counts.sum())
