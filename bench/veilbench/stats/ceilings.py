"""Ceilings: upper bounds on the score of any attacker. docs/ceiling.md has the proof.

In this module, `group` gives equal numbers to rows whose released vectors are identical, and
`unit` gives equal numbers to rows that were sampled together, such as the rows of one person.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from veilbench.stats.arrays import Bools, Floats, Ints

# The probability that any of a record's ceilings is wrong.
RISK = 0.05
# MAP@5 gives credit for this many guesses.
GUESSES = 5


class Bound(NamedTuple):
    """The best possible score on a sample, and what is needed to extend it to the population."""

    # No function of the release scores above this on the sample.
    best: float
    # The sum, over the units, of the square of the most that one unit can change a score.
    squared_sensitivity: float

    def margin(self, risk: float) -> float:
        """Returns the allowance for sampling error, by McDiarmid's inequality."""
        return math.sqrt(self.squared_sensitivity / 2 * math.log(1 / risk))

    def ceiling(self, risk: float) -> float:
        """Returns a bound on the population's score that is wrong with probability `risk`."""
        return min(self.best + self.margin(risk), 1.0)


def number_identical_rows(values: Floats) -> Ints:
    """Gives equal numbers to identical rows.

    Rows are compared bit for bit, because even the sign of a zero can leak.
    """
    rows: Any = np.ascontiguousarray(values)
    return np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]


def auc_bound(group: Ints, has: Bools, unit: Ints, weight: Floats | float = 1.0) -> Bound:
    """Bounds the AUC of one class against the rest.

    `has` marks the rows of the class, and `weight` is how much each row counts. The best attacker
    ranks the groups by the fraction of their rows that are in the class.
    """
    if has.all() or not has.any():
        return Bound(1.0, 0.0)
    positive, negative = _class_shares(group, has, weight)
    order = np.argsort(np.arctan2(positive, negative))
    best = positive[order] @ (np.cumsum(negative[order]) - negative[order] / 2)
    unit_positive, unit_negative = _class_shares(unit, has, weight)
    # Two rows of one unit are not an independent pair, so the attacker is credited with them all.
    pairs_within_units = unit_positive @ unit_negative
    squared_sensitivity = np.sum((unit_positive + unit_negative) ** 2)
    return Bound(float(best + pairs_within_units), float(squared_sensitivity))


def _class_shares(owner: Ints, has: Bools, weight: Floats | float) -> tuple[Floats, Floats]:
    """Returns each owner's share of the rows in the class, and of the rows outside it."""
    positive = has * weight
    negative = ~has * weight
    return (
        np.bincount(owner, positive) / positive.sum(),
        np.bincount(owner, negative) / negative.sum(),
    )


def map_at_5_bound(group: Ints, person: Ints, unit: Ints) -> Bound:
    """Bounds the MAP@5 of naming the person behind a row.

    The best attacker names the people of a group in order of how many of its rows they have.
    """
    people = int(person.max()) + 1
    pairs, counts = np.unique(group.astype(np.int64) * people + person, return_counts=True)
    groups = pairs // people
    counts = counts[np.lexsort((-counts, groups))]
    rank = np.arange(len(groups)) - np.searchsorted(groups, groups) + 1
    best = np.sum(counts / rank * (rank <= GUESSES)) / len(person)
    return Bound(float(best), float(np.sum((np.bincount(unit) / len(unit)) ** 2)))


def auc_by_epsilon(epsilon: float) -> float:
    """Returns the highest AUC that ε-local differential privacy allows."""
    return 1 / (1 + math.exp(-epsilon))


def map_at_5_by_epsilon(epsilon: float, person: Ints) -> float:
    """Returns the highest MAP@5 under ε-local differential privacy: exp(ε) times chance."""
    chance = map_at_5_bound(np.zeros_like(person), person, person).best
    return math.exp(min(epsilon + math.log(chance), 0))


def rounded_up(ceiling: float) -> float:
    """Rounds up to the three decimals shown. Rounding down would claim more than is proved."""
    return math.ceil(1000 * ceiling - 1e-9) / 1000
