"""What the protocol may ask of a task or a secret. It never asks which kind it has.

What a release is for.

Goals whose answer is no class. Each makes its own attempts, and validation rows pick one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from veilbench.core.record import Leakage
from veilbench.stats.arrays import Bools, Floats, Ints, Rng, class_frequencies
from veilbench.stats.ceilings import Bound
from veilbench.stats.intervals import Sampling, ScoredRows
from veilbench.stats.metrics import (
    HEADLINES,
    MetricValue,
    accuracy,
    balanced_accuracy,
    macro_f1,
    tpr_at_1_percent_fpr,
)

UNLABELLED = -1


@dataclass(frozen=True)
class SplitRule:
    keeps_people_whole: bool
    # From each row's person, its unit (the rows that may not be parted) and its stratum (its
    # classes of all the secrets) to its tenth, 0 to 9.
    deal: Callable[[Ints, Ints, Ints, Rng], Ints]
    # From each row's person to whether a secret can be scored on that row.
    scorable: Callable[[Ints], Bools] = lambda person: np.ones(len(person), bool)
    keeps_near_copies_together: bool = False


@dataclass(frozen=True)
class Details:
    """What one question gives in one fold, beside its headline metric."""

    also: dict[str, float] = field(default_factory=dict)
    # Whatever the goal's `guessed` needs.
    hits: Any = None
    top_k: Floats | None = None


class Group(NamedTuple):
    """Rows that can be exposed while the mean over all rows hides it."""

    name: str
    # The classes that its rows are in, and whether each of some rows belongs to it.
    classes: Sequence[int]
    members: Callable[[Ints], Bools]


@dataclass(frozen=True)
class Target:
    """One thing to be learned from a release.

    `values` holds a class number for each row, or `UNLABELLED` where a user's file has none. Such
    rows are not scored, and a defense gets imputed labels for them.
    """

    # Its kind as records name it, and the form of its values as plug-ins and hashes see it.
    title: ClassVar[str]
    kind: ClassVar[str] = "class"
    is_secret: ClassVar[bool] = False
    # Whether models learn it as classes, and whether it needs what the release was made from.
    has_classes: ClassVar[bool] = True
    needs_source: ClassVar[bool] = False

    name: str
    values: Ints
    classes: int
    # Scored, but never shown to the defense.
    unseen: bool = False
    # False where it is shown to the defense, but scored on another split.
    scored: bool = True
    # A teacher's probabilities, for a network to learn in place of the noisier `values`.
    soft: Floats | None = None

    @classmethod
    def of(cls, name: str, values: Ints, unseen: bool = False) -> Self:
        return cls(name, values, int(values.max()) + 1, unseen)

    @property
    def metric(self) -> str:
        """The name of its headline metric."""
        return "auc"

    @property
    def labelled(self) -> Bools:
        """Whether each row has a label."""
        return np.asarray(
            (self.values if self.values.ndim == 1 else self.values[:, 0]) != UNLABELLED
        )

    def content(self) -> bytes:
        """Whatever beside its `values` can affect a result, for hashing."""
        return b""

    def score(self, scores: Floats, truth: Ints) -> MetricValue:
        return HEADLINES[self.metric](scores, truth)

    def sampling(self, person: Ints, unit: Ints) -> Sampling:
        """What its intervals resample. `unit` is equal for the rows that no split may part."""
        return Sampling(person)

    def blind_guess(self, known: Ints) -> Floats:
        """Log-probabilities from the known rows' answers alone. Their score is the chance level."""
        return np.log(class_frequencies(self.values[known], self.classes))

    def details(self, scores: Floats, truth: Ints, blind: Floats) -> Details:
        hits = accuracy(scores, truth)
        also = {"accuracy": hits.value}
        also["balanced_accuracy"] = balanced_accuracy(scores - blind, truth)
        if self.metric == "auc":
            also["tpr@1%fpr"] = tpr_at_1_percent_fpr(scores, truth)
        else:
            also["macro_f1"] = macro_f1(scores, truth)
        return Details(also, hits)

    def guessed(self, fold: Sequence[Details]) -> MetricValue | None:
        """The share of a secret that was guessed outright, from the details of each question."""
        return None

    def from_guessed(self, share: float) -> dict[str, float]:
        """Further metrics, from the mean of `guessed`."""
        return {"privacy": 100 * (1 - share)}

    def poolers(self, person: Ints) -> Ints | None:
        """Equal numbers for the rows whose evidence an attacker can add up, if there are any."""
        return None

    @property
    def groups(self) -> Sequence[Group]:
        return ()

    def questions(self) -> Sequence["Target"]:
        """The goal as questions with one answer each."""
        return [self]

    def indicators(self) -> Floats:
        """A row of 0 and 1 per row, with a column per class."""
        return np.asarray(self.values[:, None] == np.arange(self.classes), np.float32)

    def take(self, rows: Ints) -> Self:
        soft = None if self.soft is None else self.soft[rows]
        return replace(self, values=self.values[rows], soft=soft)

    def spread(self, rows: Ints, count: int) -> Self:
        """The same labels as these `rows` among `count`, of which the others are unlabelled."""
        values = np.full(count, UNLABELLED)
        values[rows] = self.values
        return replace(self, values=values)

    def narrowed(self, rows: Ints) -> Self:
        """As if there had only ever been these rows."""
        return self.take(rows)


