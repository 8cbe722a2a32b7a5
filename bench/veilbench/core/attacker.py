"""What an attacker is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from veilbench.core.defense import Defense
from veilbench.core.plugin import Plugin
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, Ints, Rng, class_frequencies

# No metric exceeds 1, so a model with this grade leaves nothing to look for.
TOP_GRADE = 0.9995
# A smaller rise of a grade is no reason to keep training.
LEAST_GAIN = 0.0002
# Of the way from a blind guess to a perfect one.
FAINT = 0.1


@dataclass(frozen=True)
class Lesson:
    """Released rows with known answers. Every value is finite."""

    values: Floats
    answers: Ints
    classes: int
    # To choose an epoch or a setting, score these rows and pass the scores to `grade`; higher is
    # better. Their answers stay with the protocol, so that nothing can be trained on them.
    validation: Floats
    grade: Callable[[Floats], float]
    rng: Rng
    # A random release gives each row this many times, with fresh noise, one block after another.
    draws: int = 1
    # Below 1 when candidates are being screened, and a rough fit will do.
    effort: float = 1.0
    defense: Defense | None = None
    device: str = "cpu"

    @property
    def frequencies(self) -> Floats:
        return class_frequencies(self.answers, self.classes)

    def is_faint(self, grade: float) -> bool:
        """An interaction shows nothing for a while, so a full fit must not give up here."""
        prior = np.log(self.frequencies)
        blind = self.grade(np.broadcast_to(prior, (len(self.validation), self.classes)))
        return self.effort == 1 and grade - blind < FAINT * (1 - blind)

    def at_most(self, rows: int) -> "Lesson":
        """With as many draws as fit in `rows`, and always the whole of the first."""
        per_draw = len(self.values) // self.draws
        draws = min(max(rows // per_draw, 1), self.draws)
        kept = slice(draws * per_draw)
        return replace(self, values=self.values[kept], answers=self.answers[kept], draws=draws)

    def climb(self, scorers: Iterable[Scorer]) -> Scorer:
        """The best of a series, which is given up after two in a row bring nothing."""
        remaining = iter(scorers)
        best = next(remaining)
        highest, misses = self.grade(best(self.validation)), 0
        while misses < 2 and highest < TOP_GRADE and (scorer := next(remaining, None)):
            grade, misses = self.grade(scorer(self.validation)), misses + 1
            if grade > highest:
                best, highest, misses = scorer, grade, 0
        return best

    def best(self, scorers: Iterable[Scorer]) -> Scorer:
        """The scorer with the best grade; the earliest of equals."""
        return max(scorers, key=lambda scorer: self.grade(scorer(self.validation)))


class Attacker(Plugin):
    """Learns to tell a secret from released vectors. Subclasses set `name` and write `fit`."""

    # The name of the one defense that it is built for. It joins `all` for that defense alone.
    aimed_at: ClassVar[str | None] = None
    # The views of the release that it is tried on; all of them when empty.
    views: ClassVar[tuple[str, ...]] = ()
    # Views that it cannot tell from others, and so is spared.
    redundant_views: ClassVar[tuple[str, ...]] = ()
    # Whether its rough fits cost so much that they should start on a small sample.
    is_slow: ClassVar[bool] = False
    # Whether the best that it can learn from a few distinct rows is their counts.
    tends_to_counts: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A subclass may be another model altogether, for which these shortcuts would lose a leak.
        for shortcut in {"redundant_views", "tends_to_counts"} - vars(cls).keys():
            setattr(cls, shortcut, getattr(Attacker, shortcut))

    def fit(self, lesson: Lesson) -> Scorer:
        raise NotImplementedError(f"{type(self).__name__} must define fit(lesson).")

    def fit_many(self, lessons: Sequence[Lesson]) -> Iterable[Scorer]:
        """One scorer a lesson, made when asked for, so that large ones need not coexist."""
        for lesson in lessons:
            with self.seeded(lesson.rng):
                scorer = self.fit(lesson)
            yield scorer
