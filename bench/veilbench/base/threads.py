"""Keeping the libraries' thread pools out of each other's way."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import cast

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def cores() -> int:
    """Those that this process may use, or fewer if OMP_NUM_THREADS says so."""
    from joblib import cpu_count

    asked = os.environ.get(THREAD_VARIABLES[0], "")
    return int(min(cpu_count(), int(asked)) if asked.isdecimal() and int(asked) else cpu_count())


@contextmanager
def threads_limited(threads: int) -> Iterator[None]:
    import sklearn.ensemble  # noqa: F401  (only a loaded library can be limited)
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)


def one_openmp_thread() -> AbstractContextManager[object]:
    """For scikit-learn's boosting. It and PyTorch each bring an OpenMP, and the idle threads of
    one stall the other's many short steps."""
    import sklearn.ensemble  # noqa: F401  (only a loaded OpenMP can be limited)
    from threadpoolctl import threadpool_limits

    return cast("AbstractContextManager[object]", threadpool_limits(1, "openmp"))
