"""What someone should know before sharing a protected file."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from veilbench.base.cautions import Caution, CautionKind
from veilbench.data.dataset import Dataset
from veilbench.plugins.defense import Defense
from veilbench.tables.cells import texts
from veilbench.tables.features import Feature
from veilbench.tables.frame import Column, Frame
from veilbench.tables.roles import AssignedTable, Roles


def limits_on_fitted_rows(defense: Defense, data: Dataset, roles: Roles) -> list[Caution]:
    most_rows = int(np.bincount(data.person).max()) if roles.person else None
    return list(map(CautionKind.LIMITED_GUARANTEE, defense.limits_of_guarantee(most_rows)))


def release_cautions(
    defense: Defense, assigned: AssignedTable, roles: Roles, frame: Frame
) -> Iterator[Caution]:
    proved = defense.guarantee() is not None
    lists_categories = defense.keeps_columns and not defense.names_privately
    yield from uncovered(lists_categories, assigned.features, roles.kept, proved)
    named = *roles.secrets, roles.person, roles.text, roles.recover
    revealing = [frame.find(name) for name in filter(None, named)]
    for column in map(frame.find, dict.fromkeys(roles.kept)):
        if any(column is each for each in revealing):
            yield CautionKind.DISCLOSED(
                f"--keep writes {column.name} as it is, for anyone to read."
            )
    yield from garbled(map(frame.find, dict.fromkeys(roles.kept)))


def garbled(kept: Iterable[Column]) -> Iterator[Caution]:
    for column in kept:
        every = texts(column) if column.guessed_encoding else ()
        if not all(map(str.isascii, every)):
            yield CautionKind.SUSPECT_COLUMN(
                f"{column.name} was read as {column.guessed_encoding}, which is a guess. If its "
                "accents or letters come out wrong, name the --encoding."
            )


def uncovered(
    lists_categories: bool, features: Sequence[Feature], kept: Sequence[str], proved: bool
) -> Iterator[Caution]:
    """What is written beside the released values."""
    if lists_categories and any(each.kind == "category" for each in features):
        yield CautionKind.DISCLOSED(
            "The written columns list the common categories, with no protection."
        )
    if kept and proved:
        yield CautionKind.LIMITED_GUARANTEE(
            f"No guarantee covers the kept columns, which are written unchanged: {', '.join(kept)}."
        )


def small_groups(readable: Sequence[Column]) -> Iterator[Caution]:
    """For a file with rows that the release was not fitted on."""
    if readable:
        yield CautionKind.LIMITED_GUARANTEE(
            "k holds for the rows that the groups were formed on. Other rows fall into them by "
            "chance, and may be alone there."
        )
