import numpy as np

from veilbench.stats.arrays import shuffle_groups


def test_shuffled_groups_stay_whole_and_keep_the_order_of_their_rows():
    group = np.random.default_rng(0).integers(30, size=400)
    order = shuffle_groups(group, np.random.default_rng(1))
    assert sorted(order) == list(range(400))
    steps = np.diff(group[order])
    assert np.count_nonzero(steps) == 29
    assert (steps < 0).any()
    assert (np.diff(order)[steps == 0] > 0).all()


def test_absent_groups_do_not_change_the_shuffle():
    group = np.random.default_rng(0).integers(30, size=400)
    dense, sparse = (shuffle_groups(each, np.random.default_rng(1)) for each in (group, 7 * group))
    assert np.array_equal(dense, sparse)
