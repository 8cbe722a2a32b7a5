"""Replaces each value of a column by one that several people share.

A model that is fitted on the result cannot store any one person's value, whichever quantiles or
thresholds it keeps.
"""

import numpy as np

from veilbench.stats.arrays import Floats, Ints

LEAST_PEOPLE = 5
MOST_GROUPS = 1024


def microaggregated(values: Floats, person: Ints) -> Floats:
    """Groups each column's neighbouring values, at least five people to a group.

    A group takes its median if five people have that very value, and otherwise the roundest number
    near the median. Gaps stay, and a column that too few people fill becomes 0.
    """
    person = np.unique(person, return_inverse=True)[1]
    shared = np.array(values, np.float64)
    for column in shared.T:
        filled = ~np.isnan(column)
        if len(np.unique(person[filled])) < LEAST_PEOPLE:
            column[:] = 0
        else:
            column[filled] = _shared_values(column[filled], person[filled])
    return shared


def without_personal_columns(values: Floats, person: Ints) -> Floats:
    """Makes each column constant in which fewer than five people differ from the rest.

    The mean or the spread of such a column would give those people's values away.
    """
    result = np.array(values)
    for column in result.T:
        filled = ~np.isnan(column)
        if _people(person[filled]) < LEAST_PEOPLE:
            column[:] = 0
            continue
        levels, counts = np.unique(column[filled], return_counts=True)
        differs = filled & (column != (commonest := levels[counts.argmax()]))
        if _people(person[differs]) < LEAST_PEOPLE <= _people(person[filled & ~differs]):
            column[differs] = commonest
    return result


def _people(person: Ints) -> int:
    return len(np.unique(person))


def _shared_values(column: Floats, person: Ints) -> Floats:
    levels, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    before, span = np.cumsum(counts) - counts, int(person.max()) + 1
    # Each pair of a level and a person counts once.
    pair_level, pair_person = np.divmod(np.unique(level * span + person), span)
    is_common = np.bincount(pair_level) >= LEAST_PEOPLE
    step = max(len(column) // MOST_GROUPS, LEAST_PEOPLE)
    starts = np.append(True, (np.diff(before // step) > 0) | is_common[1:] | is_common[:-1])
    while True:
        group = np.cumsum(starts) - 1
        people = np.bincount(np.unique(group[pair_level] * span + pair_person) // span)
        if not len(small := np.flatnonzero(people < LEAST_PEOPLE)):
            break
        # Every second small group joins the group before it. The first of all joins the next.
        starts[np.flatnonzero(starts)[small[::2].clip(1)]] = False
    first = np.flatnonzero(starts)
    last = np.append(first[1:], len(levels)) - 1
    middle = (
        np.searchsorted(before, (before[first] + before[last] + counts[last] - 1) / 2, "right") - 1
    )
    rounded = _roundest(levels[middle], levels[first], levels[last])
    return np.asarray(np.where(is_common[middle], levels[middle], rounded)[group[level]])


def _roundest(near: Floats, low: Floats, high: Floats) -> Floats:
    """Rounds each of `near` to the fewest significant digits that keep it within its range."""
    found, is_open = near.copy(), near != 0
    size = np.floor(np.log10(np.abs(np.where(is_open, near, 1)).clip(1e-280)))
    for digits in range(np.finfo(np.float64).precision):
        unit = 10.0 ** (size - digits)
        rounded = np.round(near / unit) * unit
        fits = is_open & (low <= rounded) & (rounded <= high)
        found[fits], is_open = rounded[fits], is_open & ~fits
    return found
