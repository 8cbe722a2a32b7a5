"""A column's cells as numbers, vectors or text, however they were spelled."""

import itertools
import math
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.base.arrays import Floats
from veilbench.base.errors import InputError
from veilbench.files.cells import MISSING, ambiguous_comma, iso_time, number
from veilbench.tables.frame import Column, Frame, check_size

# A column is of numbers if this share of its filled cells are. The others then count as missing.
NUMERIC_SHARE = 0.95
LEAST_BARE_VECTOR = 4
_DECORATION = re.compile(r"[\s%$€£']")
# As accountants write them.
_NEGATIVE = re.compile(r"^(?:\((\d+[.,]?\d*)\)|(\d+[.,]?\d*)-)$")
_WRAPPING = re.compile(
    r"dtype=[\w.]+|device='[^']*'|grad_fn=<\w+>|requires_grad=\w+|(np\.\w+|array|tensor)\(|[\[\](){},;|'\"]"
)


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def texts(column: Column) -> list[str]:
    if isinstance(column.cells, np.ndarray):
        return [str(row) for row in column.cells.tolist()]
    return [_text(cell) for cell in column.cells.to_pylist()]


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def label_key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def ids(column: Column) -> list[str]:
    """As text, so that 007 and 7 stay two people."""
    return ["" if is_missing(text) else label_key(text) for text in texts(column)]


def numbers(frame: Frame, column: Column) -> tuple[Floats, list[int]] | None:
    """The values, with NaN for gaps, and the rows that hold something else. None for text."""
    if isinstance(column.cells, np.ndarray):
        return None
    kind = column.cells.type
    if pa.types.is_nested(kind):
        return None
    if not pa.types.is_temporal(kind):
        try:
            cast = pc.cast(column.cells, pa.float64(), safe=False)
            return np.array(cast.to_numpy(zero_copy_only=False)), []
        except pa.ArrowException:
            pass
    cells = texts(column)
    spelled = {cell: _undecorated(cell) for cell in set(cells) if not is_missing(cell)}
    known = {cell: _value(cell, plain) for cell, plain in spelled.items()}
    values = np.array([known.get(cell, math.nan) for cell in cells])
    others = [row for row in np.flatnonzero(np.isnan(values)).tolist() if cells[row] in known]
    if len(others) > (1 - NUMERIC_SHARE) * (len(others) + np.sum(~np.isnan(values))):
        return None
    gaps = np.isnan(values).tolist()
    plain = ["" if gap else spelled[cell] for cell, gap in zip(cells, gaps, strict=True)]
    if (row := ambiguous_comma(plain)) is not None:
        raise InputError(
            f"{frame.place(row)}: {column.name} {cells[row]!r} has a comma that may group "
            "thousands or mark decimals. Save the file without grouping."
        )
    return values, others


def _undecorated(cell: str) -> str:
    """With both marks, or one of them twice, it is clear which one groups thousands."""
    cell = _NEGATIVE.sub(r"-\1\2", unicodedata.normalize("NFKC", cell))
    cell = _DECORATION.sub("", cell) if len(cell.split()) < 3 else cell
    if re.fullmatch(r"[-+]?\d{1,3}(,\d{3})+\.\d+|[-+]?\d{1,3}(,\d{3}){2,}", cell):
        return cell.replace(",", "")
    if re.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+,\d+", cell):
        return cell.replace(".", "")
    return cell


def _value(cell: str, plain: str) -> float:
    """Dates count as numbers, since their order can tell."""
    if cell[4:5] != "-" or not cell[:4].isdigit():
        return {"true": 1.0, "false": 0.0}.get(cell.casefold(), number(plain))
    return iso_time(cell)


def vectors(frame: Frame, column: Column) -> Floats | None:
    """A column of lists of numbers, also when they were saved as text. None for any other."""
    if isinstance(column.cells, np.ndarray):
        return np.asarray(column.cells, np.float64)
    kind = column.cells.type
    if pa.types.is_primitive(kind) or not _holds_vectors(column):
        return None
    values: Floats | None = None
    for row, cell in enumerate(column.cells):
        if (vector := _vector(cell)) is None:
            shown = _text(cell.as_py())
            cause = "was shortened with ... when saved" if "..." in shown else "is not a vector"
            raise InputError(f"{frame.place(row)}: {column.name} {cause}: {shown[:40]!r}.")
        if values is None and len(vector):
            check_size(frame.title, len(frame), len(vector))
            values = np.full((len(frame), len(vector)), np.nan)
        if values is not None and len(vector):
            if len(vector) != values.shape[1]:
                raise InputError(
                    f"{frame.place(row)}: {column.name} has {len(vector)} values, where earlier "
                    f"rows have {values.shape[1]}."
                )
            values[row] = vector
    return values


def _holds_vectors(column: Column) -> bool:
    sample = (_text(cell.as_py()) for cell in column.cells.drop_null()[:200])
    filled = list(itertools.islice(itertools.filterfalse(is_missing, sample), 10))

    def is_vector(text: str) -> bool:
        found = _parsed(text.replace("...", " ").replace("None", "nan"))
        least = 1 if text.endswith(("]", ")", "}")) else LEAST_BARE_VECTOR
        return found is not None and len(found) >= least

    return sum(map(is_vector, filled)) > len(filled) / 2


def _vector(cell: pa.Scalar) -> Floats | None:
    """Empty for a missing one."""
    if not cell.is_valid:
        return np.zeros(0)
    if isinstance(cell, pa.ListScalar):
        inner = cell.values
        while pa.types.is_nested(inner.type):
            inner = inner.flatten()
        if not pa.types.is_string(inner.type):
            return np.asarray(inner.to_numpy(zero_copy_only=False), np.float64)
    text = _text(cell.as_py())
    return np.zeros(0) if is_missing(text) else _parsed(text)


def _parsed(text: str) -> Floats | None:
    # Between semicolons, commas are decimal marks.
    text = text.replace(",", ".") if ";" in text else text
    try:
        return np.array(_WRAPPING.sub(" ", text).split(), np.float64)
    except ValueError:
        return None
