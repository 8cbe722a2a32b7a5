"""Training MLP classifiers in stacks, with early stopping for each model on its own."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from veilbench.core.attacker import MIN_GAIN, TOP_GRADE, Lesson
from veilbench.core.release import Scorer
from veilbench.models.device import ArrayBackend
from veilbench.models.fast_mlp import BatchSampler, FastMlp, cross_entropy, train_by_shape
from veilbench.models.frozen import FrozenMlp
from veilbench.stats.arrays import Floats, to_float32
from veilbench.stats.preprocessing import PiecewiseLinearEncoding

# Inputs are clipped to this size. Only unscaled releases have larger ones, which would overflow.
MAX_INPUT = 1e4
MIN_STEPS_PER_ROUND = 12
# A pass over more rows than this is cut into several rounds, so that a model can stop sooner.
ROUND_ROWS, ROUND_ROWS_PER_CLASS = 16_000, 200
# Drawing fresh dropout masks would cost more than the layers, so they are sliced from a bank.
# The stride has no factor in common with the bank's length, so every offset is used.
MASK_BANK_ROWS, MASK_STRIDE = 1024, 389


@dataclass(frozen=True)
class MlpSettings:
    """The architecture and training settings of an MLP classifier."""

    layers: tuple[int, ...]
    learning_rate: float
    weight_decay: float
    # The bins of the piecewise-linear encoding of each column.
    bins: int = 0
    dropout: float = 0.0
    batch: int = 256
    # A round is at most one pass over the rows, and ends with a validation score.
    rounds: int = 60
    # A model stops after this many rounds without a gain. It waits longer while it is near chance.
    patience: int = 8
    patience_near_chance: int = 25


@dataclass(frozen=True)
class FrozenClassifier:
    """A trained classifier. Calling it gives a logit for each class."""

    encoding: PiecewiseLinearEncoding
    network: FrozenMlp

    def __call__(self, values: Floats) -> Floats:
        return self.network(self.encoding(to_float32(values, MAX_INPUT)))


def fit_classifiers(
    lessons: Sequence[Lesson], recipe: Callable[[Lesson], MlpSettings]
) -> list[Scorer]:
    """Trains a classifier for each lesson, with the settings that `recipe` gives for it."""

    def shape(lesson: Lesson) -> Hashable:
        settings = recipe(lesson)
        return settings, _schedule(lesson, settings), _widths(lesson, settings)

    def train(alike: list[Lesson]) -> list[Scorer]:
        settings = recipe(alike[0])
        widths = _widths(alike[0], settings)
        count = ArrayBackend(alike[0].device).models_at_once(int(np.dot(widths[1:], widths[:-1])))
        scorers = []
        for start in range(0, len(alike), count):
            scorers += _fit_stack(alike[start : start + count], settings)
        return scorers

    return train_by_shape(lessons, shape, train)


def _widths(lesson: Lesson, settings: MlpSettings) -> tuple[int, ...]:
    return lesson.values.shape[1] * (1 + settings.bins), *settings.layers, lesson.classes


def _schedule(lesson: Lesson, settings: MlpSettings) -> tuple[int, int]:
    """Returns the steps in a round, and the most rounds."""
    rows = len(lesson.values) / lesson.draws
    round_rows = max(ROUND_ROWS, ROUND_ROWS_PER_CLASS * lesson.classes, 2 * len(lesson.validation))
    # Round up to a multiple of 4, so that folds that differ by a few rows still share a stack.
    steps = max(MIN_STEPS_PER_ROUND, 4 * math.ceil(min(rows, round_rows) / settings.batch / 4))
    return steps, math.ceil(settings.rounds * lesson.effort) * math.ceil(rows / round_rows)


def _fit_stack(lessons: list[Lesson], settings: MlpSettings) -> list[Scorer]:
    stack = _ClassifierStack(lessons, settings)
    steps, rounds = _schedule(lessons[0], settings)
    stoppers = [_EarlyStopping(lesson, settings) for lesson in lessons]
    active = stoppers
    for number in range(rounds):
        stack.train_round(steps)
        for model, stopper in enumerate(active):
            network = stack.frozen(model)
            stopper.record(number, network, stack.validation_scores(model, network))
        continuing = [model for model, stopper in enumerate(active) if stopper.continues(number)]
        if not continuing:
            break
        if len(continuing) < len(active):
            stack.keep(continuing)
            active = [active[model] for model in continuing]
    return [
        FrozenClassifier(encoding, stopper.best)
        for encoding, stopper in zip(stack.encodings, stoppers, strict=True)
    ]


class _EarlyStopping:
    """Keeps one model's best weights by its validation score, and says when to stop training."""

    best: FrozenMlp
    best_grade: float

    def __init__(self, lesson: Lesson, settings: MlpSettings) -> None:
        self.lesson, self.settings = lesson, settings
        # The score at the last gain that was large enough to count, and the round of that gain.
        self.gain_grade, self.gain_round = -math.inf, 0

    def record(self, round_number: int, network: FrozenMlp, scores: Floats) -> None:
        grade = self.lesson.grade(scores)
        if round_number == 0 or grade > self.best_grade:
            self.best, self.best_grade = network, grade
        if grade > self.gain_grade + MIN_GAIN:
            self.gain_grade, self.gain_round = grade, round_number

    def continues(self, round_number: int) -> bool:
        waited = round_number - self.gain_round
        if waited < self.settings.patience:
            return self.best_grade < TOP_GRADE
        return waited < self.settings.patience_near_chance and self.lesson.is_faint(self.best_grade)


