"""Leak share and utility kept, and differences between them, with 95% intervals.

A share rescales a score so that the floor (the best baseline that sees no release) is 0 and the
undefended score is 1. The distance between those two scores is the headroom. A share's interval
allows for two sources of error:

- Sampling error. Scores on the same rows have much of it in common. A record's `Pairing` holds each
  score's influence values by bucket, from which the common part is cancelled.
- Seed variance: the difference between one fit of a defense and the next. It is estimated from the
  spread over folds and seeds, and carried as the margin that it alone would give a 95% interval.

docs/protocol.md has the method.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from veilbench.core.record import Estimate, Leakage, Measured, Pairing, Record, Utility, WholePerson
from veilbench.stats.arrays import Floats, Rng

Score = Leakage | Utility

# The half-width of a normal 95% interval, in standard deviations.
Z_95 = 1.96
# The test rows' variance is multiplied by one of these, to allow for that of the training rows.
ONE_FIT_VARIANCE_FACTOR = 1.15
SEVERAL_FITS_VARIANCE_FACTOR = 1.7
# Fits may vary by this multiple of their sampling variance before the rest counts as seed variance.
# The first is for a defense whose fits are steady, and the second for one whose fits are random.
EXPLAINED_VARIANCE_STEADY = 3
EXPLAINED_VARIANCE_RANDOM = 0.8
# With fewer fits than this, the seed variance cannot be estimated well. A random fit's share s is
# then assumed to have a standard deviation of at least ASSUMED_SEED_DEVIATION × √(s (1 − s)), where
# s is kept at least MIN_SHARE away from 0 and 1.
MIN_FITS_FOR_SEED_VARIANCE = 5
ASSUMED_SEED_DEVIATION = 0.25
MIN_SHARE = 0.03
# With so few fits, a score on a trained encoder is assumed to vary by at least this share of its
# distance from chance. The undefended leak of ag-news varies that much: its AUC is 0.89 to 0.94.
ASSUMED_ENCODER_DEVIATION = 0.06
# A leak that shows in none of n units may still be in 3 / n of them, and add half that to an AUC.
UNDETECTED_UNITS = 1.5
# This margin stands for an unbounded interval, as when the undefended score may be at the floor.
MAX_MARGIN = 9.99
# The least share of the utility that counts as useful. With many rows, even a trace of utility is
# clearly above chance.
MIN_USEFUL = 0.05
FLOOR_BASELINES = ("chance", "context", "label_only")


class Interval(NamedTuple):
    """An estimate with the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def mean(cls, intervals: Iterable["Interval | Estimate | Share"]) -> "Interval":
        """Averages values and ends. Estimates reuse the same rows, so their mean is no surer."""
        ends = [(each.value, each.low, each.high) for each in intervals]
        return cls(*ends[0]) if len(ends) == 1 else cls(*map(fmean, zip(*ends, strict=True)))

    @classmethod
    def largest(cls, intervals: Iterable["Interval"]) -> "Interval":
        """Takes the largest value, the largest lower end and the largest upper end."""
        values, lows, highs = zip(*intervals, strict=True)
        return cls(max(values), max(lows), max(highs))

    @classmethod
    def smallest(cls, intervals: Iterable["Interval"]) -> "Interval":
        """Takes the smallest value, the smallest lower end and the smallest upper end."""
        values, lows, highs = zip(*intervals, strict=True)
        return cls(min(values), min(lows), min(highs))

    @property
    def sign(self) -> int:
        """This is 1 if the whole interval is above zero, −1 if it is below, and otherwise 0."""
        if self.low > 1e-9:
            return 1
        if self.high < -1e-9:
            return -1
        return 0


class _Uncertainty(NamedTuple):
    """The sources of a share's error, in a form that can be combined with another share's."""

    # This is 2 × buckets. The first row holds the influence values of the share, and the second
    # those of its divisor, the headroom, as a fraction of that divisor.
    influence: Floats
    # The number of sampled units, which limits the degrees of freedom.
    units: int
    # The half-width of the 95% interval that seed variance alone would give.
    seed_margin: float


