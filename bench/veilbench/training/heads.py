"""The running form of each term of an encoder's loss."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from veilbench.base.arrays import class_frequencies
from veilbench.goals.goal import Goal
from veilbench.plugins.defense import Scorer
from veilbench.training.adversarial import Head, Penalty
from veilbench.training.layers import FrozenMlp, StackedMlp
from veilbench.training.stack import Stack, pick


class LossTerm(nn.Module):
    """Losses are per model, from representations and the row numbers that they came from."""

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self.loss(vectors, rows)


class Predictor(LossTerm):
    """Predicts the one class of each row. `goals` holds each model's copy of a task or secret."""

    def __init__(self, stack: Stack, goals: Sequence[Goal], size: int, head: Head) -> None:
        super().__init__()
        self.goal, self.mislead = goals[0], head.mislead
        self.network = StackedMlp(stack, (size, *head.layers, self.goal.classes))
        self.answers = stack.join([e.values if e.soft is None else e.soft for e in goals])
        shares = [class_frequencies(each.values.ravel(), each.classes)[None] for each in goals]
        self.frequencies = stack.tensor(np.stack(shares))

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self._cross_entropy(self.network.forward(vectors), pick(self.answers, rows))

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        if not self.mislead:
            return self.loss(vectors, rows)
        logits = self.network.forward(vectors)
        if self.goal.questions()[0].classes == 2:
            return self._cross_entropy(logits, 1 - pick(self.answers, rows))
        return -(self.frequencies * logits.log_softmax(2)).sum(2).mean(1)

    def _cross_entropy(self, logits: Tensor, answers: Tensor) -> Tensor:
        each = cross_entropy(logits.flatten(0, 1), answers.flatten(0, 1), reduction="none")
        return each.view(len(logits), -1).mean(1)

    def scorers(self, model: int) -> dict[str, Scorer]:
        return {self.goal.name: self.network.frozen(model)}


class _ColumnsPredictor(Predictor):
    """Predicts a yes or no for each column of the answers."""

    def _cross_entropy(self, logits: Tensor, answers: Tensor) -> Tensor:
        each = binary_cross_entropy_with_logits(logits, answers.float(), reduction="none")
        return each.mean((1, 2))

    def scorers(self, model: int) -> dict[str, Scorer]:
        network, questions = self.network.frozen(model), self.goal.questions()
        return {each.name: _yes_or_no(network, column) for column, each in enumerate(questions)}


def predictor(stack: Stack, goals: Sequence[Goal], size: int, head: Head) -> Predictor:
    return (_ColumnsPredictor if goals[0].values.ndim == 2 else Predictor)(stack, goals, size, head)


def _yes_or_no(network: FrozenMlp, entity: int) -> FrozenMlp:
    """The network with two outputs: zero for no, and the entity's logit for yes."""
    picker = np.zeros((network.biases[-1].shape[1], 2), np.float32)
    picker[entity, 1] = 1
    return FrozenMlp(
        (*network.weights[:-1], network.weights[-1] @ picker),
        (*network.biases[:-1], network.biases[-1] @ picker),
    )


class PenaltyTerm(LossTerm):
    def __init__(self, stack: Stack, secrets: Sequence[Sequence[Goal]], term: Penalty) -> None:
        super().__init__()
        self.term = term
        questions = [[q for goal in own for q in goal.questions()] for own in secrets]
        self.answers = [
            stack.join([q.values for q in same]) for same in zip(*questions, strict=True)
        ]

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self.term.loss(vectors, [pick(answers, rows) for answers in self.answers])
