"""Leak share and utility kept, and their differences, with 95% intervals.

Scores that were taken on the same rows share much of their noise, and their `pairing` cancels it.
docs/protocol.md has the method.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from veilbench.core.record import Estimate, Leakage, Measured, Pairing, Utility
from veilbench.stats.arrays import Floats, Rng

Score = Leakage | Utility
_Parts = tuple[Score | Measured, Measured, Measured | None]

NORMAL_REACH = 1.96
# On the variance, for what the training rows add to it: with one fit, and with several.
ONE_FIT, SEVERAL_FITS = 1.15, 1.7
# Fits may differ by this multiple of the variance that their rows explain before it counts as luck:
# for a defense whose fits are steady, and for one whose fits are random.
EXPLAINED = (3, 0.8)
# With fewer fits than this, a random one is taken to vary by at least USUAL_LUCK × √(s (1 − s)).
ENOUGH_FITS, USUAL_LUCK, LEAST_SHARE = 5, 0.25, 0.03
# A leak that shows in none of n units may still be in 3 / n of them, and add half that to an AUC.
UNSEEN_UNITS = 1.5
# Stands for an interval without an end, as when the undefended score may be at the floor.
MOST_REACH = 9.99


class Span(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def mean(cls, spans: Iterable["Span | Estimate | Share"]) -> "Span":
        """They reuse the same rows, so their mean is taken to be no surer than one of them."""
        return cls(*map(fmean, zip(*((s.value, s.low, s.high) for s in spans), strict=True)))

    @classmethod
    def largest(cls, spans: Iterable["Span"]) -> "Span":
        return cls(*map(max, zip(*spans, strict=True)))

    @classmethod
    def smallest(cls, spans: Iterable["Span"]) -> "Span":
        return cls(*map(min, zip(*spans, strict=True)))

    @property
    def sign(self) -> int:
        """1 if it is clearly above zero, −1 if clearly below, and otherwise 0."""
        return (self.low > 1e-9) - (self.high < -1e-9)


class _Noise(NamedTuple):
    # By bucket: the pulls on the share, and in a second row the relative pulls on its divisor.
    influence: Floats
    units: int
    # How far the luck of training may move it.
    luck: float


@dataclass(frozen=True)
class Share:
    """0 at the floor and 1 undefended. It has no `noise` if a record has no pairing."""

    span: Span
    noise: _Noise | None = None

    @property
    def value(self) -> float:
        return self.span.value

    @property
    def low(self) -> float:
        return self.span.low

    @property
    def high(self) -> float:
        return self.span.high

    @classmethod
    def of(cls, seeds: Sequence[Score], validation: bool = False, by_luck: bool = False) -> "Share":
        """Of one setting's scores under one or more seeds."""
        floor, room, parts = _scale(seeds, validation)
        own = Span.mean(_on(each, validation) for each in seeds)
        unpaired = Span(*((end - floor) / room for end in own))
        part = "validation" if validation else "test"
        found = [each and each.pairing.get(part) for three in parts for each in three]
        if len(pairings := [each for each in found if each]) < len(found):
            return cls(unpaired)
        noise = _noise(pairings, unpaired.value, room, by_luck)
        span = _interval(unpaired.value, noise)
        if isinstance(seeds[0], Leakage):
            unseen = min(span.value, 0) + min(UNSEEN_UNITS / noise.units / room, MOST_REACH)
            span = span._replace(high=max(span.high, unseen))
        return cls(span, noise)

    @classmethod
    def unscaled(cls, score: Estimate, pairing: Pairing | None, luck: float = 0) -> "Share":
        """A score in its own metric, so that it can be paired with another on the same rows."""
        if pairing is None:
            return cls(Span(score.value, score.low, score.high))
        sums = np.array(pairing.sums) * Pairing.STEP
        fits = SEVERAL_FITS if len(pairing.by_fold) > 1 else ONE_FIT
        influence = np.outer([math.sqrt(fits), 0], sums - sums.mean())
        noise = _Noise(influence, max(pairing.units, 1), luck)
        return cls(_interval(score.value, noise), noise)

    @classmethod
    def mean(cls, shares: Sequence["Share"]) -> "Share":
        """Over the tasks of one release."""
        if len(shares) == 1:
            return shares[0]
        if len(noises := [each.noise for each in shares if each.noise]) < len(shares):
            return cls(Span.mean(shares))
        influence = _alike([each.influence for each in noises]).mean(axis=0)
        noise = _Noise(influence, min(e.units for e in noises), fmean(e.luck for e in noises))
        return cls(_interval(fmean(each.value for each in shares), noise), noise)

    def minus(self, other: "Share") -> Span:
        """Without pairing the errors count as independent, which overstates them."""
        value, ours, theirs = self.value - other.value, self.noise, other.noise
        if not (ours and theirs):
            below = math.hypot(self.value - self.low, other.high - other.value)
            above = math.hypot(self.high - self.value, other.value - other.low)
            return Span(value, value - below, value + above)
        first, second = _alike([ours.influence, theirs.influence])
        influence = np.array([first[0] - second[0], (first[1] + second[1]) / 2])
        luck = math.hypot(ours.luck, theirs.luck)
        return _interval(value, _Noise(influence, min(ours.units, theirs.units), luck))


def as_share(seeds: Sequence[Score], score: float | None = None, validation: bool = False) -> float:
    """With no interval: their own score, or another on their scale, such as one attacker's."""
    floor, room, _ = _scale(seeds, validation)
    own = fmean(_on(each, validation).value for each in seeds) if score is None else score
    return (own - floor) / room


