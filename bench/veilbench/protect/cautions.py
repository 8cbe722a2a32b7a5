"""What someone should know before sharing a protected file."""

from collections.abc import Iterator

import numpy as np

from veilbench.base.cautions import Caution, CautionKind
from veilbench.plugins.defense import Defense
from veilbench.tables.frame import Frame
from veilbench.tables.roles import AssignedTable, Roles


def release_cautions(
    defense: Defense, assigned: AssignedTable, roles: Roles, frame: Frame
) -> Iterator[Caution]:
    data = assigned.dataset
    most_rows = int(np.bincount(data.person).max()) if roles.person else None
    yield from map(CautionKind.LIMITED_GUARANTEE, defense.limits_of_guarantee(most_rows))
    if defense.keeps_columns and any(each.kind == "category" for each in assigned.features):
        yield CautionKind.DISCLOSED(
            "The names of the written columns list the common categories, with no protection."
        )
    revealing = [frame.find(name) for name in filter(None, (*roles.secrets, roles.person))]
    for column in map(frame.find, dict.fromkeys(roles.kept)):
        if any(column is each for each in revealing):
            yield CautionKind.DISCLOSED(
                f"--keep writes {column.name} as it is, for anyone to read."
            )
    for secret in data.secrets:
        shares = np.bincount(secret.values) / len(data)
        if np.mean(np.diff(secret.values) != 0) < (1 - np.sum(shares**2)) / 2:
            yield CautionKind.DISCLOSED(
                f"The rows are grouped by {secret.name}, and the output keeps their order. Shuffle "
                "it before you share it."
            )
