"""A dataset: inputs, the tasks to keep, the secrets to hide, and the person behind each row."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from veilbench.core.inputs import Inputs
from veilbench.core.secrets import Attribute
from veilbench.core.target import Secret, SplitRule, Target
from veilbench.core.warnings import RunWarning
from veilbench.stats.arrays import Ints, number_by_appearance


@dataclass(frozen=True)
class Context:
    """Something public about each row, such as its video, which every model and baseline gets."""

    name: str
    values: Ints
    classes: int


@dataclass(frozen=True)
class Dataset:
    name: str
    inputs: Inputs
    tasks: tuple[Target, ...]
    secrets: tuple[Secret, ...]
    person: Ints
    simulated: bool = False
    # Rows with equal numbers stay in one part of a split: identical texts, say.
    together: Ints | None = None
    context: Context | None = None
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

    @property
    def people(self) -> int:
        return len(np.unique(self.person))

    @property
    def split_rules(self) -> list[SplitRule]:
        """Those of the secrets that are scored. The one that keeps people whole comes first."""
        rules = dict.fromkeys(each.split_rule for each in self.secrets if each.scored)
        return sorted(rules or [Attribute.split_rule], key=lambda r: not r.keeps_people_whole)

    @property
    def labelled(self) -> Self:
        """With only the goals that are labels, which a defense can learn from."""
        tasks = tuple(each for each in self.tasks if each.has_classes)
        return replace(self, tasks=tasks, secrets=tuple(e for e in self.secrets if e.has_classes))

    def narrowed(self, rows: Ints) -> Self:
        """As if there had only ever been these rows."""
        return replace(
            self,
            inputs=self.inputs.take(rows),
            tasks=tuple(each.narrowed(rows) for each in self.tasks),
            secrets=tuple(each.narrowed(rows) for each in self.secrets),
            person=number_by_appearance(self.person[rows]),
            together=None if self.together is None else self.together[rows],
            copied=None if self.copied is None else self.copied[rows],
            cells=None if self.cells is None else self.cells[rows],
            context=self.context and replace(self.context, values=self.context.values[rows]),
        )

    def about(self, secret: Secret, tasks: tuple[Target, ...] = ()) -> Self:
        """The rows on which one secret can be scored, with no other goal but these `tasks`."""
        alone = replace(self, tasks=tasks, secrets=(secret,), notes=(), warnings=())
        usable = secret.labelled & secret.split_rule.scorable(self.person)
        return alone if usable.all() else alone.narrowed(np.flatnonzero(usable))

    def sha256(self) -> str:
        digest = hashlib.sha256(self.inputs.content())
        digest.update(self.person.astype("<i8").tobytes())
        for group in (self.tasks, self.secrets):
            digest.update(repr([(t.name, t.kind, t.classes, t.unseen) for t in group]).encode())
            for labels in group:
                digest.update(labels.values.astype("<i8").tobytes() + labels.content())
        if self.together is not None:
            digest.update(b"together" + self.together.astype("<i8").tobytes())
        if self.context:
            digest.update(b"context" + self.context.values.astype("<i8").tobytes())
        # Scores from one split for all the secrets must never rank beside these.
        digest.update(b"several splits" * (len(self.split_rules) > 1))
        return digest.hexdigest()
