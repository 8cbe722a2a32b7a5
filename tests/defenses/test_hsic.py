import dataclasses

import numpy as np
import pytest
import torch
from builders import rich_toy, rows_of, toy
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute
from veilbench.defenses.hsic import BANDWIDTHS, Hsic, dependence, fourier_features
from veilbench.defenses.leace import Leace


def released(defense, data):
    return defense.fit(rows_of(data))(data.inputs.values, None)


def auc_on_new_rows(defense, fitted_on, new):
    """Returns the AUC of a nearest-neighbours classifier, for the task and the secret."""
    values = defense.fit(rows_of(fitted_on))(new.inputs.values, None)
    half, found = len(values) // 2, []
    for target in (*new.tasks, *new.secrets):
        model = KNeighborsClassifier(50).fit(values[:half], target.values[:half])
        found.append(roc_auc_score(target.values[half:], model.predict_proba(values[half:])[:, 1]))
    return found


def test_dependence_on_four_rows_worked_by_hand():
    # 0, 2, 4 and 6 have variance 20/3, and each pair has variance 2.
    features = torch.tensor([[0.0], [2.0], [4.0], [6.0]])
    assert dependence(features, torch.tensor([7, 7, 3, 3])).item() == pytest.approx(20 / 3 - 2)
    assert dependence(features, torch.arange(4)).item() == 0


@pytest.mark.parametrize("classes", [2, 300])
def test_chance_alone_shows_no_dependence_however_many_the_classes(classes):
    rng = np.random.default_rng(0)
    features = fourier_features(torch.from_numpy(rng.normal(size=(600, 1))), rng)
    answers = torch.from_numpy(rng.integers(classes, size=(100, 600)))
    assert np.mean([dependence(features, each) for each in answers]) == pytest.approx(0, abs=3e-3)


def test_the_fourier_features_estimate_a_mean_of_gaussian_kernels():
    rng, distances = np.random.default_rng(0), np.array([0, 0.2, 0.5, 1, 3])
    vectors = torch.from_numpy(np.c_[distances, distances])
    draws = [fourier_features(vectors, rng).numpy() for _ in range(300)]
    expected = np.mean([np.exp(-0.5 * (distances / width) ** 2) for width in BANDWIDTHS], axis=0)
    assert np.mean([each @ each[0] for each in draws], axis=0) == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_a_secret_in_the_spread_is_left_by_leace_and_removed_by_the_penalty():
    def spread_by_secret(seed):
        data, rng = toy(4000, seed), np.random.default_rng(seed + 2)
        spread = np.where(data.secrets[0].values, 3, 1)
        signal = spread * rng.normal(size=4000)
        # Both classes have mean 0 in every column. The second tells how to rescale the first.
        hint = spread * rng.choice([-1, 1], 4000) + 0.2 * rng.normal(size=4000)
        values = np.c_[signal, hint, rng.normal(size=4000)]
        task = dataclasses.replace(data.tasks[0], values=(signal + rng.normal(size=4000) > 0) * 1)
        return dataclasses.replace(data, inputs=Table(values), tasks=(task,))

    fitted_on, new = spread_by_secret(0), spread_by_secret(1)
    assert auc_on_new_rows(Leace(), fitted_on, new)[1] > 0.9
    assert auc_on_new_rows(Hsic(strength=0), fitted_on, new)[1] > 0.65
    task, secret = auc_on_new_rows(Hsic(strength=2), fitted_on, new)
    assert secret < 0.56
    assert task > 0.85


@pytest.mark.slow
def test_one_of_many_classes_is_hidden():
    rng = np.random.default_rng(0)
    person = rng.integers(300, size=3000)
    habit, own = rng.normal(size=300)[person], rng.normal(size=3000)
    data = toy(3000)
    data = dataclasses.replace(
        data,
        inputs=Table(np.c_[habit, own]),
        tasks=(dataclasses.replace(data.tasks[0], values=(habit + own > 0) * 1),),
        secrets=(Attribute("person", person, 300),),
    )
    weak, strong = (released(Hsic(strength=each), data)[:, 0] for each in (0, 2))
    assert abs(np.corrcoef(weak, habit)[0, 1]) > 0.45
    assert abs(np.corrcoef(strong, habit)[0, 1]) < 0.15
    assert abs(np.corrcoef(strong, own)[0, 1]) > 0.8


def test_the_release_is_as_wide_as_the_tasks_need_unless_it_is_told():
    data = rich_toy(50)
    defenses = (Hsic(), Hsic(general=1), Hsic(size=9))
    assert [released(each, data).shape[1] for each in defenses] == [4, 6, 9]


@pytest.mark.slow
def test_with_general_it_needs_no_task_and_keeps_the_other_columns():
    data = toy(1000)
    without_tasks = dataclasses.replace(data, tasks=())
    with pytest.raises(InputError, match="task"):
        Hsic().fit(rows_of(without_tasks))
    values = released(Hsic(general=1, size=3, strength=3), without_tasks)
    columns = data.inputs.values - data.inputs.values.mean(axis=0)
    unexplained = np.linalg.lstsq(values, columns)[1] / np.square(columns).sum(axis=0)
    assert unexplained[1] > 0.5
    assert np.delete(unexplained, 1).max() < 0.3


def test_rows_that_are_all_alike_give_a_finite_release():
    data = dataclasses.replace(toy(50), inputs=Table(np.c_[np.ones(50), np.full(50, np.nan)]))
    assert np.isfinite(released(Hsic(), data)).all()
