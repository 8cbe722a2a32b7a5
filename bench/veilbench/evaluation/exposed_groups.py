"""The class or range that is easiest to pick out. Validation rows choose it, and its attacker."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from veilbench.core.target import Group
from veilbench.evaluation.predictions import Predictions
from veilbench.evaluation.problem import Problem
from veilbench.stats.arrays import Bools, Floats
from veilbench.stats.metrics import MetricValue, auc

# In standard errors of an AUC by luck. Without it, the smallest group would win by luck.
DOUBT = 2


class ExposedGroup(NamedTuple):
    """`assured` is its validation AUC, less what luck may have added."""

    assured: float
    group: Group
    test: MetricValue


def most_exposed(
    question: Problem, guesses: Mapping[str, Predictions], winner: str
) -> ExposedGroup | None:
    split, groups = question.released.split, question.goal.groups
    # An attacker can be the best on one class and not on the mean.
    rivals = list(guesses.values()) if len(groups) > 1 else [guesses[winner]]
    tried = []
    for group in groups:
        members = group.members(split.validation)
        if 0 < (inside := int(members.sum())) < (rows := len(members)):
            luck = DOUBT * math.sqrt((rows + 1) / (12 * inside * (rows - inside)))
            tried += [
                (picked_out(group, guess.validation, members).value - luck, group, guess)
                for guess in rivals
            ]
    if not tried:
        return None
    assured, group, guess = max(tried, key=lambda each: each[0])
    return ExposedGroup(assured, group, picked_out(group, guess.test, group.members(split.test)))


def picked_out(group: Group, log_probabilities: Floats, members: Bools) -> MetricValue:
    """The AUC of the group against all other rows."""
    inside = logsumexp(log_probabilities[:, group.classes], axis=1)
    # With two classes, a probability near 1 would round, and tie.
    outside: Floats = np.zeros(len(inside))
    if log_probabilities.shape[1] == 2 and len(group.classes) == 1:
        outside = log_probabilities[:, 1 - group.classes[0]]
    return auc(np.column_stack([outside, inside]), members.astype(np.int64))
