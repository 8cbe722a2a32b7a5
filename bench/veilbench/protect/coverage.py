"""A saved release's own ceilings, and whether they cover a file."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Ints, to_float32
from veilbench.base.errors import InputError
from veilbench.base.spelling import count
from veilbench.data.dataset import Table
from veilbench.goals.kinds import kind_of
from veilbench.protect.precision import Precision
from veilbench.records.record import Record
from veilbench.tables import cells
from veilbench.tables.frame import Frame

# As shares: of a file's rows that may repeat by luck, and of the people that it must have.
MOST_REPEATS, LEAST_SAME = 0.01, 0.9


def _hashes(things: Iterable[bytes]) -> Ints:
    digests = (hashlib.blake2b(each, digest_size=8).digest() for each in things)
    return np.frombuffer(b"".join(digests), np.int64)


def row_hashes(table: Table) -> Ints:
    """In single precision, so that a row is known again after most changes of file format."""
    rounded = np.where(np.isnan(table.values), np.inf, to_float32(table.values) + 0)
    return _hashes(row.tobytes() for row in rounded)


def person_hashes(frame: Frame, column: str) -> Ints:
    return _hashes(each.encode(errors="replace") for each in cells.ids(frame.find(column)))


@dataclass(frozen=True)
class SavedProof:
    # The audit of the rows kept out of the fit, as JSON, and the columns kept beside them.
    audit: str
    kept: tuple[str, ...]
    # Hashes.
    fitted_rows: Ints
    unlabelled_rows: Ints
    person: str | None
    fitted_people: Ints
    unseen_people: Ints
    # The share of the rows kept out that happen to equal a fitted one.
    twins: float
    # Of the fitted rows. Releases of format 2 lack it.
    precision: Precision | None = None

    @property
    def record(self) -> Record:
        return Record.model_validate_json(self.audit)

    def gaps(self, frame: Frame, table: Table, kept: Sequence[str]) -> Iterator[str]:
        """Why the ceilings do not cover this file."""
        if further := [name for name in kept if name not in self.kept]:
            yield f"The ceilings were measured without the kept {', '.join(further)}."
        rows = row_hashes(table)
        if seen := int(np.isin(rows, self.fitted_rows).sum()):
            text = f"It has {count(seen, 'row')} equal to one that the release was fitted on."
            if seen <= 2 * self.twins * len(table):
                text += (
                    f" So were {self.twins:.1%} of the rows kept out, by coincidence; only you can "
                    "tell whether these are other people's."
                )
            yield text
        if self.precision is None:
            yield "The release is too old to tell new rows from fitted ones that were rounded."
        elif self.precision.differs(table.values):
            yield (
                "Its numbers are not written to the precision of the fitted rows, so it may hold "
                "fitted rows that were rounded."
            )
        if unscored := int(np.isin(rows, self.unlabelled_rows).sum()):
            yield f"It has {count(unscored, 'row')} that the audit left out for lack of a label."
        by_luck = 2 * self.twins * max(len(rows) / len(self.fitted_rows), 1) + MOST_REPEATS
        if (repeats := len(rows) - len(np.unique(rows))) > by_luck * len(rows):
            yield f"It repeats {count(repeats, 'row')}, whose noise can be averaged away."
        if (people := self._people(frame)) is not None:
            yield from self._of_people(people)

    def checks(self, frame: Frame) -> str:
        """How far `gaps` can be trusted."""
        text = "Fitted rows were looked for by their values, and by the precision of the numbers."
        if self.person and self._people(frame) is None:
            text += f" Its people could not be checked, since it has no column {self.person}."
        if len(self.unlabelled_rows):
            text += " Rows without a label were not audited, and rows like them are not covered."
        return text

    def _people(self, frame: Frame) -> Ints | None:
        with suppress(InputError):
            return np.unique(person_hashes(frame, self.person)) if self.person else None
        return None

    def _of_people(self, people: Ints) -> Iterator[str]:
        leaks = self.record.leakage.values()
        by_person = {kind_of(leak).split_rule.keeps_people_whole for leak in leaks}
        if True in by_person and (met := int(np.isin(people, self.fitted_people).sum())):
            yield f"The release was fitted on {met:,} of its people, going by {self.person}."
        same = int(np.isin(people, self.unseen_people).sum())
        if False in by_person and same < max(len(people), LEAST_SAME * len(self.unseen_people)):
            yield (
                f"The ceiling on {self.person} is for telling {len(self.unseen_people):,} people "
                f"apart. This file has {same:,} of them, and {len(people) - same:,} others."
            )
