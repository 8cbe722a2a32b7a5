"""Worker processes, and sharing pieces of work with them."""

import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import connection
from typing import Any, TypeVar

from veilbench.base.threads import THREAD_VARIABLES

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
