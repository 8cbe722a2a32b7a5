"""Who does the jobs: this process, or worker processes on this machine."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from multiprocessing import connection
from typing import Any, Protocol

from veilbench.base.errors import Failure
from veilbench.base.progress import Stages, quietly
from veilbench.base.threads import THREAD_VARIABLES, cores, threads_limited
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
    def __init__(self, stages: Stages = quietly) -> None:
        self.worker, self.waiting = Worker(stages), list[Job]()

    def size(self) -> int:
        return 1

    def start(self, job: Job) -> None:
        self.waiting.append(job)

    def finished(self) -> Iterator[tuple[Job, Results | None]]:
        job = self.waiting.pop(0)
        yield job, self.worker(job)

    def close(self) -> None:
        pass


class Processes:
    """A pool of one for each worker, so that its death costs its own job and no other."""

    def __init__(self, count: int, threads: int) -> None:
        # loky renews a worker whose memory has grown, between jobs, and nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self.count, self.threads = count, threads
        self.idle: list[Any] = []
        self.busy: dict[Future[Results], tuple[Job, Any]] = {}
        # Only this process holds the writing end, so the pipe closes when it dies, on any system.
        # loky gives its workers multiprocessing's own sentinel on Windows alone.
        self.sentinel, self.alive = connection.Pipe(duplex=False)

    def size(self) -> int:
        return self.count

    def _new_pool(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        limits = dict.fromkeys(THREAD_VARIABLES, str(self.threads))
        env = limits | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
        return ProcessPoolExecutor(1, initializer=_serve, initargs=(self.sentinel,), env=env)

    def start(self, job: Job) -> None:
        from joblib.externals.loky import BrokenProcessPool

        pool = self.idle.pop() if self.idle else self._new_pool()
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


class WithHelper(ThisProcess):
    """For one cell: this process shows its progress, and another finds the baselines meanwhile."""

    def __init__(self, stages: Stages) -> None:
        super().__init__(stages)
        self.helper = Processes(1, cores() // 2)

    def size(self) -> int:
        return 2

    def start(self, job: Job) -> None:
        (self.helper.start if job.finds == "baselines" else self.waiting.append)(job)

    def finished(self) -> Iterator[tuple[Job, Results | None]]:
        if self.waiting:
            with threads_limited(cores() // 2):
                found = next(super().finished())
            yield found
            return
        self.worker.stages("Attacking the undefended data")(0.9)
        for job, results in self.helper.finished():
            # A class that cannot be sent, say, or too little memory for two.
            failed = results is None or isinstance(results[0], Failure)
            yield job, self.worker(job) if failed else results

    def close(self) -> None:
        self.helper.close()


def _serve(sentinel: connection.Connection) -> None:
    """The parent answers Ctrl-C, and no worker outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A plug-in's stray print must not end up in the JSON.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def watch() -> None:
        connection.wait([sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
