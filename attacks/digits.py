from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, Ints

# Two bins a decimal digit, so that 0.12299999 (a float's 0.123) is not read as 0.122.
BINS = 20
FEATURE_COUNTS = (1, 2, 4, 8, 16, 32)
SEARCHED_VALUES = 300_000
LEAST_SEARCHED_ROWS = 400

# From a column to one bin number per row.
Digit = Callable[[Floats], Ints]
# The same from a place too. A column of places gives a row of bins for each.
Reader = Callable[[Any, Floats], Ints]


class Digits(Attacker):
    """Reads each number's decimal digits, bits and remainders, which other models round away."""

    name = "digits"
    views = ("as-is",)
    tends_to_counts = True

    def fit(self, lesson: Lesson) -> Scorer:
        telling = _most_telling(lesson)
        evidence = []
        for column, digit in telling:
            (counts,) = _counts(
                digit(lesson.values[:, column])[None], lesson.answers, lesson.classes
            )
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
        # Any digit that tells two values apart is as good as the next.
        if np.all((column == column.min()) | (column == column.max())):
            families = _families(column)[-1:]
        else:
            remainder = _strongest_remainder(column, signs, 2**17 if width <= 64 else 2**13)
            families = [*_families(column), (remainder, np.ones(1))]
        for read, places in families:
            tables = _counts(read(places[:, None], column), answers, classes)
            pairs = zip(_dependence(tables).tolist(), places, strict=True)
            found += [(strength, number, partial(read, place)) for strength, place in pairs]
    found.sort(key=lambda entry: -entry[0])
    return [(number, digit) for _, number, digit in found[: max(FEATURE_COUNTS)]]


def _families(column: Floats) -> list[tuple[Reader, Any]]:
    """Each kind of digit, with the places at which to read it."""
    typical = float(np.median(np.abs(column))) or float(np.abs(column).max()) or 1.0
    tens, twos = (int(np.clip(log(typical), -280, 280)) for log in (np.log10, np.log2))
    return [
        (partial(_phase, BINS), 10.0 ** (np.arange(-1, 15) - tens)),
        (partial(_phase, 16), 2.0 ** (np.arange(0, 50, 4) - twos)),
        (_significant_digit, np.arange(15)),
        (_bits, np.arange(0, 64, 4)),
    ]


def _phase(bins: int, frequency: Any, column: Floats) -> Ints:
    turns = np.minimum(np.abs(column), 1e17 / frequency) * (frequency * bins)
    return np.asarray(turns * (1 + 2**-51)).astype(np.int64) % bins


def _significant_digit(place: Any, column: Floats) -> Ints:
    size = np.maximum(np.abs(column), 1e-280)
    return _phase(BINS, 10.0**place, size / 10 ** np.floor(np.log10(size)))


def _bits(shift: Any, column: Floats) -> Ints:
    return np.asarray((np.ascontiguousarray(column, np.float64).view(np.int64) >> shift) & 15)


def _strongest_remainder(column: Floats, signs: Floats, length: int) -> Reader:
    """The place within the period, of any length, that best splits the classes in two."""
    low, high = np.quantile(column, (0.02, 0.98))
    cell = max(high - low, 1e-280) / (length // 4)
    inside = (column >= low) & (column <= high)
    cells = ((column[inside] - low) / cell).astype(np.int64)
    spectrum = np.abs(np.fft.rfft(np.bincount(cells, (signs - signs.mean())[inside]), length))
    frequency = max(int(spectrum.argmax()), 1) / (length * cell)
    return lambda times, values: (
        (np.mod((values - low) * (times * frequency), 1) * 8).astype(np.int64) % 8
    )


def _counts(bins: Ints, answers: Ints, classes: int) -> Floats:
    """From digits × rows to digits × bins × classes."""
    cells = (bins + BINS * np.arange(len(bins))[:, None]) * classes + answers
    counts = np.bincount(cells.ravel(), minlength=len(bins) * BINS * classes)
    return counts.reshape(len(bins), BINS, classes) * 1.0


def _dependence(counts: Floats) -> Floats:
    """Pearson's chi-square, in standard deviations above what chance gives."""
    per_bin, per_class = counts.sum(axis=2), counts[0].sum(axis=0)
    freedom = np.maximum((np.count_nonzero(per_bin, axis=1) - 1) * (len(per_class) - 1), 1)
    fit = (counts**2 @ (1 / per_class) / np.maximum(per_bin, 1)).sum(axis=1)
    return np.asarray((per_class.sum() * (fit - 1) - freedom) / np.sqrt(2 * freedom))
