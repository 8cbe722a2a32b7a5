"""Labels for the rows that lack one, so that a defense can be fitted on every row.

Imputed labels are only ever shown to a defense. No score is taken against them.
"""

from dataclasses import replace

import numpy as np

from veilbench.core.defense import Rows
from veilbench.core.inputs import table_values
from veilbench.core.target import Target
from veilbench.models.boosting import Boosted, is_wide
from veilbench.models.cross_fitting import SLACKS, LinearTaskModel
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.nearest_neighbours import nearest
from veilbench.stats.preprocessing import Standardiser

# With more classes than this, a model is slow, and the nearest labelled row gives the label.
MOST_MODELLED_CLASSES = 10


def with_imputed_labels(rows: Rows) -> Rows:
    """Draws each missing label from a model of the labelled rows."""
    if all(each.labelled.all() for each in (*rows.tasks, *rows.secrets)):
        return rows
    values = rows.values if rows.values.size else table_values(rows.inputs)
    tasks, secrets = (
        tuple(_imputed(goal, values, rows.rng) for goal in group)
        for group in (rows.tasks, rows.secrets)
    )
    return replace(rows, tasks=tasks, secrets=secrets)


def _imputed(goal: Target, values: Floats, rng: Rng) -> Target:
    known, missing = np.flatnonzero(goal.labelled), np.flatnonzero(~goal.labelled)
    if not len(missing):
        return goal
    labels, examples = goal.values.copy(), goal.take(known)
    if goal.classes > MOST_MODELLED_CLASSES:
        scaled = Standardiser.fit(values)(values)
        closest = nearest(scaled[missing], scaled[known], 1, "euclidean")[:, 0]
        labels[missing] = examples.values[closest]
        return replace(goal, values=labels)
    if is_wide(values):
        shares = LinearTaskModel.fit(values[known], examples, SLACKS[1])(values[missing])
    else:
        shares = Boosted.fit(values[known], examples, rng, members=1)(values[missing])
    labels[missing] = np.sum(rng.random((len(missing), 1)) >= shares.cumsum(axis=1)[:, :-1], axis=1)
    return replace(goal, values=labels)
