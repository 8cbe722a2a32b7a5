"""Models of one shape, trained as one along a leading axis.

Small networks cost PyTorch more in calls than in arithmetic, so a stack of ten costs little more
than one. Each model draws from its own generator, and nothing is summed across models but the
loss, so a model learns what it would learn alone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from veilbench.models.batches import Batches
from veilbench.stats.arrays import Rng

# The fused Adam kernel rounds differently on the few values past its last whole vector.
WHOLE_VECTORS = 64


class Stack:
    """The models' rows laid end to end on a device, and each model's own randomness."""

    def __init__(self, sizes: Sequence[int], rngs: Sequence[Rng], device: str) -> None:
        self.rngs, self.device = list(rngs), device
        self._batches = Batches(sizes, rngs)

    def __len__(self) -> int:
        return len(self.rngs)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        kind = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.as_tensor(array, dtype=kind, device=self.device)

    def join(self, per_model: Sequence[NDArray[Any]]) -> Tensor:
        """One tensor that the row numbers from `batches` index."""
        return self.tensor(np.concatenate(per_model))

    def draw(self, sample: Callable[[Rng], NDArray[Any]]) -> Tensor:
        return self.tensor(np.stack([sample(rng) for rng in self.rngs]))

    def batches(self, steps: int, batch: int) -> Tensor:
        return self.tensor(self._batches(steps, batch))


@contextmanager
def seeded(rng: Rng, device: str) -> Iterator[None]:
    """For PyTorch's own layers, which draw from its global generators. Those are put back after."""
    on_gpu = device != "cpu"
    with torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []):
        seed = int(rng.integers(2**62))
        (torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed)(seed)
        yield


def pick(joined: Tensor, rows: Tensor) -> Tensor:
    """`joined[rows]`, by the faster call."""
    return joined.index_select(0, rows.reshape(-1)).view(*rows.shape, *joined.shape[1:])


def clip_each_model(parameters: Sequence[Tensor], models: int, limit: float) -> None:
    gradients = [p.grad.view(models, -1) for p in parameters if p.grad is not None]
    scale = (limit / torch.cat(gradients, dim=1).norm(dim=1, keepdim=True)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(scale)


class Stacked(nn.Parameter):
    """Weights whose first axis is the model."""


class StackAdam:
    """A model's steps are the same to the last bit, whatever it is stacked with.

    Each group's stacked weights live in one padded tensor, which also saves calls.
    """

    def __init__(self, groups: Sequence[dict[str, Any]], rate: float) -> None:
        self.weights = [weight for group in groups for weight in group["params"]]
        self._stacked = [[w for w in group["params"] if isinstance(w, Stacked)] for group in groups]
        self._flat = [_adopted(weights) for weights in self._stacked]
        own = [
            {**group, "params": [flat, *(w for w in group["params"] if not isinstance(w, Stacked))]}
            for group, flat in zip(groups, self._flat, strict=True)
        ]
        self._adam = torch.optim.AdamW(own, rate, weight_decay=0, fused=True)
        self._rates = [group["lr"] for group in self._adam.param_groups]

    def slow_to(self, share: float) -> None:
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate * share

    def step(self) -> None:
        """Takes a step along the gradients, and clears them."""
        for weights, flat in zip(self._stacked, self._flat, strict=True):
            if flat.grad is not None:
                gradients = [cast("Tensor", weight.grad).reshape(-1) for weight in weights]
                torch.cat(gradients, out=flat.grad[: sum(each.numel() for each in gradients)])
        self._adam.step()
        for weight in self.weights:
            weight.grad = None


def _joined(parts: Sequence[Tensor]) -> Tensor:
    flat = torch.cat([part.reshape(-1) for part in parts]) if parts else torch.zeros(0)
    return nn.functional.pad(flat, (0, -len(flat) % WHOLE_VECTORS))


def _parts(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    sizes = [each.numel() for each in like]
    pieces = flat[: sum(sizes)].split(sizes) if like else ()
    return [piece.view(each.shape) for piece, each in zip(pieces, like, strict=True)]


def _adopted(weights: Sequence[Tensor]) -> Tensor:
    """One tensor, of which the weights become views."""
    flat = _joined([weight.detach() for weight in weights])
    for weight, part in zip(weights, _parts(flat, weights), strict=True):
        weight.data = part
    flat.grad = torch.zeros_like(flat) if weights else None
    return flat
