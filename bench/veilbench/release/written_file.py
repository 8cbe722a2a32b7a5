"""The protected file, as the attackers who get it see it."""

from dataclasses import replace

import numpy as np

from veilbench.core.inputs import Table
from veilbench.core.record import SideChannelKind
from veilbench.core.warnings import WarningKind
from veilbench.io.order import secrets_in_order
from veilbench.io.raw_cells import exact_cells
from veilbench.io.roles import AssignedTable, Roles
from veilbench.io.shared_file import SharedFile, encode_as_written, side_columns
from veilbench.release.singling_out import WrittenRows

ATTACKED_APART = (SideChannelKind.PERSON_ID, SideChannelKind.ROW_INDEX)


def as_written(
    written: WrittenRows, assigned: AssignedTable, roles: Roles, has_order: bool
) -> SharedFile:
    """Kept columns join the released values. A kept id or row index is attacked on its own."""
    frame, data, values = written.frame, assigned.dataset, written.released.values
    kept, secret = frame.find_all(written.kept), frame.find_all(roles.secrets)
    groups = side_columns(frame, roles, [each for each in kept if each not in secret])
    apart = {kind: own for kind, own in groups.items() if kind in ATTACKED_APART}
    encoded = {kind: encode_as_written(frame, own, assigned, kind) for kind, own in apart.items()}
    warnings = [each for each in data.warnings if each.kind == WarningKind.UNSURE_MATCH]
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
