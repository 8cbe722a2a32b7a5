from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.preprocessing import MissingValues, principal_axes


class Project(Defense):
    """The first principal components, which keep distances best; needs no labels."""

    name = "project"
    paper = "A baseline, with no paper"
    version: ClassVar = 1
    grid = along("size", 4, 8, 16, 32, 64, 128, 192)

    size: int = Field(64, ge=1, le=65_536)
    """Values in the release, or as many as there are directions in which the rows vary."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        # Columns are not scaled, and gaps are not marked, since either would change distances.
        fill = MissingValues.unmarked(rows.values)
        values = fill(rows.values).astype(np.float64)
        centre = values.mean(axis=0)
        axes = principal_axes(values - centre)[0][:, : self.size]
        axes = np.ascontiguousarray(axes) if axes.size else np.zeros((len(centre), 1))
        return Components(fill, axes, centre @ axes)


@dataclass(frozen=True)
class Components:
    fill: MissingValues
    axes: Floats
    # On the axes, where there are fewer values to subtract it from.
    centre: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return self.fill(values) @ self.axes - self.centre


# By their names in a saved release.
SAVED_PARTS = {"principal-components": Components}
