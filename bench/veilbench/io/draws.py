"""Released vectors in a NumPy file: rows × values, or draws × rows × values."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.errors import InputError, readable
from veilbench.io.hashes import files_sha256
from veilbench.stats.arrays import Floats

MOST_DRAWS, MOST_WIDTH, MOST_VALUES = 32, 20_000, 500_000_000
# A float64 holds whole numbers exactly up to here.
LARGEST_EXACT = 2**53
# Squares of larger values overflow.
LARGEST = 1e150
NPY_START = np.lib.format.MAGIC_PREFIX


@dataclass(frozen=True)
class DrawsFile:
    """A file that was found to be sound. Where it lies has no bearing on a score."""

    path: Path = field(repr=False)
    sha256: str
    rows: int

    @classmethod
    def checked(cls, path: Path, rows: int) -> "DrawsFile":
        _values(path, rows)
        return cls(path, files_sha256([path]), rows)

    def load(self) -> Floats:
        """Draws × rows × values."""
        values = _values(self.path, self.rows)
        if files_sha256([self.path]) != self.sha256:
            raise InputError(f"{self.path} changed while it was being scored. Start again.")
        return values


def _values(path: Path, rows: int) -> Floats:
    with readable(path, "a NumPy array"):
        with path.open("rb") as file:
            if file.read(len(NPY_START)) != NPY_START:
                raise InputError(f"{path} is no .npy file. Write it with numpy.save.")
        # Mapped, so that its shape is known before any memory is spent.
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if stored.dtype.kind not in "biuf" or stored.dtype.itemsize > 8:
        raise InputError(f"{path} holds {stored.dtype}. Save real numbers of up to 64 bits.")
    stored = _shaped(stored, path, rows)
    if stored.dtype.kind in "iu" and max(int(stored.max()), -int(stored.min())) > LARGEST_EXACT:
        raise InputError(
            f"{path} holds whole numbers beyond 2^53, whose last digits the attackers would not "
            "see. Split each into two columns."
        )
    values = np.array(stored, np.float64, order="C")
    if np.isnan(values).all(axis=(1, 2)).any():
        raise InputError(f"{path} holds a draw of nothing but NaN.")
    if max(np.nanmax(values), -np.nanmin(values)) > LARGEST:
        raise InputError(f"{path} holds values that are infinite, or beyond {LARGEST:g}.")
    return values


def _shaped(stored: Any, path: Path, rows: int) -> Any:
    shape = stored.shape
    whole = (1, *shape, 1) if len(shape) == 1 else (1,) * (len(shape) == 2) + shape
    if len(whole) != 3 or whole[1] != rows or not stored.size:
        turned = " Its axes seem to be in another order." * (rows in shape and stored.size > 0)
        raise InputError(
            f"{path} has shape {shape}. It needs a vector for each of the {rows:,} rows of "
            f"inputs.parquet: ({rows}, width), or (draws, {rows}, width).{turned}"
        )
    limits = (MOST_DRAWS, "draws"), (MOST_WIDTH, "values a row"), (MOST_VALUES, "values")
    for size, (most, what) in zip((whole[0], whole[2], math.prod(whole)), limits, strict=True):
        if size > most:
            raise InputError(f"{path} has {size:,} {what}, and the limit is {most:,}.")
    return stored.reshape(whole)
