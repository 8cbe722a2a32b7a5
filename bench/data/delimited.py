"""Delimited text as people save it: any usual separator and decimal mark, titles, blank rows."""

import csv
import io
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilbench.bench.arrays import Floats
from veilbench.bench.data.text_files import read_text
from veilbench.bench.errors import InputError

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 50

_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of a file, as text, with the line that each row came from."""

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]

    def text(self, column: str) -> list[str]:
        if "" in self.cells[column]:
            raise self.error(self.cells[column].index(""), column, "is empty")
        return self.cells[column]

    def numbers(self, column: str) -> Floats:
        cells = self.text(column)
        with_comma = [cell for cell in cells if "," in cell]
        if with_comma and (
            any("." in cell for cell in cells)
            or all(map(_COULD_BE_THOUSANDS.fullmatch, with_comma))
        ):
            problem = "has a comma that may group thousands; save the file without grouping"
            raise self.error(cells.index(with_comma[0]), column, problem)
        values = np.array([_number(cell) for cell in cells])
        if not np.isfinite(values).all():
            raise self.error(int(np.argmin(np.isfinite(values))), column, "is not a number")
        return values

    def error(self, row: int, column: str, problem: str) -> InputError:
        cell = self.cells[column][row][:40]
        return InputError(f"{self.path}, line {self.lines[row]}: {column} {cell!r} {problem}.")


def read_sheet(path: Path, columns: Sequence[str]) -> Sheet:
    """Read the named columns, whatever their order and letter case."""
    text = read_text(path)
    separator, header_line, header = _find_header(path, text, columns)
    places = [header.index(column.casefold()) for column in columns]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines, rows = [], []
    try:
        for raw in reader:
            row = [cell.strip() for cell in raw]
            if reader.line_num <= header_line or not any(row) or _names(row) == header:
                continue
            if len(row) <= max(places) or any(row[len(header) :]):
                raise InputError(
                    f"{path}, line {reader.line_num}: {len(row)} values under {len(header)} "
                    "column names. Is the file cut off, or is this line a note?"
                )
            lines.append(reader.line_num)
            rows.append([row[place] for place in places])
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return Sheet(path, lines, dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True)))


def _find_header(path: Path, text: str, columns: Sequence[str]) -> tuple[str, int, list[str]]:
    missing = list(columns)
    for number, line in enumerate(itertools.islice(io.StringIO(text), HEADER_WITHIN_LINES), 1):
        for separator in SEPARATORS:
            start = line[: csv.field_size_limit()]
            header = _names(next(csv.reader([start], delimiter=separator, skipinitialspace=True)))
            absent = [column for column in columns if column.casefold() not in header]
            if not absent:
                if twice := [c for c in columns if header.count(c.casefold()) > 1]:
                    raise InputError(f"{path}, line {number}: two columns are named {twice[0]}.")
                return separator, number, header
            missing = min(missing, absent, key=len)
    raise InputError(f"{path} has no column named {', '.join(missing)}.")


def _names(row: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
