"""Reads a table from a file of any supported format, or a Hugging Face dataset."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.base.cautions import CautionKind
from veilbench.base.errors import InputError, first_line
from veilbench.files.delimited import likely_separator, records
from veilbench.files.text import explained, limited_lines, open_text, parsed_json, whole
from veilbench.tables.frame import MOST_FILE_BYTES, Column, Frame, check_size, from_arrow
from veilbench.tables.headers import Row, from_rows

MOST_LINE_CHARACTERS = 50_000_000
_HUB_NAME = re.compile(r"hf:.+|[\w-]+/[\w-]+(\.\d[\w-]*)*")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Source:
    """A file, a folder or a hub name. `labels` is a second table, whose rows match the first's."""

    name: str
    labels: str | None = None
    encoding: str | None = None

    def read(self, wanted: Sequence[str] = ()) -> Frame:
        """`wanted` are the columns that the user named."""
        if not self.labels:
            return _read(self.name, wanted, self.encoding)
        own, more = _read(self.name, (), self.encoding), _read(self.labels, wanted, self.encoding)
        # The labels go first, so that a column's number is its number in their file.
        return Frame(own.title, more.columns + own.columns, (), own.warnings + more.warnings)


def _read(source: str, wanted: Sequence[str], encoding: str | None) -> Frame:
    path = Path(source).expanduser()
    # A mistyped path in a folder that exists must not go out to the network.
    on_the_hub = _HUB_NAME.fullmatch(source) and not Path(source.partition("/")[0]).exists()
    if path.is_dir() or on_the_hub:
        return _hugging_face(source.removeprefix("hf:"))
    with explained(path):
        if not path.is_file() and path.exists():
            raise InputError(f"{path} is not a regular file. Save the data to a file first.")
        _check_bytes(path, path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"PAR1"):
            return _parquet(path)
        if start.startswith(b"\x93NUMPY"):
            with _readable(path, "NumPy"):
                values = np.load(path, mmap_mode="r", allow_pickle=False)
            return Frame(path.name, [Column.of("embedding", np.array(values))])
        if start.startswith(b"PK\3\4"):
            return _zipped(path, wanted)
    if start.startswith(b"\x80") or path.suffix in (".pkl", ".pt", ".pth"):
        raise InputError(f"{path} is a pickle, which can run code. Save it as .npy or Parquet.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or locked Excel file. Save it as .xlsx or CSV.")
    return _text(path, wanted, encoding)


def _check_bytes(path: Path, size: int) -> None:
    if size > MOST_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_FILE_BYTES // 2**30} GB.")


@contextmanager
def _readable(name: object, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = first_line(error)
        if "pickle" in reason or "Python objects" in reason:
            reason = "it holds Python objects, which can run code. Save plain numbers or strings"
        raise InputError(f"Cannot read {name} as {kind}: {reason}") from None


def _parquet(path: Path) -> Frame:
    from pyarrow import parquet

    with _readable(path, "Parquet"), parquet.ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
        return from_arrow(path.name, file.read())


def _zipped(path: Path, wanted: Sequence[str]) -> Frame:
    with zipfile.ZipFile(path) as archive:
        _check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
        names = archive.namelist()
    if all(name.endswith(".npy") for name in names):
        with _readable(path, "NumPy"), np.load(path, allow_pickle=False) as arrays:
            return Frame(path.name, [Column.of(name, arrays[name]) for name in arrays])
    if not any(name.startswith("xl/") for name in names):
        raise InputError(f"{path} is neither .xlsx nor .npz. Unpack it, or save it as one of them.")
    import openpyxl

    with (
        _readable(path, "xlsx"),
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        problems = []
        # The first sheet may be a cover.
        for sheet in book.worksheets:
            try:
                frame = from_rows(path.name, _sheet_rows(sheet), wanted)
                list(map(frame.find, wanted))
                only = f"Of {len(book.worksheets)} sheets, only {sheet.title!r} was read."
                return replace(
                    frame,
                    warnings=(CautionKind.PARTLY_READ(only),) * (sheet is not book.worksheets[-1]),
                )
            except InputError as error:
                problems.append(error)
        raise problems[0]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    for line, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if any(row := ["" if cell is None else str(cell).strip() for cell in cells]):
            yield line, row + [""] * ((sheet.max_column or 0) - len(row))


def _text(path: Path, wanted: Sequence[str], encoding: str | None) -> Frame:
    with open_text(path, encoding) as stream:
        start = stream.read(2**21)
    with open_text(path, encoding) as stream:
        if not _JSON.match(start):
            rows = records(_lines(stream, path), likely_separator(start, path, wanted), path)
            return from_rows(path.name, rows, wanted)
        if start.lstrip().startswith("["):
            objects = iter(parsed_json(whole(stream, path), path))
        else:
            lines = enumerate(_lines(stream, path), 1)
            objects = (parsed_json(text, f"{path}, line {n},") for n, text in lines if text.strip())
        return _from_objects(path, objects)


def _lines(stream: Any, path: Path) -> Iterator[str]:
    read = 0
    for number, line in enumerate(limited_lines(stream, MOST_LINE_CHARACTERS), 1):
        if line is None:
            raise InputError(f"{path}, line {number}, is longer than the limit of 50 MB.")
        _check_bytes(path, read := read + len(line))
        yield line.rstrip("\x1a")


def _from_objects(path: Path, objects: Iterator[Any]) -> Frame:
    cells: dict[str, list[Any]] = {}
    rows = 0
    for rows, row in enumerate(objects, 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, row {rows}, is not a JSON object.")
        for name, value in _flat(row, ""):
            column = cells.setdefault(name, [])
            column += [*itertools.repeat(None, rows - 1 - len(column)), value]
        check_size(path.name, rows, len(cells))
    padded = {name: own + [None] * (rows - len(own)) for name, own in cells.items()}
    return Frame(path.name, [Column.of(name, own) for name, own in padded.items()])


def _flat(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list) and set(map(type, value)) <= {int, float}:
            # A list of Python floats takes four times the room.
            yield prefix + key, np.array(value, np.float64)
        else:
            yield prefix + key, value


def _hugging_face(name: str) -> Frame:
    """All its splits, one after another."""
    datasets, folder = quiet_datasets(), Path(name).expanduser()
    with _readable(name, "a Hugging Face dataset"):
        if any((folder / mark).exists() for mark in ("state.json", "dataset_dict.json")):
            found = datasets.load_from_disk(str(folder))
        elif folder.is_dir():
            found = datasets.load_dataset(str(folder.resolve()))
        else:
            found = datasets.load_dataset(*name.split(":", 1))
        if isinstance(found, dict):
            found = datasets.concatenate_datasets(list(found.values()))
        check_size(name, found.num_rows, found.num_columns)
        return from_arrow(folder.name, found.with_format("arrow")[:])


def quiet_datasets() -> Any:
    import datasets

    datasets.disable_progress_bars()
    return datasets
