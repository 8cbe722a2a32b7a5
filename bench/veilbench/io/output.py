"""Writes released rows in the format that the file's name asks for."""

import csv
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.io.cells import texts
from veilbench.io.frame import Column
from veilbench.io.parsing import inert, number

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".npy")


def check_format(path: Path, keeps_columns: bool) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"The name {path.name} must end in {', '.join(SUFFIXES)}.")
    if keeps_columns and path.suffix.lower() == ".npy":
        raise InputError("A .npy file cannot hold the columns of --keep. Use .csv or .parquet.")


def write_rows(
    target: Path, suffix: str, kept: Sequence[Column], table: Table, after: Sequence[Column] = ()
) -> None:
    names = [*(each.name for each in kept), *table.columns, *(each.name for each in after)]
    if len(set(names)) < len(names):
        raise InputError("A column of --keep has the name of a released column. Leave it out.")
    if suffix == ".npy":
        with target.open("wb") as binary:
            np.save(binary, table.values, allow_pickle=False)
        return
    if suffix == ".parquet":
        from pyarrow import parquet

        own = [list(c.cells) if isinstance(c.cells, np.ndarray) else c.cells for c in kept]
        parquet.write_table(
            pa.table([*own, *table.values.T, *(e.cells for e in after)], names), target
        )
        return
    beside = [texts(column) for column in (*kept, *after)]
    rows = (
        [
            *(each[at] for each in beside[: len(kept)]),
            *(None if math.isnan(value) else value for value in row.tolist()),
            *(each[at] for each in beside[len(kept) :]),
        ]
        for at, row in enumerate(table.values)
    )
    with target.open("w", newline="", encoding="utf-8", errors="replace") as file:
        if suffix == ".jsonl":
            file.writelines(f"{json.dumps(dict(zip(names, row, strict=True)))}\n" for row in rows)
            return
        beside[:] = [[_safe(cell) for cell in each] for each in beside]
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n")
        writer.writerow(map(_safe, names))
        writer.writerows(rows)


def _safe(cell: str) -> str:
    return inert(cell) if math.isnan(number(cell)) else cell
