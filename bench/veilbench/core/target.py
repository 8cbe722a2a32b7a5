"""Targets: the tasks that a release should serve, and the secrets that it should hide.

The evaluation uses only the methods here, so a new kind of target needs no change to it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from veilbench.core.threat_models import ReleasedRows, ThreatModel
from veilbench.stats.arrays import Bools, Floats, Ints, Rng, class_frequencies
from veilbench.stats.ceilings import Bound
from veilbench.stats.intervals import Sampling, ScoredRows
from veilbench.stats.metrics import HEADLINE_METRICS, MetricValue

UNLABELLED = -1


def _every_row(person: Ints) -> Bools:
    return np.ones(len(person), bool)


@dataclass(frozen=True)
class SplitRule:
    """How the rows must be split for a kind of secret."""

    keeps_people_whole: bool
    # Assigns each row to a tenth, 0 to 9. Its arguments are each row's person, its unit (rows
    # that may not be parted) and its stratum (its classes of all the secrets).
    assign_tenths: Callable[[Ints, Ints, Ints, Rng], Ints]
    # Maps each row's person to whether the secret can be scored on that row.
    scorable: Callable[[Ints], Bools] = _every_row
    keeps_near_copies_together: bool = False


@dataclass(frozen=True)
class FoldDetails:
    """What is measured for one question in one fold, beside its headline metric."""

    also: dict[str, float] = field(default_factory=dict)
    # Whatever the target's `guessed` needs.
    hits: Any = None
    top_k: Floats | None = None


class Subgroup(NamedTuple):
    """A class or range of a secret, which can be exposed while the mean over all rows is not."""

    name: str
    # The classes that its rows are in.
    classes: Sequence[int]
    # Maps the numbers of some rows to whether each belongs to it.
    members: Callable[[Ints], Bools]


@dataclass(frozen=True)
class Target:
    """One thing to be learned from a release.

    `values` holds a class number for each row, or `UNLABELLED` where a user's file has none. Such
    rows are not scored, and a defense gets imputed labels for them.
    """

    # Its kind as records name it.
    title: ClassVar[str]
    # The form of its values, as plug-ins and hashes see it.
    kind: ClassVar[str] = "class"
    is_secret: ClassVar[bool] = False
    # Whether classifiers learn it. If not, it is a `NonClassTarget`.
    has_classes: ClassVar[bool] = True
    # Whether scoring it needs the vectors that the release was made from.
    needs_source: ClassVar[bool] = False
    # Whether the `EXTRA_METRICS` of evaluation/scoring.py are reported for it.
    has_extra_metrics: ClassVar[bool] = True

    name: str
    values: Ints
    classes: int
    # An unseen target is scored, but never shown to the defense.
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
        first_column = self.values if self.values.ndim == 1 else self.values[:, 0]
        return np.asarray(first_column != UNLABELLED)

    def content(self) -> bytes:
        """Returns, for hashing, whatever beside its `values` can affect a result."""
        return b""

    def score(self, scores: Floats, truth: Ints) -> MetricValue:
        """Computes the headline metric of a score for each row and class."""
        return HEADLINE_METRICS[self.metric](scores, truth)

    def sampling(self, person: Ints, unit: Ints) -> Sampling:
        """Says what its intervals resample. `unit` is equal for rows that no split may part."""
        return Sampling(person)

    def log_prior(self, known: Ints) -> Floats:
        """Returns the classes' log-frequencies in the known rows. Their score is chance."""
        return np.log(class_frequencies(self.values[known], self.classes))

    def details(self, scores: Floats, truth: Ints) -> FoldDetails:
        """Computes the figures that only this kind of target has."""
        return FoldDetails()

    def guessed(self, fold: Sequence[FoldDetails]) -> MetricValue | None:
        """Computes the share that was guessed outright, from the details of each question."""
        return None

    def from_guessed(self, share: float) -> dict[str, float]:
        """Derives further metrics from the mean of `guessed`."""
        return {"privacy": 100 * (1 - share)}

    def pooling_groups(self, person: Ints) -> Ints | None:
        """Numbers the groups of rows whose evidence an attacker can add up, if there are any."""
        return None

    @property
    def groups(self) -> Sequence[Subgroup]:
        """The subgroups among which the most exposed one is sought."""
        return ()

    def questions(self) -> Sequence["Target"]:
        """Returns the target as questions that each have one answer for a row."""
        return [self]

    def indicators(self) -> Floats:
        """Returns the one-hot labels, as rows × classes."""
        return np.asarray(self.values[:, None] == np.arange(self.classes), np.float32)

    def take(self, rows: Ints) -> Self:
        soft = None if self.soft is None else self.soft[rows]
        return replace(self, values=self.values[rows], soft=soft)

    def spread(self, rows: Ints, count: int) -> Self:
        """Places its labels at these `rows` among `count`, and leaves the others unlabelled."""
        values = np.full(count, UNLABELLED)
        values[rows] = self.values
        return replace(self, values=values)

    def narrowed(self, rows: Ints) -> Self:
        """Returns the target of a dataset that has only these rows. Classes may be renumbered."""
        return self.take(rows)


