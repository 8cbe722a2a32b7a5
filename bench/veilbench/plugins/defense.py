"""What a defense is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from veilbench.base.arrays import Floats, Ints, Rng
from veilbench.base.errors import DivergedError, InputError
from veilbench.base.progress import Progress, unreported
from veilbench.data.dataset import Inputs, table_values
from veilbench.goals.goal import Goal
from veilbench.plugins.plugin import Plugin
from veilbench.plugins.versions import is_built_in

if TYPE_CHECKING:
    from veilbench.plugins.encoder import Encoder

Release: TypeAlias = Callable[[Floats, Rng], Floats]
"""From vectors to the vectors that are shared. It never sees a label; noise comes from the Rng."""

Encode: TypeAlias = Callable[[Inputs], Floats]
Scorer: TypeAlias = Callable[[Floats], Floats]
"""From vectors to a score per class; higher is likelier. Logits or probabilities."""


@dataclass(frozen=True)
class Sample:
    """A copy of the rows that one model may learn from, without the unseen labels."""

    inputs: Inputs
    tasks: tuple[Goal, ...]
    secrets: tuple[Goal, ...]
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
        """Only the rows that have a label for each task."""
        complete = np.all([np.ones(len(self.person)), *(e.labelled for e in self.tasks)], axis=0)
        return self if complete.all() else self.take(np.flatnonzero(complete))

    def needed(self, kind: Literal["tasks", "secrets"]) -> tuple[Goal, ...]:
        labels = self.tasks if kind == "tasks" else self.secrets
        if not labels:
            raise InputError(f"This defense learns from the {kind}, and it is told of none.")
        return labels


@dataclass(frozen=True)
class Rows(Sample):
    """What a defense is fitted on. `values` holds the undefended vector of each row."""

    values: Floats


@dataclass(frozen=True)
class TrainingSetup:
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
    # Whether the fit drew from torch, `random` or NumPy's global generator.
    used_global_generators: bool = False
    # What the user should be told about this fit.
    warnings: tuple[str, ...] = ()

    def apply(self, inputs: Inputs, rng: Rng) -> Floats:
        """To a table, or to any inputs if it has its own `encode`."""
        vectors = self.encode(inputs) if self.encode else np.array(table_values(inputs))
        return checked_release(self.release, vectors, rng)


def checked_release(release: Release, vectors: Floats, rng: Rng) -> Floats:
    values = np.asarray(release(vectors, rng), dtype=np.float64)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or len(values) != len(vectors) or not values.size:
        raise ValueError(
            f"A release must give a vector per row: {len(vectors)} rows gave shape {values.shape}."
        )
    # Some NaN are suppressed values, and attackers use them. Nothing but NaN is a blow-up.
    if np.isinf(values).any() or np.isnan(values).all():
        raise DivergedError("The release diverged: it holds infinite values, or nothing but NaN.")
    return values


def averaged_release(release: Release, vectors: Floats, rng: Rng, draws: int = 32) -> Floats:
    """With most of any noise averaged away, as for a query. It protects nothing."""
    first, second = (checked_release(release, vectors.copy(), rng) for _ in range(2))
    if np.array_equal(first, second, equal_nan=True):
        return first
    others = (checked_release(release, vectors.copy(), rng) for _ in range(draws - 2))
    return sum(others, first + second) / draws


def proved_epsilon(release: Release) -> float | None:
    """Of the noise that it adds. A plug-in's word is not taken for it."""
    return getattr(release, "proved_epsilon", None) if is_built_in(type(release)) else None


def unchanged(values: Floats, rng: Rng) -> Floats:
    return values


def along(key: str, *values: object) -> tuple[dict[str, Any], ...]:
    """A grid that varies one setting."""
    return tuple({key: value} for value in values)


class Defense(Plugin):
    """Settings, and a way to fit a release. Subclasses set `name` and write `fit`."""

    # Where the method is from. Its description is the first line of its docstring.
    paper: ClassVar[str] = ""
    trains_encoder: ClassVar[bool] = False
    changes_nothing: ClassVar[bool] = False
    # Whether each released column still stands for the input's column in its place.
    keeps_columns: ClassVar[bool] = False
    # Whether `public_categories` keeps the names of those columns from giving anyone away.
    names_privately: ClassVar[bool] = False
    # Whether it writes the columns as ranges and sets, on which people can be counted.
    forms_groups: ClassVar[bool] = False
    # Whether its release stores quantiles or thresholds of the values. A real release is then
    # fitted on values that at least five people share.
    stores_cut_points: ClassVar[bool] = False
    # Whether an unlucky fit can lose the task. A real release is then checked, and fitted again.
    may_collapse: ClassVar[bool] = False
    # Whether its fits come out much alike, although they draw random numbers.
    is_steady: ClassVar[bool] = False
    # Up to eight settings that span its curve, for a sweep that is given no list.
    grid: ClassVar[Sequence[Mapping[str, Any]]] = ()

    @classmethod
    def credits(cls) -> dict[str, str]:
        """Its `description` and `paper`, where it has them. A subclass is another method."""
        found = {"description": cls.summary(), "paper": vars(cls).get("paper")}
        return {key: text for key, text in found.items() if text and isinstance(text, str)}

    def fit(self, rows: Rows) -> Release:
        raise NotImplementedError(f"{type(self).__name__} must define fit(rows).")

    def reads_vectors(self) -> bool:
        """Whether it uses `rows.values`, which can take an encoder's training to make."""
        return True

    def for_real_release(self) -> Self:
        """The settings to use for rows that will really be shared, if a benchmark's are unsafe."""
        return self

    def public_categories(
        self, column: str, values: Sequence[str], person: Ints, columns: int
    ) -> Sequence[str] | None:
        """The values of a column of text that may name released columns, in a table of so many
        `columns`. None leaves them as the values that at least five people have."""
        return None

    def guarantee(self) -> str | None:
        """What is proved about the release, if anything, in a sentence."""
        return None

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        """For someone about to share the very rows that it was fitted on. `most_rows` are one
        person's, if people are known."""
        return [
            f"{self.name} was fitted on the rows that are written, and they carry no guarantee. "
            "For a ceiling, use --prove."
        ]

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Fitted]:
        """Defenses that gain from training side by side override this."""
        fitted = []
        for defense, rows in jobs:
            with defense.seeded(rows.rng) as were_used:
                release = defense.fit(rows)
                fitted.append(Fitted(release, used_global_generators=were_used()))
        return fitted
