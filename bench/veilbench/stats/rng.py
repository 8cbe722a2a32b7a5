"""Random streams named by their purpose, and seeding of the libraries' global generators.

Noise for a benchmark is seeded. Noise for a real release must not be: a seed undoes it.
"""

import hashlib
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from veilbench.stats.arrays import Floats, Ints, Rng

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


VALUES_TOGETHER = 100_000


class Unseeded(np.random.Generator):
    """Started from the operating system's randomness. It marks a release as real."""

    def __init__(self, bits: Any = None) -> None:
        super().__init__(bits or np.random.PCG64DXSM())


def with_discrete_laplace(steps: Ints, scale: float, rng: Rng) -> Ints:
    if isinstance(rng, Unseeded):
        return np.asarray(_by_opendp(steps, scale, {"T": "i64"}), np.int64)
    stop = -np.expm1(-1 / scale)
    return steps + (rng.geometric(stop, steps.shape) - rng.geometric(stop, steps.shape))


def with_discrete_gaussian(steps: Ints, scale: float, rng: Rng) -> Ints:
    """Exact for a real release. A benchmark rounds a normal draw, which is far faster, and at a
    scale of many steps gives the same scores."""
    if isinstance(rng, Unseeded):
        return np.asarray(_by_opendp(steps, scale, {"T": "i64"}, gaussian=True), np.int64)
    return steps + np.rint(rng.normal(0, scale, steps.shape)).astype(np.int64)


def with_laplace(values: Floats, scale: float, rng: Rng) -> Floats:
    if isinstance(rng, Unseeded):
        noisy = _by_opendp(np.nan_to_num(values), scale, {"T": "f64", "nan": False})
        return np.where(np.isnan(values), np.nan, noisy)
    return values + rng.laplace(0, scale, values.shape)


def _by_opendp(values: Any, scale: float, atom: dict[str, Any], gaussian: bool = False) -> Any:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    domain, flat = dp.vector_domain(dp.atom_domain(**atom)), values.ravel()
    if gaussian:
        mechanism = dp.m.make_gaussian(domain, dp.l2_distance(T="f64"), scale=scale)
    else:
        mechanism = dp.m.make_laplace(domain, dp.l1_distance(T=atom["T"]), scale=scale)
    starts = range(0, len(flat), VALUES_TOGETHER)
    pieces = [np.array(mechanism(flat[at : at + VALUES_TOGETHER].tolist())) for at in starts]
    return np.concatenate(pieces).reshape(values.shape)
