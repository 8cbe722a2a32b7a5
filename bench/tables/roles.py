"""From a table, and the role that the user gives each column, to a dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from veilbench.bench.arrays import Bools, Ints
from veilbench.bench.data.dataset import Dataset, Labels, Table, number_by_appearance
from veilbench.bench.data.texts import Texts, cleaned, number_identical
from veilbench.bench.errors import InputError
from veilbench.bench.tables import cells, labels
from veilbench.bench.tables.features import Feature, learn_features
from veilbench.bench.tables.frame import Column, Frame
from veilbench.bench.tables.suspicions import is_empty, is_row_index, suspicions

MOST_LISTED = 12


@dataclass(frozen=True)
class Roles:
    secrets: Sequence[str] = ()
    tasks: Sequence[str] = ()
    person: str | None = None
    features: Sequence[str] | None = None
    text: str | None = None
    # Written beside a release, so not features unless named.
    kept: Sequence[str] = ()
    bins: int = labels.BINS
    unbinned: Sequence[str] = ()
    least_class_rows: int = labels.LEAST_CLASS_ROWS

    @property
    def named(self) -> list[str]:
        given = (self.person, self.text, *(self.features or ()), *self.kept)
        return [*self.secrets, *self.tasks, *filter(None, given)]


@dataclass(frozen=True)
class Cast:
    """`dataset` holds the labelled `rows` of the frame, and `table` every row's features."""

    dataset: Dataset
    rows: Ints
    features: tuple[Feature, ...]
    table: Table | None


def cast(frame: Frame, roles: Roles) -> Cast:
    if roles.bins < 0 or roles.bins == 1:
        raise InputError(f"--bins takes 2 or more, or 0 for no bins; not {roles.bins}.")
    person = frame.find(roles.person) if roles.person else None
    secrets, tasks = (_distinct(frame, names) for names in (roles.secrets, roles.tasks))
    for both in (task for task in tasks if any(task is secret for secret in secrets)):
        raise InputError(f"{both.name} cannot be both a task and a secret.")
    found = [_classes(frame, each, roles, each is person) for each in (*secrets, *tasks)]
    people = cells.ids(person) if person else []
    needed = {each.name: each.keys for each in found} | ({person.name: people} if person else {})
    text = frame.find(roles.text) if roles.text else None
    texts = [cleaned(cell) for cell in cells.texts(text)] if text else []
    if text:
        needed[text.name] = ["" if cells.is_missing(each) else each for each in texts]
    usable, dropped = np.ones(len(frame), bool), dict[str, int]()
    for name, keys in needed.items():
        usable = _without(usable, list(map(bool, keys)), f"no usable {name}", dropped)
    if any(secret is person for secret in secrets):
        counts = Counter(np.array(people, object)[usable])
        usable = _without(usable, [counts[p] > 1 for p in people], "a person's only row", dropped)
    if not len(rows := np.flatnonzero(usable)):
        raise InputError(f"No row of {frame.title} is left. Dropped: {'; '.join(dropped)}.")

    def numbered(keys: list[str]) -> Ints:
        return number_by_appearance(np.array(keys, object)[rows])

    made = []
    for column, each in zip((*secrets, *tasks), found, strict=True):
        codes = numbered(each.keys)
        kind: Literal["identity", "class"] = "identity" if column is person else "class"
        made.append(Labels(each.name, codes, int(codes.max()) + 1, kind))
    taken = [*secrets, *tasks, *filter(None, (person, text)), *_distinct(frame, roles.kept)]
    others = [column for column in frame.columns if not any(column is t for t in taken)]
    columns, notes = _feature_columns(frame, roles, others)
    features, table, warnings = learn_features(frame, columns) if columns else ((), None, [])
    inputs: Table | Texts
    if text:
        beside = table.values[rows] if table else None
        inputs = Texts(tuple(texts[row] for row in rows), beside)
    elif table:
        inputs = table if len(rows) == len(frame) else table.take(rows)
    else:
        raise InputError(
            f"{frame.title} has no column left to use as a feature. For text, add --text COLUMN."
        )
    own = made[: len(secrets)]
    looked_at = _distinct_columns([*others, *columns])
    warnings += suspicions(looked_at, columns, own, rows, person is not None) if own else ()
    dataset = Dataset(
        frame.title,
        inputs,
        tasks=tuple(made[len(secrets) :]),
        secrets=tuple(own),
        person=numbered(people) if person else np.arange(len(rows)),
        together=number_identical(inputs.values) if isinstance(inputs, Texts) else None,
        notes=(_used(text, features), *notes, *(note for each in found for note in each.notes)),
        dropped=dropped,
        warnings=(*frame.warnings, *warnings),
    )
    return Cast(dataset, rows, features, table)


def _classes(frame: Frame, column: Column, roles: Roles, is_person: bool) -> labels.Classes:
    if is_person:
        return labels.Classes(column.name, cells.ids(column))
    bins = 0 if column.name in roles.unbinned else roles.bins
    return labels.classes(frame, column, bins, roles.least_class_rows)


def _without(usable: Bools, passes: list[bool], reason: str, dropped: dict[str, int]) -> Bools:
    if lost := int(np.sum(usable & ~np.array(passes))):
        dropped[reason] = lost
    return np.asarray(usable & np.array(passes))


def _distinct(frame: Frame, names: Sequence[str]) -> list[Column]:
    return _distinct_columns([frame.find(name) for name in names])


def _distinct_columns(columns: list[Column]) -> list[Column]:
    return list({id(column): column for column in columns}.values())


def _feature_columns(
    frame: Frame, roles: Roles, others: list[Column]
) -> tuple[list[Column], list[str]]:
    if roles.features is not None or roles.text:
        return _distinct(frame, roles.features or ()), []
    kept, notes = [], []
    for column in others:
        if is_row_index(column, first=column is frame.columns[0]):
            notes.append(f"Column {column.name} is a saved row index, and is left out.")
        elif not is_empty(column):
            kept.append(column)
    return kept, notes


def _used(text: Column | None, features: Sequence[Feature]) -> str:
    kinds = {"number": "", "vector": " ({} values)", "category": " (categories)"}
    names = [f"{text.name} (text)"] if text else []
    names += [each.column + kinds[each.kind].format(each.width) for each in features]
    if len(names) > MOST_LISTED:
        names[MOST_LISTED - 3 : -2] = [f"and {len(names) - MOST_LISTED + 1:,} more up to"]
    return f"Columns used: {', '.join(names).replace('up to,', 'up to')}."
