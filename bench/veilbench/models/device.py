"""Where networks run, and how many of them fit there."""

import math
import sys
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from veilbench.core.errors import InputError, first_line, unknown

DEVICES = ("auto", "cpu", "cuda")
# The views that feed a stack are made in main memory, however large the GPU is.
MOST_STACK_BYTES = 6 * 2**30
CACHED_WEIGHTS = 40_000


def check_device(wanted: str) -> None:
    """Loads PyTorch only to see that a GPU which was asked for is there."""
    if wanted not in DEVICES:
        raise unknown("device", wanted, DEVICES)
    if wanted == "cuda":
        choose_device(wanted)


def choose_device(wanted: str) -> str:
    if wanted == "cpu":
        return wanted
    if not _has_gpu():
        if wanted == "cuda":
            raise InputError(
                "PyTorch finds no CUDA device here. Use --device cpu or --device auto."
            )
        return "cpu"
    if problem := _trial_step():
        if wanted == "cuda":
            raise InputError(f"The GPU fails a small step of training: {problem} Use --device cpu.")
        _say_once(f"The GPU fails a small step of training, so the CPU is used: {problem}")
    return "cpu" if problem else "cuda"


@cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)


def _has_gpu() -> bool:
    # Loading PyTorch takes seconds, and many runs need it for nothing else.
    if "torch" not in sys.modules and metadata.version("torch").endswith("+cpu"):
        return False
    import torch

    return torch.cuda.is_available()


@cache
def _trial_step() -> str | None:
    """What went wrong, such as a driver that is too old or memory that is taken."""
    import torch

    try:
        weights = torch.ones(2, 4, 4, device="cuda", requires_grad=True)
        (weights @ weights).sum().backward()
        torch.optim.SGD([weights], 1 / 8).step()
        return "Its result is wrong." if weights.any() else None
    except Exception as error:
        return f"{first_line(error).rstrip('.')}."


def stack_bytes(device: str) -> int:
    """The memory that the data of one stack may fill. A CPU is no faster with several folds."""
    if device == "cpu":
        return 0
    import torch

    return min(torch.cuda.mem_get_info()[0] // 4, MOST_STACK_BYTES)


class Arrays:
    """NumPy on the CPU and PyTorch elsewhere, as `xp`. Most of their functions are called alike."""

    def __init__(self, device: str) -> None:
        self.device, self.xp = device, sys.modules["numpy"]
        if device != "cpu":
            import torch

            self.xp = torch
        self.counting = cache(lambda count: self.put(np.arange(count)))

    def put(self, values: Any) -> Any:
        """From NumPy, with floats in single precision."""
        values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        return values if self.xp is np else self.xp.as_tensor(values, device=self.device)

    def ones(self, *shape: int) -> Any:
        """At the start of a cache line, where a processor's widest instructions are fastest."""
        spare = np.ones(math.prod(shape) + 16, np.float32)
        start = -spare.ctypes.data % 64 // 4
        return self.put(spare[start : start - 16].reshape(shape))

    def in_cache(self, weights: int) -> int:
        """How many models of so many weights are best worked on at once."""
        return max(CACHED_WEIGHTS // weights, 1) if self.xp is np else sys.maxsize

    def get(self, values: Any) -> Any:
        return values if self.xp is np else values.cpu().numpy()

    def of_tensor(self, tensor: Any) -> Any:
        return tensor.detach().numpy() if self.xp is np else tensor.detach()

    def clip(self, values: Any, low: float, high: float) -> None:
        """In place. NumPy's `maximum` with a number is three times slower."""
        self.xp.clip(values, low, high, out=values)
