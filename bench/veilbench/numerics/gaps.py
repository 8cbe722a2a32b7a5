"""Missing values, turned into something that a model can learn from."""

from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Floats, Ints


@dataclass(frozen=True)
class Gaps:
    """Fills each gap with a typical value, and adds columns that mark where the gaps were.

    That value is the mean of the middle half of the column. It is saved with a release, and a
    median would be one person's own value.
    """

    # Saved releases fix this name.
    medians: Floats
    marked: Ints

    @classmethod
    def fit(cls, values: Floats) -> "Gaps":
        missing = np.isnan(values)
        marked = np.flatnonzero(missing.any(axis=0))
        typical = _interquartile_mean(values)
        for column in marked:
            known = values[~missing[:, column], column]
            typical[column] = _interquartile_mean(known) if len(known) else 0
        return cls(typical, marked)

    @classmethod
    def unmarked(cls, values: Floats) -> "Gaps":
        """Only fills, so that the rows keep their width."""
        return cls(cls.fit(values).medians, marked=np.zeros(0, np.int64))

    def __call__(self, values: Floats) -> Floats:
        missing = np.isnan(values)
        filled = np.where(missing, self.medians, values) if missing.any() else values
        return np.hstack([filled, missing[:, self.marked]]) if len(self.marked) else filled


def _interquartile_mean(values: Floats) -> Floats:
    middle = np.sort(values, axis=0)[len(values) // 4 : len(values) - len(values) // 4]
    # Measured from the lowest, so that the mean of equal values is exactly that value.
    return np.asarray(middle[0] + (middle - middle[0]).mean(axis=0))
