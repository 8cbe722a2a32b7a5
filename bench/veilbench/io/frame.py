"""A user's table, whatever it was read from."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError, unknown
from veilbench.core.warnings import RunWarning
from veilbench.io.limits import check_shape, check_size
from veilbench.io.parsing import folded
from veilbench.stats.arrays import Ints

MOST_SHOWN_NAMES = 30
# In `written`, what follows this is no part of the text: a cell's format, say, or its type.
MARK = "\ue000"
# The closer match goes first.
_SPELLINGS: tuple[Callable[[str], str], ...] = (str.strip, folded)


# Two columns with the same name and cells are still two columns.
@dataclass(frozen=True, eq=False)
class Column:
    """`cells` is an Arrow array, or a NumPy array with a vector in each row."""

    name: str
    cells: Any
    # False when the name is only its number.
    named: bool = True
    # Each cell's text as the file has it, where reading dropped some of that. See MARK.
    written: Any = None
    # For a column of class numbers whose file names the classes.
    class_names: tuple[str, ...] = ()
    # Its numbers stand for categories.
    coded: bool = False
    # Whether it came beside the table, from --labels or an argument, and so is not shared with it.
    from_labels: bool = False
    # The code page that its file was taken to be in, where nothing but a guess tells.
    guessed_encoding: str = ""

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Ints) -> "Column":
        """A row of −1 is a gap."""
        if isinstance(self.cells, np.ndarray):
            return replace(self, cells=np.where(rows[:, None] < 0, np.nan, self.cells[rows]))
        places = pa.array(rows, mask=rows < 0)
        written = None if self.written is None else self.written.take(places)
        return replace(self, cells=self.cells.take(places), written=written)

    @classmethod
    def of(cls, name: str, values: Any) -> "Column":
        """From a list, or anything array-like."""
        if hasattr(values, "detach"):
            tensor = values.detach().cpu()
            values = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
        elif hasattr(values, "toarray"):
            check_shape(name, values.shape)
            values = values.toarray()
        if isinstance(values, np.ndarray) and values.ndim != 1:
            if values.ndim == 0:
                raise InputError(f"{name} is a single value, and needs one for each row.")
            if values.size == len(values):
                return cls.of(name, values.ravel())
            if values.dtype.kind not in "biuf":
                raise InputError(f"{name} has several columns that are not all numbers.")
            return cls(name, values.reshape(len(values), -1))
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return cls(name, values)
        values = list(values) if isinstance(values, Iterator) else values
        try:
            cells = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            cells = text_array(None if each is None else str(each) for each in values)
        holds_objects = getattr(values, "dtype", "O") == "O"
        if holds_objects and not pa.types.is_nested(cells.type):
            return cls(name, cells, written=_where_types_differ(values))
        return cls(name, cells)


def text_array(texts: Iterable[str | None]) -> Any:
    return pa.array((t if t is None else t.encode(errors="replace") for t in texts), "large_string")


def _where_types_differ(values: Any) -> Any:
    """Arrow makes 5, 5.0 and "5" alike, and None and NaN, and all time zones."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 and not any(issubclass(kind, float | datetime) for kind in kinds):
        return None
    return text_array(
        f"{each}{MARK}text" if isinstance(each, str) else f"{each}" for each in values
    )


@dataclass(frozen=True)
class Frame:
    title: str
    columns: list[Column]
    # The line or sheet row that each row came from, if it differs from its number.
    lines: Sequence[int] = field(default=(), repr=False)
    warnings: tuple[RunWarning, ...] = ()
    # The file that each row came from, if there are several.
    files: Sequence[str] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.columns or not len(self):
            raise InputError(f"{self.title} has no rows.")
        for column in self.columns:
            if len(column) != len(self):
                raise InputError(
                    f"{self.columns[0].name} has {len(self):,} rows, but {column.name} has "
                    f"{len(column):,}. They must match row for row."
                )
        check_size(self.title, len(self), len(self.columns))

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def named_columns(self) -> list[Column]:
        return [column for column in self.columns if column.named]

    def place(self, row: int) -> str:
        where = f"line {self.lines[row]}" if self.lines else f"row {row + 1}"
        return f"{self.files[row] if self.files else self.title}, {where}"

    def take(self, rows: Ints) -> "Frame":
        return replace(
            self,
            columns=[column.take(rows) for column in self.columns],
            lines=[self.lines[row] if self.lines else row + 1 for row in rows.tolist()],
            files=[self.files[row] for row in rows] if self.files else (),
        )

    @cached_property
    def _by_name(self) -> dict[tuple[object, str], list[Column]]:
        index: dict[tuple[object, str], list[Column]] = defaultdict(list)
        for spell, column in itertools.product(_SPELLINGS, self.columns):
            index[spell, spell(column.name)].append(column)
        return dict(index)

    def find_all(self, names: Sequence[str]) -> list[Column]:
        """Each column once, however often and in whichever way it is named."""
        return list(dict.fromkeys(map(self.find, names)))

    def find(self, wanted: str) -> Column:
        """By name, in any letter case; or else by number from 1."""
        for spell in _SPELLINGS:
            found = self._by_name.get((spell, spell(wanted)), [])
            if len(found) > 1:
                raise InputError(f"{self.title} has {len(found)} columns named {wanted!r}.")
            if found:
                return found[0]
        # A field of an object, such as `age` for `metadata.age`.
        inner = [c for c in self.named_columns if folded(c.name).endswith(f".{folded(wanted)}")]
        if len(inner) == 1 and not wanted.isdecimal():
            return inner[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        names = [column.name for column in self.named_columns]
        if wanted.isdecimal() or not names:
            raise InputError(
                f"{self.title} has no column {wanted!r}. Its columns are numbered from 1 to "
                f"{len(self.columns)}."
            )
        raise unknown(f"column in {self.title}:", wanted, names, MOST_SHOWN_NAMES)
