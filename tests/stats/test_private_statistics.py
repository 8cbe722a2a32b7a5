"""Statistics that must not depend on any one person."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilbench.stats.differential_privacy import common_values, value_range
from veilbench.stats.microaggregation import microaggregated
from veilbench.stats.randomness_tests import order_p_value

NUMBERS = st.one_of(st.integers(0, 3), st.floats(-1e9, 1e9, allow_subnormal=False))


@given(st.lists(st.tuples(NUMBERS, st.integers(0, 30)), min_size=1, max_size=120))
def test_each_microaggregated_value_is_shared_by_five_people_and_order_is_kept(pairs):
    values, person = (np.array(each) for each in zip(*pairs, strict=True))
    shared = microaggregated(values[:, None], person)[:, 0]
    assert np.all(np.diff(shared[np.argsort(values)]) >= 0)
    for value in set(shared):
        assert len(set(person[shared == value])) >= min(5, len(set(person)))


def test_a_value_that_five_people_have_stays_as_it_is():
    values = np.repeat([0.123, 7.77, 1e6 + 1], 5)[:, None]
    np.testing.assert_array_equal(microaggregated(values, np.arange(15)), values)


def test_a_value_of_one_person_is_named_with_a_chance_of_at_most_delta():
    named, _ = common_values(np.arange(100_000), 1.0, 0.01, np.random.default_rng(0))
    assert 0 < len(named) <= 1000


def test_one_more_person_changes_the_chance_of_being_named_by_at_most_epsilon():
    rng, values = np.random.default_rng(0), np.arange(20_000)
    fewer, more = (len(common_values(values.repeat(n), 0.5, 0.01, rng)[0]) for n in (6, 7))
    assert math.log(more / fewer) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (40, 10), (-3e5, 1e4), (0.002, 0.001)])
def test_a_private_range_holds_most_values_and_ignores_an_outlier(mean, spread):
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(mean, spread, 3000), 1e12)
    low, high = value_range(values, 1.0, 1e-6, rng)
    assert np.mean((low <= values) & (values <= high)) > 0.9
    assert high - low < 12 * spread


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.97, 0.03), (0.1,) * 10])
def test_the_p_value_of_a_shuffled_order_is_valid(shares):
    rng = np.random.default_rng(0)
    found = [order_p_value(rng.choice(len(shares), 300, p=shares)) for _ in range(200)]
    assert np.mean(np.less(found, 0.05)) <= 0.07
