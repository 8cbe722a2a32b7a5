"""The running form of each term of an encoder's loss."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from veilbench.bench.data.dataset import Labels, class_frequencies
from veilbench.bench.defense import Scorer
from veilbench.bench.training.adversarial import Head, Penalty
from veilbench.bench.training.layers import FrozenMlp, StackedMlp
from veilbench.bench.training.stack import Stack, pick


class Player(nn.Module):
    """Losses are per model, from representations and the row numbers that they came from."""

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self.loss(vectors, rows)


class Predictor(Player):
    """Predicts one task or secret. `labels` holds each model's copy of it."""

    def __init__(self, stack: Stack, labels: Sequence[Labels], size: int, head: Head) -> None:
        super().__init__()
        self.labels, self.mislead = labels[0], head.mislead
        self.network = StackedMlp(stack, (size, *head.layers, self.labels.classes))
        self.answers = stack.join(
            [each.values if each.soft is None else each.soft for each in labels]
        )
        shares = [class_frequencies(each.values.ravel(), each.classes)[None] for each in labels]
        self.frequencies = stack.tensor(np.stack(shares)) if self.labels.kind != "set" else None

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self._cross_entropy(self.network.forward(vectors), pick(self.answers, rows))

    def encoder_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        if not self.mislead:
            return self.loss(vectors, rows)
        logits = self.network.forward(vectors)
        if self.frequencies is None or self.labels.classes == 2:
            return self._cross_entropy(logits, 1 - pick(self.answers, rows))
        return -(self.frequencies * logits.log_softmax(2)).sum(2).mean(1)

    def _cross_entropy(self, logits: Tensor, answers: Tensor) -> Tensor:
        if self.labels.kind == "set":
            each = functional.binary_cross_entropy_with_logits(
                logits, answers.float(), reduction="none"
            )
            return each.mean((1, 2))
        each = functional.cross_entropy(
            logits.flatten(0, 1), answers.flatten(0, 1), reduction="none"
        )
        return each.view(len(logits), -1).mean(1)

    def scorers(self, model: int) -> dict[str, Scorer]:
        network = self.network.frozen(model)
        if self.labels.kind != "set":
            return {self.labels.name: network}
        return {
            question.name: _yes_or_no(network, entity)
            for entity, question in enumerate(self.labels.questions())
        }


def _yes_or_no(network: FrozenMlp, entity: int) -> FrozenMlp:
    """The network with two outputs: zero for no, and the entity's logit for yes."""
    picker = np.zeros((network.biases[-1].shape[1], 2), np.float32)
    picker[entity, 1] = 1
    return FrozenMlp(
        (*network.weights[:-1], network.weights[-1] @ picker),
        (*network.biases[:-1], network.biases[-1] @ picker),
    )


class PenaltyPlayer(Player):
    def __init__(self, stack: Stack, secrets: Sequence[Sequence[Labels]], term: Penalty) -> None:
        super().__init__()
        self.term = term
        questions = [[q for labels in own for q in labels.questions()] for own in secrets]
        self.answers = [
            stack.join([q.values for q in same]) for same in zip(*questions, strict=True)
        ]

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return self.term.loss(vectors, [pick(answers, rows) for answers in self.answers])