class Secret(Target):
    is_secret = True
    split_rule: ClassVar[SplitRule]
    # What its ceiling is for.
    new_row: ClassVar[str] = "one row of a random new person"

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        """Bounds on the scores whose mean is its metric. The last three are those of `rows`."""
        return ()

    def ceiling_by_epsilon(self, epsilon: float) -> float:
        """Under local differential privacy."""
        return 1.0

    def poolers(self, person: Ints) -> Ints | None:
        return np.asarray(person * self.classes + self.values)

    @staticmethod
    def explained(leak: Leakage) -> str:
        """What its score means, in a sentence for someone who does not know the metric."""
        raise NotImplementedError

    @classmethod
    def everyday(cls, name: str, leak: Leakage) -> str:
        """The same with no statistics, for the first lines of a report."""
        return f"{name}: {cls.explained(leak)}"


class Task(Target):
    """It has no split rule: it is scored on the secrets' split."""

    title = "task"

    @property
    def metric(self) -> str:
        return "auc" if self.classes == 2 else "accuracy"


class ReleasedRows(NamedTuple):
    """Some of the dataset's rows, and their release."""

    rows: Ints
    values: Floats

    def first(self, most: int) -> "ReleasedRows":
        return ReleasedRows(self.rows[:most], self.values[:most])


class ReleaseSource(NamedTuple):
    """What a release was made from, for the goals that compare the two."""

    # Every row's undefended vector.
    vectors: Callable[[], Floats]
    # The release with its noise averaged over so many draws: of these rows, or of other inputs.
    of_rows: Callable[[Ints, int], Floats]
    of_inputs: Callable[[Any, int], Floats]


@dataclass(frozen=True)
class FoldRows:
    """One fold. No attempt may learn from the answers of `test`, or be chosen by them."""

    fold: int
    known: ReleasedRows
    # Draws × rows × columns. The first draw is `known.values`.
    draws: Floats
    # The known rows from this one on were not seen by the defense.
    held_out: int
    validation: ReleasedRows
    test: ReleasedRows
    source: ReleaseSource | None
    rng: Rng

    @property
    def origin(self) -> ReleaseSource:
        if self.source is None:
            raise ValueError("This goal needs the vectors that the release was made from.")
        return self.source

    def everything(self) -> ReleasedRows:
        parts = self.validation, self.test, self.known
        return ReleasedRows(
            np.hstack([e.rows for e in parts]), np.vstack([e.values for e in parts])
        )


@dataclass(frozen=True)
class Attempt:
    validation: ScoredRows
    test: ScoredRows
    # The same metric on a part of the answers, such as the names among the words.
    parts: Mapping[str, ScoredRows] = field(default_factory=dict)
    also: Mapping[str, float] = field(default_factory=dict)
    # For the terminal alone: a few rows, each with what was read from it.
    examples: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class NonClassTarget(Target):
    """`values` holds each row's number. Defenses are never told of it."""

    has_classes = False

    def attempts(self, trial: FoldRows) -> Mapping[str, Attempt]:
        raise NotImplementedError

    def blind_attempt(self, trial: FoldRows) -> Attempt:
        """Without a look at the release. Its score is the chance level."""
        raise NotImplementedError
