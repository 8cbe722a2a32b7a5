"""The Laplace mechanism (Dwork et al. 2006), which gives each row local differential privacy.

Each value is clipped to a range, and the noise is scaled to that range. The `bounds` setting says
where the ranges come from, and so which rows the guarantee covers.

- `clip` uses quantiles of the fitted rows, and covers only other rows.
- `private` estimates the ranges with differential privacy, which spends ε a second time.
- `FILE.json` holds ranges that the user declares, and covers every row.
- `observed` clips nothing and scales the noise to the two most distant rows, so it proves nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import first_few
from veilbench.core.inputs import Table
from veilbench.core.release import Release, ReleaseFunction
from veilbench.io.bounds import DeclaredBounds
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.differential_privacy import common_values, value_range
from veilbench.stats.preprocessing import MissingValues
from veilbench.stats.rng import Unseeded, with_discrete_laplace, with_laplace

BOUNDS = ("clip", "private", "observed")
# `clip` uses these quantiles, because with the extremes a few outliers would set everyone's noise.
CLIP_QUANTILES = (0.05, 0.95)
# Each column's range is divided into this many steps, and noise is added in whole steps.
GRID_STEPS = 2**24
# This is the total δ of the private estimates of all ranges and categories.
DELTA = 1e-6
# The values of a wider vector share one range, because each alone would get too little of ε.
MAX_SEPARATE_RANGES = 32
# A column gets this range if too few people have a value in it for a private estimate.
DEFAULT_RANGE = (-1.0, 1.0)


class Laplace(Defense):
    """Releases the vectors with Laplace noise on each value, for local differential privacy."""

    name = "laplace"
    paper = "Dwork et al. 2006"
    version: ClassVar = 1
    keeps_columns = True
    names_privately = True
    grid = along("epsilon", 3, 10, 20, 50, 100, 1000)

    epsilon: float = Field(10.0, ge=0.001, le=1e12)
    """The budget for one row, shared evenly among its values. Smaller is more private."""
    bounds: str = "clip"
    """clip (quantiles), private (DP estimates), FILE.json (yours) or observed (the paper's)."""

    _declared: DeclaredBounds | None = PrivateAttr(None)

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("epsilon", 0.3, 1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1e3, 3e3, 1e4)]

    def model_post_init(self, context: object) -> None:
        if self.bounds.lower().endswith(".json"):
            self._declared = DeclaredBounds.read(Path(self.bounds))
        elif self.bounds not in BOUNDS:
            raise unknown("kind of bounds", self.bounds, (*BOUNDS, "FILE.json"))

    def outside_input(self) -> str:
        return repr((self._declared.ranges, self._declared.categories)) if self._declared else ""

    def for_real_release(self) -> Self:
        if self.bounds == "observed":
            raise InputError(
                "With bounds=observed, the two most distant rows set the size of the noise, which "
                "gives them away. Leave the setting out, or declare --set bounds=FILE.json."
            )
        return self.model_copy(update={"bounds": "private"}) if self.bounds == "clip" else self

    def guarantee(self) -> str | None:
        if self.bounds == "observed":
            return "None: the noise is scaled to the rows observed, and nothing is clipped."
        covered = "each row"
        if self.bounds == "clip":
            covered += " that the defense was not fitted on"
        text = f"Local differential privacy with ε = {self.epsilon:g} for {covered}."
        if self.bounds == "private":
            text += f" Estimating the ranges costs each person ε once more, with δ = {DELTA:g}."
        return text

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        spent = f"ε = {self.epsilon:g} is for one row, and a person with n rows spends n × ε"
        if most_rows:
            spent += f": up to {most_rows * self.epsilon:g} here, for {most_rows:,} rows"
        return [
            f"{spent}. Ranges and categories that you did not declare cost each person ε once more."
        ]

    def public_categories(
        self, column: str, values: Sequence[str], person: Ints, columns: int
    ) -> Sequence[str]:
        """Returns the declared categories, or else a private estimate of the common ones."""
        declared = self._declared.categories_of(column) if self._declared else []
        if declared:
            return declared
        rng = Unseeded()
        names, codes = np.unique(np.array(values, object), return_inverse=True)
        sample = codes[_one_row_per_person(person, rng)]
        common, counts = common_values(sample, self.epsilon / columns, DELTA / columns, rng)
        return list(names[common[np.argsort(-counts)]])

    def fit(self, rows: Rows) -> ReleaseFunction:
        return self._fit_release(rows).function

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        return [defense._fit_release(rows) for defense, rows in jobs]

    def _fit_release(self, rows: Rows) -> Release:
        """Finds the ranges that `bounds` asks for, with any warnings and figures for the record."""
        width = rows.values.shape[1]
        table = rows.inputs if isinstance(rows.inputs, Table) else Table(rows.values)
        if self._declared:
            low, high = self._declared.for_columns(table.columns, width, _text_columns(table))
            return Release(ClippedNoise(low, high, self.epsilon))
        if self.bounds == "private":
            return self._fit_private_ranges(rows, table)
        filled = MissingValues.fit(rows.values)(rows.values)[:, :width]
        if self.bounds == "observed":
            sensitivity = largest_l1_distance(filled)
            # The record gets only two digits, since this is the distance between two people's rows.
            found = {"sensitivity": float(f"{sensitivity:.2g}")}
            return Release(PlainNoise(sensitivity / self.epsilon), found=found)
        low, high = np.quantile(filled, CLIP_QUANTILES, axis=0)
        # A column that is nearly constant uses its extremes, or it would be clipped to one value.
        nearly_constant = low == high
        low = np.where(nearly_constant, filled.min(0), low)
        high = np.where(nearly_constant, filled.max(0), high)
        return Release(ClippedNoise(low, high, self.epsilon))

    def _fit_private_ranges(self, rows: Rows, table: Table) -> Release:
        """Estimates each column's range with differential privacy.

        Each column of the user's file gets an equal share of ε. A text column has spent its share
        in `public_categories`, and its indicators have the range 0 to 1.
        """
        rng = rows.rng
        values = rows.values[_one_row_per_person(rows.person, rng)]
        sources = np.array(table.sources or ["the vectors"] * values.shape[1])
        file_columns = list(dict.fromkeys(sources.tolist()))
        text_columns = _text_columns(table)
        ranges = np.tile([0.0, 1.0], (len(sources), 1))
        not_estimated: list[str] = []
        for source in file_columns:
            if source in text_columns:
                continue
            columns = np.flatnonzero(sources == source)
            groups = [columns] if len(columns) > MAX_SEPARATE_RANGES else list(columns[:, None])
            share = 1 / (len(file_columns) * len(groups))
            for group in groups:
                # Each person contributes one value, from a random column of the group.
                sample = values[np.arange(len(values)), rng.choice(group, len(values))]
                estimate = value_range(sample, share * self.epsilon, share * DELTA, rng)
                ranges[group] = estimate or DEFAULT_RANGE
                if estimate is None and source not in not_estimated:
                    not_estimated.append(source)
        function = ClippedNoise(ranges[:, 0], ranges[:, 1], self.epsilon)
        if not not_estimated:
            return Release(function)
        warning = (
            f"At this ε there are too few people to estimate the range of "
            f"{first_few(not_estimated, 8)}, whose values are therefore clipped to −1 to 1. "
            "Declare the ranges with --set bounds=FILE.json."
        )
        return Release(function, warnings=(warning,))


