import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilbench.stats import ceilings
from veilbench.stats.metrics import auc, map_at_5

PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=2, max_size=30)


@given(PAIRS)
def test_the_best_auc_is_that_of_the_best_of_all_orders(pairs):
    group, truth = np.array([*pairs, (0, 0), (1, 1)]).T
    orders = (np.array(order, float)[group] for order in itertools.permutations(range(4)))
    best = max(auc(np.c_[0 * each, each], truth).value for each in orders)
    assert ceilings.auc_bound(group, truth == 1, np.arange(len(group))).best == pytest.approx(best)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 7)), min_size=1, max_size=60))
def test_the_best_map_at_5_is_that_of_counting(pairs):
    group, person = np.array(pairs).T
    counts = np.zeros((3, 8))
    np.add.at(counts, (group, person), 1)
    best = ceilings.map_at_5_bound(group, person, np.arange(len(group))).best
    assert best == pytest.approx(map_at_5(counts[group], person).value)
    guesses = np.random.default_rng(0).random((20, 3, 8))
    assert all(map_at_5(each[group], person).value <= best + 1e-12 for each in guesses)


def test_margins_follow_the_manual():
    rows, has = np.arange(1000), np.arange(1000) < 200
    alone = ceilings.auc_bound(0 * rows, has, rows)
    assert alone.best == pytest.approx(0.5)
    assert alone.margin(0.05) == pytest.approx(math.sqrt((1 / 200 + 1 / 800) / 2 * math.log(20)))
    in_tens = ceilings.auc_bound(0 * rows, has, rows // 10)
    assert in_tens.margin(0.05) == pytest.approx(10**0.5 * alone.margin(0.05))
    named = ceilings.map_at_5_bound(0 * rows, rows % 10, rows // 4)
    assert named.margin(0.05) == pytest.approx(math.sqrt(math.log(20) / (2 * 250)))


def test_a_unit_in_both_classes_counts_in_both():
    # Each of 100 people has a row of each class: a = b = 1/100.
    rows = np.arange(200)
    found = ceilings.auc_bound(0 * rows, rows % 2 == 1, rows // 2)
    assert found == pytest.approx((0.5 + 100 / 100**2, 100 * (2 / 100) ** 2))


def test_a_class_that_the_rows_lack_is_not_bounded():
    rows = np.arange(50)
    assert ceilings.auc_bound(0 * rows, rows < 0, rows).ceiling(0.05) == 1


def test_rows_that_differ_in_a_single_bit_are_not_identical():
    values = np.array([[0.0, 1], [-0.0, 1], [0, np.nextafter(1, 2)], [np.nan, 1], [np.nan, 1]])
    assert len(set(ceilings.number_identical_rows(values))) == 4


def test_epsilon_bounds_the_best_that_it_allows():
    # Randomised response is the worst case.
    kept = math.e / (1 + math.e)
    assert ceilings.auc_by_epsilon(1) == pytest.approx(kept * kept + kept * (1 - kept))
    blind = sum(1 / rank for rank in range(1, 6)) / 100
    assert ceilings.map_at_5_by_epsilon(1, np.arange(100)) == pytest.approx(math.e * blind)
    assert ceilings.map_at_5_by_epsilon(1e12, np.arange(100)) == ceilings.auc_by_epsilon(1e12) == 1