@dataclass(frozen=True)
class Share:
    """A score with its interval, on the scale where the floor is 0 and the undefended score 1."""

    interval: Interval
    # This is None if a record has no pairing.
    uncertainty: _Uncertainty | None = None

    @property
    def value(self) -> float:
        return self.interval.value

    @property
    def low(self) -> float:
        return self.interval.low

    @property
    def high(self) -> float:
        return self.interval.high

    @classmethod
    def of(
        cls, seeds: Sequence[Score], validation: bool = False, random_fit: bool = False
    ) -> "Share":
        """Computes the share of one setting from its scores under one or more seeds.

        `random_fit` says that fitting the defense is random, so that seed variance is expected.
        """
        floor, headroom = _floor_and_headroom(seeds, validation)
        score = Interval.mean(_estimate(each, validation) for each in seeds)
        unpaired = Interval(*((end - floor) / headroom for end in score))
        pairings = _pairings(seeds, validation)
        if pairings is None:
            return cls(unpaired)
        uncertainty = _share_uncertainty(pairings, unpaired.value, headroom, random_fit)
        interval = _fieller_interval(unpaired.value, uncertainty)
        if isinstance(seeds[0], Leakage):
            undetected = min(UNDETECTED_UNITS / uncertainty.units / headroom, MAX_MARGIN)
            high = max(interval.high, min(interval.value, 0) + undetected)
            interval = interval._replace(high=high)
        return cls(interval, uncertainty)

    @classmethod
    def unscaled(cls, score: Estimate, pairing: Pairing | None, seed_margin: float = 0) -> "Share":
        """Wraps a score without rescaling it, so that it can be paired with another one."""
        if pairing is None:
            return cls(Interval(score.value, score.low, score.high))
        allowance = _training_allowance(len(pairing.by_fold))
        influence = np.outer([allowance, 0], _centred(tuple(pairing.sums)))
        uncertainty = _Uncertainty(influence, max(pairing.units, 1), seed_margin)
        return cls(_fieller_interval(score.value, uncertainty), uncertainty)

    @classmethod
    def mean(cls, shares: Sequence["Share"]) -> "Share":
        """Averages the shares of the tasks of one release."""
        if len(shares) == 1:
            return shares[0]
        parts = [share.uncertainty for share in shares if share.uncertainty]
        if len(parts) < len(shares):
            return cls(Interval.mean(shares))
        uncertainty = _Uncertainty(
            influence=_stack_buckets([part.influence for part in parts]).mean(axis=0),
            units=min(part.units for part in parts),
            seed_margin=fmean(part.seed_margin for part in parts),
        )
        value = fmean(share.value for share in shares)
        return cls(_fieller_interval(value, uncertainty), uncertainty)

    def minus(self, other: "Share") -> Interval:
        """Returns the difference of two shares, with a paired interval if both have a pairing.

        Otherwise their errors count as independent, which makes the interval wider.
        """
        value = self.value - other.value
        ours, theirs = self.uncertainty, other.uncertainty
        if ours is None or theirs is None:
            below = math.hypot(self.value - self.low, other.high - other.value)
            above = math.hypot(self.high - self.value, other.value - other.low)
            return Interval(value, value - below, value + above)
        first, second = self._terms[0], other._terms[1]
        if first.shape != second.shape:
            first, second = _stack_buckets([first, second])
        seed_margin = math.hypot(ours.seed_margin, theirs.seed_margin)
        uncertainty = _Uncertainty(first + second, min(ours.units, theirs.units), seed_margin)
        return _fieller_interval(value, uncertainty)

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        """What it adds to the influence of a difference, as the first share and as the second.

        The shares' own values are subtracted, and those of their divisors are averaged.
        """
        assert self.uncertainty is not None
        influence = self.uncertainty.influence
        return influence * [[1], [0.5]], influence * [[-1], [0.5]]


def mean_kept(
    seeds: Sequence[Record], tasks: Sequence[str], validation: bool = False
) -> Share | None:
    """Returns the utility kept by one setting, averaged over these tasks, if there are any."""
    random_fit = seeds[0].defense.depends_on_luck
    by_task = ([record.utility[task] for record in seeds] for task in tasks)
    shares = [Share.of(scores, validation, random_fit) for scores in by_task]
    return Share.mean(shares) if shares else None


def as_share(seeds: Sequence[Score], score: float | None = None, validation: bool = False) -> float:
    """Returns the share of the seeds' mean score, with no interval.

    If `score` is given, such as one attacker's, that is put on the seeds' scale instead.
    """
    floor, headroom = _floor_and_headroom(seeds, validation)
    if score is None:
        score = fmean(_estimate(each, validation).value for each in seeds)
    return (score - floor) / headroom


def pooled_shares(seeds: Sequence[Leakage]) -> dict[int, Share]:
    """Returns the leak share of each pool size above one row, by the baselines of the same pools.

    A pool size is left out unless the undefended data clearly leaks at it.
    """

    def pooled(scores: Iterable[Leakage | Measured], rows: int) -> Interval:
        return Interval.mean(each.pooled[rows] for each in scores)

    names = [name for name in ("undefended", *FLOOR_BASELINES) if name in seeds[0].baselines]
    baselines = [[leak.baselines[name] for leak in seeds] for name in names]
    sizes = set(seeds[0].pooled).intersection(*(each.pooled for each in chain(seeds, *baselines)))
    shares = {}
    for rows in sorted(sizes - {1}):
        undefended, *floors = (pooled(each, rows) for each in baselines)
        floor = Interval.largest(floors)
        if undefended.low > floor.high:
            headroom = undefended.value - floor.value
            ends = ((end - floor.value) / headroom for end in pooled(seeds, rows))
            shares[rows] = Share(Interval(*ends))
    return shares