def _one_row_per_person(person: Ints, rng: Rng) -> Ints:
    """Picks a random row of each person, so that nobody counts more than once."""
    shuffled = rng.permutation(len(person))
    return shuffled[np.unique(person[shuffled], return_index=True)[1]]


def _text_columns(table: Table) -> list[str]:
    """Lists the columns of the user's file that were turned into indicators of categories."""
    found = []
    for name, source in zip(table.columns, table.sources, strict=False):
        if name.startswith((f"{source}=", f"{source} (")):
            found.append(source)
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class ClippedNoise:
    """Clips each value to its range, rounds it to a fine grid, and adds discrete Laplace noise.

    Noise that is added to a float can leave the value readable in the last bits (Mironov 2012), so
    it is added to integers.
    """

    low: Floats
    high: Floats
    epsilon: float

    @property
    def proved_epsilon(self) -> float:
        """The ε that a ceiling may rest on, and that a saved release may state."""
        return self.epsilon

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        extent = self.high - self.low
        clipped = np.clip(values, self.low, self.high)
        position = (clipped - self.low) / np.where(extent > 0, extent, 1)
        # A missing value becomes the midpoint. If it stayed missing, that fact would have no noise.
        steps = np.rint(np.nan_to_num(position, nan=0.5) * GRID_STEPS).astype(np.int64)
        noisy = with_discrete_laplace(steps, values.shape[1] * GRID_STEPS / self.epsilon, rng)
        return np.asarray(self.low + extent * (noisy / GRID_STEPS))


@dataclass(frozen=True)
class PlainNoise:
    """Adds Laplace noise without clipping, for `bounds=observed`. It proves nothing."""

    scale: float

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return with_laplace(values, self.scale, rng)


def largest_l1_distance(values: Floats) -> float:
    """Returns the exact largest L1 distance between two rows.

    Two rows are no further apart than the sum of their distances from the centre, so most pairs
    can be skipped.
    """
    radii = np.abs(values - np.median(values, axis=0)).sum(axis=1)
    order = np.argsort(-radii)
    values, radii = values[order], radii[order]
    largest = 0.0
    for row, radius in enumerate(radii):
        candidates = values[row + 1 : np.count_nonzero(radii + radius > largest)]
        if not len(candidates):
            break
        largest = max(largest, float(np.abs(candidates - values[row]).sum(axis=1).max()))
    return largest


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"clipped-noise": ClippedNoise, "plain-noise": PlainNoise}
