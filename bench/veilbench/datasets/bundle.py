"""The tables of a dataset that comes as several files, in a folder or an archive."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePath

from veilbench.core.errors import InputError, first_line
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io.archives import members, plain_path
from veilbench.io.delimited import NamedColumns, TextColumns
from veilbench.io.parsing import folded
from veilbench.io.text import MOST_BYTES, decoded, explained, whole

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


class Bundle:
    def __init__(self, path: Path) -> None:
        self.path, self.warnings = path, list[RunWarning]()

    def texts(self, key: Callable[[PurePath], object]) -> list[tuple[str, str]]:
        """The name and text of one file for each key. Files whose key is None are not opened."""
        found: dict[object, tuple[str, str]] = {}
        differing = []
        for name, text in self._read(lambda path: key(path) is not None):
            first, its_text = found.setdefault(key(plain_path(name)), (name, text))
            if text != its_text:
                differing.append(plain_path(first).name)
        if differing:
            self.warnings.append(
                WarningKind.PARTLY_READ(
                    f"{differing[0]} is there more than once, and the copies "
                    "differ. Only the first was read. Keep one, or name it with --set source=PATH."
                )
            )
        return list(found.values())

    def _read(self, wanted: Callable[[PurePath], bool]) -> Iterator[tuple[str, str]]:
        with explained(self.path):
            for name, stream in members(self.path, wanted):
                if not wanted(plain_path(name)):
                    continue
                with explained(name):
                    if name.lower().endswith(".xlsx"):
                        yield name, _longest_sheet(stream.read(MOST_BYTES), name)
                    else:
                        yield name, whole(decoded(stream, name), name)

    def find(self, names: Sequence[str], columns: Sequence[str]) -> TextColumns | None:
        """The table of one of these names, whatever its letter case, underscores or compression."""

        def squeezed(name: str) -> str:
            return folded(name).replace("_", "")

        def key(path: PurePath) -> bool | None:
            named = squeezed(path.name.partition(".")[0]) in map(squeezed, names)
            return (named and path.suffix.lower() in (*TEXT_SUFFIXES, ".xlsx")) or None

        for name, text in self.texts(key):
            return text_columns(name, columns, NamedColumns(io.StringIO(text), name, columns))
        return None

    def table(self, names: Sequence[str], columns: Sequence[str]) -> TextColumns:
        if (found := self.find(names, columns)) is None:
            raise InputError(f"{self.path} is not a folder or an archive with a table {names[0]}.")
        return found


def text_columns(
    name: str, columns: Sequence[str], rows: Iterable[tuple[int, list[str] | None]]
) -> TextColumns:
    lines, fitting = [], []
    for line, row in rows:
        if row is None:
            raise InputError(
                f"{name}, line {line}: the values do not fit the columns. "
                "Is the file cut off, or is this line a note?"
            )
        lines.append(line)
        fitting.append(row)
    if not lines:
        raise InputError(f"{name} has no rows.")
    cells = zip(columns, map(list, zip(*fitting, strict=True)), strict=True)
    return TextColumns(Path(name), lines, dict(cells))


def _longest_sheet(content: bytes, name: str) -> str:
    """As CSV. The first sheet may be a cover."""
    import openpyxl

    text = io.StringIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            with closing(book):
                for sheet in book.worksheets:
                    # The size that a sheet claims may be stale.
                    sheet.reset_dimensions()
                rows = max((list(sheet.values) for sheet in book.worksheets), key=len)
    except Exception as error:
        raise InputError(f"Cannot read {name} as xlsx: {first_line(error)}") from None
    width = max(map(len, rows), default=0)
    csv.writer(text).writerows([*row, *[""] * (width - len(row))] for row in rows)
    return text.getvalue()
