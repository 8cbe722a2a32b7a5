"""The attacker who sees nothing but the task labels.

What every score is shown beside. Found once for all the defenses that share their folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.inputs import Texts
from veilbench.core.record import Attention, Measured
from veilbench.core.release import Release, Scorer
from veilbench.evaluation.cross_validation import CrossValidation, ReleaseScores, RunResult
from veilbench.evaluation.measure import ByRule, by_model_selection
from veilbench.evaluation.predictions import Predictions, by_frequency, with_context
from veilbench.evaluation.problem import Problem
from veilbench.evaluation.released_fold import ReleasedFold, release_rows
from veilbench.stats.arrays import Floats
from veilbench.stats.rng import stream

PRIOR_ROWS_PER_CLASS = (1, 4, 16)


class LabelCounts(Attacker):
    """Counts the secrets seen with each combination of labels, smoothed toward the prior."""

    name = "label-counts"
    views = ("as-is",)

    def fit(self, lesson: Lesson) -> Scorer:
        seen, combination = np.unique(lesson.values, axis=0, return_inverse=True)
        place = {row.tobytes(): number for number, row in enumerate(seen)}
        # The extra row serves combinations that were never seen.
        counts = np.zeros((len(seen) + 1, lesson.classes))
        np.add.at(counts, (combination.ravel(), lesson.answers), 1)

        def score(smoothing: float, values: Floats) -> Floats:
            table = np.log(counts + smoothing * lesson.classes * lesson.frequencies)
            return table.astype(np.float32)[[place.get(row.tobytes(), -1) for row in values]]

        return lesson.best(partial(score, smoothing) for smoothing in PRIOR_ROWS_PER_CLASS)


@dataclass(frozen=True)
class Baselines:
    # By their names in a record. One that does not apply has no scores.
    named: dict[str, ReleaseScores]
    notes: list[str]
    attention: Attention | None
    device: str

    @property
    def as_result(self) -> RunResult:
        """The result of a run that has no defense."""
        return RunResult(self.named["undefended"], self.attention)


def find_baselines(cv: CrossValidation) -> Baselines:
    notes = cv.notes
    named = {"chance": chance(cv), "undefended": cv.undefended}
    if cv.dataset.context:
        named["context"] = _by_rule(cv, lambda each: with_context(each, by_frequency(each)))
    without_labels = named.get("context", named["chance"]).leakage
    named["label_only"] = ReleaseScores({}, label_only(cv) or without_labels, {})
    named["words"] = ReleaseScores({}, _words(cv), {})
    return Baselines(named, notes, cv.attention(cv.no_defense), cv.device)


def chance(cv: CrossValidation) -> ReleaseScores:
    return _by_rule(cv, by_frequency)


def label_only(cv: CrossValidation) -> dict[str, Measured]:
    """What the answers to the tasks give away. A release that serves them cannot hide it."""
    if all(task.unseen for task in cv.dataset.labelled.tasks):
        return {}
    solve = by_model_selection([LabelCounts()], blend=False)
    return cv.measure(_labels_as_release(cv), cv.dataset.secrets, solve)


def _words(cv: CrossValidation) -> dict[str, Measured]:
    secrets, is_text = cv.dataset.labelled.secrets, isinstance(cv.dataset.inputs, Texts)
    if not (secrets and is_text) or cv.run.encoder.shares_the_text:
        return {}
    progress = cv.stages("Attacking the words")
    progress(0)
    solve = ByRule(cv.words.guess)
    found = cv.measure(_labels_as_release(cv), secrets, solve)
    progress(1)
    return found


def _by_rule(cv: CrossValidation, rule: Callable[[Problem], Predictions]) -> ReleaseScores:
    folds, solve = _labels_as_release(cv), ByRule(rule)
    utility = cv.measure(folds, cv.dataset.tasks, solve)
    return ReleaseScores(utility, cv.measure(folds, cv.dataset.secrets, solve), {})


def _labels_as_release(cv: CrossValidation) -> list[ReleasedFold]:
    told = [task.values for task in cv.dataset.labelled.tasks if not task.unseen]
    labels = np.column_stack(told or [np.zeros(len(cv.dataset), int)]).astype(np.float64)
    return [release_rows(Release(), labels, split, stream()) for split in cv.splits]
