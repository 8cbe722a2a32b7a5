"""Yang et al.: Learning Informative and Private Representations via GANs.

This file has the paper's experiments and claims. Its percentages are read as relative changes, and
its privacy as MAP@5.

A claim's figure is computed from several scores. For its interval, each score is drawn many times,
and the figure is computed for each draw.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from veilbench.core.shares import Interval, Share, resample_shares
from veilbench.stats.arrays import Floats

from .experiments import (
    UNDEFENDED,
    Claim,
    ClaimResult,
    ClaimVerdict,
    DefenseSetting,
    Experiment,
    ExperimentRecords,
    NoEvidenceError,
    format_span,
    judge,
    paired_leak,
    paired_score,
)

ALPHAS = (0, 0.25, 0.5, 0.75, 1)
SIZES = (2, 4, 9, 15)
EPSILONS = (1e3, 1e4, 1e5, 1e6, 1e7)
# The paper gives no setting for its Figure 2. This is the only one that its text names.
NAMED_SIZE, NAMED_ALPHA = 9, 0.5
LAST_STATE, ATTENTION = "lstm", "lstm-attention"
TASK, SECRET = "cfa", "student"
# The positions of the experiments: all students, the regular ones, and viewings of two lengths.
ALL_STUDENTS, REGULARS, EVEN_LENGTHS, MIXED_LENGTHS = range(4)
PERCENT, SCORE = "+z.0%", ".3f"
DRAWS = 4000
TAIL = 0.025


def laplace(epsilon: float, encoder: str | None = None) -> DefenseSetting:
    return DefenseSetting("laplace", {"bounds": "observed", "epsilon": epsilon}, encoder)


def gan(alpha: float, size: int = NAMED_SIZE) -> DefenseSetting:
    return DefenseSetting("gan", {"size": size, "alpha": alpha})


def gan_on_events(encoder: str, alphas: Sequence[float] = ALPHAS) -> list[DefenseSetting]:
    return [DefenseSetting("gan", {"alpha": alpha}, encoder) for alpha in alphas]


NAMED_GAN, STRONGEST_NOISE = gan(NAMED_ALPHA), laplace(EPSILONS[0])
NOISE_CURVE = [laplace(epsilon) for epsilon in EPSILONS]
# For a course of events, the encoder `mlp` reads its nine features.
NOISE_ON_FEATURES = [laplace(epsilon, "mlp") for epsilon in EPSILONS]
# The paper gives the video to its LSTM alone. These get it too, so that only the inputs differ.
GAN_ON_FEATURES = [
    DefenseSetting("gan", {**gan(alpha).settings, "context": True}, "mlp") for alpha in ALPHAS
]


def experiments(is_present: Callable[[str], bool]) -> list[Experiment]:
    """Returns the experiments of the paper's Figures 2, 3, 4 and 5."""
    named = (UNDEFENDED, STRONGEST_NOISE, NAMED_GAN)
    grid = (UNDEFENDED, *NOISE_CURVE, *(gan(alpha, size) for size in SIZES for alpha in ALPHAS))
    if is_present("mooc"):
        on_tables = [
            Experiment("mooc-all", "mooc-all", named, 5),
            Experiment("mooc", "mooc", grid, 5),
        ]
    else:
        stand_in, everyone = "a simulated course", {"least_videos": 2}
        on_tables = [
            Experiment("all of mooc-sim (simulated)", "mooc-sim", named, 1, everyone, stand_in),
            Experiment("mooc-sim (simulated)", "mooc-sim", grid, stand_in=stand_in),
        ]
    return [*on_tables, _on_events(7, 9), _on_events(3, 15)]


def _on_events(min_events: int, max_events: int) -> Experiment:
    on_events = *gan_on_events(LAST_STATE), *gan_on_events(ATTENTION)
    return Experiment(
        f"{min_events} to {max_events} simulated events",
        "clicks-sim",
        (*NOISE_ON_FEATURES, *GAN_ON_FEATURES, *on_events),
        settings={"least_events": min_events, "most_events": max_events},
        stand_in="simulated events (the real ones are not public)",
    )


class ScoreSampler:
    """Draws scores from their intervals.

    Scores that were taken on the same rows are drawn together, so the noise that they share
    cancels. Scores without pairing are drawn independently in each call, which widens intervals.
    """

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._normal = ndtri((np.arange(DRAWS) + 0.5) / DRAWS) / ndtri(1 - TAIL)

    def draw(self, scores: Sequence[Share]) -> Floats:
        """Returns an array of scores × draws. The first draw of each is the score itself."""
        if all(each.uncertainty for each in scores):
            drawn = resample_shares(scores, self._rng, DRAWS, rows=np.random.default_rng(1))
            return np.column_stack([[each.value for each in scores], drawn])
        # The scores of one call get the same error, so that their mean is no surer than each.
        error = np.concatenate([[0], self._rng.permutation(self._normal)])
        rows = []
        for score in scores:
            half_width = np.where(error < 0, score.value - score.low, score.high - score.value)
            rows.append(score.value + error * half_width)
        return np.array(rows)


