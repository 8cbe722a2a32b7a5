"""An attacker who knows that several released rows come from one person."""

from collections.abc import Sequence

import numpy as np

from veilbench.base.arrays import Floats, Ints
from veilbench.data.splits import Split
from veilbench.goals.goal import Goal

POOL_SIZES = (5, 20)
LEAST_PEOPLE, ENOUGH_PEOPLE = 10, 30
# A few people have a birthday, or a typo.
MOST_VALUES_PER_PERSON = 1.1


def pool_sizes(goal: Goal, person: Ints, splits: Sequence[Split]) -> list[int]:
    """5 and 20 rows, cut down to what enough people have in every test fold."""
    if (owner := goal.poolers(person)) is None:
        return []
    repeat = np.bincount(person)[person] > 1
    if len(np.unique(owner[repeat])) > MOST_VALUES_PER_PERSON * len(np.unique(person[repeat])):
        return []
    largest = max(POOL_SIZES)
    for split in splits:
        counts = np.sort(np.unique(owner[split.test], return_counts=True)[1])[::-1]
        needed = int(np.clip(np.sum(counts > 1) // 2, LEAST_PEOPLE, ENOUGH_PEOPLE))
        largest = min(largest, int(counts[needed - 1]) if len(counts) >= needed else 0)
    return sorted({min(size, largest) for size in POOL_SIZES} - {0, 1})


def pools(person: Ints, size: int) -> Ints:
    """Positions, as pools × size. No row is in two pools; a person's remainder is left out."""
    order = np.argsort(person, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(person[order])) + 1)
    return np.concatenate([rows[: len(rows) // size * size] for rows in groups]).reshape(-1, size)


def pooled_scores(scores: Floats, log_prior: Floats, members: Ints) -> Floats:
    """Each row's evidence adds up; the prior counts once."""
    return np.asarray(log_prior + (scores[members] - log_prior).sum(axis=1))
