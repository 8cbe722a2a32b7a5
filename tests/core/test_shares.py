import numpy as np
import pytest
from made_records import made, paired
from simulations.coverage import coverage, trial

from veilbench.core.record import Pairing
from veilbench.core.shares import Share, resampled

# Two patterns of 64 sums, each of length 1, with nothing in common.
WAVE, OTHER = np.tile([1, -1], 32) / 8, np.tile([1, 1, -1, -1], 16) / 8
# Student's t for 64 buckets, with the allowance for one fit's training rows.
REACH = 1.998 * (1.15 * 64 / 63) ** 0.5


def kept(value, own, undefended=0 * WAVE, by_fold=None, by_luck=False):
    """Utility has 0.2 of room, and `own` and `undefended` pull it in shares of that."""
    task = paired(made("a", value, 0).utility["cfa"], 0.2 * own, 0.2 * undefended, by_fold)
    return Share.of([task], by_luck=by_luck)


def test_without_pairing_a_share_keeps_its_old_interval():
    share = Share.of([made("a", 0.6, 0, margin=0.1).utility["cfa"]])
    assert (share.span, share.noise) == (pytest.approx((0.6, 0.5, 0.7)), None)


def test_a_share_of_an_exact_score_has_its_own_spread():
    expected = 0.6, 0.6 - 0.05 * REACH, 0.6 + 0.05 * REACH
    assert kept(0.6, 0.05 * WAVE).span == pytest.approx(expected, abs=1e-3)


def test_noise_in_common_with_the_undefended_score_cancels_and_other_noise_adds():
    assert kept(1, 0.1 * WAVE, 0.1 * WAVE).span == pytest.approx((1, 1, 1), abs=1e-3)
    apart = kept(1, 0.02 * WAVE, 0.02 * OTHER)
    assert (apart.high - apart.low) / 2 == pytest.approx(0.02 * 2**0.5 * REACH, rel=0.01)


def test_a_share_of_a_score_that_may_be_at_the_floor_has_no_bound():
    share = kept(0.1, 0.01 * WAVE, 0.6 * OTHER)
    assert (share.low < -5, share.high > 5) == (True, True)


def test_a_difference_is_clear_where_the_intervals_overlap_but_the_noise_is_common():
    a, alike, unlike = kept(0.9, 0.1 * WAVE), kept(0.88, 0.1 * WAVE), kept(0.88, 0.1 * OTHER)
    assert (a.minus(alike).sign, alike.minus(a).sign, a.minus(unlike).sign) == (1, -1, 0)


def test_results_with_unlike_counts_of_buckets_still_pair():
    wave = np.random.default_rng(0).normal(0, 0.01, 64)
    coarse = wave.reshape(4, 16).sum(axis=0)
    found = kept(0.9, wave).minus(kept(0.8, coarse, 0 * coarse))
    assert found == pytest.approx((0.1, 0.1, 0.1), abs=1e-3)


def test_folds_that_differ_by_more_than_their_rows_explain_widen_the_interval():
    steady, erratic = (
        kept(0.5, 0.001 * WAVE, by_fold=0.6 + step * np.arange(-2, 3)) for step in (0, 0.02)
    )
    assert steady.high - 0.5 < 0.005
    # The five shares have a standard deviation of 0.158, and Student's t for five is 2.776.
    assert erratic.high - 0.5 == pytest.approx(2.776 * 0.158 / 5**0.5, rel=0.01)


def test_one_random_fit_is_not_taken_for_exact():
    a, b = (kept(value, 0.001 * WAVE, by_luck=True) for value in (0.6, 0.5))
    assert a.minus(b).sign == 0


def test_a_leak_that_never_showed_still_has_an_upper_bound_above_zero():
    leak = paired(made("a", 1, 0).leakage["student"], 0 * WAVE, 0 * WAVE, units=50)
    assert Share.of([leak]).high == pytest.approx(1.5 / 50 / 0.4)


def test_resampled_shares_move_together_as_their_buckets_do():
    shares = [kept(0.5, 0.05 * each) for each in (WAVE, WAVE, OTHER)]
    drawn = resampled(shares, np.random.default_rng(0), 4000)
    assert np.corrcoef(drawn)[0] == pytest.approx([1, 1, 0], abs=0.05)
    assert np.quantile(drawn[0], [0.025, 0.975]) == pytest.approx(shares[0].span[1:], abs=0.01)


def test_a_damaged_pairing_is_refused():
    with pytest.raises(ValueError, match="power of two"):
        Pairing(sums=[1, 2, 3], by_fold=[], units=9)


@pytest.mark.parametrize(
    ("kind", "folds", "trials"), [("attribute", 1, 150), ("attribute", 5, 80), ("identity", 1, 80)]
)
def test_intervals_cover_the_truth_and_are_not_far_too_wide(kind, folds, trials):
    """Few trials, so loose limits. benchmarks/interval_coverage.py has the figures."""
    found = [trial(kind, folds, number) for number in range(trials)]
    by_figure = np.array([coverage([each[name] for each in found]) for name in found[0]])
    covered, width = by_figure.T
    assert (covered.min() >= 0.85, covered.mean() >= 0.93) == (True, True)
    assert (width.max() <= 1.9, width.mean() <= 1.5) == (True, True)
