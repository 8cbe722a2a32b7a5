"""Starting the runner: loading the data, and choosing the workers that suit the cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from veilbench.core.dataset import Dataset
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.parallel import Helpers, cores, cores_limited
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Record
from veilbench.core.warnings import WarningKind
from veilbench.datasets.described import Described
from veilbench.datasets.loader import Loader, LoadOptions
from veilbench.evaluation.run import Run
from veilbench.io import store
from veilbench.models.device import check_device, choose_device
from veilbench.runner.executors import Cluster, Processes, ThisProcess
from veilbench.runner.resolve import Request
from veilbench.runner.scheduler import Runner

# Each has its own copy of the libraries and of the data.
MOST_DEFAULT_JOBS = 4
# Rows times folds. With fewer, starting a process costs more than it saves.
LEAST_SHARED_WORK = 5000


def loaded(requests: Sequence[Request], options: LoadOptions) -> list[tuple[Run, Dataset]]:
    """Every cell is checked before any dataset loads, and each dataset loads once."""
    planned = [(request.cell(), request.loader()) for request in requests]
    loaders = {(_source_of(loader), repr(loader)): loader for _, loader in planned}
    datasets = {key: loader.load(options) for key, loader in loaders.items()}
    return [(cell, datasets[_source_of(loader), repr(loader)]) for cell, loader in planned]


def _source_of(loader: Loader) -> object:
    """Descriptions in two folders may have one name."""
    return type(loader) if isinstance(loader, Described) else loader.name


def run_cell(cell: Run, dataset: Dataset, device: str = "cpu", stages: Stages = quietly) -> Record:
    """A cell that raises or diverges gives a failed record, with no scores. Bad input raises."""
    (record,) = run_cells([cell], dataset, device, stages)
    return record


def run_cells(
    cells: Sequence[Run], dataset: Dataset, device: str = "cpu", stages: Stages = quietly
) -> Iterator[Record]:
    """Afresh, and with shared baselines: each distinct cell's record, as it is finished."""
    runner, cell = Runner([(each, dataset) for each in cells], strict=True), cells[0]
    device = choose_device(device)
    # Small models gain little from a second thread, and much from a second process.
    is_small = len(dataset) * cell.folds < LEAST_SHARED_WORK
    # Or both processes would train the undefended encoder.
    twice = cell.defense.reads_vectors() and cell.encoder.learns_undefended
    apart = not (cell.is_baseline or twice or is_small or cores() < 2)
    count = 0 if is_small or device != "cpu" else min(cores(), cell.folds, MOST_DEFAULT_JOBS) - 1
    if apart and not isinstance(dataset.inputs, Table):
        # Embedded once, before both processes need it.
        setup = TrainingSetup(cell.encoder, device, stages("Embedding the texts"))
        cell.encoder.notes(dataset.inputs, setup)
    threads = cores() // (1 + apart)
    with cores_limited(threads):
        workers = ThisProcess(stages, Helpers(max(count, apart), threads), apart)
        yield from runner.run(workers, device)


def run_request(
    request: Request, device: str, folder: Path | None, stages: Stages = quietly
) -> Record:
    """Runs it afresh. `folder` is where the caller will save the record."""
    check_device(device)
    ((cell, dataset),) = loaded([request], LoadOptions(device, stages))
    if folder is not None:
        store.check_writable(folder)
    return run_cell(cell, dataset, device, stages)


@dataclass(frozen=True)
class Sweep:
    """Where many cells run, and where their records go."""

    folder: Path
    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.scheduler:
            raise InputError("Give --jobs for this machine or --scheduler for a cluster, not both.")
        if self.jobs is not None and self.jobs < 1 and self.jobs != -1:
            raise InputError(f"--jobs takes 1 or more, or -1 for every core; not {self.jobs}.")
        # A cluster's GPUs are not on this machine.
        check_device("auto" if self.scheduler and self.device == "cuda" else self.device)

    def prepare(
        self, requests: Sequence[Request], notice: Callable[[str], None], stages: Stages = quietly
    ) -> Runner:
        cells = loaded(requests, LoadOptions(self.device, stages))
        for each in dict.fromkeys(each for cell, _ in cells for each in cell.warnings):
            if each.kind != WarningKind.WEAK_PROTOCOL:
                notice(f"Warning: {each.text}")
        return Runner(cells, self.folder, notice)

    def run(self, runner: Runner) -> Iterator[Record]:
        if not runner.waiting:
            return
        store.check_writable(self.folder)
        if self.scheduler:
            yield from runner.run(Cluster(self.scheduler), self.device)
            return
        jobs = cores() if self.jobs == -1 else self.jobs or min(cores(), MOST_DEFAULT_JOBS)
        workers = ThisProcess() if jobs == 1 else Processes(jobs, max(cores() // jobs, 1))
        yield from runner.run(workers, choose_device(self.device))
