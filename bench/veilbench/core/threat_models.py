"""Threat models: what a specialised attacker is given, and what it returns.

A classifier learns a secret from labelled rows. Any other attacker sets `threat_model` to one of
these classes and writes `attack(threat)`. It then takes part wherever a run has that threat.

| Threat model         | The attacker holds                                 | It yields     |
|----------------------|----------------------------------------------------|---------------|
| `WholeFile`          | All released rows at once                          | `Attempt`     |
| `SharedTexts`        | The texts themselves                               | `Attempt`     |
| `BagPredictions`     | The row attackers' predictions, grouped by person  | `Attempt`     |
| `ReleasedBags`       | Those, and the released rows of each person        | `Attempt`     |
| `KnownWords`         | The words behind some released vectors             | `WordAttempt` |
| `UnprotectedVectors` | Everyone's undefended vectors                      | `Linker`      |
| `KnownColumns`       | Some columns of everyone's rows                    | `Linker`      |

Attackers only predict. The evaluation scores them, and chooses among them on validation rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from veilbench.stats.arrays import Floats, Ints, Rng, number_by_appearance


def read_only(values: Floats) -> Floats:
    """Returns a view that cannot be written to, for an array that several attackers share."""
    view = values.view()
    view.flags.writeable = False
    return view


class ReleasedParts(NamedTuple):
    """The values of the three parts of a split. `known` is draws × rows × columns."""

    known: Floats
    validation: Floats
    test: Floats


class ReleasedRows(NamedTuple):
    """The numbers of some of the dataset's rows, and their released values."""

    rows: Ints
    values: Floats

    def first(self, count: int) -> "ReleasedRows":
        return ReleasedRows(self.rows[:count], self.values[:count])


@dataclass(frozen=True, kw_only=True)
class ThreatModel:
    """The base class of what specialised attackers are given."""

    # Each attacker has its own copy, so that adding an attacker changes no other's result.
    rng: Rng


class Attempt(NamedTuple):
    """A logit or a probability for each class, for the validation and the test rows or bags."""

    # Its key in the record's `by_attack`. Of attempts with one name, the best on validation counts.
    name: str
    validation: Floats
    test: Floats
    # How it was made, in a few words.
    how: str = ""
    # Whether these are calibrated log-probabilities. If not, the evaluation calibrates them.
    is_calibrated: bool = False


@dataclass(frozen=True, kw_only=True)
class Classification(ThreatModel):
    """The base class of threats in which a class is predicted for each row or bag."""

    # The class of each known row or bag. Those of the other parts stay with the evaluation.
    answers: Ints
    classes: int
    log_prior: Floats
    # Grades scores of the validation rows or bags. Higher is better.
    grade: Callable[[Floats], float]


@dataclass(frozen=True, kw_only=True)
class WholeFile(Classification):
    """The attacker holds all the released rows at once. They may have missing values.

    Every audit has this threat. A run has it where a defense releases known and unknown rows of one
    person together. An attempt counts only if it beats guessing on the validation rows.
    """

    released: ReleasedParts
    # Whether the classes are people, who have rows in every part.
    is_identity: bool


@dataclass(frozen=True, kw_only=True)
class SharedTexts(Classification):
    """The attacker reads the texts themselves."""

    texts: Sequence[str]
    # The positions in `texts` of the rows of each part.
    known: Ints
    validation: Ints
    test: Ints
    # Kept across folds and targets, for work that depends only on the texts.
    cache: dict[str, Any]


@dataclass(frozen=True)
class Bags:
    """The rows of one part of a split, grouped into bags, each of one person.

    `positions` index the rows of the part, bag after bag, and within a bag in the file's order.
    """

    positions: Ints
    sizes: Ints

    @classmethod
    def of(cls, rows: Ints, owner: Ints) -> "Bags":
        """Groups the rows of a part. `owner` is equal for those of one bag."""
        bag = number_by_appearance(owner)
        return cls(np.lexsort((rows, bag)), np.bincount(bag))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def bag(self) -> Ints:
        """The bag of each of the `positions`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def representatives(self) -> Ints:
        """The position of one row of each bag. A part is shuffled, so it is a random one."""
        return np.minimum.reduceat(self.positions, self.starts)

    def sums(self, values: Floats) -> Floats:
        """Sums, for each bag, values that are given in the order of `positions`."""
        return np.add.reduceat(values, self.starts, axis=0, dtype=np.float64)

    def means(self, values: Floats) -> Floats:
        return np.asarray(self.sums(values) / self.sizes[:, None])

    def resampled(self, share: float | Floats, rng: Rng) -> "Bags":
        """Keeps about this share of each bag's rows, chosen at random, and at least one."""
        sizes = np.floor(share * self.sizes + rng.random(len(self))).astype(np.int64).clip(1)
        shuffled = np.lexsort((rng.random(len(self.bag)), self.bag))
        place = np.arange(len(self.bag)) - self.starts[self.bag]
        return Bags(self.positions[np.sort(shuffled[place < sizes[self.bag]])], sizes)


