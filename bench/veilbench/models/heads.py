"""The running form of each term of an encoder's loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.core.release import Scorer
from veilbench.core.target import Target
from veilbench.models.adversarial import Head, Penalty
from veilbench.models.device import Arrays
from veilbench.models.frozen import FrozenMlp
from veilbench.models.perceptrons import Perceptrons, binary_cross_entropy, cross_entropy
from veilbench.models.stack import Stack, StackAdam, pick
from veilbench.stats.arrays import Floats, class_frequencies

# In mean squared differences of values of variance 1. For unit vectors, a tenth of a cosine.
NEIGHBOUR_TEMPERATURE = 0.2


class LossTerm(nn.Module):
    """Losses are per model, from representations and the row numbers that they came from."""

    learns = True
    _optimiser: StackAdam | None = None

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        """Only its gradient counts."""
        return self.loss(vectors, rows)

    def learn(self, vectors: Tensor, rows: Tensor, rate: float) -> Tensor:
        """Takes a step, and gives the loss before it."""
        self._optimiser = self._optimiser or StackAdam([{"params": [*self.parameters()]}], rate)
        loss = self.loss(vectors, rows)
        loss.sum().backward()
        self._optimiser.step()
        return loss.detach()


class PredictorTerm(LossTerm):
    """Predicts the one class of each row. `goals` holds each model's copy of a task or secret."""

    _entropy = staticmethod(cross_entropy)

    def __init__(
        self, stack: Stack, goals: Sequence[Target], size: int, head: Head, batch: int
    ) -> None:
        super().__init__()
        self.goal, self.mislead, self.arrays = goals[0], head.mislead, Arrays(stack.device)
        widths = size, *head.layers, self.goal.classes
        self.network = Perceptrons(stack.rngs, widths, batch, self.arrays)
        answers = np.concatenate([e.values if e.soft is None else e.soft for e in goals])
        self.answers = self.arrays.put(answers if answers.ndim == 1 else answers * 1.0)
        shares = [class_frequencies(each.values.ravel(), each.classes) for each in goals]
        self.frequencies = self.arrays.put(np.stack(shares)[:, :, None])
        self.blind_losses = (
            stack.join([self._blind_losses(each) for each in goals]) if head.until_blind else None
        )

    @staticmethod
    def _blind_losses(goal: Target) -> Floats:
        """Each row's loss under a guess of the class frequencies."""
        return -np.log(class_frequencies(goal.values, goal.classes)[goal.values])

    def _answers(self, rows: Tensor) -> Any:
        answers = self.answers[self.arrays.of_tensor(rows)]
        return answers if answers.ndim == 2 else answers.swapaxes(1, 2)

    def _loss(self, vectors: Tensor, answers: Any) -> Tensor:
        self.network.inputs[:] = self.arrays.of_tensor(vectors).swapaxes(1, 2)
        return torch.as_tensor(self._entropy(self.arrays, self.network.forward(), answers))

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self._loss(vectors, self._answers(rows))

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        answers = self._answers(rows)
        if self.mislead:
            answers = 1 - answers if self.goal.questions()[0].classes == 2 else self.frequencies
        loss = self._loss(vectors, answers)
        along = (vectors * torch.as_tensor(self.network.input_gradient()).mT).sum((1, 2))
        if self.blind_losses is None:
            return along
        return along * (loss < pick(self.blind_losses, rows).mean(1))

    def learn(self, vectors: Tensor, rows: Tensor, rate: float) -> Tensor:
        loss = self.loss(vectors, rows)
        self.network.learn(rate)
        return loss

    def frozen(self, model: int) -> FrozenMlp:
        return self.network.frozen(self.network.flat[model])

    def scorers(self, model: int) -> dict[str, Scorer]:
        return {self.goal.name: self.frozen(model)}


class _ColumnsPredictor(PredictorTerm):
    """Predicts a yes or no for each column of the answers."""

    _entropy = staticmethod(binary_cross_entropy)

    @staticmethod
    def _blind_losses(goal: Target) -> Floats:
        return np.asarray(
            np.mean([PredictorTerm._blind_losses(q) for q in goal.questions()], axis=0)
        )

    def scorers(self, model: int) -> dict[str, Scorer]:
        network, questions = self.frozen(model), self.goal.questions()
        return {each.name: _yes_or_no(network, column) for column, each in enumerate(questions)}


def predictor_for(goal: Target) -> type[PredictorTerm]:
    return _ColumnsPredictor if goal.values.ndim == 2 else PredictorTerm


def _yes_or_no(network: FrozenMlp, entity: int) -> FrozenMlp:
    """The network with two outputs: zero for no, and the entity's logit for yes."""
    picker = np.zeros((network.biases[-1].shape[1], 2), np.float32)
    picker[entity, 1] = 1
    return FrozenMlp(
        (*network.weights[:-1], network.weights[-1] @ picker),
        (*network.biases[:-1], network.biases[-1] @ picker),
    )


class NeighbourTerm(LossTerm):
    """Each row of a batch picks a neighbour, the likelier the nearer. The loss is the divergence of
    its picks by the representation from those by `values` (Hinton and Roweis 2002)."""

    learns = False

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.values = values

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        wanted, got = _log_picks(pick(self.values, rows)), _log_picks(vectors)
        return (wanted.exp() * (wanted - got)).sum(2).mean(1)


def _log_picks(vectors: Tensor) -> Tensor:
    # Minus the squared distances, but for a term of each row's own, which softmax ignores.
    nearness = (2 * vectors @ vectors.mT - vectors.square().sum(2)[:, None]) / vectors.shape[2]
    itself = torch.eye(vectors.shape[1], dtype=torch.bool, device=vectors.device)
    # Finite, since its probability of 0 multiplies it.
    return (nearness / NEIGHBOUR_TEMPERATURE).masked_fill(itself, -1e9).log_softmax(2)


class PenaltyTerm(LossTerm):
    learns = False

    def __init__(self, stack: Stack, secrets: Sequence[Sequence[Target]], term: Penalty) -> None:
        super().__init__()
        self.term = term
        questions = [[q for goal in own for q in goal.questions()] for own in secrets]
        self.answers = [
            stack.join([q.values for q in same]) for same in zip(*questions, strict=True)
        ]

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self.term.loss(vectors, [pick(answers, rows) for answers in self.answers])
