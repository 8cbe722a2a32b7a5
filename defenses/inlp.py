from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.base.arrays import Floats, Ints
from veilbench.numerics.affine import Projection, Standardiser
from veilbench.plugins.defense import Defense, Release, Rows, along


class Inlp(Defense):
    """Again and again, drops the direction that a linear classifier uses (Ravfogel et al.)."""

    name = "inlp"
    version: ClassVar = 1
    grid = along("rounds", 1, 4, 6, 8)

    rounds: int = Field(4, ge=1, le=4096)
    """Each drops one direction per secret. At least one direction is always kept."""

    def fit(self, rows: Rows) -> Release:
        from scipy.linalg import null_space

        standardise = Standardiser.fit(rows.values)
        values = standardise(rows.values)
        questions = [each for secret in rows.needed("secrets") for each in secret.questions()]
        # The release is in a basis of what is left. A projection in the old basis would leave
        # rounding residue of what was dropped.
        basis = np.eye(values.shape[1])
        for question in (questions * self.rounds)[: values.shape[1] - 1]:
            direction = _strongest_direction(values, question.values)
            rest = null_space(direction[None])
            values, basis = values @ rest, basis @ rest
        return Projection(standardise, basis)


def _strongest_direction(values: Floats, answers: Ints) -> Floats:
    """Fisher's first discriminant. A classifier of many classes would use every direction."""
    from scipy.linalg import eigh

    counts = np.bincount(answers)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, answers, values)
    between = sums.T @ (sums / np.maximum(counts, 1)[:, None])
    total = values.T @ values + 1e-3 * len(values) * np.eye(values.shape[1])
    return np.asarray(eigh(between, total, subset_by_index=[len(total) - 1] * 2)[1][:, 0])
