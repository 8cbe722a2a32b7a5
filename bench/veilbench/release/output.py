"""Writes the protected file, and gives the warnings that someone needs before sharing it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import InputError, unknown
from veilbench.core.inputs import Table
from veilbench.core.release import Release
from veilbench.core.spec import FileSpec
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.tables.features import Feature
from veilbench.datasets.tables.groups import person_numbers
from veilbench.datasets.tables.roles import AssignedTable, Roles
from veilbench.io.cells import texts
from veilbench.io.dataframe import Column, Frame
from veilbench.io.output import check_format, write_rows
from veilbench.io.parsing import normalise_name
from veilbench.io.writing import check_output, replacing_together, writing
from veilbench.release.pseudonyms import Grouping
from veilbench.stats.arrays import Ints
from veilbench.stats.rng import Unseeded

if TYPE_CHECKING:
    import pandas as pd

SHUFFLE, KEEP = "shuffle", "keep"


@dataclass(frozen=True)
class ProtectedRows:
    """All that a recipient gets, in the order in which they get it."""

    kept: Sequence[Column]
    released: Table
    # Ranges and sets that stand for the released values, where the format can hold text.
    readable: Sequence[Column] = ()
    # What its pseudonyms stand for, if the first of the kept columns holds any.
    about_pseudonyms: str | None = None

    def to_frame(self) -> "pd.DataFrame":
        """Returns the columns of the written file. The index is new, since no audit saw the old."""
        import pandas as pd

        parts = []
        for column in (*self.kept, *self.readable):
            cells = column.cells
            # Plain values are taken, because a categorical column also lists those of other rows.
            values = list(cells) if isinstance(cells, np.ndarray) else cells.to_pylist()
            # Beside a null, pandas would round whole numbers to floats.
            has_null = any(each is None for each in values) and any(type(v) is int for v in values)
            parts.append(pd.Series(values, name=column.name, dtype=object if has_null else None))
        if not self.readable:
            parts.append(pd.DataFrame(self.released.values, columns=self.released.columns))
        return pd.concat(parts, axis=1)


@dataclass(frozen=True)
class Output:
    """Where the protected file goes, and which rows and further columns it holds."""

    # None where the rows are only returned to a Python caller.
    path: Path | None
    # Columns that are copied as they are.
    kept: Sequence[str] = ()
    # Whether it holds only the rows that were held out of the fit.
    unseen_only: bool = False
    # None keeps the input's order, unless that gives a secret away.
    order: str | None = None
    # Whether a column of random names shows which rows are one person's.
    pseudonyms: bool = False

    @classmethod
    def of(cls, spec: FileSpec) -> "Output":
        """Reads the flags. A file for unseen tasks has pseudonyms, unless it keeps people's ids."""
        path = None if spec.output is None else Path(spec.output)
        output = cls(path, spec.keep, spec.unseen_only, spec.order, bool(spec.pseudonyms))
        if spec.pseudonyms is None and spec.person and spec.unseen_tasks:
            output = replace(output, pseudonyms=output.holds_text and not output.keeps(spec.person))
        return output.shuffled_by_default() if output.pseudonyms else output

    def shuffled_by_default(self) -> "Output":
        return replace(self, order=self.order or SHUFFLE)

    def suited_to(self, defense: Defense) -> "Output":
        """Shuffles by default for a guarantee on bags, which does not cover their order."""
        return self.shuffled_by_default() if defense.per_bag and defense.guarantee() else self

    def keeps(self, column: str) -> bool:
        return normalise_name(column) in map(normalise_name, self.kept)

    def grouping(
        self, frame: Frame, person: str, release: Release, hides_identity: bool
    ) -> Grouping:
        """Groups the rows by person, or into bags of one size where a count would name people."""
        people = person_numbers(frame, person)
        # A kept id or the input's order would show the counts anyway.
        shows_people = frame.find(person) in self.kept_columns(frame) or not self.is_shuffled
        needs_one_size = release.hides_bags or (self.pseudonyms and hides_identity)
        if shows_people or self.unseen_only or not needs_one_size:
            return Grouping(people, people)
        return Grouping.of_one_size(people)

    def check(self, *inputs: str | Path) -> None:
        """Refuses flags that conflict, an unknown format, and a path that is an input."""
        if self.order not in (None, SHUFFLE, KEEP):
            raise unknown("--order", str(self.order), (SHUFFLE, KEEP))
        if self.unseen_only and self.order == KEEP:
            raise InputError(
                "--unseen-only always shuffles, since no ceiling covers the order of the rows. "
                "Leave out --order keep."
            )
        if self.path:
            check_format(self.path, bool(self.kept) or self.pseudonyms)
            check_output(self.path, inputs)

    @property
    def holds_text(self) -> bool:
        """Whether the format can hold names and ranges, which an array cannot."""
        return not (self.path and self.path.suffix.lower() == ".npy")

    @property
    def is_shuffled(self) -> bool:
        return self.unseen_only or self.order == SHUFFLE

    @property
    def needs_harmless_order(self) -> bool:
        return self.order is None and not self.unseen_only

    def refuse_order(self, secrets: Sequence[str]) -> None:
        """Raises if the order of the input's rows gives any of these secrets away."""
        if secrets:
            raise InputError(
                f"The order of the rows gives {', '.join(secrets)} away, and the output would keep "
                "it. Add --order shuffle to write the rows in random order, or --order keep to "
                "write them as they are."
            )

    def in_order(self, rows: Ints) -> Ints:
        """Returns the rows in the order to write. A shuffle is unseeded, so it cannot be undone."""
        return np.asarray(Unseeded().permutation(rows)) if self.is_shuffled else rows

    def kept_columns(self, frame: Frame) -> list[Column]:
        return frame.find_all(self.kept)

    def write(self, rows: ProtectedRows, beside: Mapping[Path, bytes] | None = None) -> None:
        """Writes the file and the files `beside` it, all of them or none."""
        if self.path is None:
            return
        suffix, others = self.path.suffix.lower(), dict(beside or {})
        readable = rows.readable if self.holds_text else ()
        values = Table(rows.released.values[:, :0]) if readable else rows.released
        with writing(self.path), replacing_together([*others, self.path]) as partials:
            for (path, content), partial in zip(others.items(), partials, strict=False):
                with writing(path):
                    partial.write_bytes(content)
            write_rows(partials[-1], suffix, rows.kept, values, readable)


