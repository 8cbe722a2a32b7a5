"""Stacked layers that PyTorch differentiates, for encoders."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.models.adversarial import LEAST_VARIANCE
from veilbench.models.frozen import FrozenCorrectedMap, FrozenMlp
from veilbench.models.stack import Stack, Stacked
from veilbench.stats.arrays import Floats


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


class CorrectedMap(nn.Module):
    """A linear map that starts as each model's principal components, plus an MLP that starts
    faint. `values` holds each model's centred rows.

    Its output has a fixed mean and size, or it could defeat any head by drifting or growing.
    """

    def __init__(self, stack: Stack, values: Sequence[Floats], widths: Sequence[int]) -> None:
        super().__init__()
        self.values, self.correction = values, StackedMlp(stack, widths)
        axes = [np.linalg.eigh(each.T @ each)[1][:, ::-1][:, : widths[-1]] for each in values]
        # Weights near 1, which Adam's steps then change only a little, however wide the table.
        self.linear = Stacked(stack.tensor(np.stack(axes) * np.sqrt(widths[0])))

    def forward(self, values: Tensor) -> Tensor:
        vectors = values @ self.linear + self.correction.forward(values)
        centred = vectors - vectors.mean(1, keepdim=True)
        return centred * (centred.square().mean((1, 2), keepdim=True) + LEAST_VARIANCE).rsqrt()

    def frozen(self, model: int) -> FrozenCorrectedMap:
        correction = self.correction.frozen(model)
        # Centred, so that it can be searched by cosine too.
        bias = -correction(self.values[model]).mean(axis=0)
        return FrozenCorrectedMap(FrozenMlp((to_array(self.linear[model]),), (bias,)), correction)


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
