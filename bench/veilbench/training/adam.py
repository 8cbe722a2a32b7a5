"""Adam for stacks: a model's steps are the same to the last bit, whatever it is stacked with."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

# The fused kernel rounds differently on the few values past its last whole vector.
WHOLE_VECTORS = 64


class Stacked(nn.Parameter):
    """Weights whose first axis is the model."""


class StackAdam:
    """Each group's stacked weights live in one padded tensor, which also saves calls."""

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

    def keep(self, models: list[int]) -> None:
        """Drop the other models, from the weights and from the memory of their gradients."""
        for number, (weights, old) in enumerate(zip(self._stacked, self._flat, strict=True)):
            state = self._adam.state.pop(old)
            for key in ("exp_avg", "exp_avg_sq"):
                state[key] = _joined([part[models] for part in _parts(state[key], weights)])
            for weight in weights:
                weight.data = weight.data[models]
            new = self._flat[number] = _adopted(weights)
            self._adam.param_groups[number]["params"][0], self._adam.state[new] = new, state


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
