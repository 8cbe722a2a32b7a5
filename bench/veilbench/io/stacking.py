"""Several files of one table, one under another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io import cells
from veilbench.io.frame import Column, Frame, text_array
from veilbench.io.parsing import folded


def stacked(title: str, frames: Sequence[Frame]) -> Frame:
    """Columns are matched by name, or by number where they have none."""
    first = frames[0]
    if len(frames) == 1:
        return first
    for frame in frames[1:]:
        ours, theirs = ({folded(each.name) for each in f.columns} for f in (first, frame))
        if ours != theirs:
            raise InputError(
                f"{first.title} and {frame.title} differ in their columns: only one of them has "
                f"{', '.join(sorted(ours ^ theirs)[:9])}."
            )
    return Frame(
        title,
        [_joined([frame.find(each.name) for frame in frames]) for each in first.columns],
        [line for frame in frames for line in frame.lines or range(1, len(frame) + 1)],
        (*(each for frame in frames for each in frame.warnings), *_copies(frames)),
        files=[frame.title for frame in frames for _ in range(len(frame))],
    )


def differ(one: Frame, other: Frame) -> bool:
    if (len(one), len(one.columns)) != (len(other), len(other.columns)):
        return True
    pairs = zip(one.columns, other.columns, strict=True)
    return any(cells.texts(ours) != cells.texts(theirs) for ours, theirs in pairs)


def _copies(frames: Sequence[Frame]) -> Iterator[RunWarning]:
    """A pattern also finds a backup, whose rows would be on both sides of a split."""
    alike: dict[tuple[object, ...], list[Frame]] = {}
    for frame in frames:
        top = (cells.texts(Column("", each.cells[:1]))[0] for each in frame.columns)
        alike.setdefault((len(frame), *top), []).append(frame)
    pairs = (pair for group in alike.values() for pair in combinations(group, 2))
    if same := next((pair for pair in pairs if not differ(*pair)), None):
        yield WarningKind.OTHER_COPY(
            f"{same[0].title} and {same[1].title} hold the same rows, which now count twice. "
            "Leave one out of `files`."
        )


def _joined(parts: Sequence[Column]) -> Column:
    first = replace(parts[0], written=None)
    shapes = {p.cells.shape[1:] if isinstance(p.cells, np.ndarray) else None for p in parts}
    if len(shapes) > 1 or any(each.class_names != first.class_names for each in parts):
        raise InputError(f"{first.name} holds values of different kinds in the files.")
    if shapes != {None}:
        return replace(first, cells=np.vstack([each.cells for each in parts]))
    if len({each.cells.type for each in parts}) > 1:
        return replace(first, cells=text_array(text for p in parts for text in cells.texts(p)))
    pieces = [piece for each in parts for piece in getattr(each.cells, "chunks", [each.cells])]
    return replace(first, cells=pa.chunked_array(pieces))
