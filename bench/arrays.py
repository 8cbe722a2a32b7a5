"""Names for the array types that cross module borders."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
