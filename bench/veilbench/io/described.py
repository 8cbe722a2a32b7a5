"""From a table and its description to a dataset, by the roles that an audit uses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.errors import InputError
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io.conditions import blanked, made_label, slips, tested
from veilbench.io.description import Description
from veilbench.io.frame import Column, Frame
from veilbench.io.parsing import folded
from veilbench.io.roles import AssignedTable, Roles, assign_roles


def assign_described(frame: Frame, description: Description) -> AssignedTable:
    warnings = _other_copy(frame, description.rows)
    frame = _tidied(frame, description)
    for name, condition in description.where.items():
        warnings += slips([frame.find(name)], condition)
    for label in description.labels.values():
        warnings += slips(list(map(frame.find, label.column)), label)
    frame, dropped = _chosen_rows(frame, description)
    frame, roles, notes = _with_labels(frame, description)
    assigned = assign_roles(frame, roles)
    dataset = replace(
        assigned.dataset,
        notes=(*assigned.dataset.notes, *notes),
        dropped=dict(Counter(dropped) + Counter(assigned.dataset.dropped)),
        warnings=(*warnings, *assigned.dataset.warnings),
    )
    return replace(assigned, dataset=dataset)


def _other_copy(frame: Frame, rows: int | None) -> list[RunWarning]:
    if rows in (None, len(frame)):
        return []
    text = f"This is not the table that is described ({len(frame):,} rows here, {rows:,} there)."
    return [WarningKind.OTHER_COPY(f"{text} Its scores will differ.")]


def _tidied(frame: Frame, description: Description) -> Frame:
    everywhere = description.missing.get("", [])
    coded = set(map(frame.find, description.categories))
    marks = {frame.find(name): own for name, own in description.missing.items() if name}
    columns = [
        replace(blanked(each, [*everywhere, *marks.get(each, ())]), coded=each in coded)
        for each in frame.columns
    ]
    if description.person:
        at = frame.columns.index(frame.find(description.person))
        columns[at] = _whole_ids(columns[at])
    return replace(frame, columns=columns)


def _whole_ids(column: Column) -> Column:
    """One gap in a file makes pandas write 17 as 17.0, who is still the 17 of the other files."""
    kind = getattr(column.cells, "type", None)
    if kind not in (pa.string(), pa.large_string()):
        return column
    return replace(column, cells=pc.replace_substring_regex(column.cells, r"^(\d+)\.0$", r"\1"))


def _chosen_rows(frame: Frame, description: Description) -> tuple[Frame, dict[str, int]]:
    """And how many were dropped for each reason."""
    kept, dropped = np.ones(len(frame), bool), dict[str, int]()
    for name, condition in description.where.items():
        met, known = tested(frame, frame.find(name), condition)
        failing = f"outside the filter on {name} ({condition.wording})"
        reasons = {f"no usable {name}": known, failing: met}
        for reason, passing in reasons.items():
            if lost := int(np.sum(kept & ~passing)):
                dropped[reason] = lost
            kept &= passing
    if not kept.any():
        raise InputError(f"No row of {frame.title} is left. Dropped: {'; '.join(dropped)}.")
    return frame if kept.all() else frame.take(np.flatnonzero(kept)), dropped


def _with_labels(frame: Frame, description: Description) -> tuple[Frame, Roles, list[str]]:
    """The labels take the place of the columns that they are made from."""
    person, text = (frame.find(n) if n else None for n in (description.person, description.text))
    rules = description.labels
    sources = {frame.find(each): name for name, rule in rules.items() for each in rule.column}
    features = list(map(frame.find, description.features or ()))
    for column in filter(None, [*features, text]):
        if column in sources or column is person:
            role = f"makes the label {sources[column]}" if column in sources else "names the person"
            raise InputError(f"{column.name} {role}, so it cannot be a feature.")
    left_out = set(map(frame.find, description.drop))
    if features or text:
        left_out = set(frame.columns) - {*features, text}
    made, notes = dict[str, Column](), list[str]()
    for name, rule in rules.items():
        made[name], own = made_label(frame, name, rule)
        notes += own
    as_they_stand = {n: frame.find(r.column[0]) for n, r in rules.items() if r.is_plain}
    _check_distinct(as_they_stand, list(description.tasks), person)
    rest = [each for each in frame.columns if each not in sources and each is not person]
    label_names = set(map(folded, made))
    for column in rest:
        if folded(column.name) in label_names and column not in left_out:
            raise InputError(f"{column.name} names a label and a feature. Rename the label.")
    rest = [each for each in rest if folded(each.name) not in label_names]
    # As a secret, the person's column goes by that secret's name.
    who = next((name for name, column in as_they_stand.items() if column is person), None)
    if person and not who:
        who = person.name + " (the person)" * (folded(person.name) in label_names)
        made[who] = replace(person, name=who)
    roles = Roles(
        list(description.secrets),
        list(description.tasks),
        who,
        [each.name for each in features] or None,
        text.name if text else None,
        bins=description.bins,
        unbinned=[name for name, column in made.items() if column.coded],
        unshared=[each.name for each in rest if each in left_out],
    )
    return replace(frame, columns=[*made.values(), *rest]), roles, notes


def _check_distinct(labels: dict[str, Column], tasks: Sequence[str], person: Column | None) -> None:
    first: dict[Column, str] = {}
    for name, column in labels.items():
        if column is person and name in tasks:
            raise InputError(f"{column.name} names the person, so it cannot be a task.")
        if first.setdefault(column, name) != name:
            raise InputError(f"{first[column]} and {name} are both the column {column.name}.")
