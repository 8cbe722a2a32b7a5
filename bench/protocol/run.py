"""From a cell to its record."""

from veilbench.bench.data.dataset import Dataset, Labels
from veilbench.bench.errors import InputError
from veilbench.bench.progress import Stages, quietly
from veilbench.bench.protocol.baselines import Baselines, find_baselines
from veilbench.bench.protocol.cautions import cautions
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.outcomes import Failure, Outcome, attempt, find_outcomes
from veilbench.bench.protocol.study import Study
from veilbench.bench.records.provenance import blank_record
from veilbench.bench.records.record import Leakage, Record, Utility


def run_cell(cell: Cell, dataset: Dataset, device: str = "cpu", stages: Stages = quietly) -> Record:
    """A cell that raises or diverges gives a failed record, with no scores. Bad input raises."""
    study = Study(dataset, cell, device, stages)
    outcome = own_outcome(study)
    baselines = outcome if isinstance(outcome, Failure) else attempt(lambda: find_baselines(study))
    return completed(blank_record(cell, dataset), dataset, baselines, outcome, strict=True)


def own_outcome(study: Study) -> Outcome | Failure | None:
    return None if study.cell.is_baseline else find_outcomes([(study, study.cell)])[0]


def completed(
    blank: Record,
    dataset: Dataset,
    baselines: Baselines | Failure,
    outcome: Outcome | Failure | None,
    strict: bool = False,
) -> Record:
    """With no outcome, the cell is the undefended baseline. With `strict`, bad input raises."""
    record = blank.model_copy(deep=True)
    if isinstance(outcome, Failure):
        return _failed(record, outcome, strict)
    if isinstance(baselines, Failure):
        return _failed(record, baselines, strict)
    outcome = outcome or Outcome(baselines.named["undefended"], {}, baselines.attention, 0)
    record.utility = {task.name: _utility(task, outcome, baselines) for task in dataset.tasks}
    record.leakage = {each.name: _leakage(each, outcome, baselines) for each in dataset.secrets}
    record.attention, record.device = outcome.attention, baselines.device
    record.defense.found = outcome.found_by_defense
    record.notes += baselines.notes
    record.notes += [
        f"{secret.name} is not pooled: it varies within people, or too few have several test rows."
        for secret in dataset.secrets
        if secret.kind != "set" and dataset.people < 0.9 * len(dataset)
        if len(record.leakage[secret.name].pooled) < 2
    ]
    record.warnings += cautions(record)
    seconds = {"defense": outcome.fitting_seconds, **outcome.found.seconds}
    record.seconds = seconds | {"total": sum(seconds.values())}
    return record


def _failed(record: Record, failure: Failure, strict: bool) -> Record:
    if strict and failure.bad_input:
        raise InputError(failure.reason)
    record.status, record.error = "failed", failure.reason
    return record


def _utility(task: Labels, outcome: Outcome, baselines: Baselines) -> Utility:
    own = {key: each.utility[task.name] for key, each in baselines.named.items() if each.utility}
    return Utility(
        metric=task.metric(secret=False),
        unseen=task.unseen,
        **dict(outcome.found.utility[task.name]),
        chance=own["chance"].value,
        baselines=own,
    )


def _leakage(secret: Labels, outcome: Outcome, baselines: Baselines) -> Leakage:
    own = {key: each.leakage[secret.name] for key, each in baselines.named.items() if each.leakage}
    measured = dict(outcome.found.leakage[secret.name])
    adversary = outcome.own_adversaries.get(secret.name)
    return Leakage(
        metric=secret.metric(secret=True),
        unseen=secret.unseen,
        attack=measured.pop("model"),
        by_attack=measured.pop("by_model"),
        **measured,
        chance=own["chance"].value,
        label_only=own["label_only"].value,
        own_adversary=adversary.value if adversary else None,
        baselines=own,
    )
