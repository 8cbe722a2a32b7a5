"""What no attacker can exceed. docs/ceiling.md has the proof.

`group` is equal for rows whose release is equal, and `unit` for rows that were sampled as one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from veilbench.stats.arrays import Bools, Floats, Ints

# The chance that any of a record's ceilings is wrong.
RISK = 0.05
GUESSES = 5


class Bound(NamedTuple):
    # The score that no function of the release exceeds on these rows.
    best: float
    # The sum over the units of the square of the most that each can move a score.
    sway: float

    def margin(self, risk: float) -> float:
        """McDiarmid's inequality."""
        return math.sqrt(self.sway / 2 * math.log(1 / risk))

    def ceiling(self, risk: float) -> float:
        return min(self.best + self.margin(risk), 1.0)


def number_alike(values: Floats) -> Ints:
    """Rows are alike only bit for bit, since even the sign of a zero can tell."""
    rows: Any = np.ascontiguousarray(values)
    return np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]


def auc_bound(group: Ints, has: Bools, unit: Ints, weight: Floats | float = 1.0) -> Bound:
    """For one class against the rest. Groups in the order of their share of it are the best.

    `weight` is how much each row counts.
    """
    if has.all() or not has.any():
        return Bound(1.0, 0.0)
    inside, outside = _shares(group, has, weight)
    order = np.argsort(np.arctan2(inside, outside))
    best = inside[order] @ (np.cumsum(outside[order]) - outside[order] / 2)
    own, others = _shares(unit, has, weight)
    # Two rows of one unit are no fair draw of a pair, so all such pairs go to the attacker.
    return Bound(float(best + own @ others), float(np.sum((own + others) ** 2)))


def _shares(owner: Ints, has: Bools, weight: Floats | float) -> tuple[Floats, Floats]:
    """Each owner's share of the rows in the class, and of those outside it."""
    inside, outside = (
        np.bincount(owner, side) / side.sum() for side in (has * weight, ~has * weight)
    )
    return inside, outside


def map_at_5_bound(group: Ints, person: Ints, unit: Ints) -> Bound:
    """Naming a group's people in the order of their counts is the best."""
    people = int(person.max()) + 1
    pairs, counts = np.unique(group.astype(np.int64) * people + person, return_counts=True)
    groups = pairs // people
    counts = counts[np.lexsort((-counts, groups))]
    place = np.arange(len(groups)) - np.searchsorted(groups, groups) + 1
    best = np.sum(counts / place * (place <= GUESSES)) / len(person)
    return Bound(float(best), float(np.sum((np.bincount(unit) / len(unit)) ** 2)))


def auc_by_epsilon(epsilon: float) -> float:
    return 1 / (1 + math.exp(-epsilon))


def map_at_5_by_epsilon(epsilon: float, person: Ints) -> float:
    blind = map_at_5_bound(np.zeros_like(person), person, person).best
    return math.exp(min(epsilon + math.log(blind), 0))


def rounded_up(ceiling: float) -> float:
    """To the three places that are shown. Rounded down, it would claim more than is proved."""
    return math.ceil(1000 * ceiling - 1e-9) / 1000
