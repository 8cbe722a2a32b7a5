"""95% intervals from resampling, in closed form (the infinitesimal jackknife)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.metrics import MetricValue
from veilbench.stats.rng import stream

# Folds share training rows, so their errors are correlated. Doubling the variance covers that.
FOLD_VARIANCE_FACTOR = 2
MOST_BUCKETS, LEAST_BUCKETS, LEAST_PEOPLE_PER_BUCKET = 64, 4, 5

# A reading, and the numbers of the rows that it was taken on.
ScoredRows = tuple[MetricValue, Ints]


@dataclass(frozen=True)
class Sampling:
    """What would differ if the data were gathered again. Both arrays number every row, from 0."""

    person: Ints
    # Where the people would stay and their rows differ: equal numbers for rows that come as one.
    within: Ints | None = None

    @property
    def unit(self) -> Ints:
        return self.person if self.within is None else self.within

    @cached_property
    def bucket(self) -> Ints:
        """Of each unit. It is alike in every run on these rows, whatever the seed."""
        return stream("buckets").permutation(int(self.unit.max()) + 1) % MOST_BUCKETS


@dataclass(frozen=True)
class Resampled:
    """The mean of some readings, and how far each sampled unit pulls it."""

    value: float
    influence: Floats
    people: Ints
    buckets: Ints
    # The units, and the rows, whose count limits what a perfect score can show.
    limiting_units: int
    limiting_rows: int

    @classmethod
    def of(cls, marked: Sequence[ScoredRows], sampling: Sampling) -> "Resampled | None":
        """None if no reading has a value."""
        if not (usable := [each for each in marked if not math.isnan(each[0].value)]):
            return None
        readings, rows = [each for each, _ in usable], np.concatenate([own for _, own in usable])
        units, first, unit = np.unique(sampling.unit[rows], return_index=True, return_inverse=True)
        influence = np.concatenate([each.influence for each in readings]) / len(readings)
        rarest = np.concatenate([each.rarest for each in readings])
        influence, people = _sums(unit, influence), sampling.person[rows[first]]
        if sampling.within is not None:
            influence = _within_people(influence, np.bincount(unit), people)
        value = float(np.mean([each.value for each in readings]))
        limiting = len(np.unique(unit[rarest])), int(rarest.sum())
        return cls(value, influence, people, sampling.bucket[units], *limiting)

    def interval(self, folds: int) -> tuple[float, float]:
        """The variance sets the sample size of a Wilson interval, which holds at 0% and 100%."""
        value, units = self.value, len(self.influence)
        if self.limiting_units < 2:
            return 0.0, 1.0
        variance = float(self.influence @ self.influence) * units / (units - 1)
        # No spread at all says little: count each unit as a single observation.
        size = value * (1 - value) / variance if variance > 1e-20 else self.limiting_units
        # A few near-ties must not pass for a vast sample. An AUC at chance is worth 3 per row.
        size = min(size, 3 * self.limiting_rows) / (FOLD_VARIANCE_FACTOR if folds > 1 else 1)
        quantile = float(scipy.special.stdtrit(self.limiting_units - 1, 0.975))
        low, high = _wilson(value, size, quantile)
        return min(low, value), max(high, value)

    def by_bucket(self) -> Floats | None:
        """The summed pulls, in as many buckets as hide each person among others.

        Halving joins bucket n and bucket n + half, so any two results can still be paired.
        """
        count = MOST_BUCKETS
        while count >= LEAST_BUCKETS:
            mixed = np.unique(self.people * count + self.buckets % count) % count
            if np.bincount(mixed, minlength=count).min() >= LEAST_PEOPLE_PER_BUCKET:
                return _sums(self.buckets % count, self.influence, count)
            count //= 2
        return None


def _sums(group: Ints, values: Floats, groups: int = 0) -> Floats:
    return np.asarray(np.bincount(group, values, groups), np.float64)


def _within_people(influence: Floats, sizes: Ints, people: Ints) -> Floats:
    """Less each person's own mean. Those with one unit have none, and keep the mean of all."""
    _, person, units = np.unique(people, return_inverse=True, return_counts=True)
    per_row = np.bincount(person, influence) / np.bincount(person, sizes)
    centred = (influence - sizes * per_row[person]) * np.sqrt(units / np.maximum(units - 1, 1))[
        person
    ]
    return np.where(units[person] > 1, centred, influence)


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)
