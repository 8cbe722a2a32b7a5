from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.numerics.affine import Projection, Standardiser
from veilbench.plugins.defense import Defense, Release, Rows, along


class Leace(Defense):
    """The smallest edit that gives every class of the secrets the same mean (Belrose et al.)."""

    name = "leace"
    version: ClassVar = 1
    grid = along("tolerance", 0.01, 0.05, 0.1, 0.15)

    tolerance: float = Field(0.01, ge=1e-9, le=1)
    """Directions whose covariance with the secrets is below this are left alone."""
    same_columns: bool = False
    """Release the edited columns, whose rounding errors can hold the whole leak."""

    def fit(self, rows: Rows) -> Release:
        import torch
        from concept_erasure import LeaceFitter

        standardise = Standardiser.fit(rows.values)
        values = torch.from_numpy(standardise(rows.values))
        secrets = torch.from_numpy(
            np.hstack([each.indicators() for each in rows.needed("secrets")])
        )
        fitter = LeaceFitter(
            values.shape[1], secrets.shape[1], dtype=torch.float64, svd_tol=self.tolerance
        )
        # In pieces, because thousands of classes make a large matrix in float64.
        for piece in zip(values.split(4096), secrets.split(4096), strict=True):
            fitter.update(piece[0], piece[1].double())
        erase = fitter.eraser.P.numpy().T.copy()
        if self.same_columns:
            return Projection(standardise, erase)
        # The same points, on axes of the space that is left. An erased direction is then absent,
        # and not merely 1e-16 times what it was.
        _, lengths, axes = np.linalg.svd(erase)
        kept = axes[lengths > 1e-8].T
        return Projection(standardise, erase @ kept if kept.size else np.zeros((len(erase), 1)))