class _ClassifierStack:
    """The networks and data of the models that are still training."""

    def __init__(self, lessons: list[Lesson], settings: MlpSettings) -> None:
        self.settings, self.arrays = settings, ArrayBackend(lessons[0].device)
        put, rngs = self.arrays.put, [lesson.rng for lesson in lessons]
        self.sampler = BatchSampler([len(lesson.values) for lesson in lessons], rngs)
        inputs = [to_float32(lesson.values, MAX_INPUT) for lesson in lessons]
        self.values = put(np.concatenate(inputs) if len(inputs) > 1 else inputs[0])
        self.labels = put(np.concatenate([lesson.answers for lesson in lessons]).astype(np.int64))

        self.encodings = [PiecewiseLinearEncoding.fit(values, settings.bins) for values in inputs]
        self.middles = put(np.stack([each.middles[:, :, None] for each in self.encodings]))
        self.slopes = put(np.stack([each.slopes[:, :, None] for each in self.encodings]))
        self.validation = [
            put(encoding(to_float32(lesson.validation, MAX_INPUT)))
            for encoding, lesson in zip(self.encodings, lessons, strict=True)
        ]

        widths = _widths(lessons[0], settings)
        self.network = FastMlp(rngs, widths, settings.batch, self.arrays, settings.weight_decay)
        # Start by guessing the class frequencies, so that stopping early is no worse than chance.
        self.network.layers[-1][:] = 0
        self.network.layers[-1][:, :, -1] = put(np.log([each.frequencies for each in lessons]))
        # A running mean of the weights is steadier than the weights, and usually better.
        self.average = copy.deepcopy(self.network.flat)
        self.rounds_done = 0

        bank_shape = (max(settings.layers, default=0), MASK_BANK_ROWS + settings.batch)
        draws = np.stack([rng.random(bank_shape, np.float32) for rng in rngs])
        self.mask_bank = put((draws >= settings.dropout).astype(np.float32))
        self.mask_offset = 0

    def _dropout_masks(self) -> list[Any]:
        masks = []
        if self.settings.dropout:
            for width in self.settings.layers:
                self.mask_offset = start = (self.mask_offset + MASK_STRIDE) % MASK_BANK_ROWS
                masks.append(self.mask_bank[:, :width, start : start + self.settings.batch])
        return masks

    def train_round(self, steps: int) -> None:
        arrays, settings, width = self.arrays, self.settings, self.values.shape[1]
        # Each batch is encoded in place, in these two views of the network's inputs.
        plain, encoded = self.network.inputs[:, :width], self.network.inputs[:, width:]
        encoded = encoded.reshape(len(encoded), width, settings.bins, settings.batch)
        for rows in arrays.put(self.sampler(steps, settings.batch)):
            plain[:] = self.values[rows].swapaxes(1, 2)
            arrays.xp.subtract(plain[:, :, None], self.middles, out=encoded)
            encoded *= self.slopes
            arrays.clip(encoded, -1, 1)
            cross_entropy(arrays, self.network.forward(self._dropout_masks()), self.labels[rows])
            self.network.learn(settings.learning_rate)
        self.rounds_done += 1
        self.average += (self.network.flat - self.average) * (3 / (self.rounds_done + 2))

    def frozen(self, model: int) -> FrozenMlp:
        return self.network.frozen(self.average[model], 1 - self.settings.dropout)

    def validation_scores(self, model: int, network: FrozenMlp) -> Floats:
        put = self.arrays.put
        on_device = FrozenMlp(tuple(map(put, network.weights)), tuple(map(put, network.biases)))
        return np.asarray(self.arrays.get(on_device(self.validation[model])))

    def keep(self, models: list[int]) -> None:
        """Drops all other models. `encodings` stays whole, for the classifiers at the end."""
        self.sampler.keep(models)
        self.network.keep(models)
        self.validation = [self.validation[model] for model in models]
        self.middles, self.slopes = self.middles[models], self.slopes[models]
        self.mask_bank, self.average = self.mask_bank[models], self.average[models]
