"""Reads delimited text with any usual separator and decimal mark, titles and blank rows."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilbench.core.errors import InputError
from veilbench.io.parsing import MISSING, find_ambiguous_comma, normalise_name, number
from veilbench.io.readers.text import MAX_TEXT_BYTES, read_text
from veilbench.stats.arrays import Floats

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 50
# The default would refuse a long text or a wide embedding in one cell.
csv.field_size_limit(MAX_TEXT_BYTES)


def records(
    lines: Iterable[str],
    separator: str,
    name: object,
    whole: bool = True,
    raw: bool = False,
    spaced: bool = True,
) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows that are not blank, each with the number of the line that it ends on.

    A quote that is not closed is an error, unless `whole` is false because the lines are only a
    sample. With `raw`, cells keep the spaces around them, except those after a separator if the
    file is `spaced`.
    """
    # The lines of the row that is being read.
    pending: list[str] = []

    def remember_lines() -> Iterator[str]:
        for line in lines:
            pending.append(line)
            yield line

    reader = csv.reader(remember_lines(), delimiter=separator, skipinitialspace=spaced)
    try:
        for cells in reader:
            if whole and len(pending) > 1 and not _quotes_fit(pending, separator):
                raise InputError(
                    f"{name}, line {reader.line_num - len(pending) + 1}, opens a quote that is not "
                    'closed. Put that value in quotes, and write each quote inside it as "".'
                )
            pending.clear()
            row = [cell.strip() for cell in cells]
            if any(row):
                yield reader.line_num, cells if raw else row
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}.") from None


class NamedColumns:
    """Streams the named columns, whatever their order and letter case.

    An optional column that is absent reads as empty. A row of the wrong length reads as None.
    """

    def __init__(
        self,
        lines: Iterable[str],
        name: object,
        needed: Sequence[str],
        optional: Sequence[str] = (),
    ) -> None:
        rest = iter(lines)
        start = list(itertools.islice(rest, HEADER_WITHIN_LINES))
        self.separator, self._header_line, self.header = _find_header(name, start, needed)
        self._positions = [
            self.header.index(normalise_name(column))
            if normalise_name(column) in self.header
            else None
            for column in (*needed, *optional)
        ]
        self._min_width = max(self.header.index(normalise_name(column)) for column in needed) + 1
        body = itertools.chain(["\n"] * self._header_line, start[self._header_line :], rest)
        self._records = records(body, self.separator, name)

    def __iter__(self) -> Iterator[tuple[int, list[str] | None]]:
        first = self._positions[0] or 0
        opening = self.header[first][:2]
        for line, row in self._records:
            if len(row) < self._min_width or any(row[len(self.header) :]):
                yield line, None
            # Files that were joined repeat their header.
            elif (
                row[first][:2].casefold() != opening
                or list(map(normalise_name, row)) != self.header
            ):
                yield (
                    line,
                    ["" if at is None or at >= len(row) else row[at] for at in self._positions],
                )


def _find_header(
    name: object, start: list[str], columns: Sequence[str]
) -> tuple[str, int, list[str]]:
    """Returns the separator, the number and the names of the first line with all the columns."""
    missing = list(columns)
    for at, line in enumerate(start, 1):
        for separator in SEPARATORS:
            header = [
                normalise_name(cell)
                for _, row in records([line], separator, name, False)
                for cell in row
            ]
            absent = [column for column in columns if normalise_name(column) not in header]
            if not absent:
                if twice := [c for c in columns if header.count(normalise_name(c)) > 1]:
                    raise InputError(f"{name}, line {at}: two columns are named {twice[0]}.")
                return separator, at, header
            missing = min(missing, absent, key=len)
    raise InputError(f"{name} has no column named {', '.join(missing)}.")


def likely_separator(text: str, name: object, columns: Sequence[str] = ()) -> str:
    """Guesses the separator of a text.

    It prefers the one that reveals the most of the `columns`, and then the one that gives the most
    rows the same width.
    """
    start = text[: 2**21]
    wanted = {normalise_name(each) for each in columns if not each.isdecimal()}

    def score(separator: str) -> tuple[float, ...]:
        sample = itertools.islice(records(io.StringIO(start), separator, name, False), 200)
        rows = [row for _, row in sample]
        names_found = 0
        if wanted:
            for row in rows[:HEADER_WITHIN_LINES]:
                names_found = max(names_found, len(wanted & set(map(normalise_name, row))))
        widths = np.bincount([len(row) for row in rows], minlength=3)
        same_width = round(widths[2:].max() / max(widths.sum(), 1), 1)
        quotes_fit = _quotes_fit(io.StringIO(start), separator)
        # The comma loses a tie, because decimal commas also split a semicolon file evenly.
        return names_found, same_width, quotes_fit, separator != ","

    return max(SEPARATORS, key=score)


def _quotes_fit(lines: Iterable[str], separator: str) -> bool:
    """Returns whether the first rows are quoted correctly for this separator."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        list(itertools.islice(rows, 20))
    except csv.Error:
        return False
    return True


@dataclass(frozen=True)
class TextColumns:
    """The wanted columns of a file, as text, with the line that each row came from."""

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]

    def text(self, column: str) -> list[str]:
        """Returns the cells of a column. An empty one is an error."""
        if "" in self.cells[column]:
            raise self.error(self.cells[column].index(""), column, "is empty")
        return self.cells[column]

    def numbers(self, column: str, gaps: bool = False) -> Floats:
        """Parses a column of numbers. A missing value is an error, or NaN if `gaps` is true."""
        cells = self.cells[column] if gaps else self.text(column)
        if (row := find_ambiguous_comma(cells)) is not None:
            problem = "has a comma that may group thousands; save the file without grouping"
            raise self.error(row, column, problem)
        values = np.array([number(cell) for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if not gaps or cells[row].casefold() not in MISSING:
                raise self.error(row, column, "is not a number")
        return values

    def error(self, row: int, column: str, problem: str) -> InputError:
        cell = self.cells[column][row][:40]
        return InputError(f"{self.path}, line {self.lines[row]}: {column} {cell!r} {problem}.")


def read_columns(
    path: Path, columns: Sequence[str], optional: Sequence[str] = (), encoding: str | None = None
) -> TextColumns:
    """Reads the named columns of a file. A row of the wrong length is an error."""
    table = NamedColumns(io.StringIO(read_text(path, encoding)), path, columns, optional)
    lines, rows = [], []
    for line, row in table:
        if row is None:
            raise InputError(
                f"{path}, line {line}: the values do not fit the {len(table.header)} column "
                "names. Is the file cut off, or is this line a note?"
            )
        lines.append(line)
        rows.append(row)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    cells = zip((*columns, *optional), map(list, zip(*rows, strict=True)), strict=True)
    return TextColumns(path, lines, dict(cells))