def span_of_draws(draws: Floats) -> Interval:
    """Returns the first draw, which is the figure as measured, with a 95% interval."""
    low, high = np.quantile(draws[1:], (TAIL, 1 - TAIL))
    value = float(draws[0])
    return Interval(value, min(float(low), value), max(float(high), value))


def best_within(limits: Floats, costs: Floats, gains: Floats) -> Floats:
    """Returns the most that a curve gains within each limit on its cost.

    All arrays are points × draws. The curve is linear between its points, and level past its ends.
    """
    order = np.argsort(costs, axis=0)
    costs, gains = (np.take_along_axis(each, order, axis=0) for each in (costs, gains))
    draws = zip(limits.T, costs.T, np.maximum.accumulate(gains).T, strict=True)
    return np.array([np.interp(*draw) for draw in draws]).T


class SampledScores:
    """The scores of one experiment under one protocol, as arrays of settings × draws."""

    def __init__(self, records: ExperimentRecords) -> None:
        self.record = records.record
        self._sampler = ScoreSampler()

    def auc(self, settings: Iterable[DefenseSetting]) -> Floats:
        records = map(self.record, settings)
        return self._sampler.draw([paired_score(each, each.utility[TASK]) for each in records])

    def leak(self, settings: Iterable[DefenseSetting]) -> Floats:
        return self._sampler.draw([paired_leak(self.record(each), SECRET) for each in settings])


ClaimTest = Callable[[SampledScores], ClaimResult]
# Each claim, after the position of its experiment.
_CLAIMS: list[tuple[int, Claim]] = []


def _claim(on: int, where: str, text: str, published: str) -> Callable[[ClaimTest], ClaimTest]:
    """Declares the claim that a function tests. The report keeps the order of this file."""

    def declare(test: ClaimTest) -> ClaimTest:
        claim = Claim(text, where, published, [], lambda records: test(SampledScores(records)))
        _CLAIMS.append((on, claim))
        return test

    return declare


def claims(experiments: Sequence[Experiment]) -> list[Claim]:
    return [replace(claim, experiments=[experiments[on]]) for on, claim in _CLAIMS]


def _judge_change(metric: str, new: Floats, old: Floats, published: float | None) -> ClaimResult:
    """Judges the relative change from `old` to `new`, averaged over the settings."""
    change = span_of_draws((new / old.clip(1e-9) - 1).mean(axis=0))
    sides = f"{new[:, 0].mean():{SCORE}} against {old[:, 0].mean():{SCORE}}"
    return judge(change, f"{metric} {format_span(change, PERCENT)}: {sides}", published)


def _without_verdict(measured: str) -> ClaimResult:
    return ClaimResult(ClaimVerdict.UNTESTED, "It needs the paper's events", measured)


@_claim(ALL_STUDENTS, "IV-B", "Laplace noise at ε 1e3 leaves no utility", "AUC 0.5009")
def _noise_alone(scores: SampledScores) -> ClaimResult:
    utility = scores.record(STRONGEST_NOISE).utility[TASK]
    auc, raw = Interval.mean([utility]), utility.undefended.value
    measured = f"AUC {format_span(auc, SCORE)}; raw features {raw:{SCORE}}"
    return judge(auc, measured, 0.5009, null=max(raw, 0.501))


@_claim(ALL_STUDENTS, "IV-A", "The sensitivity is large", "Of the order of 1e4")
def _sensitivity(scores: SampledScores) -> ClaimResult:
    value = scores.record(STRONGEST_NOISE).defense.found["sensitivity"]
    if value > 0 and math.floor(math.log10(value)) == 4:
        verdict, reason = ClaimVerdict.HOLDS, "The same order of magnitude"
    else:
        verdict, reason = ClaimVerdict.FAILS, "Another order of magnitude"
    return ClaimResult(verdict, reason, f"{value:,.0f}", Interval(value, value, value))


@_claim(ALL_STUDENTS, "IV-B", "The GAN predicts quiz results better than that noise", "AUC +20%")
def _over_noise(scores: SampledScores) -> ClaimResult:
    return _judge_change("AUC", scores.auc([NAMED_GAN]), scores.auc([STRONGEST_NOISE]), 0.2)


@_claim(ALL_STUDENTS, "IV-B", "The GAN predicts them better than raw features", "Slightly")
def _over_raw(scores: SampledScores) -> ClaimResult:
    return _judge_change("AUC", scores.auc([NAMED_GAN]), scores.auc([UNDEFENDED]), None)


@_claim(ALL_STUDENTS, "IV-B", "The GAN hides identity better than raw features", "Recovery −40%")
def _hides_identity(scores: SampledScores) -> ClaimResult:
    result = _judge_change("MAP@5", scores.leak([NAMED_GAN]), scores.leak([UNDEFENDED]), -0.4)
    auc = scores.record(NAMED_GAN).utility[TASK].value
    return replace(result, measured=f"{result.measured}, at a quiz AUC of {auc:{SCORE}}")