def resampled(shares: Sequence[Share], rng: Rng, draws: int, rows: Rng | None = None) -> Floats:
    """Shares × draws: the values that they might have had together, on other samples.

    Calls whose `rows` are seeded alike draw the same samples.
    """
    errors = rng.normal(size=(len(shares), draws))
    if paired := {at: each.noise for at, each in enumerate(shares) if each.noise}:
        influence = _alike([each.influence[0] for each in paired.values()])
        luck = np.array([[each.luck / NORMAL_REACH] for each in paired.values()])
        samples = (rows or rng).normal(size=(influence.shape[1], draws))
        joint = influence @ samples + luck * errors[list(paired)]
        sizes = np.sqrt(np.sum(influence**2, axis=1, keepdims=True) + luck**2)
        errors[list(paired)] = joint / np.maximum(sizes, 1e-12)
    value, low, high = np.array([each.span for each in shares]).T[:, :, None]
    return np.asarray(value + errors * (high - low) / (2 * NORMAL_REACH))


def _on(score: Score | Measured, validation: bool) -> Estimate:
    return (validation and score.validation) or score


def _scale(seeds: Sequence[Score], validation: bool) -> tuple[float, float, list[_Parts]]:
    """The floor, the room above it, and for each seed its own, undefended and floor scores."""
    parts: list[_Parts] = []
    for each in seeds:
        floors = filter(None, map(each.baselines.get, ("chance", "context", "label_only")))
        highest = max(floors, key=lambda own: _on(own, validation).value, default=None)
        parts.append((each, each.undefended, highest))
    floor = fmean(
        _on(highest, validation).value if validation and highest else each.floor
        for each, (_, _, highest) in zip(seeds, parts, strict=True)
    )
    top = fmean(_on(each.undefended, validation).value for each in seeds)
    return floor, max(top - floor, 1e-9), parts


def _noise(pairings: Sequence[Pairing], share: float, room: float, by_luck: bool) -> _Noise:
    """`pairings` are of its own, the undefended and the floor's score, for each seed in turn."""
    weights = np.array([[1, -share, share - 1], [0, 1, -1]]) / room
    by_seed, fits, luck = _weighted(pairings, weights, by_luck)
    luck = max(luck, _usual_luck(share, fits) * by_luck)
    influence = by_seed.mean(axis=0) * math.sqrt(SEVERAL_FITS if fits > 1 else ONE_FIT)
    return _Noise(influence, max(min(each.units for each in pairings), 1), luck)


def _weighted(
    pairings: Sequence[Pairing], weights: Floats, by_luck: bool
) -> tuple[Floats, int, float]:
    """Each seed's pulls under each row of weights, the count of fits, and the luck they show."""
    sums, scores = (
        _alike([np.array(each.sums) for each in pairings]) * Pairing.STEP,
        weights.shape[1],
    )
    by_seed = weights @ (sums - sums.mean(axis=1, keepdims=True)).reshape(-1, scores, sums.shape[1])
    folds = min(len(each.by_fold) for each in pairings)
    fits = max(folds, 1) * len(by_seed)
    if not folds or fits == 1:
        return by_seed, fits, 0.0
    values = np.array([each.by_fold[:folds] for each in pairings]).reshape(-1, scores, folds)
    explained = folds * np.vdot(by_seed[:, 0], by_seed[:, 0]) / len(by_seed)
    excess = max(np.var(weights[0] @ values, ddof=1) - EXPLAINED[by_luck] * explained, 0)
    return by_seed, fits, _quantile(fits) * math.sqrt(excess / fits)


def _usual_luck(share: float, fits: int) -> float:
    inside = min(max(share, LEAST_SHARE), 1 - LEAST_SHARE)
    return (
        NORMAL_REACH * USUAL_LUCK * math.sqrt(inside * (1 - inside) / fits) * (fits < ENOUGH_FITS)
    )


def luck_in_metric(
    own: Pairing | None, undefended: Pairing | None, above: float, room: float, by_luck: bool
) -> float:
    """Of a score that lies `above` the floor, where the undefended one lies `room` above it.

    It divides by nothing, so it stays sound where there is no room.
    """
    if own is None or undefended is None:
        return 0
    _, fits, luck = _weighted([own, undefended], np.array([[1.0, -1.0]]), by_luck)
    return max(luck, _usual_luck(above / room, fits) * room if by_luck and room > 0 else 0)


def _alike(sums: Sequence[Floats]) -> Floats:
    """Stacked, with as many buckets as the coarsest has."""
    least = min(each.shape[-1] for each in sums)
    return np.array(
        [
            each if each.shape[-1] == least else each.reshape(*each.shape[:-1], -1, least).sum(-2)
            for each in sums
        ]
    )


@cache
def _quantile(count: int) -> float:
    # Imported here, so that a board without paired intervals starts without SciPy.
    from scipy.special import stdtrit

    return float(stdtrit(max(count - 1, 1), 0.975))


def _interval(value: float, noise: _Noise) -> Span:
    """Fieller's interval for a ratio, which widens as its divisor grows uncertain."""
    buckets = noise.influence.shape[1]
    scale = _quantile(min(buckets, noise.units)) ** 2 * buckets / (buckets - 1)
    (own, joint), (_, divisor) = (scale * noise.influence @ noise.influence.T).tolist()
    if divisor >= 1:
        return Span(value, value - MOST_REACH, value + MOST_REACH)
    root = math.sqrt(joint**2 + (1 - divisor) * (own + noise.luck**2))
    below, above = (min((root + side * joint) / (1 - divisor), MOST_REACH) for side in (1, -1))
    return Span(value, value - below, value + above)
