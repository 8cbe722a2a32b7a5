"""The base class of encoders, and the training data that they and defenses are given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from veilbench.core.errors import InputError
from veilbench.core.inputs import Inputs
from veilbench.core.plugin import Plugin
from veilbench.core.progress import Progress, unreported
from veilbench.core.release import Encode
from veilbench.core.target import Target
from veilbench.stats.arrays import Ints, Rng


@dataclass(frozen=True)
class Sample:
    """The rows that one model may train on, with every label except the unseen ones."""

    inputs: Inputs
    tasks: tuple[Target, ...]
    secrets: tuple[Target, ...]
    person: Ints
    rng: Rng
    # Rows with equal numbers belong on the same side of any split.
    unit: Ints | None = field(default=None, kw_only=True)

    def take(self, rows: Ints) -> "Sample":
        tasks, secrets = (
            tuple(e.take(rows) for e in group) for group in (self.tasks, self.secrets)
        )
        unit = None if self.unit is None else self.unit[rows]
        return Sample(
            self.inputs.take(rows), tasks, secrets, self.person[rows], self.rng, unit=unit
        )

    def with_every_task(self) -> "Sample":
        """Returns only the rows that have a label for each task."""
        complete = np.all([np.ones(len(self.person)), *(e.labelled for e in self.tasks)], axis=0)
        return self if complete.all() else self.take(np.flatnonzero(complete))

    def needed(self, kind: Literal["tasks", "secrets"]) -> tuple[Target, ...]:
        """Returns the tasks or the secrets, and refuses to go on if there are none."""
        labels = self.tasks if kind == "tasks" else self.secrets
        if not labels:
            raise InputError(f"This defense learns from the {kind}, and it is told of none.")
        return labels


@dataclass(frozen=True)
class TrainingSetup:
    """The encoder to train, the device to train on, and where to report progress."""

    encoder: "Encoder"
    device: str = "cpu"
    progress: Progress = unreported


class Encoder(Plugin):
    """Turns some kinds of input into vectors."""

    reads: ClassVar[tuple[str, ...]]
    shares_the_text: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """As it is typed after --encoder."""
        return self.name

    @property
    def stacks(self) -> bool:
        """Whether several of its networks can train as one."""
        return True

    @property
    def learns_undefended(self) -> bool:
        """Whether even its undefended vectors come from training on the rows."""
        return not self.stacks

    def family(self, kind: str) -> str:
        """Names the defaults that suit it, in a defense's `defaults_for`."""
        return kind

    def revision(self) -> str | None:
        """The commit of the model that it takes from a hub."""
        return None

    def suggested(self, kind: str) -> dict[str, Any]:
        """Settings that suit it, for any defense that has them."""
        return {}

    def notes(self, inputs: Inputs, setup: TrainingSetup) -> list[str]:
        """What a reader should know about how it treats these rows."""
        return []

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        """For each sample, the vectors that someone with no thought for privacy would share."""
        raise NotImplementedError


def cut_short(count: int, inputs: Inputs, limit: str) -> list[str]:
    return [f"{count:,} of {len(inputs):,} rows were cut to {limit}."] if count else []
