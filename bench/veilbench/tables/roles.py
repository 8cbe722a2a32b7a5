"""From a table, and the role that the user gives each column, to a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Bools, Ints, number_by_appearance
from veilbench.base.cautions import CautionKind
from veilbench.base.errors import InputError
from veilbench.data.dataset import Dataset, Table
from veilbench.data.texts import Texts, cleaned, number_identical
from veilbench.goals.attribute import Attribute
from veilbench.goals.identity import Identity
from veilbench.goals.task import Task
from veilbench.tables import cells, labels
from veilbench.tables.features import Feature, learn_features
from veilbench.tables.frame import Column, Frame
from veilbench.tables.suspicions import is_empty, is_row_index, suspicions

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
class AssignedTable:
    """`dataset` holds the labelled `rows` of the frame, and `table` every row's features."""

    dataset: Dataset
    rows: Ints
    features: tuple[Feature, ...]
    table: Table | None


def assign_roles(frame: Frame, roles: Roles) -> AssignedTable:
    if roles.bins < 0 or roles.bins == 1:
        raise InputError(f"--bins takes 2 or more, or 0 for no bins; not {roles.bins}.")
    person = frame.find(roles.person) if roles.person else None
    secrets, tasks = (_distinct(frame, names) for names in (roles.secrets, roles.tasks))
    for both in (task for task in tasks if task in secrets):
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
    kinds = [Identity if secret is person else Attribute for secret in secrets]
    if person and kinds:
        # A row stays as long as any secret can be scored on it.
        who = np.where(usable, number_by_appearance(np.array(people, object)) + 1, 0)
        scorable = np.any([kind.split_rule.scorable(who) for kind in kinds], axis=0)
        usable = _without(usable, scorable.tolist(), "a person's only row", dropped)
    if not len(rows := np.flatnonzero(usable)):
        raise InputError(f"No row of {frame.title} is left. Dropped: {'; '.join(dropped)}.")

    def numbered(keys: list[str]) -> Ints:
        return number_by_appearance(np.array(keys, object)[rows])

    own = [
        kind.of(each.name, numbered(each.keys)) for kind, each in zip(kinds, found, strict=False)
    ]
    taken = {*secrets, *tasks, person, text, *_distinct(frame, roles.kept)}
    others = [column for column in frame.columns if column not in taken]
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
    looked_at = list(dict.fromkeys([*others, *columns]))
    if own:
        doubts = suspicions(looked_at, columns, own, rows, person is not None)
        warnings += map(CautionKind.SUSPECT_COLUMN, doubts)
    dataset = Dataset(
        frame.title,
        inputs,
        tasks=tuple(Task.of(each.name, numbered(each.keys)) for each in found[len(secrets) :]),
        secrets=tuple(own),
        person=numbered(people) if person else np.arange(len(rows)),
        together=number_identical(inputs.values) if isinstance(inputs, Texts) else None,
        notes=(_used(text, features), *notes, *(note for each in found for note in each.notes)),
        dropped=dropped,
        warnings=(*frame.warnings, *warnings),
    )
    return AssignedTable(dataset, rows, features, table)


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
    return list(dict.fromkeys(map(frame.find, names)))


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
