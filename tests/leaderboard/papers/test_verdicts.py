"""The rule that gives a verdict, and the intervals of figures computed from several scores."""

import numpy as np
import pytest

from veilbench.core.record import Estimate, Pairing
from veilbench.core.shares import Interval, Share, seed_margin_in_metric
from veilbench.leaderboard.papers.experiments import judge
from veilbench.leaderboard.papers.yang import ScoreSampler, best_within, span_of_draws


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (25, 30, "holds"),
        (5, 20, "holds"),
        (5, 19, "holds in direction"),
        (-5, 19, "does not hold"),
        (-30, -25, "does not hold"),
        (-5, 25, "cannot be tested here"),
    ],
)
def test_against_a_published_change_of_20(low, high, verdict, sign):
    ends = sorted((sign * low, sign * high))
    assert judge(Interval(sum(ends) / 2, *ends), "", sign * 20).verdict == verdict


@pytest.mark.parametrize(
    ("low", "high", "published", "null", "verdict"),
    [
        (1, 2, None, 0, "holds"),
        (-1, 2, None, 0, "cannot be tested here"),
        (-2, -1, None, 0, "does not hold"),
        (0.6, 0.7, 0.7, None, "holds"),
        (0.6, 0.69, 0.7, None, "does not hold"),
    ],
)
def test_with_only_a_direction_or_only_a_level(low, high, published, null, verdict):
    assert judge(Interval((low + high) / 2, low, high), "", published, null).verdict == verdict


def drawn(sampler, *spans):
    return sampler.draw([Share(Interval(*each)) for each in spans]).mean(axis=0)


def test_draws_give_back_their_interval():
    assert span_of_draws(drawn(ScoreSampler(), (1, 0.9, 1.4))) == pytest.approx(
        (1, 0.9, 1.4), abs=0.002
    )


def test_a_difference_adds_variances_and_a_mean_of_alike_scores_is_no_surer():
    sampler = ScoreSampler()
    difference = drawn(sampler, (10, 7, 13)) - drawn(sampler, (0, -4, 4))
    assert span_of_draws(difference) == pytest.approx((10, 5, 15), abs=0.2)
    assert span_of_draws(drawn(sampler, (0, -1, 1), (2, 1, 3))) == pytest.approx(
        (1, 0, 2), abs=0.01
    )


@pytest.mark.parametrize(("alike", "luck", "reach"), [(1, 0, 0), (-1, 0, 2), (1, 1, 2**0.5)])
def test_paired_scores_cancel_the_noise_of_their_rows_but_not_the_luck_of_training(
    alike, luck, reach
):
    def score(sign, luck):
        pairing = Pairing(sums=[sign * 1000, -sign * 1000] * 32, by_fold=[0.5], units=1000)
        return Share.unscaled(Estimate(value=0.5, low=0.4, high=0.6), pairing, luck)

    one = score(1, 0).high - 0.5
    assert one == pytest.approx(1.998 * (1.15 * 64 / 63) ** 0.5 * 0.008, rel=1e-3)
    a, b, sampler = score(1, luck * one), score(alike, luck * one), ScoreSampler()
    difference = span_of_draws(sampler.draw([a])[0] - sampler.draw([b])[0])
    assert difference.high == pytest.approx(reach * one, rel=0.06, abs=1e-9)
    assert a.minus(b).high == pytest.approx(reach * one, abs=1e-9)


def test_a_curve_is_read_at_its_best_between_its_points_and_is_level_past_them():
    limits, costs, gains = (np.array(e)[:, None] for e in ([-1, 1, 3, 9], [2, 0, 4], [30.0, 10, 5]))
    assert best_within(limits, costs, gains).ravel().tolist() == [10, 20, 30, 30]


@pytest.mark.parametrize("room", [0.2, 0.001, -0.04])
def test_the_luck_of_a_score_is_the_spread_of_its_folds_however_little_there_is_to_defend(room):
    def pairing(*by_fold):
        return Pairing(sums=[0] * 64, by_fold=by_fold, units=1000)

    own, undefended = pairing(0.48, 0.49, 0.5, 0.51, 0.52), pairing(*[0.5] * 5)
    found = seed_margin_in_metric(own, undefended, -0.05, room, random_fit=True)
    assert found == pytest.approx(2.776 * (0.00025 / 5) ** 0.5, rel=1e-3)
