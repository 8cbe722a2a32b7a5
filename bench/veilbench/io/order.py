"""Whether the order of a table's rows gives a secret away."""

import numpy as np

from veilbench.core.target import UNLABELLED
from veilbench.io.roles import AssignedTable
from veilbench.stats.randomness_tests import order_p_value
from veilbench.stats.rng import stream

# The most that an order which tells nothing may be taken for one that does, over all secrets.
FALSE_ALARM_RATE = 1e-3


def secrets_in_order(assigned: AssignedTable) -> list[str]:
    """The names of the secrets that the rows' positions tell of.

    For an attribute it takes one random row of each person. People may then come in blocks, and
    have any number of rows, without raising an alarm.
    """
    data, found = assigned.every_row, []
    shuffled = stream("order").permutation(len(data))
    for secret in data.secrets:
        labels = secret.values
        if (rare := assigned.rare.get(secret.name)) is not None:
            labels = np.where(rare == UNLABELLED, labels, secret.classes)
        rows = shuffled[labels[shuffled] != UNLABELLED]
        if secret.split_rule.keeps_people_whole:
            rows = rows[np.unique(data.person[rows], return_index=True)[1]]
        if order_p_value(labels[np.sort(rows)]) < FALSE_ALARM_RATE / len(data.secrets):
            found.append(secret.name)
    return found
