import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.splits import make_splits


def people(sizes, kind):
    person = np.repeat(np.arange(len(sizes)), sizes)
    secret = kind("secret", person, len(sizes))
    return Dataset("people", Table(np.zeros((len(person), 1))), (), (secret,), person)


def parts(split):
    return split.defense, split.held_out, split.validation, split.test


any_sizes = st.lists(st.integers(2, 30), min_size=25, max_size=60)


@given(any_sizes, st.sampled_from([Attribute, Identity]), st.integers(0, 9))
def test_each_fold_is_a_partition_and_each_row_is_tested_once(sizes, kind, seed):
    splits, rows = make_splits(people(sizes, kind), seed), list(range(sum(sizes)))
    assert all(sorted(np.concatenate(parts(split))) == rows for split in splits)
    assert all(len(part) for split in splits for part in parts(split))
    assert sorted(np.concatenate([split.test for split in splits])) == rows


@given(any_sizes)
def test_for_an_attribute_no_person_is_in_two_parts(sizes):
    dataset = people(sizes, Attribute)
    for split in make_splits(dataset, 0):
        assert sum(len(set(dataset.person[part])) for part in parts(split)) == len(sizes)


@given(any_sizes)
def test_for_identity_each_persons_rows_are_spread_evenly(sizes):
    dataset = people(sizes, Identity)
    tested = [
        np.bincount(dataset.person[s.test], minlength=len(sizes)) for s in make_splits(dataset, 0)
    ]
    assert np.ptp(tested, axis=0).max() <= 1


@pytest.mark.parametrize("kind", [Attribute, Identity])
def test_the_shares_are_six_one_one_and_two_tenths(kind):
    for split in make_splits(people([10] * 100, kind), 0):
        assert [len(part) for part in parts(split)] == [600, 100, 100, 200]


@pytest.mark.parametrize(("sizes", "count"), [([2] * 21, "42 rows"), ([20] * 7, "7 people")])
def test_too_little_data_is_refused(sizes, count):
    with pytest.raises(InputError, match=count):
        make_splits(people(sizes, Attribute), 0)


@pytest.mark.parametrize("seed", range(5))
def test_every_part_has_each_mix_of_the_secrets_in_its_share_though_some_people_write_much(seed):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(450), np.minimum(rng.zipf(1.7, 450), 25))
    secrets = [Attribute(name, rng.integers(2, size=450)[person], 2) for name in "ab"]
    data = Dataset("blog", Table(np.zeros((len(person), 1))), (), tuple(secrets), person)
    mix = 2 * secrets[0].values + secrets[1].values
    for split in make_splits(data, seed):
        for part, tenths in zip(parts(split), (6, 1, 1, 2), strict=True):
            assert np.bincount(mix[part]) == pytest.approx(np.bincount(mix) * tenths / 10, abs=3)
