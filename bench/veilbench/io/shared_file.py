"""All that the recipient of a file gets: its features, and the side channels beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.record import SideChannelKind
from veilbench.core.warnings import WarningKind
from veilbench.io.frame import Column, Frame
from veilbench.io.input_checks import is_row_index
from veilbench.io.order import secrets_in_order
from veilbench.io.raw_cells import Labelled, exact_cells
from veilbench.io.roles import AssignedTable, Roles
from veilbench.io.shared import Shared, shared_columns
from veilbench.stats.arrays import Ints


@dataclass(frozen=True)
class SharedFile:
    # The rows that can be scored, and every row. The inputs of both are the features.
    dataset: Dataset
    every_row: Dataset
    # The encoded columns of each side channel, for every row.
    beside: Mapping[SideChannelKind, Table] = field(default_factory=dict)
    # As in `AssignedTable`.
    rare: Mapping[str, Ints] = field(default_factory=dict)
    # The secrets that the order of the rows tells of, if the recipient gets that order.
    told_by_order: Sequence[str] = ()
    not_examined: Sequence[str] = ()

    def narrowed(self, scored: Ints, rows: Ints) -> "SharedFile":
        """A file of only the dataset's `scored` rows, which are these `rows` of the whole."""
        return replace(
            self,
            dataset=replace(self.dataset.narrowed(scored), dropped={}),
            every_row=self.every_row.narrowed(rows),
            beside={kind: table.take(rows) for kind, table in self.beside.items()},
            rare={name: classes[rows] for name, classes in self.rare.items()},
        )


def as_audited(frame: Frame, roles: Roles, assigned: AssignedTable, has_order: bool) -> SharedFile:
    """A table that is shared as it is. With --features, only those columns are shared."""
    secret = frame.find_all([*roles.secrets, *filter(None, [roles.recover])])
    examined = {*secret, *assigned.columns}
    rest = [each for each in frame.columns if not (each.from_labels or each in examined)]
    data, told = assigned.dataset, secrets_in_order(assigned) if has_order else []
    if not data.secrets:
        return SharedFile(data, assigned.every_row)
    not_examined = [] if roles.features is None else [each.name for each in rest]
    groups = side_columns(frame, roles, [] if not_examined else rest)
    encoded = {kind: encode_as_written(frame, own, assigned, kind) for kind, own in groups.items()}
    # An id is no less examined for being made of rare codes.
    warnings = [
        each
        for kind, shared in encoded.items()
        for each in shared.warnings
        if kind == SideChannelKind.OTHER_COLUMNS or each.kind == WarningKind.TELLING_SPELLING
    ]
    warnings += [
        WarningKind.DISCLOSED(
            f"The order of the rows tells of {name}. Shuffle them before you share them."
        )
        for name in told
    ]
    covered = [*assigned.columns, *groups.get(SideChannelKind.TASK_COLUMNS, ())]
    data = replace(
        data,
        cells=exact_cells(covered, len(frame))[assigned.rows],
        warnings=(*data.warnings, *warnings),
    )
    data, every_row = (
        replace(each, shows_sizes=True, shows_order=has_order)
        for each in (data, assigned.every_row)
    )
    beside = {kind: shared.seen for kind, shared in encoded.items() if shared.seen}
    return SharedFile(data, every_row, beside, assigned.rare, told, not_examined)


def side_columns(
    frame: Frame, roles: Roles, columns: Sequence[Column]
) -> dict[SideChannelKind, list[Column]]:
    """Sorts columns that are not features by the side channel that each belongs to."""
    tasks, groups = frame.find_all(roles.tasks), dict[SideChannelKind, list[Column]]()
    for column in columns:
        if roles.person and column is frame.find(roles.person):
            kind = SideChannelKind.PERSON_ID
        elif column in tasks:
            kind = SideChannelKind.TASK_COLUMNS
        elif is_row_index(column):
            kind = SideChannelKind.ROW_INDEX
        else:
            kind = SideChannelKind.OTHER_COLUMNS
        groups.setdefault(kind, []).append(column)
    return groups


def encode_as_written(
    frame: Frame, columns: list[Column], assigned: AssignedTable, kind: SideChannelKind
) -> Shared:
    """Encodes columns for attackers, with all that their spelling shows."""
    if kind != SideChannelKind.PERSON_ID:
        labelled = Labelled(assigned.dataset.labelled.secrets, assigned.rows)
        return shared_columns(frame, [], columns, None, labelled, "audit")
    # With one row for each person no id is common, so each is described by its digits and letters.
    person = assigned.every_row.person
    firsts = np.unique(person, return_index=True)[1]
    ids, unlabelled = columns[0].take(firsts), Labelled((), firsts)
    try:
        shared = shared_columns(Frame(frame.title, [ids]), [], [ids], None, unlabelled, "audit")
    except InputError:
        # Ids such as 1,234 are ambiguous as numbers, but not as codes.
        ids = replace(ids, coded=True)
        shared = shared_columns(Frame(frame.title, [ids]), [], [ids], None, unlabelled, "audit")
    return shared._replace(seen=shared.seen and shared.seen.take(person))
