"""An encoder trained with a penalty on the Hilbert-Schmidt independence criterion (HSIC).

Like Obliviator (Akbari et al. 2025), it penalises the square root of the HSIC between the release
and the secrets, estimated with random Fourier features. It is not a reproduction of that paper, and
differs as follows.

- It trains one network, with a penalty that rises gradually. Three rounds of a network and an
  eigenproblem did no better on `ufrgs` or `adult`.
- Linear heads keep the task and the input. They do about as well as further kernel terms.
- It releases only as many values as the tasks need, because spare values leak.
- It uses three kernel bandwidths on standardised values, so that shrinking a leak does not hide it.
- It weights classes by their rarity, because identity has thousands of classes.

Where many rows are alike, as on `adult`, trees still find the secret. The likely cause is that the
released values form clusters that are finer than the kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along, narrow_widths
from veilbench.core.parallel import threads_limited
from veilbench.core.plugin import Layers
from veilbench.core.release import ReleaseFunction
from veilbench.core.target import Target
from veilbench.models.frozen import FrozenMlp
from veilbench.models.seeded_mlp import SeededMlp
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.preprocessing import RankTransform, Standardiser

if TYPE_CHECKING:
    from torch import Tensor

# The kernel is the mean of Gaussians with these bandwidths, in standard deviations of the release.
BANDWIDTHS = (1, 0.5, 0.25)
FREQUENCIES_PER_BANDWIDTH = 16
# Dependence shows only in pairs of rows of one class, so a batch needs several rows of each class.
MIN_BATCH = 1024
ROWS_PER_CLASS = 4
MIN_STEPS = 100
# The penalty rises to its full strength over this share of the steps.
WARM_UP = 0.3
# This is added under the square root, to bound its slope where no dependence is left.
SMOOTHING = 1e-4
WEIGHT_DECAY = 0.1
RANK_KNOTS = 256
# By default, each task gets one value fewer than it has classes, up to this limit in all.
MAX_VALUES_FOR_TASKS = 16
# The `general` setting adds this many values to the default size.
VALUES_FOR_GENERAL_USE = 2


class _WeightedLabels(NamedTuple):
    """One column of class labels, with the weight of its term in the loss."""

    labels: "Tensor"
    classes: int
    weight: float


class Hsic(Defense):
    """Releases vectors trained for the task, with a penalty on their dependence on the secrets."""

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

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        strengths = 100, 30, 10, 3, 1, 0.3, 0.03
        narrow = (along("strength", *strengths, size=each) for each in narrow_widths(task_width))
        return [*narrow, along("strength", *strengths, general=0.3)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        # torch is loaded first, because `threads_limited` acts only on loaded libraries.
        import torch  # noqa: F401

        ranks = RankTransform.fit(rows.values, knots=RANK_KNOTS)
        inputs = ranks(rows.values)
        with threads_limited(1):
            tasks = _weighted_labels(rows.tasks if self.general else rows.needed("tasks"))
            secrets = _weighted_labels(rows.needed("secrets"))
            network = self._train(inputs, tasks, secrets, rows.rng)
        return HsicEncoder(ranks, network, Standardiser.fit(network(inputs)))

    def _output_size(self, tasks: Sequence[_WeightedLabels]) -> int:
        if self.size:
            return self.size
        size = min(MAX_VALUES_FOR_TASKS, sum(task.classes - 1 for task in tasks))
        if self.general:
            size += VALUES_FOR_GENERAL_USE
        return max(size, 1)

    def _train(
        self,
        values: Floats,
        tasks: Sequence[_WeightedLabels],
        secrets: Sequence[_WeightedLabels],
        rng: Rng,
    ) -> FrozenMlp:
        """Trains the encoder together with linear heads for the tasks and for the input."""
        import torch
        from torch.nn.functional import cross_entropy, mse_loss

        inputs = torch.from_numpy(values)
        rows, width = values.shape
        size = self._output_size(tasks)
        encoder = SeededMlp((width, *self.layers, size), rng)
        heads = [SeededMlp((size, task.classes), rng) for task in tasks]
        decoder = SeededMlp((size, width), rng)
        parameters = []
        for network in (encoder, decoder, *heads):
            parameters += network.weights + network.biases
        optimiser = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)

        most_classes = max(secret.classes for secret in secrets)
        batch_size = min(rows, max(MIN_BATCH, ROWS_PER_CLASS * most_classes))
        steps = max(MIN_STEPS, self.epochs * rows // batch_size)
        for step in range(steps):
            batch = torch.from_numpy(rng.choice(rows, batch_size, replace=False))
            released = encoder(inputs[batch])
            # The output is standardised. Otherwise shrinking a leak would hide it from the kernel,
            # although not from an attacker.
            released = (released - released.mean(0)) * (released.var(0) + 1e-12).rsqrt()
            features = fourier_features(released, rng)
            strength = self.strength * min(1, (step + 1) / (WARM_UP * steps))
            losses = []
            for secret in secrets:
                hsic = dependence(features, secret.labels[batch]).relu()
                # The root, unlike HSIC itself, keeps a gradient when little dependence is left.
                losses.append(strength * secret.weight * (hsic + SMOOTHING).sqrt())
            for head, task in zip(heads, tasks, strict=True):
                losses.append(task.weight * cross_entropy(head(released), task.labels[batch]))
            if self.general:
                losses.append(self.general * mse_loss(decoder(released), inputs[batch]))
            optimiser.param_groups[0]["lr"] = self.learning_rate * min(1, 2 * (1 - step / steps))
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
            optimiser.step()
        return encoder.frozen()


@dataclass(frozen=True)
class HsicEncoder:
    """Releases the standardised output of the trained network, on rank-transformed rows."""

    ranks: RankTransform
    network: FrozenMlp
    standardise: Standardiser

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.standardise(self.network(self.ranks(values)))


def fourier_features(vectors: "Tensor", rng: Rng) -> "Tensor":
    """Returns random features whose inner products estimate the kernel (Rahimi and Recht 2007).

    They avoid a matrix of all pairs. Each call draws new frequencies, so that the network cannot
    learn to put a leak where fixed ones would miss it.
    """
    import torch

    size = vectors.shape[1]
    bandwidths = np.repeat(BANDWIDTHS, FREQUENCIES_PER_BANDWIDTH)
    frequencies = rng.normal(size=(size, len(bandwidths))) / (bandwidths * np.sqrt(size))
    phases = vectors @ torch.from_numpy(frequencies).to(vectors.dtype)
    return torch.cat([phases.cos(), phases.sin()], dim=1).mul(len(bandwidths) ** -0.5)


def dependence(features: "Tensor", labels: "Tensor") -> "Tensor":
    """Estimates HSIC as the features' total variance less their variance within classes.

    The estimate is 0 on average if features and labels are independent. It corresponds to a label
    kernel of 1 / (the class's frequency) for two rows of one class, so that rare classes count.
    """
    _, classes, counts = labels.unique(return_inverse=True, return_counts=True)
    centred = features - features.mean(0)
    sums = centred.new_zeros(len(counts), centred.shape[1]).index_add(0, classes, centred)
    total = centred.square().sum()
    between = (sums.square().sum(1) / counts).sum()
    if len(counts) == len(labels):
        # No class has two rows. The zero is computed from `total` so that it has a gradient.
        return 0 * total
    within: Tensor = (total - between) / (len(labels) - len(counts))
    return total / (len(labels) - 1) - within


def _weighted_labels(targets: Sequence[Target]) -> list[_WeightedLabels]:
    """Lists the label columns of all targets. Each target gets the same total weight."""
    import torch

    weighted = []
    for target in targets:
        columns = target.questions()
        for column in columns:
            labels = torch.tensor(column.values).long()
            weighted.append(
                _WeightedLabels(labels, column.classes, 1 / len(targets) / len(columns))
            )
    return weighted


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"hsic-erased": HsicEncoder}
