from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.record import Record
from veilbench.io.frame import Column, Frame, text_array
from veilbench.io.groups import Grouped
from veilbench.io.output import SUFFIXES, write_rows
from veilbench.io.writing import replacing, writing
from veilbench.stats.arrays import Floats, Ints

SENSITIVE_NOTICE = (
    "This file is itself sensitive: it shows who is easiest to expose. Do not share it."
)


def check_risks(path: Path) -> None:
    """Refuses a path for `--risks` whose format cannot hold text."""
    suffixes = [each for each in SUFFIXES if each != ".npy"]
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The name of --risks must end in {', '.join(suffixes)}.")


@dataclass(frozen=True)
class Risks:
    """The risk of every row of a file, by secret. A row that no test fold held has NaN."""

    frame: Frame
    person: str | None
    by_secret: dict[str, Floats]
    group_size: Ints | None

    @classmethod
    def of(
        cls,
        record: Record,
        dataset: Dataset,
        rows: Ints,
        frame: Frame,
        person: str | None,
        grouped: Grouped | None,
    ) -> "Risks":
        """Collects the risks from an audit of `dataset`, which holds these `rows` of the frame."""
        by_secret = {}
        for secret in dataset.labelled.secrets:
            found = record.leakage[secret.name].row_risks
            scored = rows[secret.split_rule.scorable(dataset.person)]
            by_secret[secret.name] = np.full(len(frame), np.nan)
            by_secret[secret.name][scored[found.rows]] = found.risks
        return cls(frame, person, by_secret, grouped.sizes if grouped else None)

    @property
    def highest(self) -> Floats:
        """Each row's highest risk or, with no secret, its chance of being picked from its group."""
        if self.by_secret or self.group_size is None:
            return np.asarray(np.fmax.reduce(list(self.by_secret.values())))
        return 1 / self.group_size

    def write(self, path: Path) -> str:
        """Writes the rows with the highest risk first, and returns a notice for the user."""
        values = {"risk": self.highest} | {f"risk of {k}": v for k, v in self.by_secret.items()}
        if self.group_size is not None:
            values["group size"] = self.group_size.astype(float)
        order = np.argsort(-self.highest, kind="stable")
        table = Table(np.column_stack(list(values.values()))[order].round(4), tuple(values))
        names = [Column.of("row", order + 1)]
        if self.person:
            names.append(Column("person", self.frame.find(self.person).take(order).cells))
        note = Column("note", text_array([SENSITIVE_NOTICE, *[""] * (len(order) - 1)]))
        with writing(path), replacing(path) as partial:
            partial.chmod(0o600)
            write_rows(partial, path.suffix.lower(), names, table, after=[note])
        # It stays private even where it replaces a file that others could read.
        path.chmod(path.stat().st_mode & 0o600)
        notice = f"Wrote each row's risk to {path}. {SENSITIVE_NOTICE}"
        if untested := int(np.isnan(self.highest).sum()):
            notice += f" {untested:,} rows were not tested, and have no risk given."
        return notice
