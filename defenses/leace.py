from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.preprocessing import (
    Projection,
    Standardiser,
    centred,
    complement,
    principal_axes,
    span,
)

# A covariance that is none at all, such as that with the sum of a secret's indicators.
ROUNDING = 1e-12
ROWS_TOGETHER = 4096


class Leace(Defense):
    """The smallest edit that gives every class of the secrets the same mean."""

    name = "leace"
    paper = "Belrose et al. 2023"
    version: ClassVar = 2
    grid = along("tolerance", 0, 0.01, 0.05, 0.1, 0.15)

    tolerance: float = Field(0.0, ge=0, le=1)
    """Whitened directions whose covariance with the secrets is below this are left alone."""
    same_columns: bool = False
    """Release the edited columns, whose rounding errors can hold the whole leak."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        standardise = Standardiser.fit(rows.values)
        values = centred(standardise(rows.values))
        secrets = np.hstack([each.indicators() for each in rows.needed("secrets")])
        # Whitened exactly. Under a shrunk covariance, a leak in a faint direction looks small.
        axes, spread = principal_axes(values)
        whiten, unwhiten = axes / spread, axes * spread
        white = centred(values @ whiten)
        # In pieces, because thousands of classes make a large matrix in float64.
        pieces = (slice(at, at + ROWS_TOGETHER) for at in range(0, len(white), ROWS_TOGETHER))
        covariance = sum(white[piece].T @ secrets[piece] for piece in pieces) / len(white)
        leaks, sizes, _ = np.linalg.svd(covariance, full_matrices=False)
        erased = leaks[:, sizes > max(self.tolerance, ROUNDING)]
        if self.same_columns:
            edit = whiten @ erased @ (unwhiten @ erased).T
            return Projection(standardise, np.eye(len(edit)) - edit)
        # The same points, on axes of the space that is left. An erased direction is then absent,
        # and not merely 1e-16 times what it was.
        kept = complement(erased)
        back = unwhiten @ kept
        return Projection.onto(standardise, whiten @ kept @ (back.T @ span(back)))
