"""Algorithm 1 of Yang et al., for any encoder and any heads.

On each batch the encoder takes its steps against frozen heads; then the heads take theirs on
frozen representations.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.errors import DivergedError, InputError
from veilbench.core.inputs import Table
from veilbench.core.parallel import cores, threads_limited
from veilbench.core.release import Release, Scorer, unchanged
from veilbench.models.adversarial import LEAST_VARIANCE, Neighbourhoods, Penalty, Term, TrainingPlan
from veilbench.models.batches import train_by_shape
from veilbench.models.heads import (
    LossTerm,
    NeighbourTerm,
    PenaltyTerm,
    PredictorTerm,
    predictor_for,
)
from veilbench.models.stack import Stack, StackAdam, clip_each_model
from veilbench.models.table_network import TableNetwork
from veilbench.models.trainable import Trainable

GRADIENT_LIMIT = 5.0
HELD_BACK_ONE_IN = 10
# Heads start at the loss of a blind guess. Ending this many times above it is a blow-up.
DIVERGED_LOSS_RATIO = 100
# Enough for a mean and a spread, which an LSTM would otherwise need a whole pass for.
MOST_STANDARDISING_ROWS = 2000


def train_encoders(
    jobs: Sequence[tuple[TrainingPlan, Sample]], setup: TrainingSetup
) -> list[Release]:
    def shape(job: tuple[TrainingPlan, Sample]) -> Hashable:
        plan, sample = job
        labels = tuple((each.title, each.classes) for each in sample.tasks + sample.secrets)
        alone = None if setup.encoder.stacks else id(job)
        width = sample.inputs.values.shape[1] if isinstance(sample.inputs, Table) else 0
        held_back = len(sample.inputs) // HELD_BACK_ONE_IN * plan.best_epoch
        steps = math.ceil((len(sample.inputs) - held_back) / plan.batch)
        return plan, steps, labels, width, alone

    done = 0
    setup.progress(0)

    def train(alike: list[tuple[TrainingPlan, Sample]]) -> list[Release]:
        nonlocal done
        plans = [plan for plan, _ in alike]
        keepers = [_EpochKeeper(sample, plan.best_epoch) for plan, sample in alike]
        trainer = _Trainer(plans, [keeper.training for keeper in keepers], setup)
        epochs = plans[0].epochs
        for epoch in range(epochs):
            trainer.train_epoch(epoch)
            for model, keeper in enumerate(keepers):
                if keeper.held_back or epoch == epochs - 1:
                    keeper.offer(trainer.frozen(model), _scorers(trainer.allies, model))
            setup.progress((done + len(alike) * (epoch + 1) / epochs) / len(jobs))
        done += len(alike)
        return [keeper.best for keeper in keepers]

    # Only an LSTM or a transformer has steps long enough to share among threads.
    threads = 1 if setup.encoder.stacks else cores()
    # A step that overflows ends in a DivergedError.
    with threads_limited(1, torch_threads=threads), np.errstate(all="ignore"):
        return train_by_shape(jobs, shape, train)


def _scorers(predictors: Sequence[PredictorTerm], model: int) -> dict[str, Scorer]:
    return {name: scorer for each in predictors for name, scorer in each.scorers(model).items()}


class _EpochKeeper:
    """Keeps the epoch whose allies do the tasks best on the rows held back, or else the last.

    Those are rows of the defense's own, so that no other row shapes the encoder.
    """

    best: Release

    def __init__(self, sample: Sample, choose: bool) -> None:
        self.training, self.held_back, self.grade = sample, None, -math.inf
        if choose:
            rows = len(sample.inputs)
            unit = np.arange(rows) if sample.unit is None else sample.unit
            # Ranked first, so that the draw does not depend on units outside the sample.
            unit = np.unique(unit, return_inverse=True)[1]
            order = np.argsort(sample.rng.permutation(unit.max() + 1)[unit], kind="stable")
            self.held_back, self.training = map(
                sample.take, np.split(order, [rows // HELD_BACK_ONE_IN])
            )

    def offer(self, fitted: Release, allies: Mapping[str, Scorer]) -> None:
        grades = []
        if self.held_back and allies and fitted.encode:
            vectors = fitted.function(fitted.encode(self.held_back.inputs), self.held_back.rng)
            for question in (each for task in self.held_back.tasks for each in task.questions()):
                grades.append(question.score(allies[question.name](vectors), question.values).value)
        if (grade := float(np.nansum(grades))) >= self.grade:
            self.best, self.grade = fitted, grade


class _Trainer:
    def __init__(
        self, plans: list[TrainingPlan], samples: list[Sample], setup: TrainingSetup
    ) -> None:
        self.plans, self.samples = plans, samples
        self.plan = plan = self.plans[0]
        sizes, rngs = [len(s.inputs) for s in samples], [s.rng for s in samples]
        self.stack = Stack(sizes, rngs, setup.device)
        self.encoder = cast("Trainable", setup.encoder).network(self.stack, samples, plan.shape)
        self.terms: list[tuple[LossTerm, Tensor]] = []
        self.allies: list[PredictorTerm] = []
        self.adversaries: list[PredictorTerm] = []
        for number, declared in enumerate(plan.terms):
            terms = self._loss_terms(declared)
            weights = np.array([float(each.terms[number].weight) for each in self.plans])
            self.terms += [(term, self.stack.tensor(weights / len(terms))) for term in terms]
        self.heads = [term for term, _ in self.terms if term.learns]
        self.encoder_optimiser = StackAdam(self.encoder.parameter_groups(), plan.learning_rate)
        self.steps = math.ceil(sizes[0] / plan.batch)
        noise = np.array([each.channel.noise if each.channel else 0.0 for each in self.plans])
        self.noise = self.stack.tensor(noise[:, None, None])
        self.first_loss: Tensor | None = None
        self.last_loss = torch.zeros(len(plans))

    def _loss_terms(self, term: Term) -> Sequence[LossTerm]:
        if isinstance(term, Neighbourhoods):
            if not isinstance(self.encoder, TableNetwork):
                raise InputError(
                    "With no task, this defense keeps the rows' neighbours, so it needs a table "
                    "or an hf: encoder that is not fine-tuned."
                )
            return [NeighbourTerm(self.encoder.values)]
        if isinstance(term, Penalty):
            return [PenaltyTerm(self.stack, [s.needed("secrets") for s in self.samples], term)]
        if term.predicts == "inputs":
            return [self.encoder.rebuilder(term.layers)]
        per_model = [sample.needed(term.predicts) for sample in self.samples]
        predictors = [
            predictor_for(goals[0])(self.stack, goals, self.encoder.size, term, self.plan.batch)
            for goals in zip(*per_model, strict=True)
        ]
        (self.allies if term.predicts == "tasks" else self.adversaries).extend(predictors)
        return predictors

    def _represent(self, rows: Tensor) -> Tensor:
        vectors = self.encoder.forward(rows)
        if self.plan.channel is None:
            return vectors
        noise = self.stack.draw(lambda rng: rng.standard_normal(vectors.shape[1:], np.float32))
        centred = vectors - vectors.mean(1, keepdim=True)
        spread = (centred.square().mean(1, keepdim=True) + LEAST_VARIANCE).sqrt()
        return (centred / spread).tanh() + self.noise * noise

    def _head_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return torch.stack([head.loss(vectors, rows) for head in self.heads]).sum(0)

    def train_epoch(self, epoch: int) -> None:
        if self.plan.settle:
            self.encoder_optimiser.slow_to(1 - epoch / self.plan.epochs)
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
            losses += [self._step_heads(vectors, rows) for _ in range(self.plan.head_steps)]
        self.last_loss = torch.stack(losses).mean(0) / self.first_loss

    def _step_encoder(self, rows: Tensor) -> None:
        vectors = self._represent(rows)
        parts = [weight @ term.encoder_loss(vectors, rows) for term, weight in self.terms]
        torch.stack(parts).sum().backward(inputs=self.encoder_optimiser.weights)
        clip_each_model(self.encoder_optimiser.weights, len(self.stack), GRADIENT_LIMIT)
        self.encoder_optimiser.step()

    def _step_heads(self, vectors: Tensor, rows: Tensor) -> Tensor:
        rate = self.plan.learning_rate
        return torch.stack([head.learn(vectors, rows, rate) for head in self.heads]).sum(0)

    def frozen(self, model: int) -> Release:
        ratio = float(self.last_loss[model])
        if not ratio < DIVERGED_LOSS_RATIO:
            raise DivergedError(
                f"Training diverged: the heads' loss ended at {ratio:.3g} times that of a blind "
                "guess. Try a lower learning_rate or a weaker adversary."
            )
        encode, channel = self.encoder.frozen(model), self.plans[model].channel
        if channel:
            inputs = self.samples[model].inputs
            stride = math.ceil(len(inputs) / MOST_STANDARDISING_ROWS)
            channel = channel.standardising(encode(inputs.take(np.arange(0, len(inputs), stride))))
        return Release(channel or unchanged, encode, _scorers(self.adversaries, model))
