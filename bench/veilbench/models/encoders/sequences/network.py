"""Encoders that read a row step by step. PyTorch cannot stack them, so each trains alone."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.core.inputs import Inputs, Steps
from veilbench.models.encoders.sequences.generator import Generator
from veilbench.models.encoders.sequences.padding import DeviceSteps, Padded, by_length
from veilbench.models.frozen import FrozenMlp
from veilbench.models.heads import LossTerm
from veilbench.models.layers import StackedMlp, to_array
from veilbench.models.stack import Stack, seeded
from veilbench.models.trainable import Shape
from veilbench.stats.arrays import Floats, Ints

Prepare = Callable[[Inputs], Steps]


class Reader(nn.Module):
    """From padded rows to a vector of `width` values for each."""

    width: int
    most_cells = 2**16
    tight = False

    def read(self, stored: DeviceSteps, rows: Ints) -> Tensor:
        groups = list(by_length(stored.lengths[rows], self.most_cells, self.tight))
        vectors = torch.cat([self(stored.padded(rows[group])) for group in groups])
        return vectors[torch.as_tensor(np.argsort(np.concatenate(groups)), device=stored.device)]

    def on_device(self, steps: Steps) -> DeviceSteps:
        return DeviceSteps(steps, next(self.parameters()).device)

    def vectors(self, steps: Steps) -> Floats:
        with torch.inference_mode():
            return to_array(self.read(self.on_device(steps), np.arange(len(steps))))

    def attention(self, batch: Padded) -> Tensor | None:
        """The weight of each step, if it weighs them."""
        return None


@dataclass(frozen=True)
class FrozenReader:
    prepare: Prepare
    reader: Reader
    top: FrozenMlp

    def __call__(self, inputs: Inputs) -> Floats:
        return self.top(self.reader.vectors(self.prepare(inputs)).astype(np.float64))

    def attention(self, inputs: Inputs) -> list[Floats]:
        """The weights on each row's steps, in no order of rows. Empty without attention."""
        stored, weights = self.reader.on_device(self.prepare(inputs)), []
        for rows in by_length(stored.lengths, self.reader.most_cells):
            with torch.inference_mode():
                if (found := self.reader.attention(stored.padded(rows))) is None:
                    return []
            weights += [w[:n] for w, n in zip(to_array(found), stored.lengths[rows], strict=True)]
        return weights


class SequenceNetwork:
    """A reader, and an MLP on top unless the reader's own output is what was asked for."""

    def __init__(
        self,
        stack: Stack,
        inputs: Inputs,
        shape: Shape,
        prepare: Prepare,
        make_reader: Callable[[], Reader],
        reader_rate: float | None = None,
    ) -> None:
        self.stack, self.inputs = stack, inputs
        self.prepare, self.reader_rate = prepare, reader_rate
        with seeded(stack.rngs[0], "cpu"):
            self.reader = make_reader().to(stack.device).train()
        self.stored = self.reader.on_device(prepare(inputs))
        self.size = shape.size or self.reader.width
        widths = (self.reader.width, *shape.layers, self.size)
        self.top = StackedMlp(stack, widths if shape.size or shape.layers else ())

    def parameter_groups(self) -> list[dict[str, Any]]:
        own_rate = {"lr": self.reader_rate} if self.reader_rate else {}
        groups = [{"params": list(self.reader.parameters()), **own_rate}]
        return groups + [{"params": list(self.top.parameters())}] * bool(self.top.weights)

    def forward(self, rows: Tensor) -> Tensor:
        with seeded(self.stack.rngs[0], self.stack.device):
            return self.top.forward(self.reader.read(self.stored, rows[0].cpu().numpy())[None])

    def rebuilder(self, layers: tuple[int, ...]) -> LossTerm:
        return Generator(self.stack, [self.inputs], self.size, layers)

    def frozen(self, model: int) -> FrozenReader:
        # Moving it, even to where it is, lays an LSTM's copied weights out as cuDNN wants them.
        reader = copy.deepcopy(self.reader).to(self.stack.device).eval()
        return FrozenReader(self.prepare, reader, self.top.frozen(model))
