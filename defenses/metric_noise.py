"""Metric differential privacy: Gaussian noise that hides a row among the rows near it."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.rng import with_discrete_gaussian

# The grid's step is the power of two that is 2^24 to 2^25 times smaller than the noise.
GRID_BITS = 24
# Values are clipped to this many steps, which leaves room for the noise in a 64-bit integer. The
# guarantee survives, because clipping never moves two rows apart.
MAX_STEPS = 2**62
# The limits of the guarantee are explained with the cosines of unrelated texts and of paraphrases.
EXAMPLE_COSINES = (0.0, 0.95)


class MetricNoise(Defense):
    """Releases the vectors with Gaussian noise, which provably hides a row among very near ones.

    Noise of density exp(−ε‖z‖) (Feyisetan et al. 2020) is nearly this on a wide vector, with
    sigma = √(width + 1) / ε. That noise is not used, because OpenDP cannot draw it exactly, and
    its proof does not hold for floating-point numbers.
    """

    name = "metric-noise"
    paper = "After Chatzikokolakis et al. 2013"
    version: ClassVar = 1
    keeps_columns = True
    grid = along("sigma", 0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.15, 0.2)

    sigma: float = Field(0.05, ge=1e-9, le=1e12)
    """The noise's deviation on each value, in the columns' own units. Larger is more private."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        sigmas = 10, 3, 2, 1, 0.5, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.035, 0.02, 0.01, 0.003
        return [along("sigma", *sigmas)]

    def guarantee(self) -> str:
        return GridGaussian(self.sigma).distance_guarantee()

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        unrelated, similar = (
            best_auc(math.sqrt(2 - 2 * cosine), self.sigma) for cosine in EXAMPLE_COSINES
        )
        composition = "rho is for one release of one row. It adds up over a person's rows"
        if most_rows:
            composition += f" (up to {most_rows:,} here)"
        return [
            f"The guarantee hides a row only among those within about {self.sigma:g} of it. "
            f"Unit vectors are up to 2 apart: the best attacker tells two unrelated ones apart "
            f"with AUC {unrelated:.2f}, and two of cosine {EXAMPLE_COSINES[1]} with AUC "
            f"{similar:.2f}. It sets no ceiling on what a release says of words or secrets.",
            f"{composition}, and over releases of the same row, whose noise averages away.",
        ]

    def fit(self, rows: Rows) -> ReleaseFunction:
        return GridGaussian(self.sigma)


def best_auc(distance: float, sigma: float) -> float:
    """Returns the best possible AUC for telling which of two known rows was released."""
    return NormalDist().cdf(distance / (sigma * math.sqrt(2)))


@dataclass(frozen=True)
class GridGaussian:
    """Rounds each value to a fine grid, and adds discrete Gaussian noise.

    Noise that is added to a float can leave the value readable in the last bits (Mironov 2012), so
    it is added to integers. The privacy bound is that of Canonne, Kamath and Steinke (2020). No
    parameter is learned from the data, so the guarantee covers every row.
    """

    sigma: float

    @property
    def step(self) -> float:
        """The grid's step. It is a power of two, so that floats divide by it exactly."""
        return math.ldexp(1, math.frexp(self.sigma)[1] - 1 - GRID_BITS)

    def distance_guarantee(self) -> str:
        """Returns the guarantee that a saved release may state."""
        return (
            f"Concentrated privacy by distance, with sigma = {self.sigma:g}, for each row. If two "
            "vectors of n values are a Euclidean distance d apart, with gaps counted as 0, their "
            "releases have a Rényi divergence of at most α × rho at every order α > 1, where "
            f"rho = (d/sigma + √n/2^{GRID_BITS})²/2. The second term pays for rounding. This is "
            "not local differential privacy: rows far apart can be told apart."
        )

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        step = self.step
        # A missing value becomes 0. If it stayed missing, that fact would have no noise on it.
        filled = np.nan_to_num(np.asarray(values, np.float64))
        steps = np.rint(filled.clip(-MAX_STEPS * step, MAX_STEPS * step) / step).astype(np.int64)
        return np.asarray(with_discrete_gaussian(steps, self.sigma / step, rng) * step)


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"grid-gaussian": GridGaussian}
