"""LEACE: least-squares concept erasure (Belrose et al. 2023).

It whitens the rows, projects out the directions that covary with the secrets, and undoes the
whitening. No linear classifier can then predict a secret, but a nonlinear one may.
"""

from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats
from veilbench.stats.preprocessing import (
    LinearProjection,
    Standardiser,
    centred,
    orthogonal_complement,
    orthonormal_basis,
    principal_axes,
)

# A smaller covariance is rounding error, such as that with the sum of a secret's indicators.
MIN_COVARIANCE = 1e-12
ROWS_PER_BLOCK = 4096


class Leace(Defense):
    """Releases the vectors after the smallest edit that gives every class of a secret one mean."""

    name = "leace"
    paper = "Belrose et al. 2023"
    version: ClassVar = 2
    grid = along("tolerance", 0, 0.01, 0.05, 0.1, 0.15)

    tolerance: float = Field(0.0, ge=0, le=1)
    """Whitened directions whose covariance with the secrets is below this are left alone."""
    same_columns: bool = False
    """Release the edited columns, whose rounding errors can hold the whole leak."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("tolerance", 0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.25)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        standardise = Standardiser.fit(rows.values)
        values = centred(standardise(rows.values))
        secrets = np.hstack([each.indicators() for each in rows.needed("secrets")])
        # The whitening is exact. A shrunk covariance would understate a leak in a narrow direction.
        axes, deviations = principal_axes(values)
        whiten, unwhiten = axes / deviations, axes * deviations
        covariance = _cross_covariance(centred(values @ whiten), secrets)
        directions, strengths, _ = np.linalg.svd(covariance, full_matrices=False)
        erased = directions[:, strengths > max(self.tolerance, MIN_COVARIANCE)]
        if self.same_columns:
            edit = whiten @ erased @ (unwhiten @ erased).T
            return LinearProjection(standardise, np.eye(len(edit)) - edit)
        # The edited rows are released in a basis of the space that is left. An erased direction is
        # then absent, and not merely 1e-16 times what it was.
        kept = orthogonal_complement(erased)
        unwhitened = unwhiten @ kept
        to_basis = unwhitened.T @ orthonormal_basis(unwhitened)
        return LinearProjection.onto(standardise, whiten @ kept @ to_basis)


def _cross_covariance(centred_values: Floats, indicators: Floats) -> Floats:
    """Sums by blocks of rows, because indicators of thousands of classes are large in float64."""
    total = np.zeros((centred_values.shape[1], indicators.shape[1]))
    for start in range(0, len(indicators), ROWS_PER_BLOCK):
        block = slice(start, start + ROWS_PER_BLOCK)
        total += centred_values[block].T @ indicators[block]
    return total / len(indicators)
