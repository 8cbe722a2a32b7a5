"""Training several models of one shape as a single model, along a leading axis.

Small networks cost PyTorch more in calls than in arithmetic, so a stack of ten costs little more
than one. Each model draws from its own generator, and only the loss is summed across models, so a
model learns what it would learn alone.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from veilbench.models.fast_mlp import BatchSampler
from veilbench.models.frozen import FrozenCorrectedMap, FrozenMlp
from veilbench.models.torch_defense import MIN_VARIANCE
from veilbench.stats.arrays import Floats, Rng

# The fused Adam kernel rounds differently on the values past its last whole SIMD vector. Padding
# the weights to a multiple of this length leaves no such values.
SIMD_PADDING = 64


class Stack:
    """The device, the random generators and the batches of the models that train together.

    The models' rows are numbered as if they were concatenated.
    """

    def __init__(self, sizes: Sequence[int], rngs: Sequence[Rng], device: str) -> None:
        self.rngs, self.device = list(rngs), device
        # The number of each model's first row.
        self.starts = list(itertools.accumulate(sizes[:-1], initial=0))
        self._sampler = BatchSampler(sizes, rngs)

    def __len__(self) -> int:
        return len(self.rngs)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    def join(self, per_model: Sequence[NDArray[Any]]) -> Tensor:
        """Concatenates the models' rows into a tensor that the numbers from `batches` index."""
        return self.tensor(np.concatenate(per_model))

    def draw(self, sample: Callable[[Rng], NDArray[Any]]) -> Tensor:
        """Draws an array from each model's generator, and stacks them."""
        return self.tensor(np.stack([sample(rng) for rng in self.rngs]))

    def batches(self, steps: int, batch: int) -> Tensor:
        """Returns the next row numbers, as steps × models × batch."""
        return self.tensor(self._sampler(steps, batch))


@contextmanager
def seeded(rng: Rng, device: str) -> Iterator[None]:
    """Seeds PyTorch's global generator, from which its own layers draw, and restores it after."""
    on_gpu = device == "cuda"
    with torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []):
        seed = int(rng.integers(2**62))
        if on_gpu:
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
        yield


def repeatable_attention(device: str) -> AbstractContextManager[object]:
    """Uses plain attention on a GPU, where PyTorch's fused attention is not deterministic."""
    return sdpa_kernel(SDPBackend.MATH) if device == "cuda" else nullcontext()


def take_rows(joined: Tensor, rows: Tensor) -> Tensor:
    """Returns `joined[rows]`, by a faster call than indexing."""
    return joined.index_select(0, rows.reshape(-1)).view(*rows.shape, *joined.shape[1:])


def to_array(tensor: Tensor) -> Floats:
    """Copies a tensor to NumPy. A view would keep the whole stack alive, and change with it."""
    return np.array(tensor.detach().cpu().numpy())


class StackedParameter(nn.Parameter):
    """Weights whose first axis is the model."""


class StackedMlp(nn.Module):
    """Linear layers of these widths with ReLU between them, on models × rows × values.

    With no widths, it passes its input on unchanged.
    """

    def __init__(self, stack: Stack, widths: Sequence[int]) -> None:
        super().__init__()
        # These are plain lists, because indexing a ParameterList costs as much as a small layer.
        self.weights: list[Tensor] = []
        self.biases: list[Tensor] = []
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            self.weights.append(self._add(f"weight{layer}", stack, inputs, (inputs, outputs)))
            self.biases.append(self._add(f"bias{layer}", stack, inputs, (1, outputs)))

    def _add(self, name: str, stack: Stack, inputs: int, shape: tuple[int, int]) -> Tensor:
        bound = inputs**-0.5
        parameter = StackedParameter(stack.draw(lambda rng: rng.uniform(-bound, bound, shape)))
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
    # A matrix product with a single row or column is rounded differently in a stack of one.
    if weight.shape[1] == 1:
        return values * weight + bias
    if weight.shape[2] == 1:
        return (values * weight.mT).sum(2, keepdim=True) + bias
    return torch.baddbmm(bias, values, weight)


