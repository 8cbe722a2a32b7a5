"""The training loop of every `TorchDefense`: Algorithm 1 of Yang et al.

On each batch, the encoder takes its steps while the heads are frozen. Then the heads take their
steps on frozen representations. Several models may train as one stack, but a defense's loss is
called on each of them alone.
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
from veilbench.core.target import Target
from veilbench.core.versions import is_built_in
from veilbench.models.batch import Batch, BatchSource, TargetTensors
from veilbench.models.fast_mlp import train_by_shape
from veilbench.models.head_set import HeadSet
from veilbench.models.heads import EncoderStep, checked_loss
from veilbench.models.networks import Network
from veilbench.models.stack import Stack, StackAdam, clip_each_model, repeatable_attention
from veilbench.models.torch_defense import MIN_VARIANCE, Training, TrainingPlan
from veilbench.stats.arrays import class_frequencies, shuffle_groups

MAX_GRADIENT_NORM = 5.0
# With `best_epoch`, one row in this many is held back.
HELD_BACK_ONE_IN = 10
# Heads start at the loss of a blind guess. A run that ends this many times higher has diverged.
DIVERGED_LOSS_RATIO = 100
# These rows are enough for a mean and a spread, and save an LSTM a pass over all the rows.
MAX_STANDARDISING_ROWS = 2000

MakeNetwork = Callable[[Stack, Sequence[Sample], TrainingPlan], Network]


def train_encoders(
    jobs: Sequence[Training], make_network: MakeNetwork, setup: TrainingSetup
) -> list[Release]:
    """Trains one encoder for each job. Jobs that are alike train as a stack, where that is safe."""

    def stack_key(job: Training) -> Hashable:
        defense, sample = job
        # A user's loss may draw from the global generators, which a stack would have to share.
        if not (setup.encoder.stacks and is_built_in(type(defense))):
            return id(job)
        plan = defense.plan(sample)
        targets = tuple((e.name, e.title, e.classes) for e in sample.tasks + sample.secrets)
        width = sample.inputs.values.shape[1] if isinstance(sample.inputs, Table) else 0
        rows = len(sample.inputs)
        if plan.best_epoch:
            rows -= rows // HELD_BACK_ONE_IN
        return plan, math.ceil(rows / plan.batch), targets, width

    done = 0
    setup.progress(0)

    def train_stack(alike: list[Training]) -> list[Release]:
        nonlocal done
        first_defense, first_rows = alike[0]
        with setup.encoder.seeded(first_rows.rng), first_defense.seeded(first_rows.rng):
            trainer = _Trainer(alike, make_network, setup.device)
            epochs = trainer.plan.epochs
            for epoch in range(epochs):
                trainer.train_epoch(epoch)
                setup.progress((done + len(alike) * (epoch + 1) / epochs) / len(jobs))
        done += len(alike)
        return [selector.best for selector in trainer.selectors]

    # The steps of a stack of small MLPs are too short to share among threads.
    threads = 1 if setup.encoder.stacks else cores()
    # NumPy need not warn of an overflow, since it ends in a DivergedError.
    with (
        threads_limited(1, torch_threads=threads),
        np.errstate(all="ignore"),
        torch.enable_grad(),
        repeatable_attention(setup.device),
    ):
        return train_by_shape(jobs, stack_key, train_stack)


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
            order = shuffle_groups(unit, sample.rng)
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

    def __init__(self, jobs: list[Training], make_network: MakeNetwork, device: str) -> None:
        self.defenses = [defense for defense, _ in jobs]
        self.plans = [defense.plan(rows) for defense, rows in jobs]
        # The plans differ only in the weights of their tasks and the settings of their channels.
        self.plan = plan = self.plans[0]
        self.selectors = [_EpochSelector(rows, plan.best_epoch) for _, rows in jobs]
        self.samples = samples = [selector.training for selector in self.selectors]
        sizes = [len(sample.inputs) for sample in samples]
        self.steps = math.ceil(sizes[0] / plan.batch)
        self.stack = stack = Stack(sizes, [sample.rng for sample in samples], device)
        self.starts = stack.tensor(np.array(stack.starts)[:, None])
        self.task_weights = stack.tensor(np.array([float(e.task_weight) for e in self.plans]))
        noise = np.array([each.channel.noise if each.channel else 0.0 for each in self.plans])
        self.noise = stack.tensor(noise[:, None, None])

        self.encoder = make_network(stack, samples, plan)
        declared = [defense.networks(self.encoder.size, rows) for defense, rows in jobs]
        self.heads = HeadSet(stack, samples, plan, self.encoder, declared)
        self.sources = [self._batch_source(model) for model in range(len(jobs))]

        groups = self.encoder.parameter_groups()
        if not any(group["params"] for group in groups):
            raise InputError("The encoder has no weights to train. Add a layer with --set size=N.")
        if self.heads.joint_weights:
            groups.append({"params": self.heads.joint_weights})
        self.optimiser = StackAdam(groups, plan.learning_rate)
        self.first_loss: Tensor | None = None
        # Whether the defense's loss has ever had a gradient, and how often it had only a value.
        self.has_gradient, self.constant_losses = False, 0
        # Each model's mean head loss in the last epoch, as a multiple of its first loss.
        self.loss_ratio = torch.zeros(len(jobs))

    def _batch_source(self, model: int) -> BatchSource:
        sample, start = self.samples[model], self.stack.starts[model]
        return BatchSource(
            tasks=[target_tensors(task, self.stack) for task in sample.tasks],
            secrets=[target_tensors(secret, self.stack) for secret in sample.secrets],
            person=self.stack.tensor(sample.person),
            networks=self.heads.networks[model],
            inputs=lambda rows: self.encoder.inputs(rows + start),
            encode=lambda inputs: self._through_channel(self.encoder.encode(inputs))[model],
        )

    def _batches(self, rows: Tensor) -> list[Batch]:
        own_rows = (rows - self.starts).unbind()
        return [Batch(source, own) for source, own in zip(self.sources, own_rows, strict=True)]

    def _through_channel(self, vectors: Tensor) -> Tensor:
        """Passes representations through the noisy channel, if the plan has one."""
        if self.plan.channel is None:
            return vectors
        noise = self.stack.draw(lambda rng: rng.standard_normal(vectors.shape[1:], np.float32))
        centred = vectors - vectors.mean(1, keepdim=True)
        spread = (centred.square().mean(1, keepdim=True) + MIN_VARIANCE).sqrt()
        return (centred / spread).tanh() + self.noise * noise

    def _represent(self, rows: Tensor) -> Tensor:
        return self._through_channel(self.encoder.forward(rows))

    def train_epoch(self, epoch: int) -> None:
        """Passes over the rows once, and shows each model to its selector if it may be kept."""
        if self.plan.settle:
            self.optimiser.scale_rates(1 - epoch / self.plan.epochs)
        steps = self.stack.batches(self.steps, self.plan.batch)
        if self.first_loss is None:
            with torch.no_grad():
                vectors = self._represent(steps[0])
                self.first_loss = self.heads.loss(vectors, steps[0], self._batches(steps[0]))
        losses = torch.stack([self._step(rows) for rows in steps])
        if self.constant_losses and not self.has_gradient:
            raise InputError(
                f"The loss of {self.defenses[0].name} has no gradient, so it would train nothing. "
                "Compute it from z with PyTorch's operations, without .item() or .detach()."
            )
        self.loss_ratio = losses.mean(0) / self.first_loss.clamp(min=MIN_VARIANCE)
        for model, selector in enumerate(self.selectors):
            if selector.held_back or epoch == self.plan.epochs - 1:
                selector.consider(self._frozen(model), self.heads.frozen_allies(model))

    def _step(self, rows: Tensor) -> Tensor:
        """Trains the encoder and then the heads on one batch, and returns the heads' loss."""
        batches = self._batches(rows)
        for _ in range(self.plan.encoder_steps):
            self._step_encoder(rows, batches)
        with torch.no_grad():
            vectors = self._represent(rows)
        return self.heads.learn(vectors, rows, batches)

    def _step_encoder(self, rows: Tensor, batches: list[Batch]) -> None:
        vectors = self._represent(rows)
        task_loss = self.heads.task_loss(vectors, rows)
        losses = [] if task_loss is None else [self.task_weights @ task_loss]
        step = EncoderStep(rows, vectors.unbind())
        self.heads.start_step(step)
        for defense, z, batch in zip(self.defenses, step.slices, batches, strict=True):
            loss = checked_loss(defense.loss(z, batch), defense.name)
            # A loss may be a constant, as on a batch that holds no pair of the kind that it needs.
            if loss.requires_grad:
                losses.append(loss)
            self.has_gradient |= loss.requires_grad
            self.constant_losses += not loss.requires_grad and bool(loss)
        if losses:
            torch.stack(losses).sum().backward(inputs=self.optimiser.weights)
            clip_each_model(self.optimiser.weights, len(self.stack), MAX_GRADIENT_NORM)
            self.optimiser.step()

    def _frozen(self, model: int) -> Release:
        """Returns a copy of one model as it is now, or raises an error if it has diverged."""
        ratio = float(self.loss_ratio[model])
        if math.isnan(ratio):
            raise DivergedError(
                "Training diverged: a loss or its gradient was not a number. Look for a root, a "
                "logarithm or a division at zero, or try a lower learning_rate."
            )
        if ratio >= DIVERGED_LOSS_RATIO:
            raise DivergedError(
                f"Training diverged: the heads' loss ended at {ratio:.3g} times that of a blind "
                "guess. Try a lower learning_rate or a weaker adversary."
            )
        encode, channel = self.encoder.frozen(model), self.plans[model].channel
        if channel:
            inputs = self.samples[model].inputs
            stride = math.ceil(len(inputs) / MAX_STANDARDISING_ROWS)
            channel = channel.fitted_to(encode(inputs.take(np.arange(0, len(inputs), stride))))
        return Release(channel or unchanged, encode, self.heads.frozen_adversaries(model))


def target_tensors(target: Target, stack: Stack) -> TargetTensors:
    """Returns a task or a secret as tensors."""
    if target.kind == "set":
        frequencies = np.array([class_frequencies(member, 2)[1] for member in target.values.T])
        chance_losses = -np.log(np.where(target.values, frequencies, 1 - frequencies)).mean(1)
    else:
        frequencies = class_frequencies(target.values, target.classes)
        chance_losses = -np.log(frequencies[target.values])
    tensors = map(stack.tensor, (target.values, frequencies, chance_losses))
    return TargetTensors(target.name, target.kind, target.classes, *tensors)
