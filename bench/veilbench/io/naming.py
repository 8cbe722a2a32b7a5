"""Giving names to the columns of a file that has no header."""

import math
from collections.abc import Sequence
from dataclasses import replace

from veilbench.core.errors import InputError
from veilbench.io import cells
from veilbench.io.formats import Source
from veilbench.io.frame import Column, Frame, text_array
from veilbench.io.input_checks import is_empty, is_row_index
from veilbench.io.parsing import folded, number


def named(source: Source, names: Sequence[str]) -> Frame:
    """A copy that was saved with these names as its header is read by them, in any order."""
    frame, wanted = source.read(["1"]), list(map(folded, names))
    first_row = {folded(cells.texts(Column("", each.cells[:1]))[0]) for each in frame.columns}
    if not frame.named_columns and first_row >= set(wanted):
        frame = source.read(names)
    if {folded(each.name) for each in frame.named_columns} >= set(wanted):
        return frame
    frame = _with_its_first_row(frame)
    columns = frame.columns
    if len(columns) > len(names):
        columns = [each for each in columns if not (is_row_index(each) or is_empty(each))]
    if len(columns) != len(names):
        raise InputError(
            f"{frame.title} has {len(frame.columns)} columns, and `columns` names {len(names)}."
        )
    for column, name in zip(columns, wanted, strict=True):
        if column.named and folded(column.name) in wanted and folded(column.name) != name:
            raise InputError(f"{frame.title} has a header, in another order than `columns`.")
    pairs = zip(columns, names, strict=True)
    return replace(frame, columns=[replace(each, name=name, named=True) for each, name in pairs])


def _with_its_first_row(frame: Frame) -> Frame:
    """A word above numbers, such as a mark for a gap, makes a first row look like a header."""
    header = [each.name if each.named else "" for each in frame.columns]
    numbers = [cell for cell in header if not math.isnan(number(cell))]
    filled = list(filter(None, header))
    # pandas numbers the columns that have no name.
    if not frame.lines or filled == list(map(str, range(len(filled)))):
        return frame
    pairs = list(zip(header, map(cells.texts, frame.columns), strict=True))
    if not numbers and not any(top and top in below for top, below in pairs):
        return frame
    columns = [
        Column(str(at), text_array([top, *below]), False)
        for at, (top, below) in enumerate(pairs, 1)
    ]
    return replace(frame, columns=columns, lines=[frame.lines[0] - 1, *frame.lines])
