"""One cell, with its baselines found on the other half of the cores meanwhile."""

from contextlib import closing
from typing import cast

from veilbench.bench.data.dataset import Dataset, Table
from veilbench.bench.progress import Stages, quietly
from veilbench.bench.protocol.baselines import Baselines, find_baselines
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.outcomes import Failure, attempt
from veilbench.bench.protocol.run import completed, own_outcome, run_cell
from veilbench.bench.protocol.study import Study, check_scorable
from veilbench.bench.records.provenance import blank_record
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.crews import Processes
from veilbench.bench.sweep.driver import entry_for
from veilbench.bench.sweep.tasks import Task
from veilbench.bench.threads import cores, threads_limited
from veilbench.bench.training.device import choose_device

# Rows times folds. With fewer, starting a process costs more than it saves.
LEAST_SHARED_WORK = 5000


def run_one(cell: Cell, dataset: Dataset, device: str, stages: Stages = quietly) -> Record:
    """Small networks gain little from a second thread, and much from a second process."""
    # Both processes would train the undefended encoder.
    twice = cell.defense.reads_vectors() and cell.encoder.learns_undefended
    small = len(dataset) * cell.folds < LEAST_SHARED_WORK
    if cell.is_baseline or twice or small or cores() < 2:
        return run_cell(cell, dataset, choose_device(device), stages)
    check_scorable(dataset)
    if not isinstance(dataset.inputs, Table):
        # Embedded once, before both processes need it.
        _ = Study(dataset, cell, choose_device(device), stages).notes
    with closing(Processes(1, cores() // 2)) as helper:
        helper.start(Task("baselines", (entry_for(cell, dataset),), device))
        study = Study(dataset, cell, choose_device(device), stages)
        with threads_limited(cores() // 2):
            outcome = own_outcome(study)
        baselines: Baselines | Failure
        if isinstance(outcome, Failure):
            baselines = outcome
        else:
            stages("Attacking the undefended data")(0.9)
            _, results = next(helper.finished())
            baselines = cast("Baselines | Failure", results[0] if results else Failure("died"))
            # A class that cannot be sent, say, or too little memory for two.
            if isinstance(baselines, Failure):
                baselines = attempt(lambda: find_baselines(study))
    return completed(blank_record(cell, dataset), dataset, baselines, outcome, strict=True)
