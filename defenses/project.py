"""Principal component analysis, as a baseline that compresses rows without seeing any label."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.preprocessing import MissingValues, principal_axes


class Project(Defense):
    """Releases the first principal components of the vectors, and needs no labels."""

    name = "project"
    paper = "A baseline, with no paper"
    version: ClassVar = 1
    grid = along("size", 4, 8, 16, 32, 64, 128, 192)

    size: int = Field(64, ge=1, le=65_536)
    """Values in the release, or as many as there are directions in which the rows vary."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("size", 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 192)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        # Columns are not scaled and missing values not marked, as either would change distances.
        fill = MissingValues.unmarked(rows.values)
        values = fill(rows.values).astype(np.float64)
        mean = values.mean(axis=0)
        axes = principal_axes(values - mean)[0][:, : self.size]
        # If all rows are equal there is no axis, and the release is a single zero.
        axes = np.ascontiguousarray(axes) if axes.size else np.zeros((len(mean), 1))
        return PrincipalComponents(fill, axes, mean @ axes)


@dataclass(frozen=True)
class PrincipalComponents:
    """Releases a row's coordinates on the principal axes."""

    fill: MissingValues
    axes: Floats
    # The projected mean. Subtracting it after the projection touches fewer values.
    centre: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.fill(values) @ self.axes - self.centre


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"principal-components": PrincipalComponents}
