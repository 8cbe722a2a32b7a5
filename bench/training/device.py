"""Where networks run."""

from veilbench.bench.errors import InputError, unknown

DEVICES = ("auto", "cpu", "cuda")


def choose_device(wanted: str) -> str:
    if wanted not in DEVICES:
        raise unknown("device", wanted, DEVICES)
    if wanted == "cpu":
        return wanted
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise InputError("PyTorch finds no CUDA device here. Use --device cpu or --device auto.")
    return "cpu"
