"""A dataset: inputs, the tasks to keep, the secrets to hide, and the person behind each row."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from veilbench.core.inputs import Inputs
from veilbench.core.secrets import Attribute
from veilbench.core.target import Secret, SplitRule, Target, Task
from veilbench.core.warnings import RunWarning
from veilbench.stats.arrays import Ints, number_by_appearance


@dataclass(frozen=True)
class Context:
    """A public class of each row, such as its video, which every model and baseline is given."""

    name: str
    values: Ints
    classes: int


@dataclass(frozen=True)
class Dataset:
    """Rows of inputs with their labels. `person` has equal numbers for the rows of one person."""

    name: str
    inputs: Inputs
    tasks: tuple[Target, ...]
    secrets: tuple[Secret, ...]
    person: Ints
    simulated: bool = False
    # Whether it is a built-in dataset from its usual place, and so holds nothing of a user's.
    is_built_in: bool = field(default=False, kw_only=True)
    # Rows with equal numbers, such as identical texts, stay in one part of a split.
    together: Ints | None = None
    context: Context | None = None
    # Equal numbers for a person's rows from one occasion, such as one half of a recording. An
    # attacker's named bag shares no session with the bags that it must name.
    session: Ints | None = None
    # How it was loaded, how its labels were made, and the rows left out for each reason.
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)
    warnings: tuple[RunWarning, ...] = ()
    # Equal numbers for rows that are alike in the columns that are copied beside a release.
    copied: Ints | None = None
    # Equal numbers for rows whose cells a file writes exactly alike. A ceiling covers these.
    cells: Ints | None = None
    # Whether attackers see how many rows each person has, and the order of a person's rows.
    shows_sizes: bool = False
    shows_order: bool = False

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def people(self) -> int:
        return len(np.unique(self.person))

    @property
    def split_rules(self) -> list[SplitRule]:
        """The split rules of the scored secrets. One that keeps people whole comes first."""
        rules = dict.fromkeys(each.split_rule for each in self.secrets if each.scored)
        return sorted(rules or [Attribute.split_rule], key=lambda r: not r.keeps_people_whole)

    @property
    def labelled(self) -> Self:
        """The dataset with only the targets that are labels, and without its unseen tasks."""
        tasks = tuple(each for each in self.tasks if each.has_classes and not each.unseen)
        secrets = tuple(each for each in self.secrets if each.has_classes)
        return replace(self, tasks=tasks, secrets=secrets)

    def narrowed(self, rows: Ints) -> Self:
        """Returns the dataset with only these rows, and with its people numbered again."""
        return replace(
            self,
            inputs=self.inputs.take(rows),
            tasks=tuple(each.narrowed(rows) for each in self.tasks),
            secrets=tuple(each.narrowed(rows) for each in self.secrets),
            person=number_by_appearance(self.person[rows]),
            together=None if self.together is None else self.together[rows],
            session=None if self.session is None else self.session[rows],
            copied=None if self.copied is None else self.copied[rows],
            cells=None if self.cells is None else self.cells[rows],
            context=self.context and replace(self.context, values=self.context.values[rows]),
        )

    def about(self, secret: Secret, tasks: tuple[Target, ...] = ()) -> Self:
        """Returns the rows on which one secret can be scored, with only it and these `tasks`."""
        alone = replace(self, tasks=tasks, secrets=(secret,), notes=(), warnings=())
        usable = secret.labelled & secret.split_rule.scorable(self.person)
        return alone if usable.all() else alone.narrowed(np.flatnonzero(usable))

    def sha256(self) -> str:
        """Hashes the inputs, the labels and whatever decides the splits."""
        digest = hashlib.sha256(self.inputs.content())
        digest.update(self.person.astype("<i8").tobytes())
        for group in (self.tasks, self.secrets):
            digest.update(repr([(t.name, t.kind, t.classes, t.unseen) for t in group]).encode())
            for labels in group:
                digest.update(labels.values.astype("<i8").tobytes() + labels.content())
        if self.together is not None:
            digest.update(b"together" + self.together.astype("<i8").tobytes())
        if self.session is not None:
            digest.update(b"session" + self.session.astype("<i8").tobytes())
        if self.context:
            digest.update(b"context" + self.context.values.astype("<i8").tobytes())
        if len(self.split_rules) > 1:
            # Older records used one split for all the secrets, and must not be ranked with these.
            digest.update(b"several splits")
        return digest.hexdigest()

    def extends(self, sha256: str) -> bool:
        """Checks whether it is the dataset with this hash, perhaps with further unseen tasks."""
        named = sum(not task.unseen for task in self.tasks)
        counts = range(len(self.tasks), named - 1, -1)
        return any(replace(self, tasks=self.tasks[:n]).sha256() == sha256 for n in counts)


def unseen_tasks(answers: Mapping[str, np.ndarray]) -> tuple[Task, ...]:
    """Makes an unseen task of each array of class numbers that has two or more classes."""
    tasks = (Task.of(name, each.astype(np.int64), unseen=True) for name, each in answers.items())
    return tuple(task for task in tasks if len(np.unique(task.values[task.labelled])) > 1)


def derived_tasks_note(names: Sequence[str]) -> tuple[str, ...]:
    """Returns the note which says that these unseen tasks can be computed from the inputs."""
    if not names:
        return ()
    return (f"Unseen tasks that are derived from the features: {', '.join(names)}.",)
