"""Keeping transformers from fetching kernels, which are compiled code from the hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn
from unittest import mock


@contextmanager
def no_kernels() -> Iterator[None]:
    # It stays set, since some layers look for a kernel only when they first run.
    os.environ["USE_HUB_KERNELS"] = "NO"
    # RWKV, YOSO and MRA ask for one whatever that says.
    with mock.patch("transformers.integrations.hub_kernels.get_kernel", _refuse):
        yield


def _refuse(name: str, *_: object, **__: object) -> NoReturn:
    """With the error on which transformers falls back to PyTorch."""
    raise FileNotFoundError(f"it needs the kernel {name}, and Veilbench runs no code from the hub.")