class Secret(Target):
    """A target that attackers try to learn. Its kind decides how the rows are split."""

    is_secret = True
    split_rule: ClassVar[SplitRule]
    # What its ceiling applies to, in words.
    new_row: ClassVar[str] = "one row of a random new person"

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        """Returns upper bounds on the scores whose mean is its metric.

        For each of the `rows`, `group` numbers its released value, `unit` numbers the rows that
        are sampled with it, and `weight` says how much it counts.
        """
        return ()

    def ceiling_by_epsilon(self, epsilon: float) -> float:
        """Returns the highest score that is possible under ε-local differential privacy."""
        return 1.0

    def pooling_groups(self, person: Ints) -> Ints | None:
        return np.asarray(person * self.classes + self.values)


class Task(Target):
    """A label that the release should still predict. It is scored on the secrets' split."""

    title = "task"

    @property
    def metric(self) -> str:
        return "auc" if self.classes == 2 else "accuracy"


class ReleaseSource(NamedTuple):
    """What a release was made from, for the targets that compare the two."""

    # Returns every row's undefended vector.
    vectors: Callable[[], Floats]
    # Each returns the release averaged over so many draws: of these rows, or of other inputs.
    of_rows: Callable[[Ints, int], Floats]
    of_inputs: Callable[[Any, int], Floats]


@dataclass(frozen=True)
class FoldRows:
    """One fold's released rows, as a `NonClassTarget` gets them."""

    number: int
    known: ReleasedRows
    # Draws × rows × columns. The first draw is `known.values`.
    draws: Floats
    # The defense was not fitted on the known rows from this position on.
    held_out: int
    validation: ReleasedRows
    test: ReleasedRows
    source: ReleaseSource | None
    rng: Rng
    # Gives a threat to the run's specialised attackers, and returns all their attempts.
    attack: Callable[[ThreatModel], list[Any]]

    def require_source(self) -> ReleaseSource:
        if self.source is None:
            raise ValueError("This target needs the vectors that the release was made from.")
        return self.source

    def all_rows(self) -> ReleasedRows:
        """Returns the validation, test and known rows, in that order."""
        parts = self.validation, self.test, self.known
        rows = np.hstack([part.rows for part in parts])
        return ReleasedRows(rows, np.vstack([part.values for part in parts]))


@dataclass(frozen=True)
class MethodScore:
    """How well one method, such as an attack or a distance, does in one fold."""

    name: str
    validation: ScoredRows
    test: ScoredRows
    # The same metric on a part of the answers, such as the names among the words.
    parts: Mapping[str, ScoredRows] = field(default_factory=dict)
    also: Mapping[str, float] = field(default_factory=dict)
    # A few rows, each with what was read from it. They are printed, and never stored.
    examples: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class NonClassTarget(Target):
    """A target whose answer is no class, such as a text's words. Defenses are never told of it.

    `values` holds each row's number.
    """

    has_classes = False

    def score_methods(self, fold: FoldRows) -> Sequence[MethodScore]:
        """Scores each method. None may learn from the answers of the test rows."""
        raise NotImplementedError

    def score_chance(self, fold: FoldRows) -> MethodScore:
        """Scores the best guess that does not look at the release."""
        raise NotImplementedError
