"""Controls the threads of numerical libraries, and runs tasks in worker processes."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from multiprocessing import connection
from typing import Any, TypeVar, cast

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


_core_limit: ContextVar[int] = ContextVar("cores", default=sys.maxsize)
_is_guest: ContextVar[bool] = ContextVar("guest", default=False)


def cores() -> int:
    """Counts the usable cores, up to any limit set by OMP_NUM_THREADS or `cores_limited`."""
    from joblib import cpu_count

    asked = os.environ.get(THREAD_VARIABLES[0], "")
    limit = int(asked) if asked.isdecimal() and int(asked) else sys.maxsize
    return int(min(cpu_count(), limit, _core_limit.get()))


@contextmanager
def cores_limited(count: int) -> Iterator[None]:
    """Limits the cores that this process uses, while worker processes use the rest."""
    token = _core_limit.set(count)
    try:
        with threads_limited(count):
            yield
    finally:
        _core_limit.reset(token)


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> Any:
    """Finds the libraries' thread pools. That is slow, so it is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def threads_limited(threads: int, torch_threads: int | None = None) -> Iterator[None]:
    """Limits the threads of the loaded libraries, whose idle threads would slow each other."""
    torch = sys.modules.get("torch")
    before = torch and torch.get_num_threads()
    try:
        with _thread_pools(len(sys.modules)).limit(limits=threads):
            if torch:
                torch.set_num_threads(torch_threads or threads)
            yield
    finally:
        if torch:
            torch.set_num_threads(before)


@contextmanager
def as_guest() -> Iterator[None]:
    """Makes `one_thread` leave the limits of the whole process alone, for use in a service.

    Two threads that each set a limit and restore what they found can leave it in place for good.
    """
    token = _is_guest.set(True)
    try:
        yield
    finally:
        _is_guest.reset(token)


@cache
def _openmp() -> Any:
    """Returns the controller of OpenMP, which unlike BLAS keeps a limit for each thread."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def one_thread() -> AbstractContextManager[None]:
    """Limits the numerical libraries to one thread, which is fastest for small models."""
    import sklearn.ensemble  # noqa: F401  (only a loaded library can be limited)

    if _is_guest.get():
        return cast("AbstractContextManager[None]", _openmp().limit(limits=1))
    return threads_limited(1)


Result = TypeVar("Result")


@cache
def _parent_pipe() -> tuple[Any, Any]:
    """Returns a pipe that closes when this process dies, since only it holds the writing end.

    loky gives its workers the parent's sentinel on Windows alone, so they need this one.
    """
    return connection.Pipe(duplex=False)


def _new_process(threads: int) -> Any:
    """Starts a loky pool of one process, so that a crash loses only that process's task."""
    from joblib.externals.loky import ProcessPoolExecutor

    # Between tasks, loky restarts a worker whose memory has grown. Nothing is lost by that.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    env = dict.fromkeys(THREAD_VARIABLES, str(threads))
    env["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    return ProcessPoolExecutor(
        1, initializer=_set_up_worker, initargs=(_parent_pipe()[0],), env=env
    )


def _set_up_worker(sentinel: connection.Connection) -> None:
    """Sets up a worker process to leave Ctrl-C to its parent, and to exit when the parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A plug-in's stray print must not end up in the JSON.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def watch() -> None:
        connection.wait([sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class WorkerCrashError(RuntimeError):
    """The process that ran a task was killed, or ran out of memory."""


class ProcessPool(ThreadPoolExecutor):
    """Runs tasks in worker processes. A crash of one process fails its own task and no other.

    Each thread of this pool passes tasks to a process of its own. It takes none until that process
    has loaded its libraries, so until then the caller can still cancel a task and run it itself.
    """

    def __init__(self, processes: int, threads_each: int) -> None:
        super().__init__(processes, initializer=self._start_process)
        self._threads_each, self._lock, self._is_closed = threads_each, threading.Lock(), False
        # By the id of the thread that each serves.
        self._processes: dict[int, Any] = {}

    def submit(self, task: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return super().submit(self._run, partial(task, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Cancels the waiting tasks, and kills the processes."""
        super().shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
        for process in list(self._processes.values()):
            process.shutdown(kill_workers=True)

    def _start_process(self) -> None:
        # If the process cannot start, its first task fails too, and reports the cause.
        with suppress(Exception):
            self._run(_load_libraries)

    def _run(self, task: Callable[[], Result]) -> Result:
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if thread not in self._processes:
                self._processes[thread] = _new_process(self._threads_each)
            process = self._processes[thread]
        try:
            result: Result = process.submit(task).result()
        except Exception as error:
            # The process may be unusable, so the next task gets a new one.
            if not self._is_closed:
                self._processes.pop(thread).shutdown(kill_workers=True)
            if isinstance(error, TerminatedWorkerError):
                raise WorkerCrashError from None
            raise
        return result


def share_work(
    tasks: Sequence[Callable[[], Result]], pool: Executor | None
) -> Iterator[tuple[int, Result]]:
    """Yields each task's index and result. This process and the pool work from opposite ends.

    A task that fails in the pool is run again here.
    """
    futures: dict[int, Future[Result]] = {}
    if pool:
        futures = {index: pool.submit(tasks[index]) for index in range(len(tasks) - 1, 0, -1)}
    try:
        for index, task in enumerate(tasks):
            future = futures.get(index)
            if future is None or future.cancel() or future.exception():
                yield index, task()
            else:
                yield index, future.result()
    finally:
        for future in futures.values():
            future.cancel()


def _load_libraries() -> None:
    import sklearn.ensemble  # noqa: F401
