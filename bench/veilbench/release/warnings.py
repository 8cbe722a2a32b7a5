"""What someone should know before sharing a protected file."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io.cells import texts
from veilbench.io.features import Feature
from veilbench.io.frame import Column, Frame
from veilbench.io.roles import AssignedTable, Roles


def limits_on_fitted_rows(defense: Defense, data: Dataset, roles: Roles) -> list[RunWarning]:
    most_rows = int(np.bincount(data.person).max()) if roles.person else None
    return list(map(WarningKind.LIMITED_GUARANTEE, defense.limits_of_guarantee(most_rows)))


def release_warnings(
    defense: Defense, assigned: AssignedTable, roles: Roles, frame: Frame
) -> Iterator[RunWarning]:
    proved = defense.guarantee() is not None
    lists_categories = defense.keeps_columns and not defense.names_privately
    yield from uncovered(lists_categories, assigned.features, roles.kept, proved)
    named = *roles.secrets, roles.person, roles.text, roles.recover
    revealing = [frame.find(name) for name in filter(None, named)]
    for column in map(frame.find, dict.fromkeys(roles.kept)):
        if any(column is each for each in revealing):
            yield WarningKind.DISCLOSED(
                f"--keep writes {column.name} as it is, for anyone to read."
            )
    yield from garbled(map(frame.find, dict.fromkeys(roles.kept)))


def garbled(kept: Iterable[Column]) -> Iterator[RunWarning]:
    for column in kept:
        every = texts(column) if column.guessed_encoding else ()
        if not all(map(str.isascii, every)):
            yield WarningKind.SUSPECT_COLUMN(
                f"{column.name} was read as {column.guessed_encoding}, which is a guess. If its "
                "accents or letters come out wrong, name the --encoding."
            )


def uncovered(
    lists_categories: bool, features: Sequence[Feature], kept: Sequence[str], proved: bool
) -> Iterator[RunWarning]:
    """What is written beside the released values."""
    if lists_categories and any(each.kind == "category" for each in features):
        yield WarningKind.DISCLOSED(
            "The written columns list the common categories, with no protection."
        )
    if kept and proved:
        yield WarningKind.LIMITED_GUARANTEE(
            f"No guarantee covers the kept columns, which are written unchanged: {', '.join(kept)}."
        )


def small_groups(readable: Sequence[Column]) -> Iterator[RunWarning]:
    """For a file with rows that the release was not fitted on."""
    if readable:
        yield WarningKind.LIMITED_GUARANTEE(
            "k holds for the rows that the groups were formed on. Other rows fall into them by "
            "chance, and may be alone there."
        )