class CorrectedMap(nn.Module):
    """A linear map that starts as the principal components, plus an MLP that starts small.

    `values` holds each model's centred rows. The output is normalised to a fixed mean and size,
    since the encoder could otherwise defeat any head by drifting or growing.
    """

    def __init__(self, stack: Stack, values: Sequence[Floats], widths: Sequence[int]) -> None:
        super().__init__()
        self.values, self.correction = values, StackedMlp(stack, widths)
        axes = [np.linalg.eigh(each.T @ each)[1][:, ::-1][:, : widths[-1]] for each in values]
        # Scale the weights to about 1, so that Adam changes them little however wide the table is.
        self.linear = StackedParameter(stack.tensor(np.stack(axes) * np.sqrt(widths[0])))

    def forward(self, values: Tensor) -> Tensor:
        vectors = values @ self.linear + self.correction.forward(values)
        centred = vectors - vectors.mean(1, keepdim=True)
        return centred * (centred.square().mean((1, 2), keepdim=True) + MIN_VARIANCE).rsqrt()

    def frozen(self, model: int) -> FrozenCorrectedMap:
        correction = self.correction.frozen(model)
        # Centre the output, so that it can be searched by cosine similarity too.
        bias = -correction(self.values[model]).mean(axis=0)
        return FrozenCorrectedMap(FrozenMlp((to_array(self.linear[model]),), (bias,)), correction)


def clip_each_model(parameters: Sequence[Tensor], models: int, limit: float) -> None:
    """Clips the norm of each model's gradient, without regard to the other models."""
    gradients = [each.grad for each in parameters if each.grad is not None]
    if not gradients:
        return
    norms = torch.cat([each.reshape(models, -1) for each in gradients], dim=1).norm(dim=1)
    scale = (limit / norms).clamp(max=1)
    for gradient in gradients:
        # The gradient of an ordinary module has no axis for the model, and may have no axis at all.
        gradient.mul_(scale.view(-1, *[1] * (gradient.ndim - 1)) if models > 1 else scale[0])


class StackAdam:
    """Adam, with steps that are the same to the last bit whatever a model is stacked with.

    The stacked weights of each parameter group live in one padded tensor, which also saves calls.
    Ordinary parameters are optimised as they are.
    """

    def __init__(self, groups: Sequence[dict[str, Any]], rate: float) -> None:
        self.weights: list[Tensor] = []
        self._flattened: list[tuple[list[StackedParameter], Tensor]] = []
        adam_groups = []
        for group in groups:
            stacked = [each for each in group["params"] if isinstance(each, StackedParameter)]
            ordinary = [each for each in group["params"] if not isinstance(each, StackedParameter)]
            flat = _flatten_in_place(stacked)
            self.weights += group["params"]
            self._flattened.append((stacked, flat))
            adam_groups.append({**group, "params": [flat, *ordinary]})
        self._adam = torch.optim.AdamW(adam_groups, rate, weight_decay=0, fused=True)
        self._rates = [group["lr"] for group in self._adam.param_groups]

    def scale_rates(self, factor: float) -> None:
        """Sets each learning rate to this multiple of its first value."""
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor

    def step(self) -> None:
        """Takes a step along the gradients, and clears them."""
        for weights, flat in self._flattened:
            if flat.grad is not None:
                gradients = [cast("Tensor", weight.grad).reshape(-1) for weight in weights]
                torch.cat(gradients, out=flat.grad[: sum(each.numel() for each in gradients)])
        self._adam.step()
        for weight in self.weights:
            weight.grad = None


def _flatten_in_place(weights: Sequence[Tensor]) -> Tensor:
    """Returns one padded tensor that holds the weights, and makes the weights views of it."""
    if not weights:
        return torch.zeros(0)
    flat = torch.cat([weight.detach().reshape(-1) for weight in weights])
    flat = nn.functional.pad(flat, (0, -len(flat) % SIMD_PADDING))
    start = 0
    for weight in weights:
        weight.data = flat[start : start + weight.numel()].view(weight.shape)
        start += weight.numel()
    flat.grad = torch.zeros_like(flat)
    return flat
