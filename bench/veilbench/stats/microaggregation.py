"""Microaggregation: replacing each value of a column by one that several people share.

A model that is fitted on the result cannot store any one person's value, whichever quantiles or
thresholds it keeps.
"""

import numpy as np

from veilbench.stats.arrays import Floats, Ints, distinct_pairs

MIN_PEOPLE_PER_GROUP = 5
MAX_GROUPS = 1024


def microaggregated(values: Floats, person: Ints) -> Floats:
    """Replaces each column's neighbouring values by one value, in groups of at least five people.

    A group takes its median if five people have exactly that value, and otherwise the roundest
    number near the median. Missing values stay missing, except that a column in which too few
    people have a value becomes all zeros.
    """
    person = np.unique(person, return_inverse=True)[1]
    result = np.array(values, np.float64)
    for column in result.T:
        present = ~np.isnan(column)
        if _too_few(person[present]):
            column[:] = 0
        else:
            column[present] = _aggregate_column(column[present], person[present])
    return result


def without_personal_columns(values: Floats, person: Ints) -> Floats:
    """Makes a column constant if fewer than five people differ from the rest in it.

    The mean or the standard deviation of such a column would reveal those people's values.
    """
    result = np.array(values)
    for column in result.T:
        present = ~np.isnan(column)
        if _too_few(person[present]):
            column[:] = 0
            continue
        levels, counts = np.unique(column[present], return_counts=True)
        mode = levels[counts.argmax()]
        differs = present & (column != mode)
        if _too_few(person[differs]) and not _too_few(person[present & ~differs]):
            column[differs] = mode
    return result


def _too_few(person: Ints) -> bool:
    return len(np.unique(person)) < MIN_PEOPLE_PER_GROUP


def _aggregate_column(column: Floats, person: Ints) -> Floats:
    """Microaggregates one column that has no missing values. A level is a distinct value."""
    levels, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    rows_before = np.cumsum(counts) - counts
    pair_level, pair_person = distinct_pairs(level, person)
    is_common = np.bincount(pair_level) >= MIN_PEOPLE_PER_GROUP

    # A group starts after every `step` rows, and each common level starts as a group of its own.
    step = max(len(column) // MAX_GROUPS, MIN_PEOPLE_PER_GROUP)
    starts = np.append(True, (np.diff(rows_before // step) > 0) | is_common[1:] | is_common[:-1])
    while True:
        group = np.cumsum(starts) - 1
        people = np.bincount(distinct_pairs(group[pair_level], pair_person)[0])
        small = np.flatnonzero(people < MIN_PEOPLE_PER_GROUP)
        if not len(small):
            break
        # Every second small group joins the group before it. The very first group joins the next.
        starts[np.flatnonzero(starts)[small[::2].clip(1)]] = False

    first = np.flatnonzero(starts)
    last = np.append(first[1:], len(levels)) - 1
    median_row = (rows_before[first] + rows_before[last] + counts[last] - 1) / 2
    median = np.searchsorted(rows_before, median_row, "right") - 1
    rounded = _round_within(levels[median], levels[first], levels[last])
    return np.asarray(np.where(is_common[median], levels[median], rounded)[group[level]])


def _round_within(values: Floats, low: Floats, high: Floats) -> Floats:
    """Rounds each value to the fewest significant digits that keep it from `low` to `high`."""
    result = values.copy()
    pending = values != 0
    exponent = np.floor(np.log10(np.abs(np.where(pending, values, 1)).clip(1e-280)))
    for digits in range(np.finfo(np.float64).precision):
        unit = 10.0 ** (exponent - digits)
        rounded = np.round(values / unit) * unit
        fits = pending & (low <= rounded) & (rounded <= high)
        result[fits] = rounded[fits]
        pending &= ~fits
    return result
