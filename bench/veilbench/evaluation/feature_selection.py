"""The few columns of a wide release that carry a leak, where hundreds of others would drown it."""

import numpy as np
from scipy import sparse, stats

from veilbench.stats.arrays import Floats, Ints

LEAST_COLUMNS, MOST_COLUMNS = 2, 32
MOST_PAIRS = 8
MOST_CONTRASTS = 4
FALSE_ALARM_RATE = 0.2


def telling_columns(values: Floats, answers: Ints) -> Ints:
    """`values` are bell-shaped ranks. Columns are kept for telling alone, or as a pair."""
    _, answers, counts = np.unique(answers, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return np.arange(LEAST_COLUMNS)
    return np.union1d(_alone(values, answers, counts), _in_pairs(values, answers, counts))


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6))


def _alone(values: Floats, answers: Ints, counts: Ints) -> Ints:
    members = sparse.csr_array(
        (np.ones(len(answers), np.float32), (answers, np.arange(len(answers))))
    )
    # Differences between the classes in place, in spread, in skew and in peakedness.
    bends = (np.positive, np.square, lambda v: np.sin(2 * v), lambda v: np.cos(2.5 * v))
    gaps = [((members @ _standard(bend(values))) ** 2 / counts[:, None]).sum(0) for bend in bends]
    strength = np.max(gaps, axis=0)
    bar = stats.chi2.isf(FALSE_ALARM_RATE / (len(bends) * len(strength)), len(counts) - 1)
    return np.argsort(-strength)[: np.clip(np.sum(strength > bar), LEAST_COLUMNS, MOST_COLUMNS)]


def _in_pairs(values: Floats, answers: Ints, counts: Ints) -> Ints:
    contrasts = np.argsort(-counts)[: min(len(counts) - 1, MOST_CONTRASTS)]
    values = _standard(values)
    strength = np.zeros((values.shape[1],) * 2, np.float32)
    for label in contrasts:
        sign = _standard((answers == label).astype(np.float32))
        strength += ((values.T * sign) @ values) ** 2 / len(values)
    first, second = np.triu_indices(len(strength), 1)
    per_pair = strength[first, second]
    bar = stats.chi2.isf(FALSE_ALARM_RATE / len(per_pair), len(contrasts))
    found = np.flatnonzero(per_pair > bar)
    best = found[np.argsort(-per_pair[found])[:MOST_PAIRS]]
    return np.concatenate([first[best], second[best]])
