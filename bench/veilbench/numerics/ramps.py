"""Piecewise-linear inputs (Gorishniy et al. 2022), with which an MLP can match trees on tables."""

from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Floats, spaced_rows


@dataclass(frozen=True)
class Ramps:
    """Adds to each column some ramps from −1 to 1, one between each pair of its quantiles."""

    middles: Floats
    slopes: Floats

    @classmethod
    def fit(cls, values: Floats, bins: int) -> "Ramps":
        sample = values[spaced_rows(len(values), 8192)]
        edges = np.quantile(sample, np.linspace(0, 1, bins + 1), axis=0).T
        widths = np.diff(edges)
        slopes = np.where(widths > 1e-30, 2 / np.maximum(widths, 1e-30), 0)
        return cls((edges[:, :-1] + widths / 2).astype(np.float32), slopes.astype(np.float32))

    def __call__(self, values: Floats) -> Floats:
        if not self.slopes.size:
            return values
        ramps = np.clip((values[:, :, None] - self.middles) * self.slopes, -1, 1)
        return np.hstack([values, ramps.reshape(len(values), -1)])
