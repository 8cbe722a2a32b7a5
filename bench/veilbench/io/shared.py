"""Which columns of a table count as shared, and the matrix that attackers get of them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from veilbench.core.inputs import Table
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io.features import Feature, learn_features
from veilbench.io.frame import Column, Frame
from veilbench.io.input_checks import is_empty, is_row_index
from veilbench.io.raw_cells import Extra, Labelled, beyond_tidying, spacing, telling_spellings
from veilbench.stats.arrays import Ints

MOST_LISTED = 12

# What a table is read for: to be a benchmark's dataset, to be audited as it is, or to be protected.
Purpose = Literal["benchmark", "audit", "release"]


class Shared(NamedTuple):
    columns: list[Column]
    features: tuple[Feature, ...]
    table: Table | None
    # The table, and beside it what tidying erased.
    seen: Table | None
    # Columns that hold nothing but gaps. An audit still reads how those are spelled.
    empty: list[Column]
    notes: list[str]
    warnings: list[RunWarning]


def shared_columns(
    frame: Frame,
    others: list[Column],
    named: list[Column] | None,
    text: Column | None,
    labelled: Labelled,
    purpose: Purpose,
    person: Ints | None = None,
) -> Shared:
    """Encodes the `named` columns, or else the `others`, which have no role."""
    columns, empty, notes = named or [], list[Column](), list[str]()
    if named is None:
        columns, empty, notes = _by_default(others, purpose)
    holders = person if purpose == "release" else None
    features, table, warnings = (
        learn_features(frame, columns, holders) if columns else ((), None, [])
    )
    extras = []
    if purpose == "audit":
        every = dict(zip(columns, features, strict=True)) | dict.fromkeys(empty)
        extras = beyond_tidying(frame, every, table) + (spacing(text) if text else [])
        warnings += telling_spellings(extras, labelled)
    warnings += [
        WarningKind.SUSPECT_COLUMN(
            f"{column.name} of --labels has no role, so it counts as a feature. If it is not "
            "shared, name the --features."
        )
        for column in columns
        if column.from_labels and named is None
    ]
    notes.insert(0, _used(text, features, extras))
    return Shared(columns, features, table, _with_extras(table, extras), empty, notes, warnings)


def _by_default(
    others: list[Column], purpose: Purpose
) -> tuple[list[Column], list[Column], list[str]]:
    """The features, the columns that hold nothing but gaps, and notes."""
    kept, empty, notes = list[Column](), list[Column](), list[str]()
    for column in others:
        if is_row_index(column):
            notes.append(f"Column {column.name} is a saved row index, and is not a feature.")
        elif column.from_labels and purpose == "release":
            notes.append(f"{column.name} of --labels is not released.")
        else:
            (empty if is_empty(column) else kept).append(column)
    return kept, [column for column in empty if not column.from_labels], notes


def _with_extras(table: Table | None, extras: Sequence[Extra]) -> Table | None:
    if not extras:
        return table
    blocks = [*([table.values] if table else []), *(each.values for each in extras)]
    names = [f"{e.column} ({e.what} {at})" for e in extras for at in range(e.values.shape[1])]
    sources = [each.column for each in extras for _ in range(each.values.shape[1])]
    if table:
        names, sources = [*table.columns, *names], [*table.sources, *sources]
    return Table(np.hstack(blocks, dtype=np.float64), tuple(names), tuple(sources))


def _used(text: Column | None, features: Sequence[Feature], extras: Sequence[Extra]) -> str:
    kinds = {"number": "", "vector": " ({} values)", "category": " (categories)"}
    names = [f"{text.name} (text)"] if text else []
    names += [each.column + kinds[each.kind].format(each.width) for each in features]
    names += [f"{each.column} ({each.what})" for each in extras]
    if len(names) > MOST_LISTED:
        names[MOST_LISTED - 3 : -2] = [f"and {len(names) - MOST_LISTED + 1:,} more up to"]
    return f"Columns used: {', '.join(names).replace('up to,', 'up to')}."
