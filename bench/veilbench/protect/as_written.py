"""The protected file, as the attackers who get it see it."""

from dataclasses import replace

import numpy as np

from veilbench.base.cautions import CautionKind
from veilbench.data.dataset import Table
from veilbench.plugins.defense import proved_epsilon
from veilbench.plugins.independence import may_mix_rows
from veilbench.protect.exposing import Written
from veilbench.protect.protection import Protection
from veilbench.protocol.cell import Origin
from veilbench.records.record import NoCeiling, SideChannelKind
from veilbench.tables.as_written import exact_cells
from veilbench.tables.order import secrets_in_order
from veilbench.tables.roles import AssignedTable, Roles
from veilbench.tables.shared_file import SharedFile, encode_as_written, side_columns

ATTACKED_APART = (SideChannelKind.PERSON_ID, SideChannelKind.ROW_INDEX)


def origin_of(protection: Protection, table: Table, has_kept: bool) -> Origin:
    """Of the rows that were kept out. No ε covers a kept column."""
    vectors = protection.encode(table) if protection.encode else table.values
    mixes = may_mix_rows(protection.release, vectors)
    epsilon = None if has_kept else proved_epsilon(protection.release)
    return Origin(epsilon, NoCeiling.MIXES_ROWS if mixes else None)


def as_written(
    written: Written, assigned: AssignedTable, roles: Roles, has_order: bool
) -> SharedFile:
    """Kept columns join the released values. A kept id or row index is attacked on its own."""
    frame, data, values = written.frame, assigned.dataset, written.released.values
    kept, secret = frame.find_all(written.kept), frame.find_all(roles.secrets)
    groups = side_columns(frame, roles, [each for each in kept if each not in secret])
    apart = {kind: own for kind, own in groups.items() if kind in ATTACKED_APART}
    encoded = {kind: encode_as_written(frame, own, assigned, kind) for kind, own in apart.items()}
    warnings = [each for each in data.warnings if each.kind == CautionKind.UNSURE_MATCH]
    if joined := [each for each in kept if not any(each in own for own in apart.values())]:
        shared = encode_as_written(frame, joined, assigned, SideChannelKind.OTHER_COLUMNS)
        values = np.hstack([values, shared.seen.values]) if shared.seen else values
        warnings += shared.warnings
    data = replace(
        data,
        inputs=Table(values[assigned.rows]),
        cells=exact_cells([*kept, *written.readable], len(frame))[assigned.rows],
        notes=tuple(f"The attackers also see the kept column {each.name}." for each in kept),
        warnings=tuple(warnings),
        shows_sizes=True,
        shows_order=has_order,
    )
    return SharedFile(
        data,
        replace(assigned.every_row, inputs=Table(values), shows_sizes=True, shows_order=has_order),
        {kind: shared.seen for kind, shared in encoded.items() if shared.seen},
        assigned.rare,
        secrets_in_order(assigned) if has_order else (),
    )