def fitted_row_warnings(defense: Defense, data: Dataset, roles: Roles) -> list[RunWarning]:
    """Returns the limits of a defense's guarantee for the rows that it was fitted on."""
    most_rows = int(np.bincount(data.person).max()) if roles.person else None
    return list(map(WarningKind.LIMITED_GUARANTEE, defense.limits_of_guarantee(most_rows)))


def release_warnings(
    defense: Defense, assigned: AssignedTable, roles: Roles, frame: Frame
) -> Iterator[RunWarning]:
    """Warns of what a newly fitted release writes without protection."""
    has_guarantee = defense.guarantee() is not None
    lists_categories = defense.keeps_columns and not defense.names_privately
    yield from unprotected_warnings(lists_categories, assigned.features, roles.kept, has_guarantee)
    named = *roles.secrets, roles.person, roles.text, roles.recover
    revealing = [frame.find(name) for name in filter(None, named)]
    kept = [frame.find(name) for name in dict.fromkeys(roles.kept)]
    for column in kept:
        if any(column is each for each in revealing):
            yield WarningKind.DISCLOSED(
                f"--keep writes {column.name} as it is, for anyone to read."
            )
    yield from encoding_warnings(kept)


def encoding_warnings(kept: Iterable[Column]) -> Iterator[RunWarning]:
    """Warns of kept columns whose letters may be wrong, because their encoding was guessed."""
    for column in kept:
        if column.guessed_encoding and not all(map(str.isascii, texts(column))):
            yield WarningKind.SUSPECT_COLUMN(
                f"{column.name} was read as {column.guessed_encoding}, which is a guess. If its "
                "accents or letters come out wrong, name the --encoding."
            )


def unprotected_warnings(
    lists_categories: bool, features: Sequence[Feature], kept: Sequence[str], has_guarantee: bool
) -> Iterator[RunWarning]:
    """Warns of category names and kept columns, which are written beside the released values."""
    if lists_categories and any(each.kind == "category" for each in features):
        yield WarningKind.DISCLOSED(
            "The file shows the names of the common categories. No protection covers those names."
        )
    if kept and has_guarantee:
        yield WarningKind.LIMITED_GUARANTEE(
            f"No guarantee covers the kept columns, which are written unchanged: {', '.join(kept)}."
        )


def bag_warnings(
    release: Release, output: Output, grouping: Grouping | None
) -> Iterator[RunWarning]:
    """Warns where a file undoes the guarantee on bags, or where that leaves it without a use."""
    if not (release.hides_bags and grouping):
        return
    shown = [] if output.is_shuffled else ["the order of each person's rows"]
    if grouping.size is None and np.ptp(np.bincount(grouping.bag)):
        shown.append("how many rows each person has")
    if shown:
        yield WarningKind.LIMITED_GUARANTEE(
            f"The file shows {' and '.join(shown)}, which no guarantee covers. To hide both, use "
            "--pseudonyms in place of a kept id, and leave out --order keep."
        )
    elif not output.kept:
        yield WarningKind.NO_UTILITY(
            "Alone, these rows tell no more than their codebook does. They serve a task only "
            "beside its labels or a key to them, which --keep adds and no guarantee covers."
        )


def group_size_warnings(readable: Sequence[Column]) -> Iterator[RunWarning]:
    """Warns that groups of k people were formed on other rows than those that are written."""
    if readable:
        yield WarningKind.LIMITED_GUARANTEE(
            "k holds for the rows that the groups were formed on. Other rows fall into them by "
            "chance, and may be alone there."
        )
