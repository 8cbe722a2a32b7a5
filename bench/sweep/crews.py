"""Who does the tasks: this process, or worker processes on this machine."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol

from veilbench.bench.sweep.tasks import Results, Task, Worker
from veilbench.bench.threads import THREAD_VARIABLES

# Each has its own copy of PyTorch and of the data.
MOST_DEFAULT_JOBS = 4

# One for each process.
_worker = Worker()


def perform(task: Task) -> Results:
    return _worker(task)


class Crew(Protocol):
    def size(self) -> int:
        """How many tasks it takes at once."""

    def start(self, task: Task) -> None: ...

    def finished(self) -> Iterator[tuple[Task, Results | None]]:
        """Waits for at least one task. None means that its worker died."""

    def close(self) -> None: ...


class Alone:
    def __init__(self) -> None:
        self.worker, self.waiting = Worker(), list[Task]()

    def size(self) -> int:
        return 1

    def start(self, task: Task) -> None:
        self.waiting.append(task)

    def finished(self) -> Iterator[tuple[Task, Results | None]]:
        task = self.waiting.pop()
        yield task, self.worker(task)

    def close(self) -> None:
        pass


class Processes:
    """A pool of one for each job, so that a worker's death costs its own task and no other."""

    def __init__(self, jobs: int, threads: int) -> None:
        # loky renews a worker whose memory has grown, between tasks, and nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self.jobs, self.threads = jobs, threads
        self.idle: list[Any] = []
        self.busy: dict[Future[Results], tuple[Task, Any]] = {}

    def size(self) -> int:
        return self.jobs

    def _new_pool(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        limits = dict.fromkeys(THREAD_VARIABLES, str(self.threads))
        return ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=limits)

    def start(self, task: Task) -> None:
        from joblib.externals.loky import BrokenProcessPool

        pool = self.idle.pop() if self.idle else self._new_pool()
        try:
            self.busy[pool.submit(perform, task)] = task, pool
        except BrokenProcessPool:
            self.start(task)

    def finished(self) -> Iterator[tuple[Task, Results | None]]:
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        for future in wait(self.busy, return_when=FIRST_COMPLETED).done:
            task, pool = self.busy.pop(future)
            if (error := future.exception()) is None:
                self.idle.append(pool)
                yield task, future.result()
                continue
            pool.shutdown(kill_workers=True)
            died = isinstance(error, TerminatedWorkerError)
            yield task, None if died else task.failed(f"It cannot go to a worker: {error}")

    def close(self) -> None:
        for pool in self.idle:
            pool.shutdown()
        for _, pool in self.busy.values():
            pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """The parent answers Ctrl-C, and no worker outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A plug-in's stray print must not end up in the JSON.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()
