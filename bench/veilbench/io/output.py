"""Writes released rows as CSV, TSV, Parquet, JSON Lines or a NumPy array."""

import csv
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.io.cells import texts
from veilbench.io.dataframe import Column
from veilbench.io.parsing import escape_formula, number

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".npy")


def check_format(path: Path, keeps_columns: bool) -> None:
    """Checks that the suffix of a path names a format that can hold the output."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"The name {path.name} must end in {', '.join(SUFFIXES)}.")
    if keeps_columns and path.suffix.lower() == ".npy":
        raise InputError("A .npy file cannot hold the columns of --keep. Use .csv or .parquet.")


def write_rows(
    target: Path, suffix: str, kept: Sequence[Column], table: Table, after: Sequence[Column] = ()
) -> None:
    """Writes the `kept` columns, the table and the columns `after` it, in the format `suffix`."""
    names = [*(each.name for each in kept), *table.columns, *(each.name for each in after)]
    if len(set(names)) < len(names):
        raise InputError("A column of --keep has the name of a released column. Leave it out.")
    if suffix == ".npy":
        with target.open("wb") as binary:
            np.save(binary, table.values, allow_pickle=False)
    elif suffix == ".parquet":
        from pyarrow import parquet

        arrays = [*map(_parquet_cells, kept), *table.values.T, *map(_parquet_cells, after)]
        parquet.write_table(pa.table(arrays, names), target)
    elif suffix == ".jsonl":
        rows = _rows(list(map(texts, kept)), table, list(map(texts, after)))
        with target.open("w", newline="", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{json.dumps(dict(zip(names, row, strict=True)))}\n" for row in rows)
    else:
        rows = _rows(list(map(_escaped_texts, kept)), table, list(map(_escaped_texts, after)))
        delimiter = "\t" if suffix == ".tsv" else ","
        with target.open("w", newline="", encoding="utf-8", errors="replace") as file:
            writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
            writer.writerow(map(_escaped, names))
            writer.writerows(rows)


def _parquet_cells(column: Column) -> Any:
    return list(column.cells) if isinstance(column.cells, np.ndarray) else column.cells


def _rows(before: list[list[str]], table: Table, after: list[list[str]]) -> Iterator[list[Any]]:
    """Yields each row of the table between columns of text, with None in place of NaN."""
    for row, values in enumerate(table.values):
        yield [
            *(column[row] for column in before),
            *(None if math.isnan(value) else value for value in values.tolist()),
            *(column[row] for column in after),
        ]


def _escaped_texts(column: Column) -> list[str]:
    return list(map(_escaped, texts(column)))


def _escaped(cell: str) -> str:
    """Keeps a spreadsheet from running a cell as a formula. A number such as -5 stays as it is."""
    return escape_formula(cell) if math.isnan(number(cell)) else cell
