import dataclasses
import json

import numpy as np
import pytest
from builders import rows_of, score, toy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist
from scipy.stats import beta

from veilbench.core.errors import InputError
from veilbench.core.release import Release
from veilbench.defenses.laplace import Laplace, largest_l1_distance

RANGES = {"a": [2, 3], "b": [-50, 10], "c": [0, 1e-3], "d": [100, 400]}
LOW, HIGH = np.array(list(RANGES.values()), float).T
DRAWS = 200_000


@pytest.fixture
def declared(tmp_path):
    def fit(ranges=RANGES, epsilon=1.0):
        path = tmp_path / "bounds.json"
        path.write_text(ranges if isinstance(ranges, str) else json.dumps(ranges))
        return Laplace.configured({"bounds": str(path), "epsilon": epsilon}).fit(rows_of(toy(50)))

    return fit


def epsilon_shown(release, first, second, low=LOW, high=HIGH):
    """Returns a lower bound on the true ε, which is wrong at most once in 10,000 calls.

    It measures how much likelier some events are under one input than under the other.
    """
    rng = np.random.default_rng(0)

    def count_events(row):
        shares = (release(np.tile(row, (DRAWS, 1)), rng) - low) / (high - low)
        gaps = np.abs(shares - shares[:, :1])
        events = [
            (shares >= 1).all(1),
            (shares <= 0).all(1),
            shares[:, 0] >= 1,
            np.isnan(shares).any(1),
        ]
        events += [(shares[:, ::2] >= 1).all(1) & (shares[:, 1::2] <= 0).all(1), gaps.max(1) < 0.5]
        return np.sum(events, axis=1)

    def bound(often, seldom):
        least = np.where(often > 0, beta.ppf(1e-6, np.maximum(often, 1), DRAWS - often + 1), 1e-300)
        most = np.where(
            seldom < DRAWS, beta.isf(1e-6, seldom + 1, np.maximum(DRAWS - seldom, 1)), 1
        )
        return np.log(least / most).max()

    one, other = count_events(first), count_events(second)
    return max(bound(one, other), bound(other, one))


FAR_BELOW, FAR_ABOVE = np.full(4, -1e12), np.full(4, 1e12)
MIXED = np.array([1e12, -1e12, 1e12, -1e12])
PAIRS = [
    (FAR_BELOW, FAR_ABOVE),
    (FAR_BELOW, MIXED),
    (MIXED, -MIXED),
    (FAR_ABOVE, np.full(4, np.nan)),
]


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.5, 2])
def test_extreme_inputs_cannot_be_told_apart_better_than_epsilon_allows(declared, epsilon):
    shown = max(epsilon_shown(declared(epsilon=epsilon), *pair) for pair in PAIRS)
    # The lower limit shows that the test has power, and that no noise is wasted.
    assert 0.6 * epsilon < shown <= epsilon


@pytest.mark.slow
def test_the_same_test_catches_one_draw_shared_across_a_row():
    def shared(values, rng):
        draw = rng.laplace(0, 4 / 2, (len(values), 1))
        return np.clip(np.nan_to_num(values), LOW, HIGH) + draw * (HIGH - LOW)

    assert max(epsilon_shown(shared, *pair) for pair in PAIRS) > 2


@pytest.mark.slow
def test_learned_bounds_give_the_guarantee_for_other_rows():
    rows = rows_of(toy())
    release = Laplace(epsilon=2).fit(dataclasses.replace(rows, values=np.exp(rows.values) + 5))
    assert 1.2 < epsilon_shown(release, FAR_BELOW, FAR_ABOVE, release.low, release.high) <= 2


def test_observed_bounds_scale_independent_noise_by_the_largest_distance():
    rows = rows_of(toy(200))
    release = Laplace(bounds="observed", epsilon=4).fit(rows)
    noise = release(np.zeros((DRAWS, 4)), rows.rng)
    assert np.abs(noise).mean(0) == pytest.approx(
        pdist(rows.values, "cityblock").max() / 4, rel=0.02
    )
    assert np.abs(np.corrcoef(noise.T) - np.eye(4)).max() < 0.02


def test_observed_bounds_claim_no_epsilon():
    defense = Laplace(bounds="observed", epsilon=4.25)
    assert Release(defense.fit(rows_of(toy(50)))).epsilon is None
    assert "4.25" not in defense.guarantee()
    assert "4.25" in Laplace(epsilon=4.25).guarantee()


@given(arrays(float, st.tuples(st.integers(2, 30), st.integers(1, 4)), elements=st.floats(-99, 99)))
def test_the_largest_distance_is_exact(values):
    assert largest_l1_distance(values) == pytest.approx(pdist(values, "cityblock").max())


def test_a_star_covers_the_other_columns(declared):
    release = declared({"B ": [1, 2], "*": [0, 9]})
    assert (release.low.tolist(), release.high.tolist()) == ([0, 1, 0, 0], [9, 2, 9, 9])


@pytest.mark.parametrize(
    ("ranges", "named"),
    [
        pytest.param("{", "bounds.json", id="not JSON"),
        pytest.param("[[0, 1]]", "bounds.json", id="not a mapping"),
        pytest.param('{"a": [1, 0], "*": [0, 1]}', "'a'", id="reversed"),
        pytest.param('{"a": [0, Infinity], "*": [0, 1]}', "'a'", id="infinite"),
        pytest.param('{"a": [0, 1], "a": [0, 2], "*": [0, 1]}', "'a'", id="repeated"),
        pytest.param({"a": [0, 1]}, "b, c, d", id="columns left out"),
        pytest.param({"aa": [0, 1], "*": [0, 1]}, "'aa'.*'a'", id="misspelled"),
    ],
)
def test_bad_bounds_are_refused_with_the_file_or_column(declared, ranges, named):
    with pytest.raises(InputError, match=named):
        declared(ranges)


def test_the_record_has_the_sensitivity_to_two_digits():
    data = toy(200)
    data.inputs.values[::2, 2] += 18_234
    assert score(data, "laplace", bounds="observed").defense.found == {"sensitivity": 18_000}
