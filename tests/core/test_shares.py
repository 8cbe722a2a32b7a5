import numpy as np
import pytest
from made_records import made, paired
from scipy.stats import binom
from simulations.coverage import coverage, min_coverage, trial

from veilbench.core.record import Measured, Pairing
from veilbench.core.shares import Share, resample_shares, with_encoder_variance

# Two orthogonal unit vectors of influence values, over 64 buckets.
PATTERN = np.tile([1, -1], 32) / 8
ORTHOGONAL = np.tile([1, 1, -1, -1], 16) / 8
# Student's t for 64 buckets, with the allowance for one fit's training rows.
MARGIN = 1.998 * (1.15 * 64 / 63) ** 0.5

# Each simulated experiment gives 13 figures: scores, shares and differences.
EXPERIMENTS = [("attribute", 1), ("attribute", 5), ("identity", 1), ("task", 1)]
FIGURES = 13
TRIALS = 600
# If every interval truly covers 95%, the chance that any figure falls below this is under 1%.
MIN_COVERAGE = min_coverage(TRIALS, false_alarm_rate=0.01 / (FIGURES * len(EXPERIMENTS)))


def kept(value, own, undefended=0 * PATTERN, by_fold=None, random_fit=False):
    """Returns a utility share. The influence values are in units of its headroom, which is 0.2."""
    task = paired(made("a", value, 0).utility["cfa"], 0.2 * own, 0.2 * undefended, by_fold)
    return Share.of([task], False, random_fit)


def test_without_pairing_a_share_rescales_the_scores_own_interval():
    share = Share.of([made("a", 0.6, 0, margin=0.1).utility["cfa"]])
    assert (share.interval, share.uncertainty) == (pytest.approx((0.6, 0.5, 0.7)), None)


def test_a_share_of_an_exact_score_has_its_own_spread():
    expected = 0.6, 0.6 - 0.05 * MARGIN, 0.6 + 0.05 * MARGIN
    assert kept(0.6, 0.05 * PATTERN).interval == pytest.approx(expected, abs=1e-3)


def test_noise_in_common_with_the_undefended_score_cancels_and_other_noise_adds():
    assert kept(1, 0.1 * PATTERN, 0.1 * PATTERN).interval == pytest.approx((1, 1, 1), abs=1e-3)
    apart = kept(1, 0.02 * PATTERN, 0.02 * ORTHOGONAL)
    assert (apart.high - apart.low) / 2 == pytest.approx(0.02 * 2**0.5 * MARGIN, rel=0.01)


def test_a_share_of_a_score_that_may_be_at_the_floor_has_no_bound():
    share = kept(0.1, 0.01 * PATTERN, 0.6 * ORTHOGONAL)
    assert share.low < -5
    assert share.high > 5


def test_a_difference_is_clear_where_the_intervals_overlap_but_the_noise_is_common():
    a, alike, unlike = (
        kept(0.9, 0.1 * PATTERN),
        kept(0.88, 0.1 * PATTERN),
        kept(0.88, 0.1 * ORTHOGONAL),
    )
    assert (a.minus(alike).sign, alike.minus(a).sign, a.minus(unlike).sign) == (1, -1, 0)


def test_results_with_unlike_counts_of_buckets_still_pair():
    fine = np.random.default_rng(0).normal(0, 0.01, 64)
    coarse = fine.reshape(4, 16).sum(axis=0)
    found = kept(0.9, fine).minus(kept(0.8, coarse, 0 * coarse))
    assert found == pytest.approx((0.1, 0.1, 0.1), abs=1e-3)


def test_folds_that_differ_by_more_than_their_rows_explain_widen_the_interval():
    steady, erratic = (
        kept(0.5, 0.001 * PATTERN, by_fold=0.6 + step * np.arange(-2, 3)) for step in (0, 0.02)
    )
    assert steady.high - 0.5 < 0.005
    # The five shares have a standard deviation of 0.158, and Student's t for five is 2.776.
    assert erratic.high - 0.5 == pytest.approx(2.776 * 0.158 / 5**0.5, rel=0.01)


def test_one_random_fit_is_not_taken_for_exact():
    a, b = (kept(value, 0.001 * PATTERN, random_fit=True) for value in (0.6, 0.5))
    assert a.minus(b).sign == 0


def test_a_leak_that_never_showed_still_has_an_upper_bound_above_zero():
    leak = paired(made("a", 1, 0).leakage["student"], 0 * PATTERN, 0 * PATTERN, units=50)
    assert Share.of([leak]).high == pytest.approx(1.5 / 50 / 0.4)


def test_resampled_shares_move_together_as_their_buckets_do():
    shares = [kept(0.5, 0.05 * each) for each in (PATTERN, PATTERN, ORTHOGONAL)]
    drawn = resample_shares(shares, np.random.default_rng(0), 4000)
    assert np.corrcoef(drawn)[0] == pytest.approx([1, 1, 0], abs=0.05)
    assert np.quantile(drawn[0], [0.025, 0.975]) == pytest.approx(shares[0].interval[1:], abs=0.01)


def test_a_damaged_pairing_is_refused():
    with pytest.raises(ValueError, match="sums"):
        Pairing(sums=[1, 2, 3], by_fold=[], units=9)


@pytest.mark.parametrize(("true_coverage", "chance_of_passing"), [(0.88, 0.01), (0.85, 1e-5)])
def test_the_coverage_test_has_enough_trials_to_fail_a_bad_interval(
    true_coverage, chance_of_passing
):
    needed = round(MIN_COVERAGE * TRIALS)
    assert binom.sf(needed - 1, TRIALS, true_coverage) < chance_of_passing


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "folds"), EXPERIMENTS)
def test_intervals_cover_the_truth_and_are_not_far_too_wide(kind, folds):
    """benchmarks/interval_coverage.py prints these figures."""
    trials = [trial(kind, folds, number) for number in range(TRIALS)]
    figures = {name: coverage([each[name] for each in trials]) for name in trials[0]}
    assert len(figures) == FIGURES
    assert {name: each for name, each in figures.items() if each.covered < MIN_COVERAGE} == {}
    assert np.mean([each.covered for each in figures.values()]) >= 0.93
    assert {name: each for name, each in figures.items() if each.width > 1.6} == {}


def on_a_trained_encoder(*by_fold):
    """Returns the interval of an AUC whose test rows give it almost no error."""
    value = float(np.mean(by_fold))
    pairing = Pairing(sums=[0, 0], by_fold=list(by_fold), units=10**6)
    score = Measured(value=value, low=value - 0.005, high=value + 0.005, pairing={"test": pairing})
    return with_encoder_variance(score, Measured(value=0.5, low=0.5, high=0.5))


def test_the_interval_of_one_trained_encoder_covers_the_next():
    assert on_a_trained_encoder(0.94).low < 0.89
    assert on_a_trained_encoder(0.89).high > 0.93


def test_several_trained_encoders_widen_the_interval_by_their_own_spread():
    alike, unlike = on_a_trained_encoder(*[0.9] * 5), on_a_trained_encoder(0.8, 0.85, 0.9, 0.95, 1)
    assert alike.high == pytest.approx(0.905)
    assert unlike.high == pytest.approx(0.9 + 2.776 * np.sqrt(0.00625 / 5), abs=0.001)
