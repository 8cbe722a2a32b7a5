"""Stacked MLPs that predict classes, with their gradients and Adam's steps written out.

They are most of the work of a run. Without autograd a step allocates next to nothing, and with
rows along the last axis even a softmax over two classes is vectorised. The same lines run on NumPy
arrays for the CPU, and on PyTorch's tensors for a GPU.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from veilbench.models.device import Arrays
from veilbench.models.frozen import FrozenMlp
from veilbench.stats.arrays import Rng

BETAS, EPSILON = (0.9, 0.999), 1e-8
# Processors are slow with numbers near zero. These keep probabilities and moments away from it.
LEAST_LOGIT, LEAST_GRADIENT = -40.0, 1e-15


class Perceptrons:
    """A layer is models × outputs × inputs, and its last input is always 1, for the bias.

    Values are models × width × rows, in buffers that the next pass overwrites.
    """

    def __init__(
        self,
        rngs: Sequence[Rng],
        widths: Sequence[int],
        rows: int,
        arrays: Arrays,
        decay: float = 0,
    ) -> None:
        self.arrays, self.widths, self.rows, self.decay = arrays, tuple(widths), rows, decay
        drawn = [[_drawn(rng, *pair) for pair in itertools.pairwise(widths)] for rng in rngs]
        self.flat = arrays.put(np.array([np.concatenate(own, axis=None) for own in drawn]))
        self._decays = arrays.put(np.ones(self.flat.shape[1]))[None]
        for layer in self.layers_of(self._decays):
            layer[:, :, -1] = 0
        self._mean, self._square = (arrays.xp.zeros_like(self.flat) for _ in BETAS)
        self._steps = 0
        self._make_buffers()

    def _make_buffers(self) -> None:
        def buffer(width: int) -> Any:
            return self.arrays.ones(len(self.flat), width, self.rows)

        self._gradient = self.arrays.xp.zeros_like(self.flat)
        self.layers, self._gradients = self.layers_of(self.flat), self.layers_of(self._gradient)
        self._values = [buffer(width + 1) for width in self.widths[:-1]]
        self._errors = [buffer(width) for width in self.widths]
        self.inputs = self._values[0][:, :-1]

    def layers_of(self, flat: Any) -> list[Any]:
        """Views of `flat`, or of anything laid out like it."""
        shapes = [(outputs, inputs + 1) for inputs, outputs in itertools.pairwise(self.widths)]
        starts = itertools.accumulate(map(math.prod, shapes), initial=0)
        return [
            flat[:, start : start + math.prod(shape)].reshape(len(flat), *shape)
            for start, shape in zip(starts, shapes, strict=False)
        ]

    def forward(self, masks: Sequence[Any] = ()) -> Any:
        """The logits for what was written to `inputs`. `masks` of 0 and 1 drop hidden units."""
        xp = self.arrays.xp
        for at, above in enumerate(self._values[1:]):
            xp.matmul(self.layers[at], self._values[at], out=above[:, :-1])
            self.arrays.clip(above, 0, math.inf)
            if masks:
                above[:, :-1] *= masks[at]
        return xp.matmul(self.layers[-1], self._values[-1], out=self._errors[-1])

    def _pass_back(self, at: int) -> None:
        weights = self.layers[at][:, :, :-1].swapaxes(1, 2)
        self.arrays.xp.matmul(weights, self._errors[at + 1], out=self._errors[at])
        if at:
            self._errors[at] *= self._values[at][:, :-1] > 0

    def input_gradient(self) -> Any:
        """Once the logits have been overwritten with the gradient of a loss."""
        for at in reversed(range(len(self.layers))):
            self._pass_back(at)
        return self._errors[0]

    def learn(self, rate: float) -> None:
        """Once the logits have been overwritten likewise: a step of AdamW."""
        for at in reversed(range(len(self.layers))):
            below = self._values[at].swapaxes(1, 2)
            self.arrays.xp.matmul(self._errors[at + 1], below, out=self._gradients[at])
            if at:
                self._pass_back(at)
        self._steps += 1
        step = self.arrays.in_cache(self.flat.shape[1])
        for start in range(0, len(self.flat), step):
            self._adam(slice(start, start + step), rate)

    def _adam(self, models: slice, rate: float) -> None:
        xp, every = self.arrays.xp, (self.flat, self._gradient, self._mean, self._square)
        weights, change, mean, square = (each[models] for each in every)
        change += LEAST_GRADIENT
        mean *= BETAS[0]
        mean += change
        change *= change
        square *= BETAS[1]
        square += change
        # The moments are kept as sums, and these make means of them.
        first, second = ((1 - beta) / (1 - beta**self._steps) for beta in BETAS)
        xp.sqrt(square, out=change)
        change += EPSILON / math.sqrt(second)
        xp.divide(mean, change, out=change)
        change *= rate * first / math.sqrt(second)
        if self.decay:
            weights *= 1 - rate * self.decay * self._decays
        weights -= change

    def keep(self, models: list[int]) -> None:
        self.flat, self._mean, self._square = (
            each[models] for each in (self.flat, self._mean, self._square)
        )
        self._make_buffers()

    def frozen(self, flat: Any, kept: float = 1) -> FrozenMlp:
        """From one model's row of weights. `kept` is the share of units that its masks kept."""
        layers = [each[0].T for each in self.layers_of(self.arrays.get(flat)[None])]
        return FrozenMlp(
            tuple(each[:-1] * (kept if at else 1) for at, each in enumerate(layers)),
            tuple(each[-1:].copy() for each in layers),
        )


def _drawn(rng: Rng, inputs: int, outputs: int) -> Any:
    return rng.uniform(-(inputs**-0.5), inputs**-0.5, (inputs + 1, outputs)).T


def cross_entropy(arrays: Arrays, logits: Any, answers: Any) -> Any:
    """Each model's mean loss. It overwrites the logits with the gradient of that loss.

    `answers` are classes, as models × rows; or else probabilities, shaped like the logits.
    """
    xp, (models, _, rows) = arrays.xp, logits.shape
    logits -= xp.amax(logits, axis=1, keepdims=True)
    if answers.ndim == 2:
        true = arrays.counting(models)[:, None], answers, arrays.counting(rows)
        right = logits[true]
    else:
        right = (logits * answers).sum(axis=1)
    arrays.clip(logits, LEAST_LOGIT, 0)
    xp.exp(logits, out=logits)
    total = logits.sum(axis=1, keepdims=True)
    logits *= 1 / (rows * total)
    if answers.ndim == 2:
        logits[true] -= 1 / rows
    else:
        logits -= answers / rows
    return (xp.log(total[:, 0]) - right).mean(axis=1)


def binary_cross_entropy(arrays: Arrays, logits: Any, answers: Any) -> Any:
    """The same, where each output is a yes or a no."""
    xp = arrays.xp
    softplus = xp.logaddexp(logits, xp.zeros_like(logits))
    loss = (softplus - answers * logits).mean(axis=(1, 2))
    logits -= softplus
    arrays.clip(logits, LEAST_LOGIT, 0)
    logits[:] = (xp.exp(logits) - answers) / math.prod(logits.shape[1:])
    return loss
