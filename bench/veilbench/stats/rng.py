"""Random generators, and the noise that defenses add.

A benchmark must be repeatable, so it takes each generator from `stream`, which seeds it by its
purpose. A real release must not be, because anyone who knew the seed could subtract the noise. It
uses an `Unseeded` generator, for which the noise functions here draw from OpenDP instead of NumPy.
"""

import hashlib
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from veilbench.stats.arrays import Floats, Ints, Rng

# OpenDP takes Python lists, so a large array is passed in blocks of this many values.
OPENDP_BLOCK_SIZE = 100_000

# The global generators belong to the whole process, so one thread seeds them at a time.
_GLOBAL_GENERATORS_LOCK = threading.RLock()


def stream(*purpose: object) -> Rng:
    """Returns a generator seeded by `purpose` alone, so other work cannot change its draws."""
    digest = hashlib.sha256("\0".join(map(str, purpose)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


class Unseeded(np.random.Generator):
    """A generator started from the operating system's randomness. It marks a release as real."""

    def __init__(self, bits: Any = None) -> None:
        super().__init__(bits or np.random.PCG64DXSM())


@contextmanager
def seeded_globals(rng: Rng) -> Iterator[Callable[[], bool]]:
    """Seeds `random`, NumPy's global generator and torch from `rng`, without drawing from it.

    Yields a function that says whether any of them has been used since. Their earlier states are
    restored at the end, so that the seed does not make later noise predictable.
    """
    # A plug-in may import torch inside its own function, which would be too late to seed it.
    import torch

    gpus = list(range(torch.cuda.device_count()))

    def current_state() -> Any:
        torch_states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]
        _, keys, *position = np.random.get_state()  # noqa: NPY002
        return random.getstate(), list(keys), position, [each.tolist() for each in torch_states]

    seed = int(stream("globals", rng.bit_generator.state).integers(2**63))
    with _GLOBAL_GENERATORS_LOCK, torch.random.fork_rng(gpus):
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        try:
            random.seed(seed)
            np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
            torch.manual_seed(seed)
            seeded_state = current_state()
            yield lambda: current_state() != seeded_state
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def with_discrete_laplace(steps: Ints, scale: float, rng: Rng) -> Ints:
    """Adds discrete Laplace noise to integers."""
    if isinstance(rng, Unseeded):
        return np.asarray(_with_opendp_noise(steps, scale, {"T": "i64"}), np.int64)
    # The difference of two geometric draws has the discrete Laplace distribution.
    success = -np.expm1(-1 / scale)
    return steps + (rng.geometric(success, steps.shape) - rng.geometric(success, steps.shape))


def with_discrete_gaussian(steps: Ints, scale: float, rng: Rng) -> Ints:
    """Adds discrete Gaussian noise to integers.

    The noise is exact for a real release. A benchmark rounds a normal draw instead, which is far
    faster and gives the same scores when `scale` is many steps.
    """
    if isinstance(rng, Unseeded):
        return np.asarray(_with_opendp_noise(steps, scale, {"T": "i64"}, gaussian=True), np.int64)
    return steps + np.rint(rng.normal(0, scale, steps.shape)).astype(np.int64)


def with_laplace(values: Floats, scale: float, rng: Rng) -> Floats:
    """Adds continuous Laplace noise. Missing values stay missing."""
    if isinstance(rng, Unseeded):
        noisy = _with_opendp_noise(np.nan_to_num(values), scale, {"T": "f64", "nan": False})
        return np.where(np.isnan(values), np.nan, noisy)
    return values + rng.laplace(0, scale, values.shape)


def _with_opendp_noise(
    values: Any, scale: float, atom: dict[str, Any], gaussian: bool = False
) -> Any:
    """Applies OpenDP's Laplace or Gaussian mechanism. `atom` describes the domain of one value."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    domain = dp.vector_domain(dp.atom_domain(**atom))
    if gaussian:
        mechanism = dp.m.make_gaussian(domain, dp.l2_distance(T="f64"), scale=scale)
    else:
        mechanism = dp.m.make_laplace(domain, dp.l1_distance(T=atom["T"]), scale=scale)
    flat = values.ravel()
    blocks = [
        np.array(mechanism(flat[start : start + OPENDP_BLOCK_SIZE].tolist()))
        for start in range(0, len(flat), OPENDP_BLOCK_SIZE)
    ]
    return np.concatenate(blocks).reshape(values.shape)
