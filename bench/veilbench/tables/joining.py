"""Matching a table of labels to the rows that it describes. A wrong match would hide any leak."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from veilbench.base.arrays import Ints
from veilbench.base.errors import InputError
from veilbench.files.cells import folded
from veilbench.tables import cells
from veilbench.tables.frame import Column, Frame
from veilbench.tables.suspicions import is_row_index, looks_like_an_id, may_be_text_or_whole

# Two columns hold the same ids if this share of one's values are in the other.
LEAST_OVERLAP = 0.5


def joined(data: Frame, labels: Frame, on: str | None) -> Frame:
    """The labels go first, so that a column's number is its number in their file."""
    twins = _twins(data, labels)
    key = (data.find(on), labels.find(on)) if on else _key(data, labels, twins)
    marked = {column: replace(column, from_labels=True) for column in labels.columns}
    if key:
        rows = _places(*key, labels)
        marked = {column: own.take(rows) for column, own in marked.items()}
        twins = [key, *twins]
    # A column that both files hold is read once.
    same = {
        theirs: ours
        for ours, theirs in twins
        if (ours, theirs) == key or cells.ids(ours) == cells.ids(marked[theirs])
    }
    columns = [same.get(column, own) for column, own in marked.items()]
    columns += [column for column in data.columns if column not in same.values()]
    return Frame(data.title, columns, data.lines, data.warnings + labels.warnings)


def _twins(data: Frame, labels: Frame) -> list[tuple[Column, Column]]:
    """Columns of one name, and saved row indexes."""

    def names(frame: Frame) -> dict[str, Column]:
        indexes = dict(zip([""], filter(is_row_index, frame.columns), strict=False))
        return {folded(column.name): column for column in frame.named_columns} | indexes

    ours, theirs = names(data), names(labels)
    return list(dict.fromkeys((ours[name], theirs[name]) for name in ours if name in theirs))


def _key(
    data: Frame, labels: Frame, twins: list[tuple[Column, Column]]
) -> tuple[Column, Column] | None:
    """The id to join on, or None where the rows match as they stand."""
    ids = {column: cells.ids(column) for pair in twins for column in pair}
    moved = [(a, b) for a, b in twins if ids[a] != ids[b] and _overlap(ids[a], ids[b])]
    keys = [(a, b) for a, b in moved if _is_unique(ids[b]) and not is_row_index(b)]
    if len(keys) == 1:
        return keys[0]
    if not keys and any(ids[a] == ids[b] and _is_unique(ids[b]) and b.named for a, b in twins):
        return None
    for ours, theirs in moved or _renamed_ids(data, labels):
        raise InputError(
            f"{theirs.name} in {labels.title} holds the values of {ours.name} in {data.title}, but "
            "not row for row. Give both files an id of one name, and join them with --on COLUMN."
        )
    for ours, theirs in twins:
        if ids[ours] != ids[theirs] and looks_like_an_id(theirs.name):
            raise InputError(
                f"{ours.name} is in both files, but few of its values are. Spell the ids alike, or "
                "rename one of the columns to match the files row for row."
            )
    return None


def _overlap(ours: list[str], theirs: list[str]) -> bool:
    distinct = set(ours) - {""}, set(theirs) - {""}
    return len(set.intersection(*distinct)) > LEAST_OVERLAP * min(map(len, distinct))


def _is_unique(ids: list[str]) -> bool:
    filled = list(filter(None, ids))
    return len(set(filled)) == len(filled) > 0


def _renamed_ids(data: Frame, labels: Frame) -> Iterator[tuple[Column, Column]]:
    """The same ids under two names, in two orders."""

    def unique(frame: Frame) -> dict[Column, list[str]]:
        named = filter(may_be_text_or_whole, frame.named_columns)
        return {column: ids for column in named if _is_unique(ids := cells.ids(column))}

    theirs = unique(labels)
    for (ours, own), (other, ids) in itertools.product(
        unique(data).items() if theirs else (), theirs.items()
    ):
        if own != ids and set(own) == set(ids):
            yield ours, other


def _places(ours: Column, theirs: Column, labels: Frame) -> Ints:
    """For each row of the data, its row among the labels, or −1."""
    rows: dict[str, int] = {}
    for row, key in enumerate(cells.ids(theirs)):
        if key and rows.setdefault(key, row) != row:
            raise InputError(
                f"{labels.place(row)}: {theirs.name} repeats, so it cannot be joined on."
            )
    places = np.array([rows.get(key, -1) for key in cells.ids(ours)])
    if np.all(places < 0):
        raise InputError(f"No value of {ours.name} is in {labels.title}. Spell the ids alike.")
    return places