def resample_shares(
    shares: Sequence[Share], rng: Rng, draws: int, rows: Rng | None = None
) -> Floats:
    """Simulates the values that the shares might have had together on other samples.

    The result is shares × draws. Calls whose `rows` generators have the same seed simulate the
    same samples.
    """
    errors = rng.normal(size=(len(shares), draws))
    paired = {index: share.uncertainty for index, share in enumerate(shares) if share.uncertainty}
    if paired:
        influence = _stack_buckets([each.influence[0] for each in paired.values()])
        seed_deviation = np.array([[each.seed_margin / Z_95] for each in paired.values()])
        bucket_weights = (rows or rng).normal(size=(influence.shape[1], draws))
        joint = influence @ bucket_weights + seed_deviation * errors[list(paired)]
        deviation = np.sqrt(np.sum(influence**2, axis=1, keepdims=True) + seed_deviation**2)
        errors[list(paired)] = joint / np.maximum(deviation, 1e-12)
    value, low, high = np.array([share.interval for share in shares]).T[:, :, None]
    return np.asarray(value + errors * (high - low) / (2 * Z_95))


def seed_margin_in_metric(
    own: Pairing | None, undefended: Pairing | None, above: float, room: float, random_fit: bool
) -> float:
    """Returns the 95% margin for a score's seed variance, in the units of the score's own metric.

    The score lies `above` the floor, and the undefended score lies `room` above it. Unlike a share,
    the result stays valid when there is no headroom. `random_fit` is as in `Share.of`.
    """
    if own is None or undefended is None:
        return 0
    _, fits, margin = _combine_pairings([own, undefended], np.array([[1.0, -1.0]]), random_fit)
    if random_fit and room > 0:
        margin = max(margin, _assumed_seed_margin(above / room, fits) * room)
    return margin


def with_encoder_variance(score: Measured, chance: Measured) -> Measured:
    """Widens the intervals of a score on a trained encoder, which another seed would train anew."""

    def ends(own: Measured | WholePerson, chance: float) -> dict[str, float]:
        fits, margin = 1, 0.0
        if pairing := own.pairing.get("test"):
            _, fits, margin = _combine_pairings([pairing], np.ones((1, 1)), random_fit=False)
        if fits < MIN_FITS_FOR_SEED_VARIANCE:
            deviation = ASSUMED_ENCODER_DEVIATION * max(own.value - chance, 0)
            margin = max(margin, Z_95 * deviation / math.sqrt(fits))
        return {
            "low": max(own.value - math.hypot(own.value - own.low, margin), 0),
            "high": min(own.value + math.hypot(own.high - own.value, margin), 1),
        }

    widened = score.model_copy(update=ends(score, chance.value))
    if whole := score.whole_person:
        whole = whole.model_copy(update=ends(whole, whole.chance))
    return widened.model_copy(update={"whole_person": whole})


def _estimate(score: Score | Measured, validation: bool) -> Estimate:
    """Returns the estimate on validation rows if it is asked for and exists, else on test rows."""
    if validation and score.validation:
        return score.validation
    return score


def _floor_baseline(score: Score, validation: bool) -> Measured | None:
    """Returns the best of the baselines that see no release, if the record holds any."""
    baselines = [score.baselines[name] for name in FLOOR_BASELINES if name in score.baselines]
    return max(baselines, key=lambda each: _estimate(each, validation).value, default=None)


def _floor_and_headroom(seeds: Sequence[Score], validation: bool) -> tuple[float, float]:
    floors = []
    for score in seeds:
        if validation and (baseline := _floor_baseline(score, validation)):
            floors.append(_estimate(baseline, validation).value)
        else:
            floors.append(score.floor)
    floor = fmean(floors)
    undefended = fmean([_estimate(score.undefended, validation).value for score in seeds])
    return floor, max(undefended - floor, 1e-9)


def _pairings(seeds: Sequence[Score], validation: bool) -> list[Pairing] | None:
    """Lists the pairings of the defended, undefended and floor scores, for each seed in turn.

    Returns None if any of them is missing.
    """
    part = "validation" if validation else "test"
    pairings = []
    for score in seeds:
        for each in (score, score.undefended, _floor_baseline(score, validation)):
            if each is None or part not in each.pairing:
                return None
            pairings.append(each.pairing[part])
    return pairings


