"""Who stands out on some columns: the groups of rows that are alike in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilbench.core.record import Groups, Sharing
from veilbench.core.target import Secret
from veilbench.io import cells
from veilbench.io.frame import Column, Frame
from veilbench.stats.arrays import Bools, Ints, number_sets


def _numbered(keys: Sequence[str]) -> Ints:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _keys(column: Column, exact: bool) -> list[str]:
    """A word such as None may be an answer, so only an empty cell is like another empty one."""
    every = cells.texts(column)
    keys = {text: text if exact else cells.label_key(text) for text in set(every)}
    return list(map(keys.__getitem__, every))


def alike(columns: Sequence[Column], rows: int, exact: bool = False) -> Ints:
    """Equal numbers, from 0, for rows that are equal in all the columns. Unless `exact`, in any
    letter case."""
    group = np.zeros(rows, np.int64)
    for column in columns:
        group = np.unique(group * rows + _numbered(_keys(column, exact)), return_inverse=True)[1]
    return group


def people_of(frame: Frame, person: str | None) -> Ints:
    """A row without an id is taken for a person of its own."""
    if person is None:
        return np.arange(len(frame))
    return _numbered([each or f" {at}" for at, each in enumerate(cells.ids(frame.find(person)))])


@dataclass(frozen=True)
class Grouped:
    """Every row of a file. A group's size is in people, so nobody hides among their own rows."""

    frame: Frame
    columns: Sequence[Column]
    person_column: str | None
    # For columns that are written: there, even a spelling can stand out.
    exact: bool = False

    @cached_property
    def person(self) -> Ints:
        return people_of(self.frame, self.person_column)

    @cached_property
    def _has_id(self) -> Bools:
        if self.person_column is None:
            return np.ones(len(self.frame), bool)
        return np.array(list(map(bool, cells.ids(self.frame.find(self.person_column)))))

    @cached_property
    def group(self) -> Ints:
        return alike(self.columns, len(self.frame), self.exact)

    @cached_property
    def sizes(self) -> Ints:
        """Of each row's group. A row without an id may be anyone's, so adds nobody."""
        named = _distinct_in(self.group[self._has_id], self.person[self._has_id], len(self.group))
        return named.clip(1)[self.group]

    def summary(self, secrets: Sequence[Secret] = (), labelled: Ints | None = None) -> Groups:
        """`secrets` hold the answers of the `labelled` rows."""
        people, alone = len(np.unique(self.person)), len(np.unique(self.person[self.sizes == 1]))
        names = [each.name for each in self.columns]
        return Groups(
            columns=names,
            rows=len(self.person),
            people=people,
            unique=alone / people,
            unique_people=alone,
            unique_together=len(self.unique_together),
            smallest_group=int(self.sizes.min()),
            without_id=int(np.sum(~self._has_id)) if self.person_column else None,
            sharing={
                each.name: self._sharing(each.values[each.labelled], labelled[each.labelled])
                for each in secrets
                if labelled is not None and each.title == "attribute" and each.name not in names
            },
        )

    @cached_property
    def unique_together(self) -> Ints:
        """The people who are alone in a group, or whose set of groups is nobody else's."""
        alone = np.unique(self.person[self.sizes == 1])
        if len(np.unique(self.person)) == len(self.person):
            return alone
        sets = number_sets(self.group, self.person)
        return np.union1d(np.flatnonzero(np.bincount(sets)[sets] == 1), alone)

    def _sharing(self, answers: Ints, rows: Ints) -> Sharing:
        group, person, most = self.group[rows], self.person[rows], len(self.group)
        is_shared = (_distinct_in(group, answers, most) == 1) & (
            _distinct_in(group, person, most) > 1
        )
        return Sharing(groups=int(is_shared.sum()), people=len(np.unique(person[is_shared[group]])))


def _distinct_in(group: Ints, values: Ints, groups: int) -> Ints:
    span = int(values.max(initial=0)) + 1
    return np.bincount(np.unique(group * span + values) // span, minlength=groups)