@dataclass(frozen=True, kw_only=True)
class BagPredictions(Classification):
    """The attacker knows which rows are one person's, and what was predicted for each row.

    It predicts a class for each bag. The baselines, such as chance, face this threat too.
    """

    known: Bags
    validation: Bags
    test: Bags
    row_predictions: Sequence[Attempt]
    row_log_prior: Floats


@dataclass(frozen=True, kw_only=True)
class ReleasedBags(BagPredictions):
    """The attacker also sees the released rows of each bag."""

    # Returns the released rows in a view, such as "as-is", "standardised" or "ranks".
    view: Callable[[str], ReleasedParts]
    # The number of released columns. A view adds columns that mark missing values.
    columns: int
    # Whether the people of the other parts have known bags too, as when the secret is identity.
    knows_the_people: bool
    # Whether it may use the number of a person's rows, and their order.
    sees_sizes: bool
    sees_order: bool
    # Trains the run's classifiers on values with one row for each bag.
    classify: Callable[[ReleasedParts], Sequence[Attempt]]


class CandidateWords(NamedTuple):
    """Rows × candidates: the number of each word in the vocabulary, and a score for it."""

    words: Ints
    scores: Floats


class WordAttempt(NamedTuple):
    """The words that an attacker proposes. Validation rows set the score above which they count."""

    name: str
    validation: CandidateWords
    test: CandidateWords


@dataclass(frozen=True, kw_only=True)
class KnownWords(ThreatModel):
    """The attacker has the words of the known and validation rows, and recovers the test rows'."""

    # They may have missing values.
    released: ReleasedParts
    # Sparse arrays of 0 and 1, as rows × vocabulary.
    known_words: Any
    validation_words: Any
    # The defense was not fitted on the known rows from this position on.
    held_out: int
    # Releases a slice of the known rows so many times, and averages. None if that is impossible.
    replay: Callable[[slice, int], Floats] | None


class Linker(NamedTuple):
    """Places auxiliary records and released rows in one space. The nearest points are matched.

    `embed(rows, released, person)` gets the numbers of some rows whose auxiliary records the
    attacker holds, and the release of the same rows. It returns the points of the records, and the
    points of the release. If `person` is given, it numbers each row's person from 0, and there is
    one point for each person on either side.

    Against `UnprotectedVectors`, single released rows come shuffled. Otherwise the two sides come
    row for row, and a linker may use that to weight columns, which can only overstate a leak.
    """

    name: str
    embed: Callable[[Ints, Floats, Ints | None], tuple[Floats, Floats]]
    # Whether it was fitted on the known pairs. A sought person's known rows are then left out.
    is_fitted_on_known_rows: bool = False


@dataclass(frozen=True, kw_only=True)
class Linkage(ThreatModel):
    """The base class of threats in which released rows are matched to auxiliary records."""

    # What the attacker knows of every row, as rows × columns. It may have missing values.
    auxiliary: Floats


@dataclass(frozen=True, kw_only=True)
class UnprotectedVectors(Linkage):
    """The auxiliary records are the undefended vectors. The result is the record's `link`."""

    # The rows whose release the attacker can already match.
    known: ReleasedRows
    validation: ReleasedRows
    # Releases these rows so many times, and averages.
    replay: Callable[[Ints, int], Floats]


@dataclass(frozen=True, kw_only=True)
class KnownColumns(Linkage):
    """The auxiliary records are the columns of `--known`. The result is `exposure.linked`."""

    person: Ints
    # The number of the file's columns that the defense wrote. The kept columns follow them.
    released_columns: int
    # Runs the defense on the known columns of some rows, and the other columns of some others.
    replay: Callable[[Ints, Ints], Floats]
