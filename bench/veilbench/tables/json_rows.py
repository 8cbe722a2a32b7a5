"""JSON as a table: an object on each line, a list of objects, or one object of parallel lists."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.base.errors import InputError
from veilbench.files.text import parsed_json
from veilbench.tables.frame import Column, Frame, text_array
from veilbench.tables.limits import check_size

_ABSENT = object()


def is_one_document(start: str) -> bool:
    first, _, rest = start.lstrip().partition("\n")
    # The first of many lines is a whole object, and another follows it.
    return not (first.startswith("{") and first.rstrip().endswith("}") and rest.strip())


def from_lines(path: Path, lines: Iterable[str]) -> Frame:
    numbered = ((n, text) for n, text in enumerate(lines, 1) if text.strip())
    return _from_objects(path, (parsed_json(text, f"{path}, line {n},") for n, text in numbered))


def from_document(path: Path, text: str) -> Frame:
    if not is_one_document(text):
        return from_lines(path, text.split("\n"))
    document = parsed_json(text, path)
    if isinstance(document, list):
        return _from_objects(path, document)
    # pandas writes each column as an object, by its index.
    if all(isinstance(each, dict) for each in document.values()):
        index = dict.fromkeys(key for each in document.values() for key in each)
        document = {name: [each.get(key) for key in index] for name, each in document.items()}
    lists = {name: each for name, each in document.items() if isinstance(each, list)}
    # Chroma lists the keys that it filled.
    lists.pop("included", None)
    if len({len(each) for each in lists.values()}) != 1:
        lengths = ", ".join(f"{name} has {len(each):,}" for name, each in lists.items())
        raise InputError(f"{path} needs lists of one length, an entry a row: {lengths or 'none'}.")
    rows = zip(*lists.values(), strict=True)
    return _from_objects(path, (dict(zip(lists, row, strict=True)) for row in rows))


def _from_objects(path: Path, objects: Iterable[Any]) -> Frame:
    cells: dict[str, list[Any]] = {}
    rows = 0
    for rows, row in enumerate(objects, 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, row {rows}, is not a JSON object.")
        for name, value in _flat(row, ""):
            column = cells.setdefault(name, [])
            column += [*itertools.repeat(_ABSENT, rows - 1 - len(column)), value]
        check_size(path.name, rows, len(cells))
    padded = {name: own + [_ABSENT] * (rows - len(own)) for name, own in cells.items()}
    return Frame(path.name, list(map(_column, padded, padded.values())))


def _column(name: str, values: list[Any]) -> Column:
    column = Column.of(name, [None if each is _ABSENT else each for each in values])
    if any(each is _ABSENT for each in values) and any(each is None for each in values):
        return replace(column, written=text_array("" if v is _ABSENT else str(v) for v in values))
    return column


def _flat(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list) and set(map(type, value)) <= {int, float}:
            # A list of Python floats takes four times the room.
            yield prefix + key, np.array(value, np.float64)
        else:
            yield prefix + key, value
