"""JSON as a table: an object on each line, a list of objects, or one object of parallel lists."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.errors import InputError
from veilbench.io.frame import Column, Frame, text_array
from veilbench.io.limits import check_size
from veilbench.io.text import parsed_json

MOST_SETTINGS = 40
_INDEX = "__index_level_0__"
_ABSENT = object()
_PADDED = re.compile(r'":\s*-?\d+\.\d+0\b')


class _Spelled(float):
    """A number that remembers how it was written."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __format__(self, form: str) -> str:
        return self.text


def _parsed(text: str, place: object) -> Any:
    # Keeping the spelling of every number would slow the reading of embeddings.
    return parsed_json(text, place, **{"parse_float": _Spelled} if _PADDED.search(text) else {})


def is_one_document(start: str) -> bool:
    first, _, rest = start.lstrip().partition("\n")
    # The first of many lines is a whole object, and another follows it.
    return not (first.startswith("{") and first.rstrip().endswith("}") and rest.strip())


def from_lines(path: Path, lines: Iterable[str]) -> Frame:
    numbered = ((n, text) for n, text in enumerate(lines, 1) if text.strip())
    return _from_objects(path, (_parsed(text, f"{path}, line {n},") for n, text in numbered))


def from_document(path: Path, text: str) -> Frame:
    if not is_one_document(text):
        return from_lines(path, text.split("\n"))
    document = _parsed(text, path)
    if isinstance(document, list):
        return _from_objects(path, document)
    if {"columns", "data"} <= document.keys() <= {"columns", "data", "index"}:
        document = _from_split(path, document)
    # pandas writes each column as an object, by its index.
    elif all(isinstance(each, dict) for each in document.values()) and _share_keys(document):
        index = dict.fromkeys(key for each in document.values() for key in each)
        document = {name: [each.get(key) for key in index] for name, each in document.items()}
        document.setdefault(_INDEX, list(index))
    lists = dict(_lists(document, ""))
    # Chroma lists the keys that it filled.
    lists.pop("included", None)
    if len({len(each) for each in lists.values()}) != 1:
        lengths = ", ".join(f"{name} has {len(each):,}" for name, each in lists.items())
        raise InputError(f"{path} needs lists of one length, an entry a row: {lengths or 'none'}.")
    rows = zip(*lists.values(), strict=True)
    return _from_objects(path, (dict(zip(lists, row, strict=True)) for row in rows))


def _share_keys(document: dict[str, Any]) -> bool:
    return len({next(iter(each), None) for each in document.values()}) == 1


def _from_split(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    """pandas can also write the names once, and each row as a list."""
    try:
        cells = map(list, zip(*document["data"], strict=True))
        columns = dict(zip(map(str, document["columns"]), cells, strict=True))
    except (TypeError, ValueError):
        raise InputError(f"{path} needs a value in each row for each of its columns.") from None
    return columns | ({_INDEX: document["index"]} if "index" in document else {})


def _lists(document: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """A few single values describe the whole file. Many of them are a column, by row."""
    for name, each in document.items():
        if isinstance(each, list):
            yield prefix + name, each
        elif isinstance(each, dict) and len(each) > MOST_SETTINGS:
            yield prefix + name, list(each.values())
        elif isinstance(each, dict):
            yield from _lists(each, f"{prefix}{name}.")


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
        if isinstance(value, dict) and value and prefix.count(".") < 8:
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list) and set(map(type, value)) <= {int, float, _Spelled}:
            # A list of Python floats takes four times the room.
            yield prefix + key, np.array(value, np.float64)
        else:
            yield prefix + key, "{}" if value == {} else value
