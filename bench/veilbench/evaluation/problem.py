"""What a row's public context, such as its video, says about a label.

One goal to be guessed from one fold's release, and the lessons that teach it.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.dataset import Context
from veilbench.core.defense import Defense
from veilbench.core.target import Target
from veilbench.evaluation.feature_selection import telling_columns
from veilbench.evaluation.released_fold import ReleasedFold, ViewedRows
from veilbench.evaluation.views import MOST_ICA_COLUMNS, NARROW
from veilbench.stats.arrays import Floats, Ints, class_frequencies
from veilbench.stats.metrics import MetricValue, log_likelihood
from veilbench.stats.rng import stream

PRIOR_ROWS_PER_CLASS = (1, 4, 16)
# The log-odds against a person whom the attacker has already seen with this context.
EXCLUSIONS = (2, 8)
MOST_CONTEXT_COLUMNS = 128


def evidence_tables(context: Ints, contexts: int, answers: Ints, classes: int) -> list[Floats]:
    """Rival accounts of the known rows, each as a log-likelihood ratio per context and class.

    Company may repeat, or it may rule out: a student answers each quiz for the first time once.
    """
    counts = np.zeros((contexts, classes), np.float32)
    np.add.at(counts, (context, answers), 1)
    prior = class_frequencies(answers, classes)
    tables = [np.log(counts / prior + rows * classes) for rows in PRIOR_ROWS_PER_CLASS]
    tables += [-strength * (counts > 0) for strength in EXCLUSIONS]
    return [(table - table.mean(axis=1, keepdims=True)).astype(np.float32) for table in tables]


def indicators(context: Ints, known: Ints) -> Floats:
    """A column for each of the commonest contexts among the known rows."""
    common = np.argsort(-np.bincount(known), kind="stable")[:MOST_CONTEXT_COLUMNS]
    return np.asarray(context[:, None] == common, np.float32)


FOCUSED = {"focused": "ranks", "whitened-focused": "whitened"}
IN_CONTEXT = "in-context"
SCREENING_DRAWS = 2
MOST_SCREENED, MOST_SCREENED_SCORES = 20_000, 2e7
SMALL_SAMPLE, SMALL_SAMPLE_PER_CLASS = 4000, 50


class Candidate(NamedTuple):
    view: str
    source: str


@dataclass
class Problem:
    released: ReleasedFold
    goal: Target
    # Names the random streams, so that they do not depend on what else is being asked.
    purpose: tuple[object, ...]
    defense: Defense | None = None
    device: str = "cpu"
    context: Context | None = None
    _derived: dict[Candidate, ViewedRows] = field(default_factory=dict, init=False)

    @cached_property
    def log_prior(self) -> Floats:
        return self.goal.blind_guess(self.released.split.known)

    def candidates(self, attacker: Attacker) -> list[Candidate]:
        """The first is the one that is always trained in full."""
        width = self.released.known.shape[2]
        views = ["ranks", "as-is", "standardised"]
        if width > 1:
            views += ["whitened", "row-wise", *["unsquashed"] * self.released.is_squashed]
        if 1 < width <= MOST_ICA_COLUMNS:
            views.append("independent")
        if width > NARROW:
            views += FOCUSED
        if self.context:
            views.append(IN_CONTEXT)
        views = [*attacker.views] or [v for v in views if v not in attacker.redundant_views]
        return [Candidate(view, source) for source in self.released.sources for view in views]

    def shown(self, candidate: Candidate) -> ViewedRows:
        if candidate.view not in (*FOCUSED, IN_CONTEXT):
            return self.released.shown(*candidate)
        if candidate not in self._derived:
            whole = self.released.shown(FOCUSED.get(candidate.view, "ranks"), candidate.source)
            if self.context and candidate.view == IN_CONTEXT:
                self._derived[candidate] = self._beside_context(whole, self.context.values)
            else:
                self._derived[candidate] = self._focused(whole)
        return self._derived[candidate]

    def _focused(self, whole: ViewedRows) -> ViewedRows:
        kept = telling_columns(whole.values[0], self.goal.values[whole.rows])
        values, validation = whole.values[:, :, kept], whole.validation[:, kept]
        return ViewedRows(whole.rows, values, validation, lambda: whole.test()[:, kept])

    def _beside_context(self, whole: ViewedRows, context: Ints) -> ViewedRows:
        def joined(values: Floats, rows: Ints) -> Floats:
            return np.hstack([values, indicators(context[rows], context[whole.rows])])

        split = self.released.split
        values = np.stack([joined(draw, whole.rows) for draw in whole.values])
        validation = joined(whole.validation, split.validation)
        return ViewedRows(whole.rows, values, validation, lambda: joined(whole.test(), split.test))

    @cached_property
    def context_evidence(self) -> tuple[Floats, Floats] | None:
        """For the validation and the test rows: what to add to the score of each class."""
        if self.context is None:
            return None
        split, context = self.released.split, self.context.values
        answers, classes = self.goal.values[split.known], self.goal.classes
        tables = evidence_tables(context[split.known], self.context.classes, answers, classes)
        at = context[split.validation]
        best = max(tables, key=lambda table: self.likelihood(self.log_prior + table[at]))
        return best[at], best[context[split.test]]

    @property
    def sample_sizes(self) -> tuple[int, int]:
        """The rows of a rough fit: at first, and at most."""
        classes, known = self.goal.classes, len(self.released.split.known)
        most = min(int(np.clip(MOST_SCREENED_SCORES / classes, 6_000, MOST_SCREENED)), known)
        small = max(SMALL_SAMPLE, SMALL_SAMPLE_PER_CLASS * classes)
        return small if 2 * small < most else most, most

    def lesson(
        self, attacker: Attacker, candidate: Candidate, effort: float, small: bool = False
    ) -> Lesson:
        shown = self.shown(candidate)
        values, rows = shown.values, shown.rows
        if effort < 1:
            least, most = self.sample_sizes
            most = least if small and attacker.is_slow else most
            kept = _sample(self.goal.values[rows], most, self.goal.classes)
            values, rows = values[:SCREENING_DRAWS, kept], rows[kept]
        return Lesson(
            values=_read_only(values.reshape(-1, values.shape[2])),
            answers=np.tile(self.goal.values[rows], len(values)),
            classes=self.goal.classes,
            validation=_read_only(shown.validation),
            grade=self.grade,
            rng=stream(*self.purpose, attacker.name, *candidate),
            draws=len(values),
            effort=effort,
            defense=self.defense,
            device=self.device,
        )

    def reading(self, validation_scores: Floats) -> MetricValue:
        return self.goal.score(validation_scores, self._validation_answers)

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
        return self.goal.values[self.released.split.validation]


def _sample(answers: Ints, most: int, classes: int) -> Any:
    """The first rows, and further ones of any class that is rare among them."""
    least = most // (4 * classes)
    if len(answers) <= most or np.bincount(answers[:most], minlength=classes).min() >= least:
        return slice(most)
    order = np.argsort(answers, kind="stable")
    place = np.arange(len(order)) - np.searchsorted(answers[order], answers[order])
    return np.union1d(np.arange(most), order[place < least])


def _read_only(values: Floats) -> Floats:
    """Attackers share these arrays."""
    view = values.view()
    view.flags.writeable = False
    return view
