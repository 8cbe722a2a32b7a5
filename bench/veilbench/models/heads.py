"""The heads and penalties that compute each term of an encoder's loss during training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.core.release import Scorer
from veilbench.core.target import Target
from veilbench.models.adversarial import Head, Penalty
from veilbench.models.device import ArrayBackend
from veilbench.models.fast_mlp import FastMlp, binary_cross_entropy, cross_entropy
from veilbench.models.frozen import FrozenMlp
from veilbench.models.stack import Stack, StackAdam, StackedMlp, take_rows
from veilbench.stats.arrays import Floats, class_frequencies

# The unit is a mean squared difference between values of variance 1. For unit vectors, this
# temperature equals a tenth of a cosine.
NEIGHBOUR_TEMPERATURE = 0.2


class LossTerm(nn.Module):
    """One term of the encoder's loss, for a whole stack of models.

    Its methods take the representations (models × batch × size) and the numbers of their rows
    (models × batch), and return one loss for each model.
    """

    # Whether it has weights of its own to train.
    learns = True
    _optimiser: StackAdam | None = None

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        """Returns what the encoder minimises. Only its gradient is used, not its value."""
        return self.loss(vectors, rows)

    def learn(self, vectors: Tensor, rows: Tensor, rate: float) -> Tensor:
        """Takes a step on its own weights, and returns the loss before that step."""
        if self._optimiser is None:
            self._optimiser = StackAdam([{"params": list(self.parameters())}], rate)
        loss = self.loss(vectors, rows)
        loss.sum().backward()
        self._optimiser.step()
        return loss.detach()


class PredictorTerm(LossTerm):
    """Predicts the class of each row. `targets` holds each model's copy of one task or secret."""

    _entropy = staticmethod(cross_entropy)

    def __init__(
        self, stack: Stack, targets: Sequence[Target], size: int, head: Head, batch: int
    ) -> None:
        super().__init__()
        self.target, self.mislead, self.arrays = (
            targets[0],
            head.mislead,
            ArrayBackend(stack.device),
        )
        widths = size, *head.layers, self.target.classes
        self.network = FastMlp(stack.rngs, widths, batch, self.arrays)
        labels = np.concatenate(
            [each.values if each.soft is None else each.soft for each in targets]
        )
        # One column holds class numbers. Several columns hold probabilities.
        self.labels = self.arrays.put(labels if labels.ndim == 1 else labels.astype(float))
        frequencies = [class_frequencies(each.values.ravel(), each.classes) for each in targets]
        self.frequencies = self.arrays.put(np.stack(frequencies)[:, :, None])
        self.chance_losses: Tensor | None = None
        if head.until_blind:
            self.chance_losses = stack.join([self._chance_losses(each) for each in targets])

    @staticmethod
    def _chance_losses(target: Target) -> Floats:
        """Returns each row's loss under a guess of the class frequencies."""
        return -np.log(class_frequencies(target.values, target.classes)[target.values])

    def _labels(self, rows: Tensor) -> Any:
        labels = self.labels[self.arrays.of_tensor(rows)]
        return labels if labels.ndim == 2 else labels.swapaxes(1, 2)

    def _loss(self, vectors: Tensor, labels: Any) -> Tensor:
        self.network.inputs[:] = self.arrays.of_tensor(vectors).swapaxes(1, 2)
        return torch.as_tensor(self._entropy(self.arrays, self.network.forward(), labels))

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self._loss(vectors, self._labels(rows))

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        labels = self._labels(rows)
        if self.mislead:
            labels = 1 - labels if self.target.questions()[0].classes == 2 else self.frequencies
        loss = self._loss(vectors, labels)
        # The head runs outside autograd. This product has the same gradient as the head's loss.
        surrogate = (vectors * torch.as_tensor(self.network.input_gradient()).mT).sum((1, 2))
        if self.chance_losses is None:
            return surrogate
        beats_chance = loss < take_rows(self.chance_losses, rows).mean(1)
        return surrogate * beats_chance

    def learn(self, vectors: Tensor, rows: Tensor, rate: float) -> Tensor:
        loss = self.loss(vectors, rows)
        self.network.learn(rate)
        return loss

    def frozen(self, model: int) -> FrozenMlp:
        return self.network.frozen(self.network.flat[model])

    def scorers(self, model: int) -> dict[str, Scorer]:
        """Returns one model's frozen head, under the name of what it predicts."""
        return {self.target.name: self.frozen(model)}


class _MultiLabelTerm(PredictorTerm):
    """Predicts a yes or a no for each column of the labels."""

    _entropy = staticmethod(binary_cross_entropy)

    @staticmethod
    def _chance_losses(target: Target) -> Floats:
        by_column = [PredictorTerm._chance_losses(column) for column in target.questions()]
        return np.asarray(np.mean(by_column, axis=0))

    def scorers(self, model: int) -> dict[str, Scorer]:
        network, columns = self.frozen(model), self.target.questions()
        return {each.name: _binary_scorer(network, at) for at, each in enumerate(columns)}


def predictor_for(target: Target) -> type[PredictorTerm]:
    return _MultiLabelTerm if target.values.ndim == 2 else PredictorTerm


def _binary_scorer(network: FrozenMlp, column: int) -> FrozenMlp:
    """Returns the network with two outputs: zero for no, and the column's logit for yes."""
    selector = np.zeros((network.biases[-1].shape[1], 2), np.float32)
    selector[column, 1] = 1
    return FrozenMlp(
        (*network.weights[:-1], network.weights[-1] @ selector),
        (*network.biases[:-1], network.biases[-1] @ selector),
    )


class ReconstructionTerm(LossTerm):
    """Reconstructs each row of `features` with an MLP. The loss is the mean squared error."""

    def __init__(self, stack: Stack, features: Tensor, size: int, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.features = features
        self.decoder = StackedMlp(stack, (size, *layers, features.shape[1]))

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        errors = self.decoder.forward(vectors) - take_rows(self.features, rows)
        return errors.square().mean((1, 2))


class NeighbourTerm(LossTerm):
    """The loss of stochastic neighbour embedding (Hinton and Roweis 2002), within each batch.

    Each row picks a neighbour, with a higher chance for nearer rows. The loss is the KL divergence
    between those chances by `values` and those by the representation.
    """

    learns = False

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.values = values

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        wanted = _neighbour_log_probabilities(take_rows(self.values, rows))
        got = _neighbour_log_probabilities(vectors)
        return (wanted.exp() * (wanted - got)).sum(2).mean(1)


def _neighbour_log_probabilities(vectors: Tensor) -> Tensor:
    # These are the negative squared distances, less a constant for each row that softmax ignores.
    similarity = (2 * vectors @ vectors.mT - vectors.square().sum(2)[:, None]) / vectors.shape[2]
    diagonal = torch.eye(vectors.shape[1], dtype=torch.bool, device=vectors.device)
    # The mask is finite, since the loss multiplies it by a probability of 0.
    return (similarity / NEIGHBOUR_TEMPERATURE).masked_fill(diagonal, -1e9).log_softmax(2)


class PenaltyTerm(LossTerm):
    """Calls a defense's own loss function. `secrets` holds each model's secrets."""

    learns = False

    def __init__(self, stack: Stack, secrets: Sequence[Sequence[Target]], term: Penalty) -> None:
        super().__init__()
        self.term = term
        per_model = [[each for secret in own for each in secret.questions()] for own in secrets]
        self.labels = [
            stack.join([each.values for each in copies]) for copies in zip(*per_model, strict=True)
        ]

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self.term.loss(vectors, [take_rows(labels, rows) for labels in self.labels])
