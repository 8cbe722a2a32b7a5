"""Converts the cells of a column to texts, ids or numbers."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.errors import InputError
from veilbench.io.dataframe import Column, Frame, is_text_array
from veilbench.io.parsing import MISSING, find_ambiguous_comma, iso_time, number, parse_dates
from veilbench.stats.arrays import Floats, Ints

# A column is numeric if this share of its filled cells are numbers. The rest count as missing.
MIN_NUMERIC_SHARE = 0.95
# A value is common if it is among this many most frequent ones, and occurs in this many rows.
MAX_CATEGORIES = 64
MIN_CATEGORY_ROWS = 5

_DIGITS = re.compile(r"\d+")
_DECORATION = re.compile(r"[\s%$€£']")
# Accountants write −5 as (5) or 5-.
_ACCOUNTING_NEGATIVE = re.compile(r"^(?:\((\d+[.,]?\d*)\)|(\d+[.,]?\d*)-)$")


class ParsedNumbers(NamedTuple):
    # NaN marks a cell that is missing or is not a number.
    values: Floats
    # The rows whose cell is filled but is not a number.
    other_rows: list[int]


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def texts(column: Column) -> list[str]:
    """Returns each cell as text, without the spaces around it. A null gives an empty text."""
    if isinstance(column.cells, np.ndarray):
        return [str(row) for row in column.cells.tolist()]
    if is_text_array(column.cells):
        # Most columns repeat a few values, and making a Python string of each cell is slow.
        distinct = pc.unique(column.cells)
        distinct_texts = np.array(list(map(text_of, distinct.to_pylist())), object)
        return list(distinct_texts[np.asarray(pc.index_in(column.cells, distinct))])
    return [text_of(cell) for cell in column.cells.to_pylist()]


def text_of(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def label_key(text: str) -> str:
    """Normalises a value's letter case, spacing and Unicode form, so that it can be compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def ids(column: Column) -> list[str]:
    """Returns the `label_key` of each cell, or an empty text for a missing one.

    Numbers are not parsed, so 007 and 7 stay two people.
    """
    all_texts = texts(column)
    keys = {text: "" if is_missing(text) else label_key(text) for text in set(all_texts)}
    return [keys[text] for text in all_texts]


def rows_by_value(keys: Sequence[str]) -> Counter[str]:
    """Counts the rows that have each non-empty key.

    The keys are in alphabetical order, so that ties do not depend on the order of the rows.
    """
    return Counter(sorted(filter(None, keys)))


def people_by_value(keys: Sequence[str], person: Ints) -> Counter[str]:
    """Counts the people who have each non-empty key, in alphabetical order."""
    pairs = set(zip(keys, person.tolist(), strict=True))
    return rows_by_value([key for key, _ in pairs])


def common_values(counts: Counter[str]) -> list[str]:
    """Returns the values that are frequent enough to get an indicator column each."""
    return [key for key, rows in counts.most_common(MAX_CATEGORIES) if rows >= MIN_CATEGORY_ROWS]


def digit_pattern(text: str) -> str:
    """Replaces each run of digits by #, so that u17 and u204 have the same pattern."""
    return _DIGITS.sub("#", text)


def numbers(frame: Frame, column: Column) -> ParsedNumbers | None:
    """Parses a column of numbers, truth values or dates. Returns None for any other column.

    Dates become seconds since 1970, because their order can reveal a secret.
    """
    if isinstance(column.cells, np.ndarray) or pa.types.is_nested(column.cells.type):
        return None
    if not pa.types.is_temporal(column.cells.type):
        try:
            cast = pc.cast(column.cells, pa.float64(), safe=False)
            return ParsedNumbers(np.array(cast.to_numpy(zero_copy_only=False)), [])
        except pa.ArrowException:
            pass
    return _parse_texts_as_numbers(frame, column)


def _parse_texts_as_numbers(frame: Frame, column: Column) -> ParsedNumbers | None:
    cells = texts(column)
    plain = {cell: undecorated(cell) for cell in set(cells) if not is_missing(cell)}
    parsed = {cell: _parse_cell(cell, plain[cell]) for cell in plain}
    unparsed = [cell for cell, value in parsed.items() if math.isnan(value)]
    dates = parse_dates(unparsed) if len(unparsed) > len(parsed) / 2 else []
    if len(dates) == 1:
        parsed |= dates[0]

    values = np.array([parsed.get(cell, math.nan) for cell in cells])
    is_nan = np.isnan(values)
    other_rows = [row for row in np.flatnonzero(is_nan).tolist() if cells[row] in parsed]
    if len(other_rows) > (1 - MIN_NUMERIC_SHARE) * (len(other_rows) + np.sum(~is_nan)):
        return None

    if not dates:
        pairs = zip(cells, is_nan.tolist(), strict=True)
        row = find_ambiguous_comma(["" if nan else plain[cell] for cell, nan in pairs])
        if row is not None:
            raise InputError(
                f"{frame.place(row)}: {column.name} {cells[row]!r} has a comma that may group "
                "thousands or mark decimals. Save the file without grouping."
            )
    return ParsedNumbers(values, other_rows)


def undecorated(cell: str) -> str:
    """Removes currency signs, percent signs and thousands separators from a number.

    A separator is removed only if it cannot be a decimal mark: the cell has it twice, or has both
    a point and a comma.
    """
    cell = _ACCOUNTING_NEGATIVE.sub(r"-\1\2", unicodedata.normalize("NFKC", cell))
    if len(cell.split()) < 3:
        cell = _DECORATION.sub("", cell)
    if re.fullmatch(r"[-+]?\d{1,3}(,\d{3})+\.\d+|[-+]?\d{1,3}(,\d{3}){2,}", cell):
        return cell.replace(",", "")
    if re.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+,\d+", cell):
        return cell.replace(".", "")
    return cell


def _parse_cell(cell: str, plain: str) -> float:
    if cell[4:5] == "-" and cell[:4].isdigit():
        return iso_time(cell)
    return {"true": 1.0, "false": 0.0}.get(cell.casefold(), number(plain))
