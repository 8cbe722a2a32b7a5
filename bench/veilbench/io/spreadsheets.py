"""A sheet of an xlsx workbook as a table."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from veilbench.core.errors import InputError, readable, unknown
from veilbench.core.warnings import WarningKind
from veilbench.io.frame import MARK, Frame
from veilbench.io.headers import Row, from_rows
from veilbench.io.limits import check_size
from veilbench.io.parsing import folded, number

# Another sheet this long may hold something on each person, which goes unexamined.
LEAST_ROWS_OF_DATA = 50


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Frame:
    import openpyxl

    with readable(path, "xlsx"), ExitStack() as opened:

        @cache
        def book(computed: bool) -> Any:
            file = opened.enter_context(path.open("rb"))
            found = openpyxl.load_workbook(file, read_only=True, data_only=computed)
            return opened.enter_context(closing(found))

        titles = [each.title for each in book(False).worksheets]
        tried = [title for title in titles if not sheet or folded(title) == folded(sheet)]
        if not tried:
            raise unknown(f"sheet in {path.name}:", sheet or "", titles)
        problems = []
        # The first sheet may be a cover.
        for title in tried:
            try:
                frame = from_rows(path.name, _rows(book, title, path), wanted)
                list(map(frame.find, wanted))
            except _UncomputedError:
                raise
            except InputError as error:
                problems.append(error)
                continue
            others = [each for each in tried if each != title and _is_long(book(False)[each])]
            unread = (
                f"Only the sheet {title!r} of {path.name} was read, and not {', '.join(others)}. "
                "Name the one that is shared with --sheet."
            )
            return replace(frame, warnings=(WarningKind.PARTLY_READ(unread),) * bool(others))
        raise problems[0]


class _UncomputedError(InputError):
    pass


def _all_rows(sheet: Any) -> Iterator[Any]:
    # A writer may have stated too small a size.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _is_long(sheet: Any) -> bool:
    filled = (row for row in _all_rows(sheet) if any(cell.value is not None for cell in row))
    return next(itertools.islice(filled, LEAST_ROWS_OF_DATA, None), None) is not None


def _rows(book: Callable[[bool], Any], title: str, path: Path) -> Iterator[Row]:
    """All of one width, since a sheet does not store the empty cells at a row's end."""
    rows, width = [], 0
    # Each cell holds a formula and its result, and the library gives one of them at a time.
    results: Iterator[Any] | None = None
    for line, cells in enumerate(_all_rows(book(False)[title]), 1):
        if results is None and any(cell.data_type == "f" for cell in cells):
            results = itertools.islice(_all_rows(book(True)[title]), line - 1, None)
        shown = cells if results is None else next(results)
        for cell, result in zip(cells, shown, strict=True):
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise _UncomputedError(
                    f"{path.name}, cell {cell.coordinate}, has a formula that was never computed. "
                    "Open the file in a spreadsheet program, and save it."
                )
        row = list(map(_written, shown))
        if any(map(str.strip, row)):
            rows.append((line, row))
            check_size(path.name, len(rows), width := max(width, len(row)))
    return ((line, row + [""] * (width - len(row))) for line, row in rows)


def _written(cell: Any) -> str:
    """With the format that shows a number, as a currency for one."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, str) and math.isfinite(number(cell.value)):
        return f"{cell.value}{MARK}text"
    plain = isinstance(cell.value, str) or cell.number_format == "General"
    return str(cell.value) if plain else f"{cell.value}{MARK}{cell.number_format}"
