"""Tables that a Python caller holds: NumPy, pandas, torch, or plain lists."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from veilbench.bench.errors import InputError
from veilbench.bench.tables.cells import texts
from veilbench.bench.tables.frame import Column, Frame
from veilbench.bench.tables.roles import Roles

TITLE = "data"


def columns_of(values: Any, name: str) -> list[Column]:
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        return [Column.of(str(key), each) for key, each in values.items()]
    own = getattr(values, "name", None)
    return [Column.of(own if isinstance(own, str) else name, values)]


def framed(
    data: Any, secret: Any, task: Any = None, person: Any = None, text: bool = False
) -> tuple[Frame, Roles]:
    """A label is given by its values or, if `data` has named columns, by its name."""
    if isinstance(data, str | PathLike):
        raise InputError("Pass the rows themselves. For a file, use `bench audit`.")
    columns = columns_of(data, "text" if text else "features")
    text_column = columns[0].name if text else None

    def names(given: Any, role: str) -> list[str]:
        listed = [given] if isinstance(given, str) else given
        known = {column.name for column in columns}
        if isinstance(given, str) or (isinstance(given, list | tuple) and _all_in(given, known)):
            return list(listed)
        added = [] if given is None else columns_of(given, role)
        for column in added:
            if isinstance(column.cells, np.ndarray):
                return names({f"{role}{n}": each for n, each in enumerate(column.cells.T, 1)}, role)
            # The same column inside the data would otherwise be a feature.
            columns[:] = [*(each for each in columns if each.name != column.name), column]
        return [column.name for column in added]

    people = names(person, "person")
    secrets = people if secret is person else names(secret, "secret")
    if len(people) == 1 and (same := [n for n in secrets if _equal(columns, n, people[0])]):
        columns[:] = [each for each in columns if each.name != people[0] or each.name == same[0]]
        people = same
    roles = Roles(secrets, names(task, "task"), people[0] if people else None, text=text_column)
    return Frame(TITLE, columns), roles


def _all_in(given: list[Any] | tuple[Any, ...], names: set[str]) -> bool:
    return all(isinstance(each, str) and each in names for each in given)


def _equal(columns: list[Column], one: str, other: str) -> bool:
    found = [texts(column) for column in columns if column.name in (one, other)]
    return len(found) == 2 and found[0] == found[1]
