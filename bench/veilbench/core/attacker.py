"""The base class of attackers, and the labelled rows that a classifier is trained on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from veilbench.core.defense import Defense
from veilbench.core.plugin import Plugin
from veilbench.core.release import Scorer
from veilbench.core.threat_models import ThreatModel
from veilbench.stats.arrays import Floats, Ints, Rng, class_frequencies

# No metric exceeds 1, so a search can stop at a model with this grade.
TOP_GRADE = 0.9995
# Training stops when the grade rises by less than this.
MIN_GAIN = 0.0002
# A leak is faint below this share of the way from chance to a perfect grade.
FAINT_LEAK = 0.1
# A training set grows by this factor, from at least this many rows and this many of each class.
GROWTH, MIN_GROWN_ROWS, MIN_GROWN_CLASS_ROWS = 4, 40_000, 200
# It stops growing when a step raises the grade by less than this. Later steps usually gain less.
MIN_GROWTH_GAIN = 0.004


@dataclass(frozen=True)
class Lesson:
    """The training data of an attacker: released rows whose secret is known."""

    values: Floats
    """The released rows. Every value is finite."""
    answers: Ints
    """The class of each row, from 0."""
    classes: int
    """The number of classes."""
    validation: Floats
    """Further rows, for choosing an epoch or a setting. Their answers are withheld, so that nothing
    can be trained on them."""
    grade: Callable[[Floats], float]
    """Takes a score for each row of `validation` and each class. A higher result is better."""
    rng: Rng
    """The NumPy generator to draw from."""
    draws: int = 1
    """A random release gives each row this many times, with fresh noise, in consecutive blocks."""
    effort: float = 1.0
    """Below 1 when candidates are being screened, and a rough fit is enough."""
    defense: Defense | None = None
    """The defense with its settings, for an attacker that sets `aimed_at`."""
    device: str = "cpu"

    @property
    def frequencies(self) -> Floats:
        return class_frequencies(self.answers, self.classes)

    def is_faint(self, grade: float) -> bool:
        """Checks whether this is a full fit whose grade is still near chance.

        Such a fit should not stop early, because an interaction takes a while to be learned.
        """
        prior = np.log(self.frequencies)
        chance = self.grade(np.broadcast_to(prior, (len(self.validation), self.classes)))
        return self.effort == 1 and grade - chance < FAINT_LEAK * (1 - chance)

    def at_most(self, rows: int) -> "Lesson":
        """Returns the lesson with as many draws as fit in `rows`, and at least the first."""
        per_draw = len(self.values) // self.draws
        draws = min(max(rows // per_draw, 1), self.draws)
        kept = slice(draws * per_draw)
        return replace(self, values=self.values[kept], answers=self.answers[kept], draws=draws)

    def grow(self, fit: Callable[["Lesson"], Scorer], least: int = MIN_GROWN_ROWS) -> Scorer:
        """Fits on more and more rows until the grade stops rising, and returns the best scorer.

        A faint leak gets all the rows, because it may show in no fewer.
        """
        fits: list[tuple[float, Scorer]] = []
        for part in self._growing_parts(least):
            scorer = fit(part)
            fits.append((grade := self.grade(scorer(self.validation)), scorer))
            if self.is_faint(grade):
                break
            if len(fits) > 1 and grade < fits[-2][0] + MIN_GROWTH_GAIN:
                return max(fits, key=lambda each: each[0])[1]
        return self.best([fit(self), *(scorer for _, scorer in fits)]) if fits else fit(self)

    def _growing_parts(self, least: int) -> list["Lesson"]:
        """Lists lessons of the first rows, smallest first. One alone could show no trend."""
        parts: list[Lesson] = []
        rows, present = len(self.values) // self.draws, np.unique(self.answers)
        while (rows := rows // GROWTH) >= least:
            answers = self.answers[:rows]
            if np.bincount(answers, minlength=self.classes)[present].min() < MIN_GROWN_CLASS_ROWS:
                break
            parts.insert(0, replace(self, values=self.values[:rows], answers=answers, draws=1))
        return parts if len(parts) > 1 else []

    def climb(self, scorers: Iterable[Scorer]) -> Scorer:
        """Returns the best scorer of a series, and stops after two in a row that are no better."""
        remaining = iter(scorers)
        best = next(remaining)
        highest, misses = self.grade(best(self.validation)), 0
        while misses < 2 and highest < TOP_GRADE:
            scorer = next(remaining, None)
            if scorer is None:
                break
            grade = self.grade(scorer(self.validation))
            if grade > highest:
                best, highest, misses = scorer, grade, 0
            else:
                misses += 1
        return best

    def best(self, scorers: Iterable[Scorer]) -> Scorer:
        """Returns the scorer with the best grade. Of equals, it is the first."""
        return max(scorers, key=lambda scorer: self.grade(scorer(self.validation)))


class Attacker(Plugin):
    """Learns to tell a secret from released vectors. Subclasses set `name` and write `fit`.

    Such an attacker is a classifier, and `--attack` chooses among those. A specialised attacker,
    such as a set attack or a linkage attack, sets `threat_model` and writes `attack` instead. Its
    file goes in attacks/, and it joins every run that has its threat, whatever `--attack` says.
    """

    threat_model: ClassVar[type[ThreatModel] | None] = None
    """For a specialised attacker, a class from core/threat_models.py. None for a classifier."""
    aimed_at: ClassVar[str | None] = None
    """The name of the one defense that it is built for. It joins `all` for that defense alone."""
    # The views of the release that it is tried on; all of them when empty.
    views: ClassVar[tuple[str, ...]] = ()
    # Views that are skipped, because it gives the same result on another view.
    redundant_views: ClassVar[tuple[str, ...]] = ()
    # Whether its rough fits cost so much that they should start on a small sample.
    is_slow: ClassVar[bool] = False
    # Whether it is left untrained on a release with few distinct rows, and counting each row's
    # classes stands in for it, because it could learn nothing better.
    replaced_by_counting: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A subclass may be another model altogether, for which these shortcuts would lose a leak.
        for shortcut in {"redundant_views", "replaced_by_counting"} - vars(cls).keys():
            setattr(cls, shortcut, getattr(Attacker, shortcut))
        # With any other value, the attacker would be accepted and then never be called.
        model = cls.threat_model
        if model is not None and not (isinstance(model, type) and issubclass(model, ThreatModel)):
            raise TypeError(f"{cls.__name__}.threat_model must be a subclass of ThreatModel.")

    def fit(self, lesson: Lesson) -> Scorer:
        """Trains a classifier, and returns a function from rows to a score for each class."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(lesson).")

    def fit_many(self, lessons: Sequence[Lesson]) -> Iterable[Scorer]:
        """Yields a scorer for each lesson. It is lazy, so that large models need not coexist."""
        for lesson in lessons:
            with self.seeded(lesson.rng):
                scorer = self.fit(lesson)
            yield scorer

    def attack(self, threat: Any) -> Iterable[Any]:
        """Yields a specialised attacker's attempts. `threat` is an instance of `threat_model`."""
        raise NotImplementedError(f"{type(self).__name__} must define attack(threat).")

    def attempts(self, threat: ThreatModel) -> list[Any]:
        """Runs `attack` under the threat's seed. There is no attempt at another kind of threat."""
        if self.threat_model is None or not isinstance(threat, self.threat_model):
            return []
        with self.seeded(threat.rng):
            return list(self.attack(threat))
