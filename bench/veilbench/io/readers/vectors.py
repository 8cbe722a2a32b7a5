"""Parses a column of vectors, in the forms that libraries print and vector stores export."""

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
from veilbench.io.dataframe import Column, Frame, check_size
from veilbench.stats.arrays import Floats

# Numbers without brackets around them are a vector if there are at min_length this many.
MIN_BARE_VECTOR_LENGTH = 4
# Shorter runs of 0 and 1 are as likely to be numbers.
_BITS = re.compile(r"[01]{16,}")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{20,}={0,2}")
# pgvector writes a sparse vector as {1:0.5,7:0.2}/384, with indices from 1.
_SPARSE = re.compile(r"\{([^{}]*)\}/(\d{1,9})")
_WRAPPING = re.compile(
    r"dtype=[\w.]+|device='[^']*'|grad_fn=<\w+>|requires_grad=\w+|(np\.\w+|array|tensor)\(|[\[\](){},;|'\"]"
)


def vectors(frame: Frame, column: Column) -> Floats | None:
    """Returns a column of vectors as a matrix, or None if the column holds something else."""
    if isinstance(column.cells, np.ndarray):
        return np.asarray(column.cells, np.float64)
    if pa.types.is_primitive(column.cells.type) or (parse := _choose_parser(column)) is None:
        return None
    values: Floats | None = None
    for row, cell in enumerate(column.cells):
        if (vector := _parse_cell(cell, parse)) is None:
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
    """Returns whether the cells are long strings of 0 and 1, which would also parse as numbers."""
    if isinstance(column.cells, np.ndarray) or pa.types.is_primitive(column.cells.type):
        return False
    return _are_bits(_sample(column))


def _sample(column: Column) -> list[Any]:
    """Returns the first few filled cells, as bytes or text."""
    start = (cell.as_py() for cell in column.cells.drop_null()[:200])
    filled = (
        c if isinstance(c, bytes) else text_of(c) for c in start if not is_missing(text_of(c))
    )
    return list(itertools.islice(filled, 32))


def _are_bits(sample: list[Any]) -> bool:
    return len(set(map(len, sample))) == 1 and all(_BITS.fullmatch(text_of(c)) for c in sample)


def _choose_parser(column: Column) -> Callable[[Any], Floats | None] | None:
    """Chooses the function that parses the cells. Returns None if they are not vectors."""

    def is_vector(text: str) -> bool:
        found = _parse_list(text.replace("...", " ").replace("None", "nan"))
        min_length = 1 if text.endswith(("]", ")", "}")) else MIN_BARE_VECTOR_LENGTH
        return found is not None and len(found) >= min_length

    sample = _sample(column)
    texts = list(map(text_of, sample))
    if _are_bits(sample):
        return _parse_bits
    if texts and all(map(_SPARSE.fullmatch, texts)):
        return _parse_sparse
    if sum(map(is_vector, texts)) > len(texts) / 2:
        return _parse_list
    return _parse_packed if _are_float32(list(map(_parse_packed, sample))) else None


def _are_float32(decoded: list[Floats | None]) -> bool:
    """Returns whether decoded bytes are plausible as float32 vectors of one length.

    Any bytes decode as floats, but those of a hash or of another type give extreme values.
    """
    found = [each for each in decoded if each is not None]
    if len(found) < len(decoded) or len(set(map(len, found))) != 1:
        return False
    values = np.concatenate(found)
    sizes = np.abs(values[values != 0])
    if not (len(sizes) and np.all(sizes < 1e6) and np.median(sizes) > 1e-6):
        return False
    # Pairs of float16 pass the test above. In a real float32, the lower two bytes are often
    # extreme when they are read as a float16.
    halves = np.abs(values.astype("<f4").view("<f2")[::2])
    return len(halves) < 64 or not (np.all(halves < 1e3) and np.any(halves > 0))


def _parse_cell(cell: pa.Scalar, parse: Callable[[Any], Floats | None]) -> Floats | None:
    """Parses one cell. Returns an empty array if it is missing, and None if it is no vector."""
    if not cell.is_valid:
        return np.zeros(0)
    if isinstance(cell, pa.ListScalar):
        inner = cell.values
        while pa.types.is_nested(inner.type):
            inner = inner.flatten()
        if pa.types.is_primitive(inner.type):
            return np.asarray(inner.to_numpy(zero_copy_only=False), np.float64)
    value = cell.as_py()
    return np.zeros(0) if is_missing(text_of(value)) else parse(value)


def _parse_bits(cell: Any) -> Floats | None:
    text = text_of(cell)
    return np.frombuffer(text.encode(), np.uint8) - 48.0 if _BITS.fullmatch(text) else None


def _parse_sparse(cell: Any) -> Floats | None:
    if not (found := _SPARSE.fullmatch(text_of(cell))):
        return None
    size = int(found[2])
    check_size("A sparse vector", 1, size)
    pairs = _parse_list(found[1].replace(":", " "))
    if pairs is None or len(pairs) % 2:
        return None
    if not np.all((pairs[::2] >= 1) & (pairs[::2] <= size)):
        return None
    vector = np.zeros(size)
    vector[pairs[::2].astype(int) - 1] = pairs[1::2]
    return vector


def _parse_packed(cell: Any) -> Floats | None:
    """Parses little-endian float32 values, given as bytes or in base64."""
    with suppress(ValueError), np.errstate(invalid="ignore"):
        if not isinstance(cell, bytes) and _BASE64.fullmatch(text := text_of(cell)):
            cell = base64.b64decode(text)
        if isinstance(cell, bytes) and len(cell) >= 4 * MIN_BARE_VECTOR_LENGTH:
            return np.frombuffer(cell, "<f4").astype(np.float64)
    return None


def _parse_list(cell: Any) -> Floats | None:
    text = text_of(cell)
    # Between semicolons, commas are decimal marks.
    text = text.replace(",", ".") if ";" in text else text
    try:
        return np.array(_WRAPPING.sub(" ", text).split(), np.float64)
    except ValueError:
        return None
