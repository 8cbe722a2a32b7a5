"""A column of vectors, in the forms that libraries print and stores export."""

import base64
import itertools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError
from veilbench.io.cells import is_missing, text_of
from veilbench.io.frame import Column, Frame
from veilbench.io.limits import check_size
from veilbench.stats.arrays import Floats

LEAST_BARE_VECTOR = 4
# Shorter runs of 0 and 1 are as likely to be numbers.
_BITS = re.compile(r"[01]{16,}")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{20,}={0,2}")
# As pgvector writes {1:0.5,7:0.2}/384, counting from 1.
_SPARSE = re.compile(r"\{([^{}]*)\}/(\d{1,9})")
_WRAPPING = re.compile(
    r"dtype=[\w.]+|device='[^']*'|grad_fn=<\w+>|requires_grad=\w+|(np\.\w+|array|tensor)\(|[\[\](){},;|'\"]"
)


def vectors(frame: Frame, column: Column) -> Floats | None:
    """None for a column of anything else."""
    if isinstance(column.cells, np.ndarray):
        return np.asarray(column.cells, np.float64)
    if pa.types.is_primitive(column.cells.type) or (parse := _parser(column)) is None:
        return None
    values: Floats | None = None
    for row, cell in enumerate(column.cells):
        if (vector := _vector(cell, parse)) is None:
            shown = text_of(cell.as_py())
            cause = "was shortened with ... when saved" if "..." in shown else "is not a vector"
            raise InputError(f"{frame.place(row)}: {column.name} {cause}: {shown[:40]!r}.")
        if values is None and len(vector):
            check_size(frame.title, len(frame), len(vector))
            values = np.full((len(frame), len(vector)), np.nan)
        if values is not None and len(vector):
            if len(vector) != values.shape[1]:
                raise InputError(
                    f"{frame.place(row)}: {column.name} has {len(vector)} values, where earlier "
                    f"rows have {values.shape[1]}. Pad them, or name the --features without it."
                )
            values[row] = vector
    return values


def holds_bits(column: Column) -> bool:
    """Such a column would pass for numbers too."""
    if isinstance(column.cells, np.ndarray) or pa.types.is_primitive(column.cells.type):
        return False
    return _are_bits(_sample(column))


def _sample(column: Column) -> list[Any]:
    start = (cell.as_py() for cell in column.cells.drop_null()[:200])
    filled = (
        c if isinstance(c, bytes) else text_of(c) for c in start if not is_missing(text_of(c))
    )
    return list(itertools.islice(filled, 32))


def _are_bits(sample: list[Any]) -> bool:
    return len(set(map(len, sample))) == 1 and all(_BITS.fullmatch(text_of(c)) for c in sample)


def _parser(column: Column) -> Callable[[Any], Floats | None] | None:
    def is_vector(text: str) -> bool:
        found = _listed(text.replace("...", " ").replace("None", "nan"))
        least = 1 if text.endswith(("]", ")", "}")) else LEAST_BARE_VECTOR
        return found is not None and len(found) >= least

    sample = _sample(column)
    texts = list(map(text_of, sample))
    if _are_bits(sample):
        return _bits
    if texts and all(map(_SPARSE.fullmatch, texts)):
        return _sparse
    if sum(map(is_vector, texts)) > len(texts) / 2:
        return _listed
    return _packed if _are_float32(list(map(_packed, sample))) else None


def _are_float32(decoded: list[Floats | None]) -> bool:
    """Any bytes can be read as floats. Those of a hash, or of another type, come out absurd."""
    found = [each for each in decoded if each is not None]
    if len(found) < len(decoded) or len(set(map(len, found))) != 1:
        return False
    values = np.concatenate(found)
    sizes = np.abs(values[values != 0])
    if not (len(sizes) and np.all(sizes < 1e6) and np.median(sizes) > 1e-6):
        return False
    # Pairs of float16 pass that. A float32's lower half, read alone, is often absurd.
    halves = np.abs(values.astype("<f4").view("<f2")[::2])
    return len(halves) < 64 or not (np.all(halves < 1e3) and np.any(halves > 0))


def _vector(cell: pa.Scalar, parse: Callable[[Any], Floats | None]) -> Floats | None:
    """Empty for a missing one."""
    if not cell.is_valid:
        return np.zeros(0)
    if isinstance(cell, pa.ListScalar):
        inner = cell.values
        while pa.types.is_nested(inner.type):
            inner = inner.flatten()
        if pa.types.is_primitive(inner.type):
            return np.asarray(inner.to_numpy(zero_copy_only=False), np.float64)
    return np.zeros(0) if is_missing(text_of(value := cell.as_py())) else parse(value)


def _bits(cell: Any) -> Floats | None:
    text = text_of(cell)
    return np.frombuffer(text.encode(), np.uint8) - 48.0 if _BITS.fullmatch(text) else None


def _sparse(cell: Any) -> Floats | None:
    if not (found := _SPARSE.fullmatch(text_of(cell))):
        return None
    check_size("A sparse vector", 1, size := int(found[2]))
    if (pairs := _listed(found[1].replace(":", " "))) is None or len(pairs) % 2:
        return None
    if not np.all((pairs[::2] >= 1) & (pairs[::2] <= size)):
        return None
    vector = np.zeros(size)
    vector[pairs[::2].astype(int) - 1] = pairs[1::2]
    return vector


def _packed(cell: Any) -> Floats | None:
    """Little-endian float32, as bytes or in base64."""
    with suppress(ValueError), np.errstate(invalid="ignore"):
        if not isinstance(cell, bytes) and _BASE64.fullmatch(text := text_of(cell)):
            cell = base64.b64decode(text)
        if isinstance(cell, bytes) and len(cell) >= 4 * LEAST_BARE_VECTOR:
            return np.frombuffer(cell, "<f4").astype(np.float64)
    return None


def _listed(cell: Any) -> Floats | None:
    text = text_of(cell)
    # Between semicolons, commas are decimal marks.
    text = text.replace(",", ".") if ";" in text else text
    try:
        return np.array(_WRAPPING.sub(" ", text).split(), np.float64)
    except ValueError:
        return None
