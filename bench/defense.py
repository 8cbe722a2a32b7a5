"""What a defense is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

from veilbench.bench.arrays import Floats, Ints, Rng
from veilbench.bench.data.dataset import Inputs, Labels
from veilbench.bench.errors import InputError
from veilbench.bench.plugins import Plugin
from veilbench.bench.progress import Progress, unreported

if TYPE_CHECKING:
    from veilbench.bench.encoders.base import Encoder

Release: TypeAlias = Callable[[Floats, Rng], Floats]
"""From vectors to the vectors that are shared. It never sees a label; noise comes from the Rng."""

Encode: TypeAlias = Callable[[Inputs], Floats]
Scorer: TypeAlias = Callable[[Floats], Floats]
"""From vectors to a score per class; higher is likelier. Logits or probabilities."""


@dataclass(frozen=True)
class Sample:
    """A copy of the rows that one model may learn from, without the unseen labels."""

    inputs: Inputs
    tasks: tuple[Labels, ...]
    secrets: tuple[Labels, ...]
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

    def needed(self, kind: Literal["tasks", "secrets"]) -> tuple[Labels, ...]:
        labels = self.tasks if kind == "tasks" else self.secrets
        if not labels:
            raise InputError(f"This defense learns from the {kind}, and it is told of none.")
        return labels


@dataclass(frozen=True)
class Rows(Sample):
    """What a defense is fitted on. `values` holds the undefended vector of each row."""

    values: Floats


@dataclass(frozen=True)
class Workshop:
    """How and where models are trained."""

    encoder: "Encoder"
    device: str = "cpu"
    progress: Progress = unreported


@dataclass(frozen=True)
class Fitted:
    """A frozen defense. Without an `encode` of its own it acts on the undefended vectors."""

    release: Release
    encode: Encode | None = None
    # The adversaries that it trained against, by the name of the question they answer.
    adversaries: Mapping[str, Scorer] = field(default_factory=dict)
    # Figures for the record, which must describe no single person.
    found: Mapping[str, float] = field(default_factory=dict)


def unchanged(values: Floats, rng: Rng) -> Floats:
    return values


def along(key: str, *values: object) -> tuple[dict[str, Any], ...]:
    """A grid that varies one setting."""
    return tuple({key: value} for value in values)


class Defense(Plugin):
    """Settings, and a way to fit a release. Subclasses set `name` and write `fit`."""

    trains_encoder: ClassVar[bool] = False
    changes_nothing: ClassVar[bool] = False
    # Whether each released column still stands for the input's column in its place.
    keeps_columns: ClassVar[bool] = False
    # Up to eight settings that span its curve, for a sweep that is given no list.
    grid: ClassVar[Sequence[Mapping[str, Any]]] = ()

    def fit(self, rows: Rows) -> Release:
        raise NotImplementedError(f"{type(self).__name__} must define fit(rows).")

    def reads_vectors(self) -> bool:
        """Whether it uses `rows.values`, which can take an encoder's training to make."""
        return True

    def guarantee(self) -> str | None:
        """What is proved about the release, if anything, in a sentence."""
        return None

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        """For someone about to share the very rows that it was fitted on. `most_rows` are one
        person's, if people are known."""
        return [
            f"{self.name} was fitted on the rows that are written, and they carry no guarantee. "
            "For one, use --defense laplace with bounds=FILE.json, or --load it on other rows."
        ]

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], workshop: Workshop) -> list[Fitted]:
        """Defenses that gain from training side by side override this."""
        return [Fitted(defense.fit(rows)) for defense, rows in jobs]
