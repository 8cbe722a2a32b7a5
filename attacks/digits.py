"""An attacker for leaks in the low-order digits of numbers, such as rounding residue.

A digit is any function that sorts a column's values into a few bins: a decimal or binary digit at
a fixed place, a significant digit, four bits of the float, or the remainder modulo some period.
The attacker ranks all digits by a chi-square test, and fits naive Bayes on the best of them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, Ints

# Each decimal digit gets two bins, so that 0.12299999 (a float's 0.123) is not read as 0.122.
BINS = 20
# The numbers of digits that naive Bayes is tried with.
FEATURE_COUNTS = (1, 2, 4, 8, 16, 32)
# Digits are ranked on about this many values, but never on fewer than this many rows.
SEARCHED_VALUES = 300_000
MIN_SEARCHED_ROWS = 400

# Maps a column to one bin number for each row.
Digit = Callable[[Floats], Ints]
# Maps a place and a column to bin numbers. Given a column of places, it returns a row for each.
DigitFamily = Callable[[Any, Floats], Ints]


class Digits(Attacker):
    """Reads each number's decimal digits, bits and remainders, which other models round away."""

    name = "digits"
    views = ("as-is",)
    replaced_by_counting = True

    def fit(self, lesson: Lesson) -> Scorer:
        digits = _most_informative_digits(lesson)
        log_ratios = [
            _log_likelihood_ratios(digit(lesson.values[:, column]), lesson)
            for column, digit in digits
        ]

        def score(count: int, values: Floats) -> Floats:
            scores = np.tile(np.log(lesson.frequencies).astype(np.float32), (len(values), 1))
            for (column, digit), table in zip(digits[:count], log_ratios, strict=False):
                scores += table[digit(values[:, column])]
            return scores

        return lesson.climb(partial(score, count) for count in FEATURE_COUNTS)


def _log_likelihood_ratios(bins: Ints, lesson: Lesson) -> Floats:
    """Returns log P(bin | class) / P(bin) as bins × classes, smoothed by five rows per class."""
    (counts,) = _contingency_tables(bins[None], lesson.answers, lesson.classes)
    overall = (counts.sum(axis=1, keepdims=True) + 0.5) / (counts.sum() + BINS / 2)
    within = (counts + 5 * lesson.draws * overall) / (counts.sum(axis=0) + 5 * lesson.draws)
    return np.asarray(np.log(within / overall), np.float32)


def _most_informative_digits(lesson: Lesson) -> list[tuple[int, Digit]]:
    """Returns the digits that depend most on the class, best first, each with its column."""
    width = lesson.values.shape[1]
    rows = max(round(SEARCHED_VALUES * lesson.effort / width), MIN_SEARCHED_ROWS)
    _, labels = np.unique(lesson.answers[:rows], return_inverse=True)
    classes = int(labels.max()) + 1
    # The search for a period needs two classes, so the classes are split in half at random.
    signs = np.where(lesson.rng.permutation(classes) % 2, 1.0, -1.0)[labels]
    fft_length = 2**17 if width <= 64 else 2**13
    candidates = []
    for index, column in enumerate(np.array(lesson.values[:rows].T, np.float64, order="C")):
        families = _digit_families(column)
        if np.all((column == column.min()) | (column == column.max())):
            # A column of two values needs only one family, because its bits tell the two apart.
            families = families[-1:]
        else:
            families.append((_best_remainder(column, signs, fft_length), np.ones(1)))
        for family, places in families:
            tables = _contingency_tables(family(places[:, None], column), labels, classes)
            for strength, place in zip(_chi_square_z(tables).tolist(), places, strict=True):
                candidates.append((strength, index, partial(family, place)))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [(index, digit) for _, index, digit in candidates[: max(FEATURE_COUNTS)]]


def _digit_families(column: Floats) -> list[tuple[DigitFamily, Any]]:
    """Lists the decimal, binary, significant and bit families, each with the places to read."""
    typical = float(np.median(np.abs(column))) or float(np.abs(column).max()) or 1.0
    decimal_exponent = int(np.clip(np.log10(typical), -280, 280))
    binary_exponent = int(np.clip(np.log2(typical), -280, 280))
    return [
        (partial(_fractional_part, BINS), 10.0 ** (np.arange(-1, 15) - decimal_exponent)),
        (partial(_fractional_part, 16), 2.0 ** (np.arange(0, 50, 4) - binary_exponent)),
        (_significant_digit, np.arange(15)),
        (_four_bits, np.arange(0, 64, 4)),
    ]


def _fractional_part(bins: int, multiplier: Any, column: Floats) -> Ints:
    """Bins the fractional part of |column| × multiplier."""
    scaled = np.minimum(np.abs(column), 1e17 / multiplier) * (multiplier * bins)
    # The small increase keeps a value that was rounded down from falling into the bin below.
    return np.asarray(scaled * (1 + 2**-51)).astype(np.int64) % bins


def _significant_digit(place: Any, column: Floats) -> Ints:
    size = np.maximum(np.abs(column), 1e-280)
    return _fractional_part(BINS, 10.0**place, size / 10 ** np.floor(np.log10(size)))


def _four_bits(shift: Any, column: Floats) -> Ints:
    return np.asarray((np.ascontiguousarray(column, np.float64).view(np.int64) >> shift) & 15)


def _best_remainder(column: Floats, signs: Floats, fft_length: int) -> DigitFamily:
    """Finds the period whose remainder best predicts `signs`, by a Fourier transform."""
    low, high = np.quantile(column, (0.02, 0.98))
    cell_width = max(high - low, 1e-280) / (fft_length // 4)
    inside = (column >= low) & (column <= high)
    cells = ((column[inside] - low) / cell_width).astype(np.int64)
    spectrum = np.abs(np.fft.rfft(np.bincount(cells, (signs - signs.mean())[inside]), fft_length))
    frequency = max(int(spectrum.argmax()), 1) / (fft_length * cell_width)

    def remainder(harmonic: Any, values: Floats) -> Ints:
        phase = np.mod((values - low) * (harmonic * frequency), 1)
        return np.asarray((phase * 8).astype(np.int64) % 8)

    return remainder


def _contingency_tables(bins: Ints, labels: Ints, classes: int) -> Floats:
    """Turns bin numbers (digits × rows) into counts of rows (digits × bins × classes)."""
    cells = (bins + BINS * np.arange(len(bins))[:, None]) * classes + labels
    counts = np.bincount(cells.ravel(), minlength=len(bins) * BINS * classes)
    return counts.reshape(len(bins), BINS, classes).astype(np.float64)


def _chi_square_z(tables: Floats) -> Floats:
    """Returns Pearson's chi-square for each table, in standard deviations above its null mean."""
    per_bin = tables.sum(axis=2)
    per_class = tables[0].sum(axis=0)
    freedom = np.maximum((np.count_nonzero(per_bin, axis=1) - 1) * (len(per_class) - 1), 1)
    ratios = (tables**2 @ (1 / per_class) / np.maximum(per_bin, 1)).sum(axis=1)
    chi_square = per_class.sum() * (ratios - 1)
    return np.asarray((chi_square - freedom) / np.sqrt(2 * freedom))
