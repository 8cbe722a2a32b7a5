"""Random streams named by their purpose."""

import hashlib

import numpy as np

from veilbench.base.arrays import Rng


def stream(*purpose: object) -> Rng:
    """A generator that depends on `purpose` alone, whatever else runs before or beside it."""
    digest = hashlib.sha256("\0".join(map(str, purpose)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
