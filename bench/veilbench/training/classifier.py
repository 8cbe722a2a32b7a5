"""Stacked classifiers, each stopped when its own validation grade stops rising."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from veilbench.base.arrays import Floats, to_float32
from veilbench.numerics.ramps import Ramps
from veilbench.plugins.attacker import TOP_GRADE, Lesson
from veilbench.plugins.defense import Scorer
from veilbench.training.layers import FrozenMlp, StackedMlp, to_array
from veilbench.training.stack import Stack, StackAdam, pick, train_by_shape

# Values past this only occur in the view that is left as released, where they would overflow.
LARGEST_INPUT = 1e4
LEAST_STEPS_PER_ROUND = 12
MASK_BANK_ROWS = 1024


@dataclass(frozen=True)
class Recipe:
    layers: tuple[int, ...]
    learning_rate: float
    weight_decay: float
    bins: int = 0
    dropout: float = 0.0
    batch: int = 256
    # A round is one pass over the rows, and ends with a grade.
    rounds: int = 60
    patience: int = 8


@dataclass(frozen=True)
class Classifier:
    ramps: Ramps
    network: FrozenMlp

    def __call__(self, values: Floats) -> Floats:
        return self.network(self.ramps(to_float32(values, LARGEST_INPUT)))


def fit_classifiers(lessons: Sequence[Lesson], recipe: Callable[[Lesson], Recipe]) -> list[Scorer]:
    def shape(lesson: Lesson) -> Hashable:
        plan = recipe(lesson)
        return plan, _steps(lesson, plan), lesson.values.shape[1], lesson.classes, lesson.effort

    return train_by_shape(lessons, shape, lambda alike: _fit_stack(alike, recipe(alike[0])))


def _steps(lesson: Lesson, recipe: Recipe) -> int:
    # Rounded, so that folds a few rows apart still share a stack.
    steps = len(lesson.values) / lesson.draws / recipe.batch
    return max(LEAST_STEPS_PER_ROUND, 4 * math.ceil(steps / 4))


class _Trainees:
    """The models of a stack that are still learning."""

    def __init__(self, lessons: list[Lesson], recipe: Recipe) -> None:
        self.recipe, self.steps = recipe, _steps(lessons[0], recipe)
        sizes, rngs = [len(each.values) for each in lessons], [each.rng for each in lessons]
        self.stack = stack = Stack(sizes, rngs, lessons[0].device)
        inputs = [to_float32(lesson.values, LARGEST_INPUT) for lesson in lessons]
        self.ramps = [Ramps.fit(values, recipe.bins) for values in inputs]
        self.values, self.answers = stack.join(inputs), stack.join([n.answers for n in lessons])
        self.middles = stack.tensor(np.stack([ramps.middles[None] for ramps in self.ramps]))
        self.slopes = stack.tensor(np.stack([ramps.slopes[None] for ramps in self.ramps]))
        self.validation = [
            stack.tensor(ramps(to_float32(lesson.validation, LARGEST_INPUT)))
            for ramps, lesson in zip(self.ramps, lessons, strict=True)
        ]
        width = self.values.shape[1] * (1 + recipe.bins)
        self.network = StackedMlp(stack, (width, *recipe.layers, lessons[0].classes))
        # Start from guessing by the class frequencies, so that stopping early costs nothing.
        priors = np.log([lesson.frequencies[None] for lesson in lessons])
        self.network.weights[-1].data.zero_()
        self.network.biases[-1].data.copy_(stack.tensor(priors))
        # A running mean of the weights is steadier than the weights, and usually better.
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        decaying = {"params": self.network.weights, "weight_decay": recipe.weight_decay}
        self.optimiser = StackAdam(
            [decaying, {"params": self.network.biases}], recipe.learning_rate
        )
        # Fresh dropout masks would cost more than the layers, so slices of a bank stand in.
        bank = (MASK_BANK_ROWS + recipe.batch, max(recipe.layers, default=0))
        kept = 1 - recipe.dropout
        self.masks = stack.draw(
            lambda rng: (rng.random(bank, np.float32) < kept) / np.float32(kept)
        )
        self.mask_row = self.rounds_done = 0

    def _drop(self, hidden: Tensor) -> Tensor:
        self.mask_row = (self.mask_row + 389) % MASK_BANK_ROWS
        _, rows, width = hidden.shape
        return hidden * self.masks[:, self.mask_row : self.mask_row + rows, :width]

    def train_round(self) -> None:
        for rows in self.stack.batches(self.steps, self.recipe.batch):
            values = pick(self.values, rows)
            if self.recipe.bins:
                ramps = (values[..., None] - self.middles).mul_(self.slopes).clamp_(-1, 1)
                values = torch.cat([values, ramps.flatten(2)], dim=2)
            logits = self.network.forward(values, self._drop if self.recipe.dropout else None)
            answers = pick(self.answers, rows).flatten()
            loss = functional.cross_entropy(logits.flatten(0, 1), answers, reduction="sum")
            (loss / self.recipe.batch).backward()
            self.optimiser.step()
        self.rounds_done += 1
        for mean, current in zip(self.average.parameters(), self.network.parameters(), strict=True):
            # Not by lerp, whose rounding depends on a value's place in the stack.
            mean.add_((current.detach() - mean) * (3 / (self.rounds_done + 2)))

    def validation_scores(self, model: int) -> Floats:
        # In torch: NumPy's idle threads would fight PyTorch's for the cores.
        values = self.validation[model]
        for layer, weight in enumerate(self.average.weights):
            values = values.relu_() if layer else values
            values = torch.addmm(self.average.biases[layer][model], values, weight[model])
        return to_array(values)

    def keep(self, models: list[int]) -> None:
        self.stack.keep(models)
        self.validation = [self.validation[model] for model in models]
        self.middles, self.slopes = self.middles[models], self.slopes[models]
        self.masks = self.masks[models]
        self.optimiser.keep(models)
        for mean in self.average.parameters():
            mean.data = mean.data[models]


def _fit_stack(lessons: list[Lesson], recipe: Recipe) -> list[Scorer]:
    trainees = _Trainees(lessons, recipe)
    learning = list(range(len(lessons)))
    best: dict[int, tuple[float, int, FrozenMlp]] = {}
    for now in range(math.ceil(recipe.rounds * lessons[0].effort)):
        trainees.train_round()
        for model, number in enumerate(learning):
            grade = lessons[number].grade(trainees.validation_scores(model))
            if number not in best or grade > best[number][0]:
                best[number] = grade, now, trainees.average.frozen(model)
        going = [
            model
            for model, number in enumerate(learning)
            if now - best[number][1] < recipe.patience and best[number][0] < TOP_GRADE
        ]
        if not going:
            break
        if len(going) < len(learning):
            trainees.keep(going)
            learning = [learning[model] for model in going]
    return [Classifier(ramps, best[number][2]) for number, ramps in enumerate(trainees.ramps)]
