"""Keeping the libraries' thread pools out of each other's way.

Worker processes, and sharing pieces of work with them.
"""

import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from multiprocessing import connection
from typing import Any, TypeVar, cast

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


_share: ContextVar[int] = ContextVar("cores", default=sys.maxsize)
_is_guest: ContextVar[bool] = ContextVar("guest", default=False)


def cores() -> int:
    """Those that this process may use, or fewer if OMP_NUM_THREADS or `cores_limited` says so."""
    from joblib import cpu_count

    asked = os.environ.get(THREAD_VARIABLES[0], "")
    limit = int(asked) if asked.isdecimal() and int(asked) else sys.maxsize
    return int(min(cpu_count(), limit, _share.get()))


@contextmanager
def cores_limited(count: int) -> Iterator[None]:
    """While another process of ours has the rest."""
    token = _share.set(count)
    try:
        with threads_limited(count):
            yield
    finally:
        _share.reset(token)


@contextmanager
def threads_limited(threads: int, torch_threads: int | None = None) -> Iterator[None]:
    """Of the libraries that are loaded. Their idle threads spin, and stall each other's steps."""
    from threadpoolctl import threadpool_limits

    torch = sys.modules.get("torch")
    before = torch and torch.get_num_threads()
    try:
        with threadpool_limits(threads):
            if torch:
                torch.set_num_threads(torch_threads or threads)
            yield
    finally:
        if torch:
            torch.set_num_threads(before)


@contextmanager
def as_guest() -> Iterator[None]:
    """In another's program, where `one_thread` must leave the process's limits alone: two threads
    that each restore what they found can leave a limit in place for good."""
    token = _is_guest.set(True)
    try:
        yield
    finally:
        _is_guest.reset(token)


@cache
def _openmp() -> Any:
    """Unlike BLAS, it keeps a limit for each thread."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def one_thread() -> AbstractContextManager[None]:
    """For fitting small models, with or without scikit-learn."""
    import sklearn.ensemble  # noqa: F401  (only a loaded library can be limited)

    if _is_guest.get():
        return cast("AbstractContextManager[None]", _openmp().limit(limits=1))
    return threads_limited(1)


Result = TypeVar("Result")


@cache
def _lifeline() -> tuple[Any, Any]:
    """Only this process holds the writing end, so the pipe closes when it dies, on any system.
    loky gives its workers multiprocessing's own sentinel on Windows alone."""
    return connection.Pipe(duplex=False)


def new_process(threads: int) -> Any:
    """A pool of one, so that its death costs its own work and no other."""
    from joblib.externals.loky import ProcessPoolExecutor

    # loky renews a worker whose memory has grown, between jobs, and nothing is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    env = dict.fromkeys(THREAD_VARIABLES, str(threads))
    env["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    return ProcessPoolExecutor(1, initializer=_serve, initargs=(_lifeline()[0],), env=env)


def _serve(sentinel: connection.Connection) -> None:
    """The parent answers Ctrl-C, and no worker outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A plug-in's stray print must not end up in the JSON.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def watch() -> None:
        connection.wait([sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Helpers:
    """Processes that take on some of this one's work. What one of them fails at is done here."""

    def __init__(self, count: int = 0, threads: int = 1) -> None:
        # Each has a thread here that feeds it, one piece at a time.
        self._each = [(new_process(threads), ThreadPoolExecutor(1)) for _ in range(count)]

    def __len__(self) -> int:
        return len(self._each)

    def start(self, work: Callable[[], Result]) -> "Future[Result]":
        process, feeder = self._each[0]
        return feeder.submit(lambda: process.submit(work).result())

    def share(self, pieces: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        """Each piece's number and result. A helper joins in as soon as it is free."""
        waiting, given = deque(enumerate(pieces)), dict[int, "Future[Result]"]()
        lock = threading.Lock()

        def feed(process: Any) -> None:
            with suppress(Exception):
                # A helper that is still starting would keep this process waiting.
                process.submit(_get_ready).result()
                while True:
                    with lock:
                        future = process.submit(waiting[-1][1])
                        given[waiting.pop()[0]] = future
                    future.result()

        for process, feeder in self._each if len(pieces) > 1 else ():
            feeder.submit(feed, process)
        try:
            while True:
                with lock:
                    if not waiting:
                        break
                    number, piece = waiting.popleft()
                yield number, piece()
        finally:
            with lock:
                waiting.clear()
        for number, future in given.items():
            yield number, pieces[number]() if future.exception() else future.result()

    def close(self) -> None:
        for process, feeder in self._each:
            feeder.shutdown(wait=False, cancel_futures=True)
            process.shutdown(kill_workers=True)


def _get_ready() -> None:
    import sklearn.ensemble  # noqa: F401
