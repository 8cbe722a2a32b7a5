"""The training loop that all adversarial defenses share: Algorithm 1 of Yang et al.

On each batch, the encoder takes its steps while the heads are frozen. Then the heads take their
steps on frozen representations. The loop works with any `Network` and any loss terms.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.errors import DivergedError, InputError
from veilbench.core.inputs import Table
from veilbench.core.parallel import cores, threads_limited
from veilbench.core.release import Release, Scorer, unchanged
from veilbench.models.adversarial import (
    MIN_VARIANCE,
    EncoderShape,
    Neighbourhoods,
    Penalty,
    Term,
    TrainingPlan,
)
from veilbench.models.fast_mlp import train_by_shape
from veilbench.models.heads import (
    LossTerm,
    NeighbourTerm,
    PenaltyTerm,
    PredictorTerm,
    predictor_for,
)
from veilbench.models.networks import Network, TableNetwork
from veilbench.models.stack import Stack, StackAdam, clip_each_model

MAX_GRADIENT_NORM = 5.0
# With `best_epoch`, one row in this many is held back.
HELD_BACK_ONE_IN = 10
# Heads start at the loss of a blind guess. A run that ends this many times higher has diverged.
DIVERGED_LOSS_RATIO = 100
# These rows are enough for a mean and a spread, and save an LSTM a pass over all the rows.
MAX_STANDARDISING_ROWS = 2000

MakeNetwork = Callable[[Stack, Sequence[Sample], EncoderShape], Network]


def train_encoders(
    jobs: Sequence[tuple[TrainingPlan, Sample]], make_network: MakeNetwork, setup: TrainingSetup
) -> list[Release]:
    """Trains one encoder for each job. Jobs that are alike train as a stack, if the encoder can."""

    def stack_key(job: tuple[TrainingPlan, Sample]) -> Hashable:
        if not setup.encoder.stacks:
            return id(job)
        plan, sample = job
        targets = tuple((each.title, each.classes) for each in sample.tasks + sample.secrets)
        width = sample.inputs.values.shape[1] if isinstance(sample.inputs, Table) else 0
        rows = len(sample.inputs)
        if plan.best_epoch:
            rows -= rows // HELD_BACK_ONE_IN
        return plan, math.ceil(rows / plan.batch), targets, width

    done = 0
    setup.progress(0)

    def train_stack(alike: list[tuple[TrainingPlan, Sample]]) -> list[Release]:
        nonlocal done
        plans = [plan for plan, _ in alike]
        selectors = [_EpochSelector(sample, plan.best_epoch) for plan, sample in alike]
        samples = [selector.training for selector in selectors]
        trainer = _Trainer(plans, samples, make_network, setup.device)
        epochs = plans[0].epochs
        for epoch in range(epochs):
            trainer.train_epoch(epoch)
            for model, selector in enumerate(selectors):
                if selector.held_back or epoch == epochs - 1:
                    selector.consider(trainer.frozen(model), _scorers(trainer.allies, model))
            setup.progress((done + len(alike) * (epoch + 1) / epochs) / len(jobs))
        done += len(alike)
        return [selector.best for selector in selectors]

    # The steps of a stack of small MLPs are too short to share among threads.
    threads = 1 if setup.encoder.stacks else cores()
    # NumPy need not warn of an overflow, since it ends in a DivergedError.
    with threads_limited(1, torch_threads=threads), np.errstate(all="ignore"):
        return train_by_shape(jobs, stack_key, train_stack)


def _scorers(predictors: Sequence[PredictorTerm], model: int) -> dict[str, Scorer]:
    """Returns one model's frozen heads, by the name of the target that each predicts."""
    scorers: dict[str, Scorer] = {}
    for predictor in predictors:
        scorers |= predictor.scorers(model)
    return scorers


class _EpochSelector:
    """Keeps the epoch whose allies do the tasks best on held-back rows, or else the last epoch.

    The held-back rows are taken from the defense's own, so that no other row shapes the encoder.
    """

    best: Release

    def __init__(self, sample: Sample, hold_back: bool) -> None:
        self.training = sample
        self.held_back: Sample | None = None
        self.best_score = -math.inf
        if hold_back:
            rows = len(sample.inputs)
            unit = np.arange(rows) if sample.unit is None else sample.unit
            # Renumber the units, so that the draw does not depend on units outside the sample.
            unit = np.unique(unit, return_inverse=True)[1]
            order = np.argsort(sample.rng.permutation(unit.max() + 1)[unit], kind="stable")
            count = rows // HELD_BACK_ONE_IN
            self.held_back = sample.take(order[:count])
            self.training = sample.take(order[count:])

    def consider(self, fitted: Release, allies: Mapping[str, Scorer]) -> None:
        scores = []
        if self.held_back and allies and fitted.encode:
            vectors = fitted.function(fitted.encode(self.held_back.inputs), self.held_back.rng)
            for task in self.held_back.tasks:
                for target in task.questions():
                    scores.append(target.score(allies[target.name](vectors), target.values).value)
        score = float(np.nansum(scores))
        if score >= self.best_score:
            self.best, self.best_score = fitted, score


