"""Stacked layers, and the frozen form of one model taken out of them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.base.arrays import Floats
from veilbench.training.stack import Stack, Stacked


@dataclass(frozen=True)
class FrozenMlp:
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def __call__(self, values: Floats) -> Floats:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (np.maximum(values, 0) if layer else values) @ weight + bias
        return values


class StackedMlp(nn.Module):
    """Linear layers of these widths with ReLU between them, on models × rows × values."""

    def __init__(self, stack: Stack, widths: Sequence[int]) -> None:
        super().__init__()
        # Plain lists, because indexing a ParameterList costs as much as a small layer.
        self.weights: list[Tensor] = []
        self.biases: list[Tensor] = []
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            self.weights.append(self._add(f"weight{layer}", stack, inputs, (inputs, outputs)))
            self.biases.append(self._add(f"bias{layer}", stack, inputs, (1, outputs)))

    def _add(self, name: str, stack: Stack, inputs: int, shape: tuple[int, int]) -> Tensor:
        reach = inputs**-0.5
        parameter = Stacked(stack.draw(lambda rng: rng.uniform(-reach, reach, shape)))
        self.register_parameter(name, parameter)
        return parameter

    def forward(self, values: Tensor, drop: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                values = drop(values.relu_()) if drop else values.relu_()
            values = _affine(values, weight, bias)
        return values

    def frozen(self, model: int) -> FrozenMlp:
        return FrozenMlp(
            tuple(to_array(weight[model]) for weight in self.weights),
            tuple(to_array(bias[model]) for bias in self.biases),
        )


def _affine(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # A product with a single row or column is rounded differently in a stack of one.
    if weight.shape[1] == 1:
        return values * weight + bias
    if weight.shape[2] == 1:
        return (values * weight.mT).sum(2, keepdim=True) + bias
    return torch.baddbmm(bias, values, weight)


def to_array(tensor: Tensor) -> Floats:
    """A copy: a view would keep the whole stack alive, and change with it."""
    return np.array(tensor.detach().cpu().numpy())
