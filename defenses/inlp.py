from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.preprocessing import (
    Projection,
    Standardiser,
    centred,
    complement,
    principal_axes,
    span,
)

RIDGE = 1e-3
# How seldom a direction that tells nothing is taken for one that does.
FALSE_ALARMS = 1e-3


class Inlp(Defense):
    """Again and again, drops the direction that a linear classifier uses."""

    name = "inlp"
    paper = "Ravfogel et al. 2020"
    version: ClassVar = 3
    grid = along("rounds", 1, 4, 6, 8)

    rounds: int = Field(4, ge=1, le=4096)
    """Each drops one direction per secret. The last direction is dropped only if it leaks."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        standardise = Standardiser.fit(rows.values)
        values = centred(standardise(rows.values))
        asked = [each.values for secret in rows.needed("secrets") for each in secret.questions()]
        # The release is in a basis of what is left. A projection in the old basis would leave
        # rounding residue of what was dropped.
        basis = span(principal_axes(values)[0])
        values = values @ basis
        for answers in (asked * self.rounds)[: basis.shape[1]]:
            if basis.shape[1] == 1 and not any(_leaks(values, each) for each in asked):
                break
            rest = complement(_strongest_direction(values, answers))
            values, basis = values @ rest, basis @ rest
        return Projection.onto(standardise, basis)


def _strongest_direction(values: Floats, answers: Ints) -> Floats:
    """Fisher's first discriminant, as a column. A classifier of many classes would use every
    direction."""
    from scipy.linalg import eigh

    between, total = _between_classes(values, answers), values.T @ values
    last, ridge = [len(total) - 1] * 2, RIDGE * len(values) * np.eye(len(total))
    (found, steady), (most, exact) = (
        eigh(between, each, subset_by_index=last) for each in (total + ridge, total)
    )
    # The ridge keeps a round from being spent on faint noise, but also hides a faint leak.
    return np.asarray(steady if found[0] > most[0] / 2 else exact)


def _leaks(column: Floats, answers: Ints) -> bool:
    from scipy.stats import chi2

    score = _between_classes(column, answers).item() / column.var()
    return bool(chi2.sf(score, len(np.unique(answers)) - 1) < FALSE_ALARMS)


def _between_classes(values: Floats, answers: Ints) -> Floats:
    counts = np.bincount(answers)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, answers, values)
    return np.asarray(sums.T @ (sums / np.maximum(counts, 1)[:, None]))
