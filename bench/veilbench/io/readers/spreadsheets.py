"""Builds a frame from rows of text cells, and reads such rows from a sheet of an xlsx workbook.

Delimited text also goes through `frame_from_rows`, which skips titles and finds the header.
"""

import itertools
import math
import zipfile
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.errors import InputError, readable, unknown
from veilbench.core.warnings import WarningKind
from veilbench.io.dataframe import FORMAT_MARK, Column, Frame, check_size
from veilbench.io.parsing import MISSING, normalise_name, number
from veilbench.io.readers.delimited import HEADER_WITHIN_LINES
from veilbench.io.readers.text import DAMAGED_FILE_ERRORS

# Rows are converted to Arrow in batches of about this many cells.
BATCH_CELLS = 2_000_000
# The header and the width of a table are found from this many rows.
SAMPLE_ROWS = 200
# The number of a line, and its cells.
Row = tuple[int, list[str]]

# An unread sheet with more rows than this gets a warning, because it may hold data on people.
MAX_IGNORED_SHEET_ROWS = 50


def frame_from_rows(title: str, rows: Iterator[Row], wanted: Sequence[str]) -> Frame:
    """Builds a frame from rows of text. The `wanted` column names help to find the header."""
    start = list(itertools.islice(rows, SAMPLE_ROWS))
    if not start:
        raise InputError(f"{title} is empty.")
    header, first = _find_header([(line, _stripped(row)) for line, row in start], wanted)
    width = len(header) or max(len(row) for _, row in start[first:])
    check_size(title, 1, width)
    needed = max((at + 1 for at, name in enumerate(header) if name), default=width)
    body = itertools.chain(start[first:], rows)
    lines = array("q")
    pieces: list[list[pa.Array]] = []
    while batch := list(itertools.islice(body, max(BATCH_CELLS // width, 1))):
        kept = []
        for line, row in batch:
            if len(row) < needed or any(map(str.strip, row[width:])):
                raise InputError(
                    f"{title}, line {line}, has {len(row)} values where the table has {width} "
                    "columns. Is the file cut off, a quote unclosed, or this line a note?"
                )
            # Files that were joined repeat their header.
            if len(row) != len(header) or row[-1].strip() != header[-1] or _stripped(row) != header:
                lines.append(line)
                kept.append(row if len(row) == width else (row + [""] * width)[:width])
        check_size(title, len(lines), width)
        if kept:
            pieces.append([pa.array(cells, pa.large_string()) for cells in zip(*kept, strict=True)])
    if not lines:
        raise InputError(f"{title} has a header but no rows.")
    columns = [
        _column(name or str(at + 1), pa.chunked_array([piece[at] for piece in pieces]), bool(name))
        for at, name in enumerate(header or [""] * width)
    ]
    return Frame(title, columns, lines)


def _stripped(row: list[str]) -> list[str]:
    """Returns the cells without their formats and the spaces around them."""
    return [cell.partition(FORMAT_MARK)[0].strip() for cell in row]


def _column(name: str, written: Any, named: bool) -> Column:
    """Builds a column of stripped cells. It keeps the raw cells too, if they differ."""
    cells = written
    if pc.any(pc.match_substring(cells, FORMAT_MARK)).as_py():
        cells = pc.replace_substring_regex(cells, f"(?s){FORMAT_MARK}.*", "")
    cells = pc.utf8_trim_whitespace(cells)
    return Column(name, written, named) if cells == written else Column(name, cells, named, written)


def _find_header(start: list[Row], wanted: Sequence[str]) -> tuple[list[str], int]:
    """Returns the column names, if there are any, and the index of the first row of data."""
    rows = [row for _, row in start]
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(rows) // 2]
    # A row that fills few cells is a title, and is skipped.
    top = next(at for at, count in enumerate(filled) if count >= min(usual, max(usual // 2 + 1, 2)))
    names = {normalise_name(name) for name in wanted if not name.isdecimal()}
    matches = [len(names & set(map(normalise_name, row))) for row in rows[:HEADER_WITHIN_LINES]]
    if max(matches):
        top = max(range(len(matches)), key=lambda at: (matches[at], at >= top, -at))
    elif not _looks_like_names(rows[top], rows[top + 1 :], lenient=bool(names) or not wanted):
        return [], top
    if len(rows[top]) == width - 1:
        # R writes no name for its column of row numbers.
        return ["", *rows[top]], top + 1
    return rows[top], top + 1


def _looks_like_names(row: list[str], below: list[list[str]], lenient: bool) -> bool:
    """Returns whether a row is a header: pandas' column numbers, or a word above numbers.

    If `lenient`, any row without numbers is a header too.
    """

    def is_number(cell: str) -> bool:
        return not math.isnan(number(cell))

    if len(row) > 2 and row == [str(at) for at in range(len(row))]:
        return True
    for at, cell in enumerate(row):
        under = [
            each[at] for each in below if at < len(each) and each[at].casefold() not in MISSING
        ]
        is_word = not is_number(cell) and cell.casefold() not in MISSING
        if is_word and under and all(map(is_number, under)):
            return True
    return lenient and not any(map(is_number, row))


def is_workbook(name: str) -> bool:
    with suppress(*DAMAGED_FILE_ERRORS):
        if (path := Path(name).expanduser()).is_file():
            with zipfile.ZipFile(path) as archive:
                return any(each.startswith("xl/") for each in archive.namelist())
    return False


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Frame:
    """Reads the named sheet, or else the first sheet that has the `wanted` columns."""
    import openpyxl

    with readable(path, "xlsx"), ExitStack() as opened:

        @cache
        def book(computed: bool) -> Any:
            file = opened.enter_context(path.open("rb"))
            found = openpyxl.load_workbook(file, read_only=True, data_only=computed)
            return opened.enter_context(closing(found))

        titles = [each.title for each in book(False).worksheets]
        tried = [
            title for title in titles if not sheet or normalise_name(title) == normalise_name(sheet)
        ]
        if not tried:
            raise unknown(f"sheet in {path.name}:", sheet or "", titles)
        problems = []
        # The first sheet may be a cover.
        for title in tried:
            try:
                frame = frame_from_rows(path.name, _sheet_rows(book, title, path), wanted)
                frame.find_all(wanted)
            except _UncomputedFormulaError:
                raise
            except InputError as error:
                problems.append(error)
                continue
            others = [each for each in tried if each != title and _is_long(book(False)[each])]
            if not others:
                return frame
            unread = (
                f"Only the sheet {title!r} of {path.name} was read, and not {', '.join(others)}. "
                "Name the one that is shared with --sheet."
            )
            return replace(frame, warnings=(WarningKind.PARTLY_READ(unread),))
        raise problems[0]


class _UncomputedFormulaError(InputError):
    """A formula has no stored result. This ends the search, so no other sheet is read instead."""


def _all_rows(sheet: Any) -> Iterator[Any]:
    # The program that wrote the file may have stated too small a size.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _is_long(sheet: Any) -> bool:
    filled = (row for row in _all_rows(sheet) if any(cell.value is not None for cell in row))
    return next(itertools.islice(filled, MAX_IGNORED_SHEET_ROWS, None), None) is not None


def _sheet_rows(book: Callable[[bool], Any], title: str, path: Path) -> Iterator[Row]:
    """Returns a sheet's filled rows, padded to one width, because it omits empty last cells."""
    rows, width = [], 0
    # Each cell holds a formula and its result, and the library gives one of them at a time.
    results: Iterator[Any] | None = None
    for line, cells in enumerate(_all_rows(book(False)[title]), 1):
        if results is None and any(cell.data_type == "f" for cell in cells):
            results = itertools.islice(_all_rows(book(True)[title]), line - 1, None)
        shown = cells if results is None else next(results)
        for cell, result in zip(cells, shown, strict=True):
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise _UncomputedFormulaError(
                    f"{path.name}, cell {cell.coordinate}, has a formula that was never computed. "
                    "Open the file in a spreadsheet program, and save it."
                )
        row = list(map(_raw_text, shown))
        if any(map(str.strip, row)):
            rows.append((line, row))
            width = max(width, len(row))
            check_size(path.name, len(rows), width)
    return ((line, row + [""] * (width - len(row))) for line, row in rows)


def _raw_text(cell: Any) -> str:
    """Returns a cell's value as text, followed by any number format, such as a currency."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, str) and math.isfinite(number(cell.value)):
        return f"{cell.value}{FORMAT_MARK}text"
    plain = isinstance(cell.value, str) or cell.number_format == "General"
    return str(cell.value) if plain else f"{cell.value}{FORMAT_MARK}{cell.number_format}"
