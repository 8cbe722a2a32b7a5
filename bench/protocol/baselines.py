"""What every score is shown beside. Found once for all the defenses of a study."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from veilbench.bench.data.texts import Texts
from veilbench.bench.defense import unchanged
from veilbench.bench.protocol.examiner import by_contest, by_rule
from veilbench.bench.protocol.guesses import Guess, by_frequency, with_context
from veilbench.bench.protocol.label_counts import LabelCounts
from veilbench.bench.protocol.question import Question
from veilbench.bench.protocol.released import Released, release_rows
from veilbench.bench.protocol.study import Findings, Study
from veilbench.bench.records.record import Attention, Measured
from veilbench.bench.seeds import stream


@dataclass(frozen=True)
class Baselines:
    # By their names in a record. One that does not apply has no scores.
    named: dict[str, Findings]
    notes: list[str]
    attention: Attention | None
    device: str


def find_baselines(study: Study) -> Baselines:
    notes = study.notes
    named = {"chance": chance(study), "undefended": study.undefended}
    if study.dataset.context:
        named["context"] = _by_rule(study, lambda each: with_context(each, by_frequency(each)))
    without_labels = named.get("context", named["chance"]).leakage
    named["label_only"] = Findings({}, label_only(study) or without_labels, {})
    named["words"] = Findings({}, _words(study), {})
    return Baselines(named, notes, study.attention(study.no_defense), study.device)


def chance(study: Study) -> Findings:
    return _by_rule(study, by_frequency)


def label_only(study: Study) -> dict[str, Measured]:
    """What the answers to the tasks give away. A release that serves them cannot hide it."""
    if all(task.unseen for task in study.dataset.tasks):
        return {}
    solve = by_contest([LabelCounts()], blend=False)
    return study.measure(_labels_as_release(study), study.dataset.secrets, solve, secret=True)


def _words(study: Study) -> dict[str, Measured]:
    if not isinstance(study.dataset.inputs, Texts) or study.cell.encoder.shares_the_text:
        return {}
    progress = study.stages("Attacking the words")
    progress(0)
    solve = by_rule(study.words.guess)
    found = study.measure(_labels_as_release(study), study.dataset.secrets, solve, secret=True)
    progress(1)
    return found


def _by_rule(study: Study, rule: Callable[[Question], Guess]) -> Findings:
    folds, solve = _labels_as_release(study), by_rule(rule)
    utility = study.measure(folds, study.dataset.tasks, solve, secret=False)
    return Findings(utility, study.measure(folds, study.dataset.secrets, solve, secret=True), {})


def _labels_as_release(study: Study) -> list[Released]:
    told = [task.values for task in study.dataset.tasks if not task.unseen]
    labels = np.column_stack(told or [np.zeros(len(study.dataset), int)]).astype(np.float64)
    return [release_rows(unchanged, labels, split, stream()) for split in study.splits]
