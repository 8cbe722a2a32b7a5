"""Matching a table of labels to the rows that it describes. A wrong match would hide any leak."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from veilbench.core.errors import InputError
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io import cells
from veilbench.io.frame import Column, Frame
from veilbench.io.input_checks import (
    LEAST_PEOPLE,
    is_row_index,
    looks_like_an_id,
    may_be_text_or_whole,
)
from veilbench.io.parsing import folded
from veilbench.stats.arrays import Ints

# Two columns hold the same ids if this share of one's values are in the other.
LEAST_OVERLAP = 0.5
_SPARE_ZEROS = re.compile(r"(?<!\d)0+(?=\d)|(?<=\d)[.,]0*$")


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
    unsure = () if key else _shuffled_indexes(data, labels, twins)
    return Frame(data.title, columns, data.lines, (*data.warnings, *labels.warnings, *unsure))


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
    differing = [(a, b) for a, b in twins if _loose(ids[a]) != _loose(ids[b])]
    keys = [(a, b) for a, b in differing if _overlap(ids[a], ids[b]) and _is_unique(ids[b])]
    if len(keys := [(a, b) for a, b in keys if not is_row_index(b)]) == 1:
        return keys[0]
    agreeing = (b for a, b in twins if (a, b) not in differing and b.named)
    # Two files that each count their rows agree in any order.
    if not keys and any(_is_unique(ids[b]) and not _counts_up(ids[b]) for b in agreeing):
        return None
    moved = [(a, b) for a, b in differing if _overlap(_loose(ids[a]), _loose(ids[b]))]
    for ours, theirs in moved or _renamed_ids(data, labels):
        raise InputError(
            f"{theirs.name} in {labels.title} holds the values of {ours.name} in {data.title}, but "
            "not row for row. Give both files an id of one name and spelling, and join them with "
            "--on COLUMN."
        )
    for ours, theirs in differing:
        if looks_like_an_id(theirs.name) or (_is_unique(ids[ours]) and _is_unique(ids[theirs])):
            raise InputError(
                f"{ours.name} is in both files, but few of its values are. Spell the ids alike, or "
                "rename one of the columns to match the files row for row."
            )
    return None


def _loose(ids: list[str]) -> list[str]:
    """7, 007 and 7.0 may be one id."""
    return [_SPARE_ZEROS.sub("", each) for each in ids]


def _counts_up(ids: list[str]) -> bool:
    numbers = [int(each) for each in _loose(ids) if each.isdecimal()]
    return len(numbers) == len(ids) and numbers == sorted(numbers)


def _overlap(ours: list[str], theirs: list[str]) -> bool:
    distinct = set(ours) - {""}, set(theirs) - {""}
    return len(set.intersection(*distinct)) > LEAST_OVERLAP * min(map(len, distinct))


def _is_unique(ids: list[str]) -> bool:
    filled = list(filter(None, ids))
    return len(set(filled)) == len(filled) > 0


def _renamed_ids(data: Frame, labels: Frame) -> Iterator[tuple[Column, Column]]:
    """Much the same ids under two names, in two orders."""

    def candidates(frame: Frame) -> dict[Column, list[str]]:
        named = filter(may_be_text_or_whole, frame.named_columns)
        every = {column: _loose(cells.ids(column)) for column in named}
        return {column: ids for column, ids in every.items() if len(set(ids)) >= LEAST_PEOPLE}

    theirs = candidates(labels)
    for (ours, own), (other, ids) in itertools.product(
        candidates(data).items() if theirs else (), theirs.items()
    ):
        # Two measurements, such as ages and marks, can share most of their values by luck.
        named = looks_like_an_id(ours.name) and looks_like_an_id(other.name)
        are_ids = named or (_is_unique(own) and _is_unique(ids))
        alike = (are_ids and _overlap(own, ids)) or sorted(own) == sorted(ids)
        shared = set(own) & set(ids)
        moved = any(a != b and {a, b} <= shared for a, b in zip(own, ids, strict=False))
        if alike and moved and not (_counts_up(own) and _counts_up(ids)):
            yield ours, other


def _shuffled_indexes(
    data: Frame, labels: Frame, twins: list[tuple[Column, Column]]
) -> Iterator[RunWarning]:
    """Both files may have been shuffled together, or only the one that shows it."""
    shared = {column for pair in twins for column in pair}
    if any(_is_unique(ids := cells.ids(b)) and not _counts_up(ids) for _, b in twins):
        return
    for frame in (data, labels):
        for index in (each for each in frame.columns if each not in shared and is_row_index(each)):
            if not _counts_up(cells.ids(index)):
                yield WarningKind.UNSURE_MATCH(
                    f"The saved row index of {frame.title} is shuffled, and the files are matched "
                    "row for row. Join them --on an id or, if that match is right, drop the index."
                )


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
