"""From a cell to its record."""

import time
import traceback
from pathlib import Path

from veilbench.bench.data.dataset import Dataset, Labels
from veilbench.bench.defense import unchanged
from veilbench.bench.errors import DivergedError, InputError
from veilbench.bench.progress import Stages, quietly
from veilbench.bench.protocol.cautions import cautions
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.study import Findings, Study
from veilbench.bench.records.provenance import blank_record
from veilbench.bench.records.record import Leakage, Measured, Record, Utility


def run_cell(cell: Cell, dataset: Dataset, device: str = "cpu", stages: Stages = quietly) -> Record:
    """A cell that raises or diverges gives a failed record, with no scores. Bad input raises."""
    record = blank_record(cell, dataset, device)
    try:
        _fill(record, Study(dataset, cell, device, stages))
    except InputError:
        raise
    except Exception as error:
        update = {"status": "failed", "error": _reason(error), "utility": {}, "leakage": {}}
        return record.model_copy(update=update)
    return record


def _reason(error: Exception) -> str:
    if isinstance(error, DivergedError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"


def _fill(record: Record, study: Study) -> None:
    cell, started = study.cell, time.perf_counter()
    record.notes += study.notes
    fitted = study.fit(cell.defense)
    folds = study.release(fitted)
    fitting = time.perf_counter() - started
    does_nothing = all(each.release is unchanged and not each.encode for each in fitted)
    if does_nothing and not any(attacker.aimed_at for attacker in cell.attackers):
        found = study.undefended
    else:
        found = study.examine(folds, cell.attackers, cell.defense)
    own = study.own_adversaries(fitted, folds)
    for task in study.dataset.tasks:
        record.utility[task.name] = _utility(task, found, study)
    for secret in study.dataset.secrets:
        record.leakage[secret.name] = _leakage(secret, found, study, own.get(secret.name))
    record.attention = study.attention(fitted)
    record.warnings += cautions(record)
    record.seconds = {"defense": fitting, **found.seconds, "total": time.perf_counter() - started}


def _utility(task: Labels, found: Findings, study: Study) -> Utility:
    chance = study.chance.utility[task.name]
    baselines = {"chance": chance, "undefended": study.undefended.utility[task.name]}
    if study.context_only:
        baselines["context"] = study.context_only.utility[task.name]
    return Utility(
        metric=task.metric(secret=False),
        unseen=task.unseen,
        **dict(found.utility[task.name]),
        chance=chance.value,
        baselines=baselines,
    )


def _leakage(secret: Labels, found: Findings, study: Study, own: Measured | None) -> Leakage:
    chance, label_only = study.chance.leakage[secret.name], study.label_only[secret.name]
    measured = dict(found.leakage[secret.name])
    undefended = study.undefended.leakage[secret.name]
    baselines = {"chance": chance, "label_only": label_only, "undefended": undefended}
    if study.context_only:
        baselines["context"] = study.context_only.leakage[secret.name]
    if study.words:
        baselines["words"] = study.words[secret.name]
    return Leakage(
        metric=secret.metric(secret=True),
        unseen=secret.unseen,
        attack=measured.pop("model"),
        by_attack=measured.pop("by_model"),
        **measured,
        chance=chance.value,
        label_only=label_only.value,
        own_adversary=own.value if own else None,
        baselines=baselines,
    )
