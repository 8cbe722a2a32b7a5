"""Notices rows that were rounded since a release was fitted.

A saved release knows its fitted rows only by their hashes, and rounding changes a hash. To find a
rounded row it would have to store the row's values. Instead it stores how many decimal places each
column had, and vouches for no file that is written to another precision.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from veilbench.base.arrays import Floats, Ints, spaced_rows, to_float32

# From whole millions to well past what single precision holds of most numbers.
PLACES = range(-6, 13)
MOST_VALUES = 4_000_000
# The chance that new rows like the fitted ones are taken for rounded ones.
FALSE_ALARM_RATE = 1e-3


@dataclass(frozen=True)
class Precision:
    # The median number of decimal places in each column.
    usual: Ints
    rows: int
    # How many of those rows are unusual in each of the ways that `_unusual` counts.
    unusual: Ints

    @classmethod
    def of(cls, values: Floats) -> "Precision":
        places = _decimal_places(values)
        usual = np.sort(places, axis=0)[len(places) // 2]
        return cls(usual, len(places), _unusual(places, usual))

    def differs(self, values: Floats) -> bool:
        """Whether clearly more of these rows are unusual, by Fisher's exact test."""
        places = _decimal_places(values)
        found, rows = _unusual(places, self.usual), len(places)
        luck = scipy.stats.hypergeom.sf(found - 1, self.rows + rows, self.unusual + found, rows)
        return bool(luck.min() < FALSE_ALARM_RATE / len(luck))


def _decimal_places(values: Floats) -> Ints:
    """In single precision, so that a change of file format makes no difference."""
    rows = spaced_rows(len(values), max(MOST_VALUES // values.shape[1], 1000))
    single = to_float32(np.nan_to_num(values[rows]))
    places = np.full(single.shape, PLACES.stop)
    for count in reversed(PLACES):
        places[to_float32(single.astype(np.float64).round(count)) == single] = count
    return places


def _unusual(places: Ints, usual: Ints) -> Ints:
    """Counts the rows with fewer places in each column, with more, and with fewer in all columns
    that have fractions."""
    fewer = places < usual
    throughout = fewer[:, usual > 0].all(axis=1, keepdims=True)
    return np.asarray(np.hstack([fewer, places > usual, throughout]).sum(axis=0))
