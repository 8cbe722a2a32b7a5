"""Tables that a Python caller holds: NumPy, pandas, torch, or plain lists."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io.arrow import columns_of_arrow, table_of_dataset
from veilbench.io.cells import texts
from veilbench.io.frame import Column, Frame
from veilbench.io.roles import Roles

TITLE = "data"


def is_table(values: Any) -> bool:
    return _is_mapping(values) or hasattr(values, "columns")


def _is_mapping(values: Any) -> bool:
    # One kind of sparse matrix is a mapping too.
    return isinstance(values, Mapping) and not hasattr(values, "toarray")


def columns_of(values: Any, name: str) -> list[Column]:
    if hasattr(values, "with_format") and hasattr(values, "features"):
        values = table_of_dataset(name, values)
    # Arrow's tables, and those of polars and the like.
    if hasattr(values, "__arrow_c_stream__") and hasattr(values, "schema"):
        return columns_of_arrow(name, pa.table(values))
    if fields := getattr(getattr(values, "dtype", None), "names", None):
        values = {each: values[each] for each in fields}
    if is_table(values):
        return [Column.of(str(key), each) for key, each in values.items()]
    own = getattr(values, "name", None)
    return [Column.of(own if isinstance(own, str) else name, values)]


def _index_of(thing: Any) -> Any:
    return thing.index if hasattr(thing, "reindex") else None


def _indexes(*things: Any) -> list[Any]:
    parts = (p for each in things for p in (each.values() if _is_mapping(each) else [each]))
    return [index for index in map(_index_of, parts) if index is not None]


def unsure_match(data: Any, *labels: Any) -> Iterator[RunWarning]:
    """Data with no index of its own may have been shuffled along with its labels, or not."""
    shuffled = [
        each
        for each in _indexes(*labels)
        if each.dtype.kind in "iu" and not each.is_monotonic_increasing
    ]
    if shuffled and not _indexes(data):
        yield WarningKind.UNSURE_MATCH(
            "The labels have a shuffled index and the data has none, so they are matched row for "
            "row. If that is right, pass the labels with .to_numpy(); if not, sort them first."
        )
    elif shuffled and _indexes(data)[0].tolist() == list(range(len(shuffled[0]))):
        yield WarningKind.UNSURE_MATCH(
            "The labels have a shuffled index and the data a fresh one, so they were put in its "
            "order. If they matched row for row, pass the labels with .to_numpy()."
        )


def aligned(data: Any, *labels: Any) -> list[Any]:
    """Puts pandas objects, also those in a mapping, in the order of the data's index."""
    index: Any = next(iter(_indexes(data, *labels)), None)
    can_move = bool(_indexes(data))

    def in_order(thing: Any) -> Any:
        if _is_mapping(thing):
            return {name: in_order(each) for name, each in thing.items()}
        if (own := _index_of(thing)) is None or own.equals(index):
            return thing
        if not (can_move and own.is_unique and index.isin(own).all()):
            raise InputError(
                "The pandas objects have indexes that cannot be aligned. Give them the same index "
                "or, if they match row for row, pass the labels with .to_numpy()."
            )
        return thing.loc[index]

    return [in_order(each) for each in (data, *labels)]


def framed(
    data: Any,
    secret: Any,
    task: Any = None,
    person: Any = None,
    text: bool | str = False,
    recover: Any = None,
) -> tuple[Frame, Roles]:
    """A label is given by its values or, if `data` has named columns, by its name."""
    if isinstance(data, str | PathLike):
        raise InputError("Pass the rows themselves. For a file, use `bench audit`.")
    unsure = tuple(unsure_match(data, secret, task, person, recover))
    data, secret, task, person, recover = aligned(data, secret, task, person, recover)
    columns = columns_of(data, "text" if text else "features")
    own = [column.name for column in columns]

    def names(given: Any, role: str) -> list[str]:
        if isinstance(given, str):
            return [given]
        if given is None or (isinstance(given, list | tuple) and _all_in(given, own)):
            return list(given or ())
        return [add(column, role) for column in flat_columns(given, role)]

    def add(column: Column, role: str) -> str:
        # A series keeps the name of the column that it was derived from.
        if (twin := next((each for each in columns if each.name == column.name), None)) is None:
            columns.append(replace(column, from_labels=True))
        elif texts(twin) != texts(column):
            return add(replace(column, name=f"{column.name} ({role})"), role)
        return column.name

    secrets, people = names(secret, "secret"), names(person, "person")
    if len(people) > 1:
        raise InputError("`person` takes one column.")
    if people and (same := [name for name in secrets if _equal(columns, name, people[0])]):
        columns[:] = [each for each in columns if each.name != people[0]]
        people = same
    roles = Roles(secrets, names(task, "task"), people[0] if people else None)
    if text is True:
        if len(left := [name for name in own if name not in roles.named]) != 1:
            raise InputError('Name the column of text, as in text="review".')
        text = left[0]
    if len(hidden := names(recover, "words")) > 1:
        raise InputError("`recover` takes one column.")
    roles = replace(roles, text=text or None, recover=hidden[0] if hidden else None)
    return Frame(TITLE, columns, warnings=unsure), roles


def flat_columns(values: Any, name: str) -> Iterator[Column]:
    for column in columns_of(values, name):
        if isinstance(column.cells, np.ndarray):
            numbered = enumerate(column.cells.T, 1)
            yield from (Column.of(f"{column.name}{number}", each) for number, each in numbered)
        else:
            yield column


def _all_in(given: list[Any] | tuple[Any, ...], names: list[str]) -> bool:
    return all(isinstance(each, str) and each in names for each in given)


def _equal(columns: list[Column], one: str, other: str) -> bool:
    found = [texts(column) for column in columns if column.name in (one, other)]
    return len(found) == 2 and found[0] == found[1]
