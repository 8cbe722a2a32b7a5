"""A quick measure of how much of the tasks a fitted release keeps."""

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import table_values
from veilbench.core.splits import units
from veilbench.core.target import Target
from veilbench.models.cross_fitting import SLACKS, LinearTaskModel, parts_of
from veilbench.stats.arrays import Floats, Ints, Rng

MOST_ROWS = 10_000
# In standard errors: how far above chance the inputs must score for there to be anything to keep.
CLEAR_LEAD = 3


def utility_kept(dataset: Dataset, released: Floats, rng: Rng) -> float:
    """The least share, over the tasks, of the inputs' score above chance that the release keeps.

    Both are scored by logistic regression, on validation rows that the regression did not see.
    """
    shares, unit = [1.0], units(dataset)
    for task in dataset.tasks:
        rows = rng.permutation(np.flatnonzero(task.labelled))[:MOST_ROWS]
        own, part = task.take(rows), parts_of(unit[rows], rng)
        before, after = (
            own.score(_cross_validated(values[rows], own, part), own.values)
            for values in (table_values(dataset.inputs), released)
        )
        blind = np.tile(own.blind_guess(np.arange(len(rows))), (len(rows), 1))
        if before.clearly_above(chance := own.score(blind, own.values), CLEAR_LEAD):
            shares.append((after.value - chance.value) / (before.value - chance.value))
    return min(shares)


def _cross_validated(values: Floats, task: Target, part: Ints) -> Floats:
    shares = np.zeros((len(values), task.classes))
    for number in np.unique(part):
        others = np.flatnonzero(part != number)
        model = LinearTaskModel.fit(values[others], task.take(others), SLACKS[-1])
        shares[part == number] = model(values[part == number])
    return np.log(shares + 1e-12)
