"""Rows of text cells, from delimited text or a sheet: where the table starts, and its header."""

import itertools
import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.errors import InputError
from veilbench.io.delimited import HEADER_WITHIN_LINES
from veilbench.io.frame import MARK, Column, Frame
from veilbench.io.limits import check_size
from veilbench.io.parsing import MISSING, folded, number

CELLS_TOGETHER = 2_000_000
TRIAL_ROWS = 200

Row = tuple[int, list[str]]


def from_rows(title: str, rows: Iterator[Row], wanted: Sequence[str]) -> Frame:
    """`wanted` are the columns that the user named, which show where the header is."""
    start = list(itertools.islice(rows, TRIAL_ROWS))
    if not start:
        raise InputError(f"{title} is empty.")
    header, first = _header([(line, _tidied(row)) for line, row in start], wanted)
    width = len(header) or max(len(row) for _, row in start[first:])
    check_size(title, 1, width)
    needed = max((at + 1 for at, name in enumerate(header) if name), default=width)
    body = itertools.chain(start[first:], rows)
    lines, pieces = array("q"), list[list[pa.Array]]()
    while some := list(itertools.islice(body, max(CELLS_TOGETHER // width, 1))):
        kept = []
        for line, row in some:
            if len(row) < needed or any(map(str.strip, row[width:])):
                raise InputError(
                    f"{title}, line {line}, has {len(row)} values where the table has {width} "
                    "columns. Is the file cut off, a quote unclosed, or this line a note?"
                )
            # Files that were joined repeat their header.
            if len(row) != len(header) or row[-1].strip() != header[-1] or _tidied(row) != header:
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


def _tidied(row: list[str]) -> list[str]:
    return [cell.partition(MARK)[0].strip() for cell in row]


def _column(name: str, written: Any, named: bool) -> Column:
    cells = written
    if pc.any(pc.match_substring(cells, MARK)).as_py():
        cells = pc.replace_substring_regex(cells, f"(?s){MARK}.*", "")
    cells = pc.utf8_trim_whitespace(cells)
    return Column(name, written, named) if cells == written else Column(name, cells, named, written)


def _header(start: list[Row], wanted: Sequence[str]) -> tuple[list[str], int]:
    """The names, if there are any, and the place of the first row of data."""
    rows = [row for _, row in start]
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(rows) // 2]
    # A title fills few cells.
    top = next(at for at, count in enumerate(filled) if count >= min(usual, max(usual // 2 + 1, 2)))
    names = {folded(name) for name in wanted if not name.isdecimal()}
    matches = [len(names & set(map(folded, row))) for row in rows[:HEADER_WITHIN_LINES]]
    if max(matches):
        top = max(range(len(matches)), key=lambda at: (matches[at], at >= top, -at))
    elif not _looks_like_names(rows[top], rows[top + 1 :], lenient=bool(names) or not wanted):
        return [], top
    # R leaves out the name of its row numbers.
    return [""] * (len(rows[top]) == width - 1) + rows[top], top + 1


def _looks_like_names(row: list[str], below: list[list[str]], lenient: bool) -> bool:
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
