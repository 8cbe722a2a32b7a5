"""Who does the jobs: this process, or worker processes on this machine."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, Protocol

from veilbench.base.errors import Failure
from veilbench.base.processes import Helpers, new_process
from veilbench.base.progress import Stages, quietly
from veilbench.running.jobs import Job, Results, Worker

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
