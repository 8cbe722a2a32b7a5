"""`protect --prove`: rows that are kept out of the fit, to give the release its own ceilings."""

from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Ints
from veilbench.base.errors import InputError
from veilbench.data.dataset import Dataset, Table
from veilbench.data.splits import by_split_rule, check_scorable, make_splits
from veilbench.protect.coverage import SavedProof, person_hashes, row_hashes
from veilbench.protect.precision import Precision
from veilbench.records.record import Record
from veilbench.tables.frame import Frame
from veilbench.tables.roles import AssignedTable, Roles


@dataclass(frozen=True)
class KeptOut:
    """Rows of the dataset, in their order: three fifths for the fit, and the rest."""

    fitted: Ints
    unseen: Ints

    @classmethod
    def of(cls, data: Dataset, seed: int) -> "KeptOut":
        """By the secrets' split rule, so a person stays whole unless the only secret is who."""
        fitted = np.sort(make_splits(data, seed)[0].defense)
        unseen = np.setdiff1d(np.arange(len(data)), fitted)
        try:
            for part in by_split_rule(data.narrowed(unseen)):
                check_scorable(part)
        except InputError as error:
            raise InputError(
                f"--prove keeps {len(unseen):,} rows out of the fit, and they cannot be audited. "
                f"{error}"
            ) from None
        return cls(fitted, unseen)

    def saved(
        self, audit: Record, frame: Frame, assigned: AssignedTable, table: Table, roles: Roles
    ) -> SavedProof:
        fitted, unseen, rows = (
            assigned.rows[self.fitted],
            assigned.rows[self.unseen],
            row_hashes(table),
        )
        people = person_hashes(frame, roles.person) if roles.person else np.zeros_like(rows)
        return SavedProof(
            audit=audit.model_dump_json(),
            kept=tuple(frame.find(name).name for name in roles.kept),
            fitted_rows=np.unique(rows[fitted]),
            unlabelled_rows=np.setdiff1d(rows, rows[assigned.rows]),
            person=roles.person and frame.find(roles.person).name,
            fitted_people=np.unique(people[fitted]),
            unseen_people=np.unique(people[unseen]),
            twins=float(np.isin(rows[unseen], rows[fitted]).mean()),
            precision=Precision.of(table.values[fitted]),
        )
