"""Reads a table from a file of any supported format, or a Hugging Face dataset."""

import io
import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

import numpy as np

from veilbench.core.errors import InputError, readable
from veilbench.io import arrow, json_rows, limits
from veilbench.io.delimited import HEADER_WITHIN_LINES, likely_separator, records
from veilbench.io.frame import Column, Frame
from veilbench.io.headers import from_rows
from veilbench.io.joining import joined
from veilbench.io.limits import check_bytes, check_shape, check_size, check_values
from veilbench.io.spreadsheets import read_workbook
from veilbench.io.text import DAMAGE, explained, limited_lines, open_text, read_text

MOST_LINE_CHARACTERS = 50_000_000
_HUB_NAME = re.compile(r"hf:.+|[\w-]+/[\w-]+(\.\d[\w-]*)*")
# JSON under a comment is broken JSON, and no table.
_JSON = re.compile(r'\s*((//|#|```).*\n\s*)?(\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Source:
    """A file, a folder or a hub name, perhaps with a table of `labels`, joined `on` an id."""

    name: str
    labels: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    on: str | None = None

    @property
    def paths(self) -> list[str]:
        return [each.removeprefix("hf:") for each in (self.name, self.labels) if each]

    def read(self, wanted: Sequence[str] = ()) -> Frame:
        """`wanted` are the columns that the user named."""
        if self.on and not self.labels:
            raise InputError("--on needs --labels, the table to join.")
        workbook = next(filter(_is_workbook, self.paths), None)
        if self.sheet and not workbook:
            raise InputError(f"--sheet is for a workbook, and {self.name} is none.")

        def read(name: str, columns: Sequence[str]) -> Frame:
            return _read(name, columns, self.encoding, self.sheet if name == workbook else None)

        if not self.labels:
            return read(self.name, wanted)
        key = [self.on] if self.on else []
        return joined(read(self.name, key), read(self.labels, [*wanted, *key]), self.on)


def _is_workbook(name: str) -> bool:
    with suppress(*DAMAGE):
        if (path := Path(name).expanduser()).is_file():
            with zipfile.ZipFile(path) as archive:
                return any(each.startswith("xl/") for each in archive.namelist())
    return False


def _read(source: str, wanted: Sequence[str], encoding: str | None, sheet: str | None) -> Frame:
    path = Path(source).expanduser()
    # A mistyped path in a folder that exists must not go out to the network.
    on_the_hub = _HUB_NAME.fullmatch(source) and not Path(source.partition("/")[0]).exists()
    if path.is_dir() or on_the_hub:
        return arrow.read_hugging_face(source.removeprefix("hf:"))
    with explained(path):
        if not path.is_file() and path.exists():
            raise InputError(f"{path} is not a regular file. Save the data to a file first.")
        check_bytes(path, path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"PAR1"):
            return arrow.read_parquet(path)
        if start.startswith(b"\x93NUMPY"):
            with readable(path, "NumPy"), path.open("rb") as file:
                _check_arrays(path, [file])
                return Frame(path.name, [Column.of("embedding", np.load(path, allow_pickle=False))])
        if start.startswith(b"PK\3\4"):
            return _zipped(path, wanted, sheet)
    if start.startswith(b"\x80") or path.suffix in (".pkl", ".pt", ".pth"):
        raise InputError(f"{path} is a pickle, which can run code. Save it as .npy or Parquet.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or locked Excel file. Save it as .xlsx or CSV.")
    return _text(path, wanted, encoding)


def _check_arrays(path: Path, files: Iterable[IO[bytes]]) -> None:
    """From their headers alone."""
    values = size = 0
    for file in files:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read = getattr(np.lib.format, f"read_array_header_{1 if first_version else 2}_0")
        shape, _, kind = read(file)
        check_shape(path.name, shape)
        values, size = values + math.prod(shape), size + math.prod(shape) * kind.itemsize
    check_values(path.name, values)
    check_bytes(path, size)


def _zipped(path: Path, wanted: Sequence[str], sheet: str | None) -> Frame:
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
        if all(name.endswith(".npy") for name in archive.namelist()):
            with readable(path, "NumPy"), np.load(path, allow_pickle=False) as arrays:
                _check_arrays(path, map(archive.open, archive.namelist()))
                return Frame(path.name, [Column.of(name, arrays[name]) for name in arrays])
    if not _is_workbook(str(path)):
        raise InputError(f"{path} is neither .xlsx nor .npz. Unpack it, or save it as one of them.")
    return read_workbook(path, wanted, sheet)


def _text(path: Path, wanted: Sequence[str], given: str | None) -> Frame:
    with open_text(path, given) as stream:
        start, encoding = stream.read(2**21), cast("io.TextIOWrapper", stream).encoding

    def lines() -> Iterator[str]:
        with open_text(path, encoding) as stream:
            for number, line in enumerate(limited_lines(stream, MOST_LINE_CHARACTERS), 1):
                if line is None:
                    raise InputError(f"{path}, line {number}, is longer than the limit of 50 MB.")
                yield line.rstrip("\x1a")

    is_json = _JSON.match(start)
    separator = "," if is_json else likely_separator(start, path, wanted)
    # A cell can hold line ends, so too many of those only call for a count.
    if _line_ends(path, encoding, separator) > limits.MOST_ROWS:
        rows = (t for t in lines() if t.strip()) if is_json else records(lines(), separator, path)
        counted = sum(1 for _ in itertools.islice(rows, limits.MOST_ROWS + HEADER_WITHIN_LINES))
        check_size(path.name, counted - HEADER_WITHIN_LINES + 1, 1)
    if is_json and json_rows.is_one_document(start):
        return json_rows.from_document(path, read_text(path, encoding))
    if is_json:
        return json_rows.from_lines(path, lines())
    # A space before a quote must be skipped. Any other may be part of a cell's spelling.
    spaced = f'{separator} "' in start or f"{separator} " in start.partition("\n")[0]
    frame = from_rows(path.name, records(lines(), separator, path, raw=True, spaced=spaced), wanted)
    if given or encoding.lower().startswith("utf"):
        return frame
    return replace(
        frame, columns=[replace(each, guessed_encoding=encoding) for each in frame.columns]
    )


def _line_ends(path: Path, encoding: str, separator: str) -> int:
    """It keeps nothing, and refuses a file that unpacks to too many bytes or values."""
    size = ends = values = 0
    with open_text(path, encoding) as stream:
        while piece := stream.read(2**22):
            size, ends = size + len(piece), ends + piece.count("\n")
            check_bytes(path, size)
            check_values(path.name, values := values + max(map(piece.count, {separator, ",", " "})))
    return ends
