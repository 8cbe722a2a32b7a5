"""Random streams named by their purpose, and seeding of the libraries' global generators."""

import hashlib
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from veilbench.base.arrays import Rng

# The global generators belong to the whole process, so one thread seeds them at a time.
_GLOBAL_GENERATORS = threading.RLock()


def stream(*purpose: object) -> Rng:
    """A generator that depends on `purpose` alone, whatever else runs before or beside it."""
    digest = hashlib.sha256("\0".join(map(str, purpose)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


@contextmanager
def seeded_globals(rng: Rng) -> Iterator[Callable[[], bool]]:
    """Seeds `random`, NumPy's global generator and torch from `rng`, without drawing from it.

    Gives a function that says whether any of them has been used since. Their earlier states come
    back at the end, so that the seed does not make later noise predictable.
    """
    # A plug-in may import torch inside its own function, which would be too late to seed it.
    import torch

    gpus = list(range(torch.cuda.device_count()))

    def state() -> Any:
        of_torch = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]
        _, keys, *position = np.random.get_state()  # noqa: NPY002
        return random.getstate(), list(keys), position, [each.tolist() for each in of_torch]

    seed = int(stream("globals", rng.bit_generator.state).integers(2**63))
    with _GLOBAL_GENERATORS, torch.random.fork_rng(gpus):
        of_python, of_numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            random.seed(seed)
            np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
            torch.manual_seed(seed)
            seeded = state()
            yield lambda: state() != seeded
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)  # noqa: NPY002
