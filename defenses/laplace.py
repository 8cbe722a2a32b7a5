from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr

from veilbench.core.defense import Defense, Rows, along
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

# Tighter than the extremes, where a few outliers would set the noise for everyone.
CLIP_QUANTILES = (0.05, 0.95)
GRID_STEPS = 2**24
BOUNDS = ("clip", "private", "observed")
# The δ of the private estimates of all ranges and categories together.
DELTA = 1e-6
# The values of a wider vector share one range, since each alone would get too little of ε.
MOST_SEPARATE_RANGES = 32
# For a column that too few people fill to estimate its range.
DEFAULT_RANGE = (-1.0, 1.0)


class Laplace(Defense):
    """Independent Laplace noise on each value: local differential privacy for a row."""

    name = "laplace"
    paper = "Dwork et al. 2006"
    version: ClassVar = 1
    keeps_columns = names_privately = True
    grid = along("epsilon", 3, 10, 20, 50, 100, 1000)

    epsilon: float = Field(10.0, ge=0.001, le=1e12)
    """The budget for one row, shared evenly among its values. Smaller is more private."""
    bounds: str = "clip"
    """clip (quantiles), private (DP estimates), FILE.json (yours) or observed (the paper's)."""

    _declared: DeclaredBounds | None = PrivateAttr(None)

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
        if self._declared and (declared := self._declared.categories_of(column)):
            return declared
        rng = Unseeded()
        names, codes = np.unique(np.array(values, object), return_inverse=True)
        own = codes[_one_row_each(person, rng)]
        common, counts = common_values(own, self.epsilon / columns, DELTA / columns, rng)
        return list(names[common[np.argsort(-counts)]])

    def fit(self, rows: Rows) -> ReleaseFunction:
        return self._fitted(rows).function

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        return [defense._fitted(rows) for defense, rows in jobs]

    def _fitted(self, rows: Rows) -> Release:
        width = rows.values.shape[1]
        table = rows.inputs if isinstance(rows.inputs, Table) else Table(rows.values)
        if self._declared:
            ranges = self._declared.for_columns(table.columns, width, _text_columns(table))
            return Release(ClippedNoise(*ranges, self.epsilon))
        if self.bounds == "private":
            return self._with_private_ranges(rows, table)
        filled = MissingValues.fit(rows.values)(rows.values)[:, :width]
        if self.bounds == "observed":
            sensitivity = largest_l1_distance(filled)
            # To two digits, since it is the distance between two people's rows.
            found = {"sensitivity": float(f"{sensitivity:.2g}")}
            return Release(PlainNoise(sensitivity / self.epsilon), found=found)
        low, high = np.quantile(filled, CLIP_QUANTILES, axis=0)
        # A column that is rarely other than 0 would be clipped to nothing.
        flat = low == high
        low, high = np.where(flat, filled.min(0), low), np.where(flat, filled.max(0), high)
        return Release(ClippedNoise(low, high, self.epsilon))

    def _with_private_ranges(self, rows: Rows, table: Table) -> Release:
        """Each column of the file gets an equal share of ε. One of text spends it on categories."""
        values, rng = rows.values[_one_row_each(rows.person, rows.rng)], rows.rng
        sources = np.array(table.sources or ["the vectors"] * values.shape[1])
        ranges, unknown_ranges = np.tile([0.0, 1.0], (len(sources), 1)), list[str]()
        names, of_text = dict.fromkeys(sources.tolist()), _text_columns(table)
        for source in (each for each in names if each not in of_text):
            places = np.flatnonzero(sources == source)
            groups = [places] if len(places) > MOST_SEPARATE_RANGES else list(places[:, None])
            share = 1 / (len(names) * len(groups))
            for group in groups:
                own = values[np.arange(len(values)), rng.choice(group, len(values))]
                found = value_range(own, share * self.epsilon, share * DELTA, rng)
                ranges[group] = found or DEFAULT_RANGE
                if found is None and source not in unknown_ranges:
                    unknown_ranges.append(source)
        warning = (
            f"At this ε there are too few people to estimate the range of "
            f"{first_few(unknown_ranges, 8)}, whose values are therefore clipped to −1 to 1. "
            "Declare the ranges with --set bounds=FILE.json."
        )
        release = ClippedNoise(ranges[:, 0], ranges[:, 1], self.epsilon)
        return Release(release, warnings=(warning,) if unknown_ranges else ())


def _one_row_each(person: Ints, rng: Rng) -> Ints:
    """A random row of each person, so that nobody counts more than once."""
    shuffled = rng.permutation(len(person))
    return shuffled[np.unique(person[shuffled], return_index=True)[1]]


def _text_columns(table: Table) -> list[str]:
    """The file's columns that were turned into indicators of categories."""
    pairs = zip(table.columns, table.sources, strict=False)
    return list({own: None for name, own in pairs if name.startswith((f"{own}=", f"{own} ("))})


@dataclass(frozen=True)
class ClippedNoise:
    """Noise is added on a fine grid of integers. Added to a float, its last bits could give the
    value away (Mironov 2012)."""

    low: Floats
    high: Floats
    epsilon: float

    @property
    def proved_epsilon(self) -> float:
        """What a saved release may state."""
        return self.epsilon

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        span = self.high - self.low
        share = (np.clip(values, self.low, self.high) - self.low) / np.where(span > 0, span, 1)
        # A gap that stayed a gap would be a signal with no noise on it.
        steps = np.rint(np.nan_to_num(share, nan=0.5) * GRID_STEPS).astype(np.int64)
        noisy = with_discrete_laplace(steps, values.shape[1] * GRID_STEPS / self.epsilon, rng)
        return np.asarray(self.low + span * (noisy / GRID_STEPS))


@dataclass(frozen=True)
class PlainNoise:
    scale: float

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return with_laplace(values, self.scale, rng)


def largest_l1_distance(values: Floats) -> float:
    """Exact. Two rows are no further apart than the sum of their distances from the centre, so
    most pairs need no look."""
    radii = np.abs(values - np.median(values, axis=0)).sum(axis=1)
    order = np.argsort(-radii)
    values, radii, largest = values[order], radii[order], 0.0
    for row, radius in enumerate(radii):
        rivals = values[row + 1 : np.count_nonzero(radii + radius > largest)]
        if not len(rivals):
            break
        largest = max(largest, float(np.abs(rivals - values[row]).sum(axis=1).max()))
    return largest


# By their names in a saved release.
SAVED_PARTS = {"clipped-noise": ClippedNoise, "plain-noise": PlainNoise}
