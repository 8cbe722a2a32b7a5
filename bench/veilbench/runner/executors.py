"""Who does the jobs: this process, or worker processes on this machine.

Dask workers. They get rows and plug-ins with each job, and write no records.
"""

import sys
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, Protocol

from veilbench.core.errors import Failure, InputError
from veilbench.core.parallel import Helpers, new_process
from veilbench.core.progress import Stages, quietly
from veilbench.core.versions import PACKAGE, code_sha256, users_modules
from veilbench.runner.jobs import Job, Results, Worker

# One for each process.
_worker = Worker()


def perform(job: Job) -> Results:
    return _worker(job)


class Workers(Protocol):
    def size(self) -> int:
        """How many jobs it takes at once."""

    def start(self, job: Job) -> None: ...

    def finished(self) -> Iterator[tuple[Job, Results | None]]:
        """Waits for at least one job. None means that its worker died."""

    def close(self) -> None: ...


class ThisProcess:
    """It shows its progress. Any `helpers` take folds off it, and with `apart` the baselines."""

    def __init__(
        self, stages: Stages = quietly, helpers: Helpers | None = None, apart: bool = False
    ) -> None:
        self.worker, self.waiting = Worker(stages, helpers), list[Job]()
        self.apart, self.given = apart, list[tuple[Job, Future[Results]]]()

    def size(self) -> int:
        return 1 + self.apart

    def start(self, job: Job) -> None:
        if self.apart and job.finds == "baselines":
            self.given.append((job, self.worker.helpers.start(partial(perform, job))))
        else:
            self.waiting.append(job)

    def finished(self) -> Iterator[tuple[Job, Results | None]]:
        if self.waiting:
            job = self.waiting.pop(0)
            yield job, self.worker(job)
            return
        self.worker.stages("Attacking the undefended data")(0.9)
        job, future = self.given.pop(0)
        # A class that cannot be sent, say, or too little memory for two.
        failed = future.exception() or isinstance(future.result()[0], Failure)
        yield job, self.worker(job) if failed else future.result()

    def close(self) -> None:
        self.worker.helpers.close()


class Processes:
    def __init__(self, count: int, threads: int) -> None:
        self.count, self.threads = count, threads
        self.idle: list[Any] = []
        self.busy: dict[Future[Results], tuple[Job, Any]] = {}

    def size(self) -> int:
        return self.count

    def start(self, job: Job) -> None:
        from joblib.externals.loky import BrokenProcessPool

        pool = self.idle.pop() if self.idle else new_process(self.threads)
        try:
            self.busy[pool.submit(perform, job)] = job, pool
        except BrokenProcessPool:
            self.start(job)

    def finished(self) -> Iterator[tuple[Job, Results | None]]:
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        for future in wait(self.busy, return_when=FIRST_COMPLETED).done:
            job, pool = self.busy.pop(future)
            if (error := future.exception()) is None:
                self.idle.append(pool)
                yield job, future.result()
                continue
            pool.shutdown(kill_workers=True)
            died = isinstance(error, TerminatedWorkerError)
            yield job, None if died else job.failed(f"It cannot go to a worker: {error}")

    def close(self) -> None:
        for pool in self.idle:
            pool.shutdown()
        for _, pool in self.busy.values():
            pool.shutdown(kill_workers=True)


CONNECT_SECONDS = 5
POLL_SECONDS = 0.2
WORKER_WAIT_SECONDS = 600

# PyTorch's generators are global, so jobs must not share a process at one time.
_one_at_a_time = threading.Lock()


def _installed_code(job: Job) -> str:
    """To check that a worker on another machine runs the same Veilbench."""
    plugins = job.entries[0].cell.plugins
    return code_sha256(p for p in plugins if type(p).__module__.partition(".")[0] == PACKAGE)


def _perform_remotely(job: Job, code: str) -> Results:
    if _installed_code(job) != code:
        return job.failed("The worker has other Veilbench code. Install the same on all machines.")
    with _one_at_a_time:
        return perform(job)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'veilbench[cluster]'") from None
        self.address, self.busy = address, dict[Any, Job]()
        try:
            self.client: Any = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def size(self) -> int:
        return max(len(self.client.nthreads()), 1)

    def start(self, job: Job) -> None:
        import cloudpickle

        # A user's own file is not on the workers' disks.
        for name in users_modules(job.entries[0].cell.plugins):
            if name.partition(".")[0] != PACKAGE and name in sys.modules:
                cloudpickle.register_pickle_by_value(sys.modules[name])
        with warnings.catch_warnings(action="ignore"):
            parcel = cloudpickle.dumps((job, _installed_code(job)))
            self.busy[self.client.submit(_unwrap, parcel, pure=False)] = job

    def finished(self) -> Iterator[tuple[Job, Results | None]]:
        import distributed

        had_workers = time.monotonic()
        while not (done := [future for future in self.busy if future.done()]):
            self._check_connected()
            if self.client.nthreads():
                had_workers = time.monotonic()
            elif time.monotonic() - had_workers > WORKER_WAIT_SECONDS:
                raise InputError(
                    f"The scheduler at {self.address} has had no worker for 10 minutes."
                )
            time.sleep(POLL_SECONDS)
        for future in done:
            job = self.busy.pop(future)
            try:
                results = future.result()
            except distributed.KilledWorker:
                results = None
            except Exception as error:
                self._check_connected()
                results = job.failed(f"The worker could not run it: {error!r}")
            yield job, results

    def _check_connected(self) -> None:
        if self.client.status != "running":
            raise InputError(f"Lost the scheduler at {self.address}. Run this again to resume.")

    def close(self) -> None:
        self.client.close()


def _unwrap(parcel: bytes) -> Results:
    """Dask's own wrapping would name a user's class and not send it."""
    import cloudpickle

    return _perform_remotely(*cloudpickle.loads(parcel))
