import dataclasses

import numpy as np
import pytest
from builders import rich_toy, rows_of, score, toy
from sklearn.metrics import adjusted_rand_score
from sklearn.tree import DecisionTreeClassifier

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute
from veilbench.core.target import Task
from veilbench.defenses.fare import FairGini, Fare, GiniTerm


def table(values, task, secret):
    task, secret = np.asarray(task, int), np.asarray(secret, int)
    targets = (Task.of("task", task),), (Attribute.of("secret", secret),)
    return Dataset("made", Table(np.asarray(values, float)), *targets, np.arange(len(task)))


def leaves_of(data, values=None, **settings):
    release = Fare(**settings).fit(rows_of(data))
    return release(data.inputs.values if values is None else values, None).argmax(axis=1)


def same_groups(first, second):
    return adjusted_rand_score(first, second) == 1


def test_fair_gini_on_four_rows_worked_by_hand():
    # Each label starts at 4 rows × 1/2. A side of three rows holds 3 × 4/9, so the task gains
    # 2/3, 2 and 2/3 from the three cuts, and the secret 2/3, 0 and 2/3.
    task, secret = GiniTerm(np.array([0, 0, 1, 1]), 0.25), GiniTerm(np.array([0, 1, 0, 1]), -0.75)
    gains = FairGini([task], [secret]).gains(np.arange(4))
    assert gains == pytest.approx([-1 / 3, 1 / 2, -1 / 3, 0])


@pytest.mark.parametrize("classes", [2, 5, 3000])
def test_the_gain_is_the_fall_in_gini_for_few_classes_or_many(classes):
    rng = np.random.default_rng(0)
    answers, places = rng.integers(classes, size=2000), rng.integers(30, size=2000)

    def impurity(some):
        return len(some) - np.sum(np.bincount(some) ** 2) / len(some)

    sides = [(answers[places <= cut], answers[places > cut]) for cut in range(29)]
    expected = [impurity(answers) - impurity(left) - impurity(right) for left, right in sides]
    assert FairGini([GiniTerm(answers, 1)], []).gains(places)[:-1] == pytest.approx(expected)


@pytest.mark.parametrize("task", [0, 1])
def test_without_gamma_it_is_scikit_learns_tree(task):
    data = rich_toy(900)
    data = dataclasses.replace(data, tasks=(data.tasks[task],))
    values = data.inputs.values
    tree = DecisionTreeClassifier(max_leaf_nodes=7, min_samples_leaf=30, random_state=0)
    expected = tree.fit(values, data.tasks[0].values).apply(values)
    assert same_groups(leaves_of(data, gamma=0, leaves=7, least_rows=30), expected)


def test_gamma_passes_over_the_best_column_if_it_tells_the_secret():
    rng = np.random.default_rng(0)
    secret, apart = rng.integers(2, size=(2, 3000))
    task = rng.random(3000) < 0.1 + 0.5 * secret + 0.3 * apart
    data = table(np.c_[secret, apart], task, secret)
    assert same_groups(leaves_of(data, gamma=0, leaves=2), secret)
    assert same_groups(leaves_of(data, gamma=0.5, leaves=4), apart)
    assert not leaves_of(data, gamma=1).any()


def test_one_split_takes_several_categories_and_keeps_the_secret_mixed():
    rng = np.random.default_rng(0)
    category = rng.integers(4, size=4000)
    # In the order of the task's share, every cut tells the secret.
    task, secret = rng.random(4000) < np.array([0.1, 0.4, 0.6, 0.9])[category], category >= 2
    data = table(np.eye(4)[category], task, secret)
    assert same_groups(leaves_of(data, gamma=0, leaves=2), secret)
    assert same_groups(leaves_of(data, gamma=0.9, leaves=2), category % 2)


@pytest.mark.parametrize("missing_is_like", [-1, 1, None])
def test_missing_values_go_to_the_side_that_they_resemble_or_to_their_own(missing_is_like):
    rng = np.random.default_rng(0)
    values, missing = rng.normal(size=600), rng.random(600) < 0.3
    task = missing if missing_is_like is None else np.where(missing, missing_is_like, values) > 0
    columns = np.c_[np.where(missing, np.nan, values), np.full(600, np.nan)]
    data = table(columns, task, rng.integers(2, size=600))
    assert same_groups(leaves_of(data, gamma=0, leaves=2), task)


def test_neighbouring_floats_are_told_apart():
    task = np.arange(100) % 2
    low = np.nextafter(1, 2)
    data = table(np.where(task, np.nextafter(low, 2), low)[:, None], task, np.arange(100) < 50)
    assert same_groups(leaves_of(data), task)


def test_any_row_gets_one_of_as_many_values_as_there_are_leaves():
    data = toy(4000)
    release = Fare(gamma=0.3, leaves=9, least_rows=150).fit(rows_of(data))
    values, counts = np.unique(release(data.inputs.values, None), axis=0, return_counts=True)
    assert len(values) == 9
    assert counts.min() >= 150
    strange = np.array([[np.nan] * 4, [1e30] * 4, [-1e30] * 4])
    assert len(np.unique(np.vstack([values, release(strange, None)]), axis=0)) == 9


def test_fifty_rows_are_split_although_a_leaf_should_have_more():
    assert leaves_of(toy(50), least_rows=1000).any()


@pytest.mark.slow
def test_a_secret_apart_from_the_task_is_removed_and_the_task_kept():
    record = score(toy(3000), "fare")
    assert record.leakage["secret"].value < 0.56
    assert record.utility["task"].value > 0.88