class _Trainer:
    """Trains one stack of encoders and their heads. The stack may hold a single model."""

    def __init__(
        self,
        plans: list[TrainingPlan],
        samples: list[Sample],
        make_network: MakeNetwork,
        device: str,
    ) -> None:
        self.plans, self.samples = plans, samples
        # The plans differ only in the weights of their terms and the settings of their channels.
        self.plan = plan = plans[0]
        sizes = [len(sample.inputs) for sample in samples]
        self.steps = math.ceil(sizes[0] / plan.batch)
        self.stack = Stack(sizes, [sample.rng for sample in samples], device)
        self.encoder = make_network(self.stack, samples, plan.shape)

        self.terms: list[tuple[LossTerm, Tensor]] = []
        self.allies: list[PredictorTerm] = []
        self.adversaries: list[PredictorTerm] = []
        for number, declared in enumerate(plan.terms):
            terms = self._loss_terms(declared)
            weights = np.array([float(each.terms[number].weight) for each in plans])
            self.terms += [(term, self.stack.tensor(weights / len(terms))) for term in terms]
        self.heads = [term for term, _ in self.terms if term.learns]

        self.encoder_optimiser = StackAdam(self.encoder.parameter_groups(), plan.learning_rate)
        noise = np.array([each.channel.noise if each.channel else 0.0 for each in plans])
        self.noise = self.stack.tensor(noise[:, None, None])
        self.first_loss: Tensor | None = None
        # Each model's mean head loss in the last epoch, as a multiple of its first loss.
        self.loss_ratio = torch.zeros(len(plans))

    def _loss_terms(self, term: Term) -> Sequence[LossTerm]:
        """Builds a declared term. A head becomes one network for each task or secret."""
        if isinstance(term, Neighbourhoods):
            if not isinstance(self.encoder, TableNetwork):
                raise InputError(
                    "With no task, this defense keeps the rows' neighbours, so it needs a table "
                    "or an hf: encoder that is not fine-tuned."
                )
            return [NeighbourTerm(self.encoder.values)]
        if isinstance(term, Penalty):
            secrets = [sample.needed("secrets") for sample in self.samples]
            return [PenaltyTerm(self.stack, secrets, term)]
        if term.predicts == "inputs":
            return [self.encoder.decoder(term.layers)]
        per_model = [sample.needed(term.predicts) for sample in self.samples]
        predictors = [
            predictor_for(targets[0])(self.stack, targets, self.encoder.size, term, self.plan.batch)
            for targets in zip(*per_model, strict=True)
        ]
        if term.predicts == "tasks":
            self.allies += predictors
        else:
            self.adversaries += predictors
        return predictors

    def _represent(self, rows: Tensor) -> Tensor:
        """Encodes a batch, and passes it through the noisy channel if the plan has one."""
        vectors = self.encoder.forward(rows)
        if self.plan.channel is None:
            return vectors
        noise = self.stack.draw(lambda rng: rng.standard_normal(vectors.shape[1:], np.float32))
        centred = vectors - vectors.mean(1, keepdim=True)
        spread = (centred.square().mean(1, keepdim=True) + MIN_VARIANCE).sqrt()
        return (centred / spread).tanh() + self.noise * noise

    def _head_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return torch.stack([head.loss(vectors, rows) for head in self.heads]).sum(0)

    def train_epoch(self, epoch: int) -> None:
        if self.plan.settle:
            self.encoder_optimiser.scale_rates(1 - epoch / self.plan.epochs)
        batches = self.stack.batches(self.steps, self.plan.batch)
        if self.first_loss is None:
            with torch.no_grad():
                self.first_loss = self._head_loss(self._represent(batches[0]), batches[0])
        losses = []
        for rows in batches:
            for _ in range(self.plan.encoder_steps):
                self._step_encoder(rows)
            with torch.no_grad():
                vectors = self._represent(rows)
            for _ in range(self.plan.head_steps):
                losses.append(self._step_heads(vectors, rows))
        self.loss_ratio = torch.stack(losses).mean(0) / self.first_loss

    def _step_encoder(self, rows: Tensor) -> None:
        vectors = self._represent(rows)
        losses = [weight @ term.encoder_loss(vectors, rows) for term, weight in self.terms]
        torch.stack(losses).sum().backward(inputs=self.encoder_optimiser.weights)
        clip_each_model(self.encoder_optimiser.weights, len(self.stack), MAX_GRADIENT_NORM)
        self.encoder_optimiser.step()

    def _step_heads(self, vectors: Tensor, rows: Tensor) -> Tensor:
        rate = self.plan.learning_rate
        return torch.stack([head.learn(vectors, rows, rate) for head in self.heads]).sum(0)

    def frozen(self, model: int) -> Release:
        """Returns a copy of one model as it is now, or raises an error if it has diverged."""
        ratio = float(self.loss_ratio[model])
        if math.isnan(ratio) or ratio >= DIVERGED_LOSS_RATIO:
            raise DivergedError(
                f"Training diverged: the heads' loss ended at {ratio:.3g} times that of a blind "
                "guess. Try a lower learning_rate or a weaker adversary."
            )
        encode, channel = self.encoder.frozen(model), self.plans[model].channel
        if channel:
            inputs = self.samples[model].inputs
            stride = math.ceil(len(inputs) / MAX_STANDARDISING_ROWS)
            channel = channel.fitted_to(encode(inputs.take(np.arange(0, len(inputs), stride))))
        return Release(channel or unchanged, encode, _scorers(self.adversaries, model))
