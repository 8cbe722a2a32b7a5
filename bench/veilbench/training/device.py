"""Where networks run, and how many of them fit there."""

from veilbench.base.errors import InputError, unknown

DEVICES = ("auto", "cpu", "cuda")
CPU_STACK_BYTES = 2**30
# The views that feed a stack are made in main memory, however large the GPU is.
MOST_STACK_BYTES = 6 * 2**30


def check_device(wanted: str) -> None:
    """Loads PyTorch only to see that a GPU which was asked for is there."""
    if wanted not in DEVICES:
        raise unknown("device", wanted, DEVICES)
    if wanted == "cuda":
        choose_device(wanted)


def choose_device(wanted: str) -> str:
    if wanted == "cpu":
        return wanted
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise InputError("PyTorch finds no CUDA device here. Use --device cpu or --device auto.")
    return "cpu"


def stack_bytes(device: str) -> int:
    """The memory that the data of one stack may fill."""
    if device == "cpu":
        return CPU_STACK_BYTES
    import torch

    return min(torch.cuda.mem_get_info()[0] // 4, MOST_STACK_BYTES)