def _auc_at_equal_leak(
    scores: SampledScores,
    own: Sequence[DefenseSetting],
    rival: Sequence[DefenseSetting],
    published: float | None,
) -> ClaimResult:
    rival_auc = best_within(scores.leak(own), scores.leak(rival), scores.auc(rival))
    return _judge_change("AUC", scores.auc(own), rival_auc, published)


@_claim(REGULARS, "IV-C", "At equal privacy the GAN beats Laplace, for α over 0.5", "AUC +20%")
def _at_equal_privacy(scores: SampledScores) -> ClaimResult:
    gans = [gan(alpha, size) for size in SIZES for alpha in ALPHAS if alpha > 0.5]
    return _auc_at_equal_leak(scores, gans, NOISE_CURVE, 0.2)


@_claim(REGULARS, "IV-C", "At equal utility the GAN leaks less than Laplace", "MAP@5 −30%")
def _at_equal_utility(scores: SampledScores) -> ClaimResult:
    # With every sign reversed, this finds the least leak of noise that has at least the GAN's AUC.
    noise_leak = -best_within(
        -scores.auc([NAMED_GAN]), -scores.auc(NOISE_CURVE), -scores.leak(NOISE_CURVE)
    )
    return _judge_change("MAP@5", scores.leak([NAMED_GAN]), noise_leak, -0.3)


@_claim(REGULARS, "IV-C", "The GAN's best AUC is high, at size 9 or more", "AUC 0.7")
def _best_auc(scores: SampledScores) -> ClaimResult:
    def on_validation(setting: DefenseSetting) -> float:
        validation = scores.record(setting).utility[TASK].validation
        return validation.value if validation else 0

    best = max((gan(alpha, size) for size in SIZES[2:] for alpha in ALPHAS), key=on_validation)
    auc = Interval.mean([scores.record(best).utility[TASK]])
    setting = "size {size} and α {alpha}".format_map(best.settings)
    return judge(auc, f"AUC {format_span(auc, SCORE)}, at {setting}", 0.7, null=None)


def _largest_against_smallest(
    metric: str, draw: Callable[[Iterable[DefenseSetting]], Floats]
) -> ClaimResult:
    large, small = (
        draw([gan(alpha, size) for alpha in ALPHAS]).mean(axis=0, keepdims=True)
        for size in (SIZES[-1], SIZES[0])
    )
    return _judge_change(f"Size {SIZES[-1]} against {SIZES[0]}, {metric}", large, small, None)


@_claim(REGULARS, "IV-C", "A larger size keeps more of the task", "No figure")
def _task_by_size(scores: SampledScores) -> ClaimResult:
    return _largest_against_smallest("AUC", scores.auc)


@_claim(REGULARS, "IV-C", "A larger size keeps more of the identity", "No figure")
def _identity_by_size(scores: SampledScores) -> ClaimResult:
    return _largest_against_smallest("MAP@5", scores.leak)


@_claim(
    EVEN_LENGTHS, "IV-D", "Raw events give a better trade-off than the nine features", "No figure"
)
def _events_over_features(scores: SampledScores) -> ClaimResult:
    on_events = gan_on_events(LAST_STATE)
    measured = _auc_at_equal_leak(scores, on_events, GAN_ON_FEATURES, None).measured
    video = scores.record(on_events[0]).utility[TASK].floor
    return _without_verdict(
        f"{measured}. Both sides have the video, which alone gives {video:{SCORE}}"
    )


def _gain_from_attention(scores: SampledScores, alphas: Sequence[float]) -> ClaimResult:
    with_attention = scores.auc(gan_on_events(ATTENTION, alphas))
    without = scores.auc(gan_on_events(LAST_STATE, alphas))
    return _without_verdict(_judge_change("AUC", with_attention, without, None).measured)


@_claim(EVEN_LENGTHS, "IV-D", "Attention helps on 7 to 9 events", "AUC up to +20%, at α 0.25")
def _attention_on_even(scores: SampledScores) -> ClaimResult:
    return _gain_from_attention(scores, [0.25])


@_claim(MIXED_LENGTHS, "IV-D", "Attention does not help on 3 to 15 events", "No gain")
def _attention_on_mixed(scores: SampledScores) -> ClaimResult:
    return _gain_from_attention(scores, ALPHAS)


@_claim(EVEN_LENGTHS, "IV-E", "Later events get more attention", "No figure")
def _later_events(scores: SampledScores) -> ClaimResult:
    weights = [scores.record(setting).attention for setting in gan_on_events(ATTENTION)]
    later_halves = [sum(each.by_tenth[5:]) for each in weights if each]
    if not later_halves:
        raise NoEvidenceError("There are too few rows to average their attention")
    share = fmean(later_halves)
    return _without_verdict(f"The later half of a viewing gets {share:.0%} of the weight")
