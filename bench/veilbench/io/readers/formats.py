"""Detects the format of a table from its first bytes, and calls the reader of that format."""

import io
import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

import numpy as np

from veilbench.core.errors import InputError, readable
from veilbench.io.dataframe import (
    MAX_ROWS,
    Column,
    Frame,
    check_bytes,
    check_shape,
    check_size,
    check_values,
)
from veilbench.io.readers import typed_formats
from veilbench.io.readers.delimited import HEADER_WITHIN_LINES, likely_separator, records
from veilbench.io.readers.spreadsheets import frame_from_rows, is_workbook, read_workbook
from veilbench.io.readers.text import explain_read_errors, limited_lines, open_text, read_text

MAX_LINE_CHARACTERS = 50_000_000
_HUB_NAME = re.compile(r"hf:.+|[\w-]+/[\w-]+(\.\d[\w-]*)*")
# This also matches JSON below a comment, which is then reported as invalid JSON.
_JSON = re.compile(r'\s*((//|#|```).*\n\s*)?(\[\s*)?\{\s*"')


def read_table(
    source: str, wanted: Sequence[str], encoding: str | None, sheet: str | None
) -> Frame:
    """Reads a file, a folder or a hub dataset. `wanted` are the columns that the user named."""
    path = Path(source).expanduser()
    # A mistyped path in a folder that exists must not cause a request to the hub.
    on_the_hub = _HUB_NAME.fullmatch(source) and not Path(source.partition("/")[0]).exists()
    if path.is_dir() or on_the_hub:
        return typed_formats.read_hugging_face(source.removeprefix("hf:"))
    with explain_read_errors(path):
        if not path.is_file() and path.exists():
            raise InputError(f"{path} is not a regular file. Save the data to a file first.")
        check_bytes(path, path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"PAR1"):
            return typed_formats.read_parquet(path)
        if start.startswith(b"\x93NUMPY"):
            with readable(path, "NumPy"), path.open("rb") as file:
                _check_arrays(path, [file])
                return Frame(path.name, [Column.of("embedding", np.load(path, allow_pickle=False))])
        if start.startswith(b"PK\3\4"):
            return _read_zip(path, wanted, sheet)
    if start.startswith(b"\x80") or path.suffix in (".pkl", ".pt", ".pth"):
        raise InputError(f"{path} is a pickle, which can run code. Save it as .npy or Parquet.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or locked Excel file. Save it as .xlsx or CSV.")
    return _read_text_table(path, wanted, encoding)


def _check_arrays(path: Path, files: Iterable[IO[bytes]]) -> None:
    """Checks the size of NumPy arrays from their headers, before they are loaded."""
    values = size = 0
    for file in files:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        check_shape(path.name, shape)
        values += math.prod(shape)
        size += math.prod(shape) * dtype.itemsize
    check_values(path.name, values)
    check_bytes(path, size)


def _read_zip(path: Path, wanted: Sequence[str], sheet: str | None) -> Frame:
    """Reads an .npz file or an .xlsx workbook, both of which are zip archives."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
        if all(name.endswith(".npy") for name in archive.namelist()):
            with readable(path, "NumPy"), np.load(path, allow_pickle=False) as arrays:
                _check_arrays(path, map(archive.open, archive.namelist()))
                return Frame(path.name, [Column.of(name, arrays[name]) for name in arrays])
    if not is_workbook(str(path)):
        raise InputError(f"{path} is neither .xlsx nor .npz. Unpack it, or save it as one of them.")
    return read_workbook(path, wanted, sheet)


def _read_text_table(path: Path, wanted: Sequence[str], given: str | None) -> Frame:
    """Reads JSON or delimited text. The encoding is detected unless it is `given`."""
    with open_text(path, given) as stream:
        start, encoding = stream.read(2**21), cast("io.TextIOWrapper", stream).encoding

    def lines() -> Iterator[str]:
        with open_text(path, encoding) as stream:
            for line_number, line in enumerate(limited_lines(stream, MAX_LINE_CHARACTERS), 1):
                if line is None:
                    raise InputError(
                        f"{path}, line {line_number}, is longer than the limit of 50 MB."
                    )
                yield line.rstrip("\x1a")

    is_json = _JSON.match(start)
    separator = "," if is_json else likely_separator(start, path, wanted)
    # A cell can hold line ends, so a file with too many of them needs its rows counted.
    if _count_line_ends(path, encoding, separator) > MAX_ROWS:
        rows = (t for t in lines() if t.strip()) if is_json else records(lines(), separator, path)
        counted = sum(1 for _ in itertools.islice(rows, MAX_ROWS + HEADER_WITHIN_LINES))
        check_size(path.name, counted - HEADER_WITHIN_LINES + 1, 1)
    if is_json and typed_formats.is_one_json_document(start):
        return typed_formats.read_json_document(path, read_text(path, encoding))
    if is_json:
        return typed_formats.read_json_lines(path, lines())
    # A space before a quote must be skipped. Any other space may be part of a cell's formatting.
    spaced = f'{separator} "' in start or f"{separator} " in start.partition("\n")[0]
    frame = frame_from_rows(
        path.name, records(lines(), separator, path, raw=True, spaced=spaced), wanted
    )
    if given or encoding.lower().startswith("utf"):
        return frame
    return replace(
        frame, columns=[replace(each, guessed_encoding=encoding) for each in frame.columns]
    )


def _count_line_ends(path: Path, encoding: str, separator: str) -> int:
    """Counts a file's line ends as a stream, and refuses it at too many bytes or values."""
    size = ends = values = 0
    with open_text(path, encoding) as stream:
        while piece := stream.read(2**22):
            size += len(piece)
            ends += piece.count("\n")
            values += max(map(piece.count, {separator, ",", " "}))
            check_bytes(path, size)
            check_values(path.name, values)
    return ends
