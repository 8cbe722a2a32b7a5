"""Stacked layers that PyTorch differentiates, for encoders."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.base.arrays import Floats
from veilbench.training.frozen import FrozenMlp
from veilbench.training.stack import Stack, Stacked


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

    def forward(self, values: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = _affine(values.relu_() if layer else values, weight, bias)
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
