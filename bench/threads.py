"""Keeping the libraries' thread pools out of each other's way."""

from contextlib import AbstractContextManager
from typing import cast


def one_openmp_thread() -> AbstractContextManager[object]:
    """For scikit-learn's boosting. It and PyTorch each bring an OpenMP, and the idle threads of
    one stall the other's many short steps."""
    import sklearn.ensemble  # noqa: F401  (only a loaded OpenMP can be limited)
    from threadpoolctl import threadpool_limits

    return cast("AbstractContextManager[object]", threadpool_limits(1, "openmp"))
