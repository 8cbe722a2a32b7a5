"""INLP: iterative null-space projection (Ravfogel et al. 2020).

Each round fits a linear classifier of a secret, and projects the rows onto its null space. The
classifier here is Fisher's linear discriminant.
"""

from itertools import cycle, islice
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.preprocessing import (
    LinearProjection,
    Standardiser,
    centred,
    orthogonal_complement,
    orthonormal_basis,
    principal_axes,
)

RIDGE = 1e-3
# The significance level of the test of whether the last direction leaks.
SIGNIFICANCE = 1e-3


class Inlp(Defense):
    """Releases the vectors without the directions in which linear classifiers find the secrets."""

    name = "inlp"
    paper = "Ravfogel et al. 2020"
    version: ClassVar = 3
    grid = along("rounds", 1, 4, 6, 8)

    rounds: int = Field(4, ge=1, le=4096)
    """Each drops one direction per secret. The last direction is dropped only if it leaks."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("rounds", 256, 128, 64, 48, 32, 24, 16, 12, 8, 6, 5, 4, 3, 2, 1)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        standardise = Standardiser.fit(rows.values)
        values = centred(standardise(rows.values))
        secrets = [each.values for secret in rows.needed("secrets") for each in secret.questions()]
        # The release uses a basis of the space that is left. A projection in the original basis
        # would keep rounding residue of the dropped directions.
        basis = orthonormal_basis(principal_axes(values)[0])
        values = values @ basis
        for labels in islice(cycle(secrets), min(self.rounds * len(secrets), basis.shape[1])):
            if basis.shape[1] == 1 and not any(_leaks(values, secret) for secret in secrets):
                break
            null_space = orthogonal_complement(_fisher_discriminant(values, labels))
            values = values @ null_space
            basis = basis @ null_space
        return LinearProjection.onto(standardise, basis)


def _fisher_discriminant(values: Floats, labels: Ints) -> Floats:
    """Returns the direction that best separates the classes, as a column.

    Only the first discriminant is used, because a classifier of many classes uses every direction.
    """
    from scipy.linalg import eigh

    between = _between_class_scatter(values, labels)
    total = values.T @ values
    ridge = RIDGE * len(values) * np.eye(len(total))
    largest = [len(total) - 1, len(total) - 1]
    ridge_separation, ridge_direction = eigh(between, total + ridge, subset_by_index=largest)
    exact_separation, exact_direction = eigh(between, total, subset_by_index=largest)
    # The ridge keeps a round from being spent on noise in a narrow direction. It would also hide a
    # real leak in such a direction, so it is not used if it loses half of the separation.
    if ridge_separation[0] > exact_separation[0] / 2:
        return np.asarray(ridge_direction)
    return np.asarray(exact_direction)


def _leaks(column: Floats, labels: Ints) -> bool:
    """Tests whether the class means of one centred column differ."""
    from scipy.stats import chi2

    statistic = _between_class_scatter(column, labels).item() / column.var()
    return bool(chi2.sf(statistic, len(np.unique(labels)) - 1) < SIGNIFICANCE)


def _between_class_scatter(values: Floats, labels: Ints) -> Floats:
    counts = np.bincount(labels)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, labels, values)
    return np.asarray(sums.T @ (sums / np.maximum(counts, 1)[:, None]))
