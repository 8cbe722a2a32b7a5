"""A column's cells as numbers, vectors or text, however they were spelled."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.errors import InputError
from veilbench.io.dates import readings
from veilbench.io.frame import Column, Frame
from veilbench.io.parsing import MISSING, ambiguous_comma, iso_time, number
from veilbench.stats.arrays import Floats, Ints

# A column is of numbers if this share of its filled cells are. The others then count as missing.
NUMERIC_SHARE = 0.95
_DECORATION = re.compile(r"[\s%$€£']")
# As accountants write them.
_NEGATIVE = re.compile(r"^(?:\((\d+[.,]?\d*)\)|(\d+[.,]?\d*)-)$")


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def texts(column: Column) -> list[str]:
    if isinstance(column.cells, np.ndarray):
        return [str(row) for row in column.cells.tolist()]
    if pa.types.is_string(kind := column.cells.type) or pa.types.is_large_string(kind):
        # Most columns repeat a few values, and making a Python string of each cell is slow.
        distinct = pc.unique(column.cells)
        spelled = np.array(list(map(text_of, distinct.to_pylist())), object)
        return list(spelled[np.asarray(pc.index_in(column.cells, distinct))])
    return [text_of(cell) for cell in column.cells.to_pylist()]


def text_of(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def label_key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def ids(column: Column) -> list[str]:
    """As text, so that 007 and 7 stay two people."""
    every = texts(column)
    keys = {text: "" if is_missing(text) else label_key(text) for text in set(every)}
    return list(map(keys.__getitem__, every))


def people_by_value(keys: Sequence[str], person: Ints) -> Counter[str]:
    """How many people have each value, in alphabetical order. Empty keys are left out."""
    return Counter(sorted(key for key, _ in set(zip(keys, person.tolist(), strict=True)) if key))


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
    spelled = {cell: undecorated(cell) for cell in set(cells) if not is_missing(cell)}
    known = {cell: _value(cell, plain) for cell, plain in spelled.items()}
    unread = [cell for cell, value in known.items() if math.isnan(value)]
    if len(dates := readings(unread) if len(unread) > len(known) / 2 else []) == 1:
        known |= dates[0]
    values = np.array([known.get(cell, math.nan) for cell in cells])
    others = [row for row in np.flatnonzero(np.isnan(values)).tolist() if cells[row] in known]
    if len(others) > (1 - NUMERIC_SHARE) * (len(others) + np.sum(~np.isnan(values))):
        return None
    gaps = np.isnan(values).tolist()
    plain = ["" if gap else spelled[cell] for cell, gap in zip(cells, gaps, strict=True)]
    if not dates and (row := ambiguous_comma(plain)) is not None:
        raise InputError(
            f"{frame.place(row)}: {column.name} {cells[row]!r} has a comma that may group "
            "thousands or mark decimals. Save the file without grouping."
        )
    return values, others


def undecorated(cell: str) -> str:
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