def _share_uncertainty(
    pairings: Sequence[Pairing], share: float, headroom: float, random_fit: bool
) -> _Uncertainty:
    # The rows are the derivatives of the share, and of the logarithm of the headroom, with respect
    # to the defended, undefended and floor scores.
    weights = np.array([[1, -share, share - 1], [0, 1, -1]]) / headroom
    by_seed, fits, seed_margin = _combine_pairings(pairings, weights, random_fit)
    if random_fit:
        seed_margin = max(seed_margin, _assumed_seed_margin(share, fits))
    influence = by_seed.sum(axis=0) * (_training_allowance(fits) / len(by_seed))
    units = max(min(pairing.units for pairing in pairings), 1)
    return _Uncertainty(influence, units, seed_margin)


def _combine_pairings(
    pairings: Sequence[Pairing], weights: Floats, random_fit: bool
) -> tuple[Floats, int, float]:
    """Computes the errors of weighted sums of scores.

    Each row of `weights` is one sum, and `pairings` has one entry per column for each seed in turn.
    Returns the influence values as seeds × sums × buckets, the number of fits, and the margin for
    the seed variance that those fits show in the first sum.
    """
    scores = weights.shape[1]
    centred = _stack_buckets([_centred(tuple(pairing.sums)) for pairing in pairings])
    by_seed = weights @ centred.reshape(-1, scores, centred.shape[1])
    folds = min(len(pairing.by_fold) for pairing in pairings)
    fits = max(folds, 1) * len(by_seed)
    if not folds or fits == 1:
        return by_seed, fits, 0.0
    values = np.array([pairing.by_fold[:folds] for pairing in pairings]).reshape(-1, scores, folds)
    sampling_variance = folds * np.vdot(by_seed[:, 0], by_seed[:, 0]) / len(by_seed)
    explained = EXPLAINED_VARIANCE_RANDOM if random_fit else EXPLAINED_VARIANCE_STEADY
    seed_variance = max(np.var(weights[0] @ values, ddof=1) - explained * sampling_variance, 0)
    return by_seed, fits, _t_quantile(fits) * math.sqrt(seed_variance / fits)


@lru_cache(maxsize=64)
def _centred(sums: tuple[int, ...]) -> Floats:
    """Returns a pairing's influence values. Those of a baseline recur in every record."""
    centred: Floats = np.array(sums, float) - sum(sums) / len(sums)
    return centred * Pairing.STEP


def _assumed_seed_margin(share: float, fits: int) -> float:
    """Returns the smallest seed margin that a random defense is given when it has few fits."""
    if fits >= MIN_FITS_FOR_SEED_VARIANCE:
        return 0.0
    share = min(max(share, MIN_SHARE), 1 - MIN_SHARE)
    return Z_95 * ASSUMED_SEED_DEVIATION * math.sqrt(share * (1 - share) / fits)


def _training_allowance(fits: int) -> float:
    """Returns the factor on influence values that allows for the training rows' variance."""
    return math.sqrt(SEVERAL_FITS_VARIANCE_FACTOR if fits > 1 else ONE_FIT_VARIANCE_FACTOR)


def _stack_buckets(arrays: Sequence[Floats]) -> Floats:
    """Stacks arrays of sums by bucket, merging buckets until each has as few as the coarsest."""
    buckets = min(array.shape[-1] for array in arrays)
    merged = []
    for array in arrays:
        if array.shape[-1] > buckets:
            array = array.reshape(*array.shape[:-1], -1, buckets).sum(axis=-2)
        merged.append(array)
    return np.array(merged)


@cache
def _t_quantile(observations: int) -> float:
    """Returns the half-width of a 95% interval by Student's t, in standard errors."""
    # SciPy is imported here so that a leaderboard without paired intervals starts without it.
    from scipy.special import stdtrit

    return float(stdtrit(max(observations - 1, 1), 0.975))


def _fieller_interval(value: float, uncertainty: _Uncertainty) -> Interval:
    """Returns Fieller's interval for a ratio, which widens as the divisor grows uncertain."""
    influence = uncertainty.influence
    buckets = influence.shape[1]
    scale = _t_quantile(min(buckets, uncertainty.units)) ** 2 * buckets / (buckets - 1)
    (variance, covariance), (_, divisor_variance) = (scale * influence @ influence.T).tolist()
    if divisor_variance >= 1:
        # The divisor's own interval includes zero.
        return Interval(value, value - MAX_MARGIN, value + MAX_MARGIN)
    variance += uncertainty.seed_margin**2
    root = math.sqrt(covariance**2 + (1 - divisor_variance) * variance)
    below = min((root + covariance) / (1 - divisor_variance), MAX_MARGIN)
    above = min((root - covariance) / (1 - divisor_variance), MAX_MARGIN)
    return Interval(value, value - below, value + above)
