"""One label to be guessed from one fold's release, and the lessons that teach it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from veilbench.bench.arrays import Floats, Ints
from veilbench.bench.attacker import Attacker, Lesson
from veilbench.bench.data.dataset import Labels, class_frequencies
from veilbench.bench.defense import Defense
from veilbench.bench.metrics.scores import HEADLINES, Reading, log_likelihood
from veilbench.bench.protocol.focus import telling_columns
from veilbench.bench.protocol.released import SOURCES, Released, Shown
from veilbench.bench.protocol.views import NARROW
from veilbench.bench.seeds import stream

FOCUSED = {"focused": "ranks", "whitened-focused": "whitened"}
SCREENING_DRAWS = 2


class Candidate(NamedTuple):
    view: str
    source: str


@dataclass
class Question:
    released: Released
    labels: Labels
    metric: str
    # Names the random streams, so that they do not depend on what else is being asked.
    purpose: tuple[object, ...]
    defense: Defense | None = None
    device: str = "cpu"
    _focused: dict[Candidate, Shown] = field(default_factory=dict, init=False)

    @cached_property
    def log_prior(self) -> Floats:
        known = self.labels.values[self.released.split.known]
        return np.log(class_frequencies(known, self.labels.classes))

    def candidates(self, attacker: Attacker) -> list[Candidate]:
        """The first is the one that is always trained in full."""
        width = self.released.known.shape[2]
        views = ["ranks", "as-is", "standardised"]
        if width > 1:
            views += ["whitened", "row-wise"]
        if width > NARROW:
            views += FOCUSED
        return [Candidate(view, source) for source in SOURCES for view in attacker.views or views]

    def shown(self, candidate: Candidate) -> Shown:
        if candidate.view not in FOCUSED:
            return self.released.shown(*candidate)
        if candidate not in self._focused:
            whole = self.released.shown(FOCUSED[candidate.view], candidate.source)
            kept = telling_columns(whole.values[0], self.labels.values[whole.rows])
            self._focused[candidate] = Shown(
                whole.rows,
                whole.values[:, :, kept],
                whole.validation[:, kept],
                lambda rows: whole.transform(rows)[:, kept],
            )
        return self._focused[candidate]

    def lesson(self, attacker: Attacker, candidate: Candidate, effort: float) -> Lesson:
        shown = self.shown(candidate)
        values, rows = shown.values, shown.rows
        if effort < 1:
            most = int(np.clip(2e7 / self.labels.classes, 6_000, 20_000))
            values, rows = values[:SCREENING_DRAWS, :most], rows[:most]
        return Lesson(
            values=_read_only(values.reshape(-1, values.shape[2])),
            answers=np.tile(self.labels.values[rows], len(values)),
            classes=self.labels.classes,
            validation=_read_only(shown.validation),
            grade=self.grade,
            rng=stream(*self.purpose, attacker.name, *candidate),
            draws=len(values),
            effort=effort,
            defense=self.defense,
            device=self.device,
        )

    def reading(self, validation_scores: Floats) -> Reading:
        return HEADLINES[self.metric](validation_scores, self._validation_answers)

    def grade(self, validation_scores: Floats) -> float:
        if np.isnan(validation_scores).any():
            return -math.inf
        value = self.reading(validation_scores).value
        return self.likelihood(validation_scores) if math.isnan(value) else value

    def likelihood(self, validation_scores: Floats) -> float:
        """Of the first rows, if `validation_scores` is cut short."""
        return log_likelihood(validation_scores, self._validation_answers[: len(validation_scores)])

    @cached_property
    def _validation_answers(self) -> Ints:
        return self.labels.values[self.released.split.validation]


def _read_only(values: Floats) -> Floats:
    """Attackers share these arrays."""
    view = values.view()
    view.flags.writeable = False
    return view
