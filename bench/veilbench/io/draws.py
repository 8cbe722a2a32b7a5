"""Reads the vectors that an external defense released, from a NumPy file.

The array is rows × values, or draws × rows × values for several random draws of one release.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.errors import InputError, readable
from veilbench.io.cache import files_sha256
from veilbench.stats.arrays import Floats

MAX_DRAWS = 32
MAX_WIDTH = 20_000
MAX_VALUES = 500_000_000
# A float64 holds every whole number up to this one.
MAX_EXACT_INTEGER = 2**53
# The squares of larger values overflow.
MAX_MAGNITUDE = 1e150


@dataclass(frozen=True)
class DrawsFile:
    """A file of vectors that has passed the checks."""

    # The path is left out of the repr, because the location of the file does not affect a score.
    path: Path = field(repr=False)
    sha256: str
    rows: int

    @classmethod
    def checked(cls, path: Path, rows: int) -> "DrawsFile":
        """Checks that the file holds usable vectors for this many rows, and hashes it."""
        _read_draws(path, rows)
        return cls(path, files_sha256([path]), rows)

    def load(self) -> Floats:
        """Returns an array of draws × rows × values. Raises an error if the file has changed."""
        values = _read_draws(self.path, self.rows)
        if files_sha256([self.path]) != self.sha256:
            raise InputError(f"{self.path} changed while it was being scored. Start again.")
        return values


def _read_draws(path: Path, rows: int) -> Floats:
    magic = np.lib.format.MAGIC_PREFIX
    with readable(path, "a NumPy array"):
        with path.open("rb") as file:
            if file.read(len(magic)) != magic:
                raise InputError(f"{path} is no .npy file. Write it with numpy.save.")
        # The file is memory-mapped, so that its shape is checked before any memory is allocated.
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if stored.dtype.kind not in "biuf" or stored.dtype.itemsize > 8:
        raise InputError(f"{path} holds {stored.dtype}. Save real numbers of up to 64 bits.")
    stored = _with_three_axes(stored, path, rows)
    is_integer = stored.dtype.kind in "iu"
    if is_integer and max(int(stored.max()), -int(stored.min())) > MAX_EXACT_INTEGER:
        raise InputError(
            f"{path} holds whole numbers beyond 2^53, whose last digits the attackers would not "
            "see. Split each into two columns."
        )
    values = np.array(stored, np.float64, order="C")
    if np.isnan(values).all(axis=(1, 2)).any():
        raise InputError(f"{path} holds a draw of nothing but NaN.")
    if max(np.nanmax(values), -np.nanmin(values)) > MAX_MAGNITUDE:
        raise InputError(f"{path} holds values that are infinite, or beyond {MAX_MAGNITUDE:g}.")
    return values


def _with_three_axes(stored: Any, path: Path, rows: int) -> Any:
    """Reshapes an array to draws × rows × values, and checks its size."""
    shape = stored.shape
    if stored.ndim == 1:
        shape = (1, *shape, 1)
    elif stored.ndim == 2:
        shape = (1, *shape)
    if len(shape) != 3 or shape[1] != rows or not stored.size:
        message = (
            f"{path} has shape {stored.shape}. It needs a vector for each of the {rows:,} rows of "
            f"inputs.parquet: ({rows}, width), or (draws, {rows}, width)."
        )
        if rows in stored.shape and stored.size:
            message += " Its axes seem to be in another order."
        raise InputError(message)
    for size, limit, unit in (
        (shape[0], MAX_DRAWS, "draws"),
        (shape[2], MAX_WIDTH, "values a row"),
        (stored.size, MAX_VALUES, "values"),
    ):
        if size > limit:
            raise InputError(f"{path} has {size:,} {unit}, and the limit is {limit:,}.")
    return stored.reshape(shape)
