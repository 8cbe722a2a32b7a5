"""A crew of Dask workers. They get rows and plug-ins with each task, and write no records."""

import sys
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any

from veilbench.bench.errors import InputError
from veilbench.bench.hashes import PACKAGE, plugin_modules
from veilbench.bench.sweep.crews import perform
from veilbench.bench.sweep.tasks import Results, Task

CONNECT_SECONDS = 5
POLL_SECONDS = 0.2
WORKER_WAIT_SECONDS = 600

# PyTorch's generators are global, so tasks must not share a process at one time.
_one_at_a_time = threading.Lock()


def _perform_remotely(task: Task, code: str) -> Results:
    if task.built_in_code() != code:
        return task.failed("The worker has other Veilbench code. Install the same on all machines.")
    with _one_at_a_time:
        return perform(task)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'veilbench[cluster]'") from None
        self.address, self.busy = address, dict[Any, Task]()
        try:
            self.client: Any = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def size(self) -> int:
        return max(len(self.client.nthreads()), 1)

    def start(self, task: Task) -> None:
        import cloudpickle

        # A user's own file is not on the workers' disks.
        for name in plugin_modules(task.entries[0].cell.plugins):
            if name.partition(".")[0] != PACKAGE and name in sys.modules:
                cloudpickle.register_pickle_by_value(sys.modules[name])
        with warnings.catch_warnings(action="ignore"):
            parcel = cloudpickle.dumps((task, task.built_in_code()))
            self.busy[self.client.submit(_unwrap, parcel, pure=False)] = task

    def finished(self) -> Iterator[tuple[Task, Results | None]]:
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
            task = self.busy.pop(future)
            try:
                results = future.result()
            except distributed.KilledWorker:
                results = None
            except Exception as error:
                self._check_connected()
                results = task.failed(f"The worker could not run it: {error!r}")
            yield task, results

    def _check_connected(self) -> None:
        if self.client.status != "running":
            raise InputError(f"Lost the scheduler at {self.address}. Run this again to resume.")

    def close(self) -> None:
        self.client.close()


def _unwrap(parcel: bytes) -> Results:
    """Dask's own wrapping would name a user's class and not send it."""
    import cloudpickle

    return _perform_remotely(*cloudpickle.loads(parcel))
