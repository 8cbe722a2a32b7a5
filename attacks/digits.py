from collections.abc import Callable
from functools import partial

import numpy as np

from veilbench.base.arrays import Floats, Ints
from veilbench.plugins.attacker import Attacker, Lesson
from veilbench.plugins.defense import Scorer

# Two bins a decimal digit, so that 0.12299999 (a float's 0.123) is not read as 0.122.
BINS = 20
FEATURE_COUNTS = (1, 2, 4, 8, 16, 32)
SEARCHED_VALUES = 300_000
LEAST_SEARCHED_ROWS = 400

# From a column to one bin number per row.
Digit = Callable[[Floats], Ints]


class Digits(Attacker):
    """Reads each number's decimal digits, bits and remainders, which other models round away."""

    name = "digits"
    views = ("as-is",)
    tends_to_counts = True

    def fit(self, lesson: Lesson) -> Scorer:
        telling = _most_telling(lesson)
        evidence = []
        for column, digit in telling:
            counts = _counts(digit(lesson.values[:, column]), lesson.answers, lesson.classes)
            overall = (counts.sum(axis=1, keepdims=True) + 0.5) / (counts.sum() + BINS / 2)
            within = (counts + 5 * lesson.draws * overall) / (counts.sum(axis=0) + 5 * lesson.draws)
            evidence.append(np.log(within / overall).astype(np.float32))

        def score(count: int, values: Floats) -> Floats:
            scores = np.tile(np.log(lesson.frequencies).astype(np.float32), (len(values), 1))
            for (column, digit), table in zip(telling[:count], evidence, strict=False):
                scores += table[digit(values[:, column])]
            return scores

        return lesson.climb(partial(score, count) for count in FEATURE_COUNTS)


def _most_telling(lesson: Lesson) -> list[tuple[int, Digit]]:
    width = lesson.values.shape[1]
    rows = max(round(SEARCHED_VALUES * lesson.effort / width), LEAST_SEARCHED_ROWS)
    _, answers = np.unique(lesson.answers[:rows], return_inverse=True)
    classes = int(answers.max()) + 1
    signs = np.where(lesson.rng.permutation(classes) % 2, 1.0, -1.0)[answers]
    found = []
    for number, column in enumerate(np.array(lesson.values[:rows].T, np.float64, order="C")):
        digits = [
            *_digits_of(column),
            _strongest_remainder(column, signs, 2**17 if width <= 64 else 2**13),
        ]
        for digit in digits:
            found.append((_dependence(_counts(digit(column), answers, classes)), number, digit))
    found.sort(key=lambda entry: -entry[0])
    return [(number, digit) for _, number, digit in found[: max(FEATURE_COUNTS)]]


def _digits_of(column: Floats) -> list[Digit]:
    typical = float(np.median(np.abs(column))) or float(np.abs(column).max()) or 1.0
    tens, twos = (int(np.clip(log(typical), -280, 280)) for log in (np.log10, np.log2))
    return [
        *(partial(_phase, 10.0 ** (place - tens), BINS) for place in range(-1, 15)),
        *(partial(_phase, 2.0 ** (place - twos), 16) for place in range(0, 50, 4)),
        *(partial(_significant_digit, place) for place in range(15)),
        *(partial(_bits, shift) for shift in range(0, 64, 4)),
    ]


def _phase(frequency: float, bins: int, column: Floats) -> Ints:
    turns = np.minimum(np.abs(column), 1e17 / frequency) * (frequency * bins)
    return (turns * (1 + 2**-51)).astype(np.int64) % bins


def _significant_digit(place: int, column: Floats) -> Ints:
    size = np.maximum(np.abs(column), 1e-280)
    return _phase(10.0**place, BINS, size / 10 ** np.floor(np.log10(size)))


def _bits(shift: int, column: Floats) -> Ints:
    return (np.ascontiguousarray(column, np.float64).view(np.int64) >> shift) & 15


def _strongest_remainder(column: Floats, signs: Floats, length: int) -> Digit:
    """The place within the period, of any length, that best splits the classes in two."""
    low, high = np.quantile(column, (0.02, 0.98))
    cell = max(high - low, 1e-280) / (length // 4)
    inside = (column >= low) & (column <= high)
    cells = ((column[inside] - low) / cell).astype(np.int64)
    spectrum = np.abs(np.fft.rfft(np.bincount(cells, (signs - signs.mean())[inside]), length))
    frequency = max(int(spectrum.argmax()), 1) / (length * cell)
    return lambda values: (np.mod((values - low) * frequency, 1) * 8).astype(np.int64) % 8


def _counts(bins: Ints, answers: Ints, classes: int) -> Floats:
    return np.bincount(bins * classes + answers, minlength=BINS * classes).reshape(BINS, -1) * 1.0


def _dependence(counts: Floats) -> float:
    """Pearson's chi-square, in standard deviations above what chance gives."""
    per_bin, per_class = counts.sum(axis=1), counts.sum(axis=0)
    freedom = max((int(np.count_nonzero(per_bin)) - 1) * (len(per_class) - 1), 1)
    chi_square = per_bin.sum() * ((1 / np.maximum(per_bin, 1)) @ counts**2 @ (1 / per_class) - 1)
    return float((chi_square - freedom) / np.sqrt(2 * freedom))
