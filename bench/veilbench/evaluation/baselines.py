"""The attacker who sees nothing but the task labels.

What every score is shown beside. Found once for all the defenses of a study.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.inputs import Texts
from veilbench.core.record import Attention, Measured
from veilbench.core.release import Release, Scorer
from veilbench.evaluation.cross_validation import CrossValidation, ReleaseScores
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


def find_baselines(study: CrossValidation) -> Baselines:
    notes = study.notes
    named = {"chance": chance(study), "undefended": study.undefended}
    if study.dataset.context:
        named["context"] = _by_rule(study, lambda each: with_context(each, by_frequency(each)))
    without_labels = named.get("context", named["chance"]).leakage
    named["label_only"] = ReleaseScores({}, label_only(study) or without_labels, {})
    named["words"] = ReleaseScores({}, _words(study), {})
    return Baselines(named, notes, study.attention(study.no_defense), study.device)


def chance(study: CrossValidation) -> ReleaseScores:
    return _by_rule(study, by_frequency)


def label_only(study: CrossValidation) -> dict[str, Measured]:
    """What the answers to the tasks give away. A release that serves them cannot hide it."""
    if all(task.unseen for task in study.dataset.labelled.tasks):
        return {}
    solve = by_model_selection([LabelCounts()], blend=False)
    return study.measure(_labels_as_release(study), study.dataset.secrets, solve)


def _words(study: CrossValidation) -> dict[str, Measured]:
    secrets, is_text = study.dataset.labelled.secrets, isinstance(study.dataset.inputs, Texts)
    if not (secrets and is_text) or study.cell.encoder.shares_the_text:
        return {}
    progress = study.stages("Attacking the words")
    progress(0)
    solve = ByRule(study.words.guess)
    found = study.measure(_labels_as_release(study), secrets, solve)
    progress(1)
    return found


def _by_rule(study: CrossValidation, rule: Callable[[Problem], Predictions]) -> ReleaseScores:
    folds, solve = _labels_as_release(study), ByRule(rule)
    utility = study.measure(folds, study.dataset.tasks, solve)
    return ReleaseScores(utility, study.measure(folds, study.dataset.secrets, solve), {})


def _labels_as_release(study: CrossValidation) -> list[ReleasedFold]:
    told = [task.values for task in study.dataset.labelled.tasks if not task.unseen]
    labels = np.column_stack(told or [np.zeros(len(study.dataset), int)]).astype(np.float64)
    return [release_rows(Release(), labels, split, stream()) for split in study.splits]
