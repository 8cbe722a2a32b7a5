"""The defenses that are made for all of a person's rows: centre, transport, warp and pass."""

import dataclasses

import numpy as np
import pytest
import torch
from builders import cell, rows_of, score
from scipy.stats import chi2_contingency

from veilbench.core.dataset import Context, Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.target import Task
from veilbench.defenses.substitution import entropy_given
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.runner.catalog import defenses


def planted(where="mean", people=120, rows_each=20):
    """Column 2 holds an unseen task. The secret is in the bags' mean, spread or correlation."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(people), rows_each)
    group, values = person % 2, rng.normal(size=(len(person), 3))
    if where == "mean":
        values[:, 0] += 1.5 * group
    elif where == "spread":
        values[:, 0] *= 1 + 2 * group
    else:
        values[:, 1] = 0.8 * (2 * group - 1) * values[:, 0] + 0.6 * values[:, 1]
    tasks = (Task("late", (values[:, 2] > 0).astype(int), 2, unseen=True),)
    return Dataset("bags", Table(values), tasks, (Attribute("group", group, 2),), person)


def fitted(name, data, **settings):
    return defenses()[name](**settings).fit(rows_of(data.labelled))


@pytest.mark.slow
@pytest.mark.parametrize("where", ["mean", "spread", "correlation"])
def test_transport_and_warp_hide_what_centring_leaves(where):
    data = planted(where)
    records = {
        e: score(data, e, "linear,gaussian", folds=3) for e in ("centre", "transport", "warp")
    }
    found = {name: record.leakage["group"].whole_person for name, record in records.items()}
    assert records["transport"].leakage["group"].undefended.whole_person.value > 0.97
    assert (found["centre"].value > 0.95) == (where != "mean")
    assert found["transport"].low < found["transport"].ceiling == 0.5 < found["transport"].high
    assert found["warp"].value < 0.7
    assert found["centre"].ceiling is found["warp"].ceiling is None
    assert all(record.utility["late"].value > 0.85 for record in records.values())


@pytest.mark.parametrize("where", ["mean", "spread", "correlation"])
def test_a_transported_bag_is_the_same_set_whoever_it_came_from(where):
    data = planted(where)
    release, bags = fitted("transport", data), data.inputs.values.reshape(-1, 20, 3)
    for seed in range(5):
        first, second = (release(bag, np.random.default_rng(seed)) for bag in bags[:2])
        assert sorted(map(tuple, first)) == sorted(map(tuple, second))
        assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("settings", "leaks"), [({}, False), ({"classes": 4}, True), ({"spare": 1}, True)]
)
def test_the_codewords_of_the_groups_differ_only_where_nothing_is_claimed(settings, leaks):
    data, rng = planted("mean" if "classes" in settings else "spread"), np.random.default_rng(0)
    release = fitted("transport", data, **settings)
    released = np.vstack([release(bag, rng) for bag in data.inputs.values.reshape(-1, 20, 3)])
    codeword = np.unique(released, axis=0, return_inverse=True)[1].ravel()
    counts = [np.bincount(codeword, data.secrets[0].values == each) for each in (0, 1)]
    assert (chi2_contingency(counts).pvalue < 1e-3) == leaks
    assert release.hides_bags != leaks
    assert (defenses()["transport"](**settings).guarantee() is None) == leaks


def ceiling(data, **settings):
    run = cell("transport", **settings)
    cv = CrossValidation(dataclasses.replace(data, tasks=()), run)
    return bool(cv.examine(run.defense).hidden_in_bags)


def test_the_ceiling_needs_one_size_no_order_and_nothing_beside_the_rows():
    data = planted(people=40, rows_each=6)
    rows = np.arange(len(data))
    assert ceiling(data)
    assert not ceiling(data, spare=0.2)
    assert not ceiling(data.narrowed(rows[(rows % 6 > 0) | (data.person % 3 > 0)]))
    assert not ceiling(dataclasses.replace(data, context=Context("video", rows % 6, 6)))
    assert not ceiling(dataclasses.replace(data, copied=rows % 2))
    assert not ceiling(dataclasses.replace(data, shows_order=True))


@pytest.mark.slow
def test_the_ceiling_on_identity_is_chance_although_people_differ_in_size():
    data = planted(people=30, rows_each=40)
    data = data.narrowed(np.flatnonzero(np.arange(len(data)) % 40 >= data.person % 10))
    values = data.inputs.values + np.random.default_rng(1).normal(size=(30, 3))[data.person]
    data = dataclasses.replace(
        data, inputs=Table(values), secrets=(Identity.of("who", data.person),)
    )
    leak = score(data, "transport", folds=2).leakage["who"]
    assert leak.undefended.whole_person.value > 0.5
    assert leak.whole_person.ceiling == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5) / 30)
    assert leak.whole_person.low < leak.whole_person.ceiling < leak.whole_person.high


@pytest.mark.parametrize("name", ["transport", "pass"])
def test_no_codeword_is_one_persons_row(name):
    data = planted(people=30, rows_each=10)
    data.inputs.values[:10] = 1000
    release = fitted(name, data, **({"steps": 1} if name == "pass" else {}))
    codewords = release.pool if name == "pass" else release.codebooks[0].values
    assert codewords.max() < 1000 / 5 + 3
    with pytest.raises(InputError, match="least_people"):
        fitted(name, planted(people=4))


def test_transport_within_the_tasks_classes_keeps_their_counts():
    data = planted()
    data = dataclasses.replace(data, tasks=(dataclasses.replace(data.tasks[0], unseen=False),))
    bag, rng = np.abs(data.inputs.values[:20]) + 0.2, np.random.default_rng(0)
    assert (fitted("transport", data, by_task=True)(bag, rng)[:, 2] > 0).all()
    assert not (fitted("transport", data)(bag, rng)[:, 2] > 0).all()


def test_a_large_bag_is_matched_in_blocks():
    data = planted()
    released = fitted("transport", data)(data.inputs.values, np.random.default_rng(0))
    assert np.corrcoef(released[:, 2], data.inputs.values[:, 2])[0, 1] > 0.85


def test_every_warped_bag_has_one_mean_and_one_covariance():
    data, rng = planted("correlation"), np.random.default_rng(0)
    release = fitted("warp", data)
    for bag in data.inputs.values.reshape(-1, 20, 3)[:4]:
        warped = release(bag, rng)
        np.testing.assert_allclose(warped.mean(axis=0), 0, atol=1e-9)
        np.testing.assert_allclose(warped.T @ warped / 20, release.root @ release.root, atol=1e-9)


def test_centring_leaves_no_trace_of_a_constant_column():
    data = planted()
    bag = np.column_stack([data.inputs.values[:7, :2], np.full(7, 0.1)])
    for scale in (False, True):
        centred = fitted("centre", data, scale=scale)(bag, np.random.default_rng(0))
        np.testing.assert_allclose(centred.mean(axis=0), 0, atol=1e-12)
        assert not centred[:, 2].any()
    np.testing.assert_allclose(centred.std(axis=0), [1, 1, 0])


def test_the_entropy_of_pass_is_that_of_each_classs_mean_choice():
    choice = torch.tensor([[1.0, 1e-9], [1e-9, 1.0], [1.0, 1e-9], [1.0, 1e-9]])
    assert entropy_given(choice, np.array([0, 0, 1, 1])).item() == pytest.approx(np.log(2) / 2)
    assert entropy_given(choice, np.arange(4)).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_pass_hides_a_secret_of_whole_people_and_keeps_a_task_that_it_never_saw(seed):
    record = score(planted(people=200), "pass", "linear,knn", seed=seed, pool=32)
    assert record.leakage["group"].value < 0.58
    assert record.utility["late"].value > 0.85


def people_who_look_alike(people=10, rows_each=40):
    person = np.repeat(np.arange(people), rows_each)
    values = np.random.default_rng(0).normal(size=(len(person), 30))
    tasks = (Task("late", (values[:, 0] > 0).astype(int), 2),)
    return Dataset("alike", Table(values), tasks, (Identity("person", person, people),), person)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"), [("transport", {}), ("warp", {"noise": 0, "size": 30})]
)
def test_a_row_is_named_by_what_the_known_rows_of_its_bag_lack(name, settings):
    record = score(people_who_look_alike(), name, "linear", folds=5, **settings)
    leak = record.leakage["person"]
    assert leak.undefended.low < leak.chance < leak.low
    assert leak.by_attack["linear"] < leak.chance + 0.03 < leak.by_attack["elimination"]
    # A test bag was released apart from every known row, so nothing can be eliminated.
    assert leak.whole_person.low < leak.whole_person.chance
