"""Stacked classifiers, each stopped when its own validation grade stops rising."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from veilbench.core.attacker import LEAST_GAIN, TOP_GRADE, Lesson
from veilbench.core.release import Scorer
from veilbench.models.batches import Batches, train_by_shape
from veilbench.models.device import Arrays
from veilbench.models.frozen import FrozenMlp
from veilbench.models.perceptrons import Perceptrons, cross_entropy
from veilbench.stats.arrays import Floats, to_float32
from veilbench.stats.preprocessing import PiecewiseLinearEncoding

# Values past this only occur in the view that is left as released, where they would overflow.
LARGEST_INPUT = 1e4
LEAST_STEPS_PER_ROUND = 12
# A longer pass over the rows is cut into rounds, so that a model is not kept waiting for patience.
ROUND_ROWS, ROUND_ROWS_PER_CLASS = 16_000, 200
MASK_BANK_ROWS = 1024


@dataclass(frozen=True)
class Recipe:
    layers: tuple[int, ...]
    learning_rate: float
    weight_decay: float
    bins: int = 0
    dropout: float = 0.0
    batch: int = 256
    # A round is at most one pass over the rows, and ends with a grade.
    rounds: int = 60
    patience: int = 8
    patience_near_chance: int = 25


@dataclass(frozen=True)
class Classifier:
    ramps: PiecewiseLinearEncoding
    network: FrozenMlp

    def __call__(self, values: Floats) -> Floats:
        return self.network(self.ramps(to_float32(values, LARGEST_INPUT)))


def fit_classifiers(lessons: Sequence[Lesson], recipe: Callable[[Lesson], Recipe]) -> list[Scorer]:
    def shape(lesson: Lesson) -> Hashable:
        plan = recipe(lesson)
        return plan, _schedule(lesson, plan), _widths(lesson, plan)

    def train(alike: list[Lesson]) -> list[Scorer]:
        widths = _widths(alike[0], plan := recipe(alike[0]))
        size = Arrays(alike[0].device).in_cache(int(np.dot(widths[1:], widths[:-1])))
        stacks = (alike[start : start + size] for start in range(0, len(alike), size))
        return [scorer for stack in stacks for scorer in _fit_stack(stack, plan)]

    return train_by_shape(lessons, shape, train)


def _widths(lesson: Lesson, recipe: Recipe) -> tuple[int, ...]:
    return lesson.values.shape[1] * (1 + recipe.bins), *recipe.layers, lesson.classes


def _schedule(lesson: Lesson, recipe: Recipe) -> tuple[int, int]:
    """The steps in a round, and the most rounds."""
    whole = len(lesson.values) / lesson.draws
    enough = max(ROUND_ROWS, ROUND_ROWS_PER_CLASS * lesson.classes, 2 * len(lesson.validation))
    # Rounded, so that folds a few rows apart still share a stack.
    steps = max(LEAST_STEPS_PER_ROUND, 4 * math.ceil(min(whole, enough) / recipe.batch / 4))
    return steps, math.ceil(recipe.rounds * lesson.effort) * math.ceil(whole / enough)


class _Trainees:
    """The models of a stack that are still learning."""

    def __init__(self, lessons: list[Lesson], recipe: Recipe) -> None:
        self.recipe, self.arrays = recipe, Arrays(lessons[0].device)
        put, rngs = self.arrays.put, [each.rng for each in lessons]
        self.batches = Batches([len(each.values) for each in lessons], rngs)
        inputs = [to_float32(lesson.values, LARGEST_INPUT) for lesson in lessons]
        self.ramps = [PiecewiseLinearEncoding.fit(values, recipe.bins) for values in inputs]
        self.values = put(np.concatenate(inputs) if len(inputs) > 1 else inputs[0])
        self.answers = put(np.concatenate([lesson.answers for lesson in lessons]).astype(np.int64))
        self.middles = put(np.stack([ramps.middles[:, :, None] for ramps in self.ramps]))
        self.slopes = put(np.stack([ramps.slopes[:, :, None] for ramps in self.ramps]))
        self.validation = [
            put(ramps(to_float32(lesson.validation, LARGEST_INPUT)))
            for ramps, lesson in zip(self.ramps, lessons, strict=True)
        ]
        widths = _widths(lessons[0], recipe)
        self.network = Perceptrons(rngs, widths, recipe.batch, self.arrays, recipe.weight_decay)
        # Start from guessing by the class frequencies, so that stopping early costs nothing.
        self.network.layers[-1][:] = 0
        self.network.layers[-1][:, :, -1] = put(np.log([each.frequencies for each in lessons]))
        # A running mean of the weights is steadier than the weights, and usually better.
        self.average = self.network.flat * 1
        # Fresh dropout masks would cost more than the layers, so slices of a bank stand in.
        bank = (max(recipe.layers, default=0), MASK_BANK_ROWS + recipe.batch)
        drawn = np.stack([rng.random(bank, np.float32) for rng in rngs])
        self.masks = put((drawn >= recipe.dropout).astype(np.float32))
        self.mask_row = self.rounds_done = 0

    def _mask(self, width: int) -> Any:
        self.mask_row = (self.mask_row + 389) % MASK_BANK_ROWS
        return self.masks[:, :width, self.mask_row : self.mask_row + self.recipe.batch]

    def train_round(self, steps: int) -> None:
        arrays, recipe, width = self.arrays, self.recipe, self.values.shape[1]
        plain, ramps = self.network.inputs[:, :width], self.network.inputs[:, width:]
        ramps = ramps.reshape(len(ramps), width, recipe.bins, recipe.batch)
        for rows in arrays.put(self.batches(steps, recipe.batch)):
            plain[:] = self.values[rows].swapaxes(1, 2)
            arrays.xp.subtract(plain[:, :, None], self.middles, out=ramps)
            ramps *= self.slopes
            arrays.clip(ramps, -1, 1)
            masks = list(map(self._mask, recipe.layers if recipe.dropout else ()))
            cross_entropy(arrays, self.network.forward(masks), self.answers[rows])
            self.network.learn(recipe.learning_rate)
        self.rounds_done += 1
        self.average += (self.network.flat - self.average) * (3 / (self.rounds_done + 2))

    def frozen(self, model: int) -> FrozenMlp:
        return self.network.frozen(self.average[model], 1 - self.recipe.dropout)

    def validation_scores(self, model: int, network: FrozenMlp) -> Floats:
        put = self.arrays.put
        there = FrozenMlp(tuple(map(put, network.weights)), tuple(map(put, network.biases)))
        return np.asarray(self.arrays.get(there(self.validation[model])))

    def keep(self, models: list[int]) -> None:
        self.batches.keep(models)
        self.network.keep(models)
        self.validation = [self.validation[model] for model in models]
        self.middles, self.slopes = self.middles[models], self.slopes[models]
        self.masks, self.average = self.masks[models], self.average[models]


def _fit_stack(lessons: list[Lesson], recipe: Recipe) -> list[Scorer]:
    trainees, (steps, rounds) = _Trainees(lessons, recipe), _schedule(lessons[0], recipe)
    learning = list(range(len(lessons)))
    best: dict[int, tuple[float, FrozenMlp]] = {}
    # The grade at each model's last real gain, and the round of it.
    gains = dict.fromkeys(learning, (-math.inf, 0))

    def goes_on(number: int, now: int) -> bool:
        grade, waited = best[number][0], now - gains[number][1]
        if waited < recipe.patience:
            return grade < TOP_GRADE
        return waited < recipe.patience_near_chance and lessons[number].is_faint(grade)

    for now in range(rounds):
        trainees.train_round(steps)
        for model, number in enumerate(learning):
            network = trainees.frozen(model)
            grade = lessons[number].grade(trainees.validation_scores(model, network))
            if number not in best or grade > best[number][0]:
                best[number] = grade, network
            if grade > gains[number][0] + LEAST_GAIN:
                gains[number] = grade, now
        going = [model for model, number in enumerate(learning) if goes_on(number, now)]
        if not going:
            break
        if len(going) < len(learning):
            trainees.keep(going)
            learning = [learning[model] for model in going]
    return [Classifier(ramps, best[number][1]) for number, ramps in enumerate(trainees.ramps)]
