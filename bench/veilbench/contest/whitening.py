"""Whitening that keeps every direction, however faint: a leak can hide in the faintest."""

from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Bools, Floats, spaced_rows

MOST_ROWS = 20_000
MOST_PASSES = 3
# Below this share of the largest variance, float64 loses a direction in its own rounding.
FAINT = 1e-13
MOST_FAINT_DIRECTIONS = 128
OUTLIER_SPREADS = 30
OFF_PLANE_SPREADS, FAINTEST_AXES, MOST_TRIMS = 5, 16, 8


@dataclass(frozen=True)
class _Rotation:
    centre: Floats
    axes: Floats
    faint: Bools

    @classmethod
    def fit(cls, values: Floats, most_axes: int) -> "_Rotation":
        centre = values.mean(axis=0)
        centred = values - centre
        reach = np.abs(centred).max(axis=0)
        reach[reach < 1e-300] = 1
        centred /= reach
        spread = centred.std(axis=0)
        spread[spread == 0] = 1
        centred /= spread
        variances, axes = np.linalg.eigh(centred.T @ centred)
        variances, axes = variances[-most_axes:], axes[:, -most_axes:]
        faint = variances < FAINT * variances[-1]
        faint[MOST_FAINT_DIRECTIONS:] = False
        return cls(centre, axes / (reach * spread)[:, None], faint)

    def __call__(self, values: Floats) -> Floats:
        rotated = (values - self.centre) @ self.axes
        if self.faint.any():
            centred = values.astype(np.longdouble) - self.centre
            # At this precision `dot` is twice as fast as `@`.
            rotated[:, self.faint] = np.dot(centred, self.axes[:, self.faint].astype(np.longdouble))
        return rotated


@dataclass(frozen=True)
class Whitening:
    """Principal axes. One pass resolves seven orders of magnitude, so faint axes get another."""

    rotations: tuple[_Rotation, ...]

    @classmethod
    def fit(cls, values: Floats) -> "Whitening":
        values = _without_outliers(values[spaced_rows(len(values), MOST_ROWS)])
        values = _on_the_same_plane(values)
        rotations: list[_Rotation] = []
        while True:
            # With fewer rows, the last axes would be empty by accident.
            rotations.append(_Rotation.fit(values, most_axes=max(len(values) // 2, 1)))
            if len(rotations) == MOST_PASSES or not rotations[-1].faint.any():
                return cls(tuple(rotations))
            values = rotations[-1](values)

    def __call__(self, values: Floats) -> Floats:
        for rotation in self.rotations:
            values = rotation(values)
        return values


def _on_the_same_plane(values: Floats) -> Floats:
    """A filled gap or a clipped value looks ordinary in each column, yet swamps a faint axis."""
    least = max(len(values) // 2, 4 * values.shape[1])
    for _ in range(MOST_TRIMS):
        axes = _Rotation.fit(values, most_axes=values.shape[1]).axes[:, :FAINTEST_AXES]
        usual = _usual((values - values.mean(axis=0)) @ axes, OFF_PLANE_SPREADS)
        if usual.all() or usual.sum() < least:
            break
        values = values[usual]
    return values


def _without_outliers(values: Floats) -> Floats:
    usual = _usual(values, OUTLIER_SPREADS)
    return values[usual] if usual.mean() > 0.3 else values


def _usual(values: Floats, spreads: float) -> Bools:
    low, middle, high = np.quantile(values, (0.2, 0.5, 0.8), axis=0)
    far = (np.abs(values - middle) > spreads * (high - low)) & (high > low)
    return np.asarray(~far.any(axis=1))
