"""What the command line and the Python API share of a sweep."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from veilbench.bench.data.dataset import Dataset
from veilbench.bench.datasets.loader import Tools
from veilbench.bench.errors import InputError
from veilbench.bench.records import store
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.cluster import Cluster
from veilbench.bench.sweep.crews import MOST_DEFAULT_JOBS, Alone, Crew, Processes
from veilbench.bench.sweep.driver import Sweep
from veilbench.bench.threads import cores
from veilbench.bench.training.device import check_device, choose_device
from veilbench.planning import Request


def prepare(
    requests: Sequence[Request], folder: Path, tools: Tools, notice: Callable[[str], None]
) -> Sweep:
    """Every cell is checked before any dataset loads, and each dataset loads once."""
    planned = [(request.cell(), request.loader()) for request in requests]
    loaded: dict[tuple[str, str], Dataset] = {}
    cells = []
    for cell, loader in planned:
        if (key := (loader.name, repr(loader))) not in loaded:
            loaded[key] = loader.load(tools)
        cells.append((cell, loaded[key]))
    return Sweep(cells, folder, notice)


def check_workers(device: str, jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and scheduler:
        raise InputError("Give --jobs for this machine or --scheduler for a cluster, not both.")
    if jobs is not None and jobs < 1 and jobs != -1:
        raise InputError(f"--jobs takes 1 or more, or -1 for every core; not {jobs}.")
    # A cluster's GPUs are not on this machine.
    check_device("auto" if scheduler and device == "cuda" else device)


def carry_out(
    sweep: Sweep, device: str, jobs: int | None, scheduler: str | None
) -> Iterator[Record]:
    if not sweep.waiting:
        return
    store.check_writable(sweep.folder)
    crew: Crew
    if scheduler:
        crew = Cluster(scheduler)
    else:
        jobs = cores() if jobs == -1 else jobs or min(cores(), MOST_DEFAULT_JOBS)
        crew = Alone() if jobs == 1 else Processes(jobs, max(cores() // jobs, 1))
        device = choose_device(device)
    with closing(crew):
        yield from sweep.run(crew, device)
