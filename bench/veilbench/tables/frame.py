"""A user's table, whatever it was read from."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from veilbench.base.cautions import Caution
from veilbench.base.errors import InputError, unknown
from veilbench.files.cells import folded

MOST_FILE_BYTES = 4 * 2**30
MOST_ROWS = 5_000_000
MOST_COLUMNS = 20_000
MOST_VALUES = 500_000_000
MOST_SHOWN_NAMES = 30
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

    def __len__(self) -> int:
        return len(self.cells)

    @classmethod
    def of(cls, name: str, values: Any) -> "Column":
        """From a list, or anything array-like."""
        if hasattr(values, "detach"):
            tensor = values.detach().cpu()
            values = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
        elif hasattr(values, "toarray"):
            values = values.toarray()
        if isinstance(values, np.ndarray) and values.ndim != 1:
            if values.ndim == 0:
                raise InputError(f"{name} is a single value, and needs one for each row.")
            if values.size == len(values):
                return cls.of(name, values.ravel())
            if values.dtype.kind not in "biuf":
                raise InputError(f"{name} has several columns that are not all numbers.")
            return cls(name, values.reshape(len(values), -1))
        try:
            return cls(name, pa.array(values, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            texts = (
                None if each is None else str(each).encode(errors="replace") for each in values
            )
            return cls(name, pa.array(texts, pa.large_string()))


@dataclass(frozen=True)
class Frame:
    title: str
    columns: list[Column]
    # The line or sheet row that each row came from, if it differs from its number.
    lines: Sequence[int] = field(default=(), repr=False)
    warnings: tuple[Caution, ...] = ()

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

    def place(self, row: int) -> str:
        where = f"line {self.lines[row]}" if self.lines else f"row {row + 1}"
        return f"{self.title}, {where}"

    @cached_property
    def _by_name(self) -> dict[tuple[object, str], list[Column]]:
        index: dict[tuple[object, str], list[Column]] = defaultdict(list)
        for spell, column in itertools.product(_SPELLINGS, self.columns):
            index[spell, spell(column.name)].append(column)
        return dict(index)

    def find(self, wanted: str) -> Column:
        """By name, in any letter case; or else by number from 1."""
        for spell in _SPELLINGS:
            found = self._by_name.get((spell, spell(wanted)), [])
            if len(found) > 1:
                raise InputError(f"{self.title} has {len(found)} columns named {wanted!r}.")
            if found:
                return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        names = [column.name for column in self.columns if column.named]
        if wanted.isdecimal() or not names:
            raise InputError(
                f"{self.title} has no column {wanted!r}. Its columns are numbered from 1 to "
                f"{len(self.columns)}."
            )
        raise unknown(f"column in {self.title}:", wanted, names, MOST_SHOWN_NAMES)


def check_size(title: str, rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_VALUES, "values"),
    ):
        if count > most:
            raise InputError(f"{title} is over the limit of {most:,} {what}. Use a sample of it.")


def from_arrow(title: str, table: Any) -> Frame:
    # An object such as {"user": {"age": 3}} becomes the column user.age.
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return Frame(title, list(map(Column, table.column_names, table.columns)))
