"""The networks that learn from the representation, each with an optimiser of its own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from veilbench.core.errors import InputError
from veilbench.core.release import Scorer
from veilbench.core.target import Target
from veilbench.models.batch import Batch
from veilbench.models.device import ArrayBackend
from veilbench.models.fast_mlp import FastMlp, binary_cross_entropy, cross_entropy, squared_error
from veilbench.models.frozen import FrozenMlp
from veilbench.models.stack import Stack, StackAdam
from veilbench.models.torch_defense import Head, TrainingPlan


class TrainedHead(Protocol):
    """A head for some of the models of a stack.

    Its methods take the representations (models × batch × size) and the batches of the whole stack.
    """

    # The places in the stack of the models that it serves.
    models: list[int]
    # Whether its loss starts at that of a blind guess and is never negative.
    shows_divergence: bool

    def network(self, model: int) -> Any:
        """Returns what one model's defense finds in `batch.networks`."""

    def loss(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        """Returns the loss of each model that it serves."""

    def learn(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        """Takes its steps on one batch, and returns the mean of its losses before them."""


def checked_loss(loss: object, owner: str) -> Tensor:
    """Returns a user's loss as a tensor with no axes, or says what is wrong with it."""
    if isinstance(loss, int | float):
        return torch.tensor(float(loss))
    if not isinstance(loss, Tensor):
        raise InputError(f"The loss of {owner} must be a tensor, not {type(loss).__name__}.")
    if loss.numel() != 1:
        raise InputError(
            f"The loss of {owner} must be one number, and has the shape {tuple(loss.shape)}. "
            "Take its mean or its sum."
        )
    return loss.reshape(()) if loss.ndim else loss


class ModuleHead:
    """Trains the module of one model's `Head`, with autograd."""

    def __init__(
        self, stack: Stack, model: int, head: Head, plan: TrainingPlan, shows_divergence: bool
    ) -> None:
        self.models, self.head, self.shows_divergence = [model], head, shows_divergence
        self.module = head.module.to(stack.device)
        self.steps = plan.head_steps if head.steps is None else head.steps
        weights = [each for each in self.module.parameters() if each.requires_grad]
        if not weights or self.steps < 1:
            raise InputError("A Head needs a module with weights to train, and at least one step.")
        self.optimiser = StackAdam([{"params": weights}], head.learning_rate or plan.learning_rate)

    def network(self, model: int) -> Any:
        return self.module

    def loss(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        (model,) = self.models
        # The loss may write to its argument, or ask for its gradient as a gradient penalty does.
        z = vectors[model].clone()
        loss = checked_loss(self.head.loss(self.module, z, batches[model]), "a Head")
        return loss.to(z)[None]

    def learn(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        losses = []
        for _ in range(self.steps):
            loss = self.loss(vectors, rows, batches)
            if loss.requires_grad:
                loss.backward(inputs=self.optimiser.weights)
                self.optimiser.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean(0)


class EncoderStep(NamedTuple):
    """The row numbers of one step of a stack's encoders, and each model's `z`."""

    rows: Tensor
    slices: Sequence[Tensor]


class MlpHead:
    """Trains an MLP for each of some models, as one stack and without autograd.

    `answers` has a row for every row of the stack: a class number, or one number for each output.
    """

    shows_divergence = True

    def __init__(
        self,
        stack: Stack,
        models: list[int],
        widths: Sequence[int],
        answers: NDArray[Any],
        loss_function: Callable[[ArrayBackend, Any, Any], Any],
        plan: TrainingPlan,
    ) -> None:
        self.models, self.loss_function, self.plan = models, loss_function, plan
        self.arrays = ArrayBackend(stack.device)
        self.mlp = FastMlp([stack.rngs[model] for model in models], widths, plan.batch, self.arrays)
        self.answers = self.arrays.put(answers)
        # A slice selects all the models without a copy.
        self._served = slice(None) if len(models) == len(stack) else models
        self.step: EncoderStep | None = None
        self._step_losses: Sequence[Tensor] | None = None

    def network(self, model: int) -> "MlpView":
        return MlpView(self, model)

    def plain_loss(self, outputs: Tensor, batch: Batch, model: int) -> Tensor:
        """Returns one model's loss on some outputs, as autograd computes it."""
        raise NotImplementedError

    def start_step(self, step: EncoderStep) -> None:
        """Takes the representations that the defenses' losses are about to get."""
        self.step, self._step_losses = step, None

    def step_loss(self, step: EncoderStep, model: int) -> Tensor:
        """Returns one model's loss in the current step. It is computed for all of them at once."""
        if self._step_losses is None:
            # The gradient must pass through each `z`, since a defense may ask for it there.
            vectors = torch.stack(list(step.slices))
            self._step_losses = self.loss_with_gradient(vectors, step.rows).unbind()
        return self._step_losses[self.models.index(model)]

    def loss_with_gradient(self, vectors: Tensor, rows: Tensor) -> Tensor:
        """Returns `loss`, through which autograd can reach the representations."""
        loss = self.loss(vectors, rows)
        # Sums round by the layout, which must not depend on what else adds to this gradient.
        gradient = torch.as_tensor(self.mlp.input_gradient()).mT.clone(
            memory_format=torch.contiguous_format
        )
        # This product has the gradient of the loss, and its value is cancelled.
        served = vectors if len(self.models) == len(vectors) else vectors[self.models]
        product = (served * gradient).sum((1, 2))
        return loss + (product - product.detach())

    def _load(self, vectors: Tensor, rows: Tensor) -> Any:
        """Writes the representations to the MLP's inputs, and returns their answers."""
        self.mlp.inputs[:] = self.arrays.of_tensor(vectors)[self._served].swapaxes(1, 2)
        answers = self.answers[self.arrays.of_tensor(rows)[self._served]]
        return answers if answers.ndim == 2 else answers.swapaxes(1, 2)

    def loss(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch] = ()) -> Tensor:
        answers = self._load(vectors, rows)
        return torch.as_tensor(self.loss_function(self.arrays, self.mlp.forward(), answers))

    def learn(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        answers, total = self._load(vectors, rows), 0
        for _ in range(self.plan.head_steps):
            total += self.loss_function(self.arrays, self.mlp.forward(), answers)
            self.mlp.learn(self.plan.learning_rate)
        return torch.as_tensor(total / self.plan.head_steps)


class MlpView:
    """One model's MLP, as its defense's loss gets it. It shares the head's weights."""

    def __init__(self, head: MlpHead, model: int) -> None:
        self._head, self._model = head, model
        layers = [torch.as_tensor(layer[head.models.index(model)]) for layer in head.mlp.layers]
        self._weights = [(layer[:, :-1].T, layer[:, -1]) for layer in layers]
        self.outputs_per_row = len(layers[-1])

    def __call__(self, values: Tensor) -> Tensor:
        for number, (weight, bias) in enumerate(self._weights):
            values = torch.addmm(bias, values.relu_() if number else values, weight)
        return values

    def loss(self, z: Tensor, batch: Batch) -> Tensor:
        """Returns the loss that it is trained on, for any representations of the batch's rows."""
        step = self._head.step
        if step is not None and z is step.slices[self._model] and torch.is_grad_enabled():
            return self._head.step_loss(step, self._model)
        return self._head.plain_loss(self(z), batch, self._model)


class ClassifierHead(MlpHead):
    """Predicts a task or a secret. `targets` holds its labels for every model of the stack."""

    def __init__(
        self,
        stack: Stack,
        models: list[int],
        size: int,
        layers: Sequence[int],
        targets: Sequence[Target],
        plan: TrainingPlan,
    ) -> None:
        self.target = targets[0]
        answers = np.concatenate([e.values if e.soft is None else e.soft for e in targets])
        super().__init__(
            stack,
            models,
            (size, *layers, self.target.classes),
            answers if answers.ndim == 1 else answers.astype(float),
            binary_cross_entropy if self.target.kind == "set" else cross_entropy,
            plan,
        )

    def plain_loss(self, outputs: Tensor, batch: Batch, model: int) -> Tensor:
        labels = {each.name: each for each in batch.tasks + batch.secrets}
        return labels[self.target.name].cross_entropy(outputs)

    def scorers(self, model: int) -> dict[str, Scorer]:
        """Returns one model's frozen head, under the name of each question that it answers."""
        network = self.mlp.frozen(self.mlp.flat[self.models.index(model)])
        if self.target.kind != "set":
            return {self.target.name: network}
        members = enumerate(self.target.questions())
        return {member.name: _binary_scorer(network, column) for column, member in members}


def _binary_scorer(network: FrozenMlp, column: int) -> FrozenMlp:
    """Returns the network with two outputs: zero for no, and the column's logit for yes."""
    selector = np.zeros((network.biases[-1].shape[1], 2), np.float32)
    selector[column, 1] = 1
    return FrozenMlp(
        (*network.weights[:-1], network.weights[-1] @ selector),
        (*network.biases[:-1], network.biases[-1] @ selector),
    )


class VectorDecoderHead(MlpHead):
    """Rebuilds each row of `features`. The loss is the mean squared error."""

    def __init__(
        self,
        stack: Stack,
        models: list[int],
        size: int,
        layers: Sequence[int],
        features: Tensor,
        plan: TrainingPlan,
    ) -> None:
        widths = size, *layers, features.shape[1]
        super().__init__(stack, models, widths, features.cpu().numpy(), squared_error, plan)
        self.starts = stack.starts

    def plain_loss(self, outputs: Tensor, batch: Batch, model: int) -> Tensor:
        wanted = torch.as_tensor(self.answers)[batch.rows + self.starts[model]]
        return torch.nn.functional.mse_loss(outputs, wanted)
