"""A kernel penalty of the family of Obliviator (Akbari et al. 2025), and no reproduction of it.

Both penalise the root of the Hilbert-Schmidt independence criterion, by random Fourier features.
This one differs as follows.

- It has one network, whose penalty rises gradually. Three rounds of a network and an eigenproblem
  did no better on `ufrgs` or `adult`.
- Linear heads keep the task and the input. They do about as well as further kernel terms.
- It releases as few values as the tasks need, since spare ones leak.
- It uses three kernel widths on values of fixed spread, so a leak cannot hide by shrinking.
- Classes are weighted by their rarity, since identity has thousands.

Where many rows are alike, as on `adult`, trees still find the secret. The likely cause is that the
released values form clumps finer than the kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.parallel import threads_limited
from veilbench.core.plugin import Layers
from veilbench.core.release import ReleaseFunction
from veilbench.core.target import Target
from veilbench.models.frozen import FrozenMlp
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.preprocessing import Ranks, Standardiser

if TYPE_CHECKING:
    from torch import Tensor

# The kernel is the mean of Gaussians this wide, in deviations of the release.
WIDTHS, WAVES_PER_WIDTH = (1, 0.5, 0.25), 16
# Dependence shows only in pairs of rows of one class, so a batch needs several of each.
BATCH, ROWS_PER_CLASS, LEAST_STEPS = 1024, 4, 100
# The share of the steps over which the penalty rises to its strength.
WARM_UP = 0.3
# Bounds the slope of the root where no dependence is left.
SMOOTHING = 1e-4
WEIGHT_DECAY, KNOTS = 0.1, 256
MOST_FOR_TASKS, GENERAL_VALUES = 16, 2


class Hsic(Defense):
    """A network learns the tasks, with a kernel penalty on the secrets."""

    name = "hsic"
    paper = "After Akbari et al. 2025"
    version: ClassVar = 1
    stores_cut_points = True
    grid = (*along("strength", 0.03, 0.1, 0.3, 1, 3, 10, 30), {"strength": 3, "general": 0.3})
    defaults_for: ClassVar = {"pretrained": {"strength": 3.0}}

    strength: float = Field(1.0, ge=0, le=1000)
    """Weight of the dependence on the secrets, against 1 for the tasks."""
    general: float = Field(0.0, ge=0, le=1000)
    """Weight of rebuilding the input, which serves other tasks. With it, no task is needed."""
    size: int = Field(0, ge=0, le=4096)
    """Values in the release; 0 for as few as the tasks need, and two more with `general`."""
    layers: Layers = (64, 64)
    """The network's hidden layers."""
    epochs: int = Field(20, ge=1, le=10_000)
    """Passes over the defense's rows. Small tables get more, to make 100 steps."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    """Adam's step size, which falls to zero over the second half of the steps."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        import torch  # noqa: F401  (only a loaded library can be limited)

        ranks = Ranks.fit(rows.values, knots=KNOTS)
        inputs = ranks(rows.values)
        tasks = rows.tasks if self.general else rows.needed("tasks")
        with threads_limited(1):
            network = self._trained(inputs, tasks, rows.needed("secrets"), rows.rng)
        return Erased(ranks, network, Standardiser.fit(network(inputs)))

    def _trained(
        self, values: Floats, tasks: Sequence[Target], secrets: Sequence[Target], rng: Rng
    ) -> FrozenMlp:
        import torch
        from torch.nn.functional import cross_entropy, mse_loss

        inputs, kept, hidden = torch.from_numpy(values), _questions(tasks), _questions(secrets)
        needed = min(MOST_FOR_TASKS, sum(each.classes - 1 for each in kept))
        size = self.size or max(1, needed + GENERAL_VALUES * bool(self.general))
        encoder = _Network((values.shape[1], *self.layers, size), rng)
        heads = [_Network((size, each.classes), rng) for each in kept]
        decoder = _Network((size, values.shape[1]), rng)
        weights = [w for part in (encoder, decoder, *heads) for w in (*part.weights, *part.biases)]
        optimiser = torch.optim.AdamW(weights, weight_decay=WEIGHT_DECAY, fused=True)

        batch = min(len(values), max(BATCH, *(ROWS_PER_CLASS * each.classes for each in hidden)))
        steps = max(LEAST_STEPS, self.epochs * len(values) // batch)
        for step in range(steps):
            chosen = torch.from_numpy(rng.choice(len(values), batch, replace=False))
            released = encoder(inputs[chosen])
            # At a fixed spread, since shrinking a leak would hide it from the kernel alone.
            released = (released - released.mean(0)) * (released.var(0) + 1e-12).rsqrt()
            waves = fourier_features(released, rng)
            strength = self.strength * min(1, (step + 1) / (WARM_UP * steps))
            losses = []
            for each in hidden:
                left = dependence(waves, each.answers[chosen]).relu()
                # The root, unlike HSIC itself, still pushes when little dependence is left.
                losses.append(strength * each.weight * (left + SMOOTHING).sqrt())
            for head, each in zip(heads, kept, strict=True):
                losses.append(each.weight * cross_entropy(head(released), each.answers[chosen]))
            if self.general:
                losses.append(self.general * mse_loss(decoder(released), inputs[chosen]))
            optimiser.param_groups[0]["lr"] = self.learning_rate * min(1, 2 * (1 - step / steps))
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
            optimiser.step()
        return encoder.frozen()


@dataclass(frozen=True)
class Erased:
    ranks: Ranks
    network: FrozenMlp
    standardise: Standardiser

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.standardise(self.network(self.ranks(values)))


def fourier_features(vectors: "Tensor", rng: Rng) -> "Tensor":
    """Their inner products estimate the kernel (Rahimi and Recht 2007), with no matrix of pairs.
    Each call draws other waves, so that a network cannot learn to hide between them."""
    import torch

    size, widths = vectors.shape[1], np.repeat(WIDTHS, WAVES_PER_WIDTH)
    waves = rng.normal(size=(size, len(widths))) / (widths * np.sqrt(size))
    phases = vectors @ torch.from_numpy(waves).to(vectors.dtype)
    return torch.cat([phases.cos(), phases.sin()], dim=1).mul(len(widths) ** -0.5)


def dependence(features: "Tensor", answers: "Tensor") -> "Tensor":
    """The features' variance less their variance within classes, which is 0 on average if the two
    are independent. It estimates HSIC where the answers' kernel is 1 / a class's share for two
    rows of that class, so that rare classes and many classes still count."""
    _, classes, counts = answers.unique(return_inverse=True, return_counts=True)
    centred = features - features.mean(0)
    sums = centred.new_zeros(len(counts), centred.shape[1]).index_add(0, classes, centred)
    total, between = centred.square().sum(), (sums.square().sum(1) / counts).sum()
    if len(counts) == len(answers):
        return 0 * total
    within: Tensor = (total - between) / (len(answers) - len(counts))
    return total / (len(answers) - 1) - within


class _Question(NamedTuple):
    answers: "Tensor"
    classes: int
    weight: float


def _questions(goals: Sequence[Target]) -> list[_Question]:
    """Each goal weighs the same, however many questions it has."""
    import torch

    return [
        _Question(torch.tensor(each.values).long(), each.classes, 1 / len(goals) / len(questions))
        for questions in (goal.questions() for goal in goals)
        for each in questions
    ]


class _Network:
    """An MLP that starts from the defense's own generator, which PyTorch's layers cannot."""

    def __init__(self, widths: Sequence[int], rng: Rng) -> None:
        import torch

        def drawn(fan_in: int, *shape: int) -> "Tensor":
            start = rng.uniform(-1, 1, shape) / np.sqrt(fan_in)
            return torch.tensor(start, dtype=torch.float32, requires_grad=True)

        self.weights = [drawn(into, into, out) for into, out in pairwise(widths)]
        self.biases = [drawn(into, out) for into, out in pairwise(widths)]

    def __call__(self, values: "Tensor") -> "Tensor":
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = bias.addmm(values.relu() if layer else values, weight)
        return values

    def frozen(self) -> FrozenMlp:
        parts = (self.weights, self.biases)
        return FrozenMlp(
            *(tuple(each.detach().double().numpy() for each in part) for part in parts)
        )


# By their names in a saved release.
SAVED_PARTS = {"hsic-erased": Erased}
