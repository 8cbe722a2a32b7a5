import dataclasses

import numpy as np
import pytest
import torch
from builders import arrays_in, batch_of, built_in_defenses, rich_toy, rows_of, score, toy

from veilbench.core.encoder import TrainingSetup
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute, Entities
from veilbench.defenses.adv_classifier import wrong_answers
from veilbench.runner.catalog import defenses, encoders

# They know nothing of the task or the secret, so a setting that keeps one keeps the other.
KEEP_EVERYTHING_ALIKE = ("none", "laplace", "metric-noise", "project", "quantize")
# Fitting these trains networks or boosted trees, or solves linear programs.
SLOW_TO_FIT = (
    "adv-classifier",
    "adv-generation",
    "bottleneck",
    "channel",
    "decluster",
    "gan",
    "prediction",
)


def marked(name):
    return pytest.param(name, marks=pytest.mark.slow if name in SLOW_TO_FIT else ())


def quick(name):
    """Returns settings under which each keeps the task on a few hundred rows."""
    mild = {"epochs": 10, "batch": 32, "epsilon": 200, "rounds": 1, "tolerance": 0.1}
    mild |= {"for_task": True, "steps": 300}
    return {key: value for key, value in mild.items() if key in defenses()[name].model_fields}


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_defenses())
@pytest.mark.usefixtures("small_ensembles")
def test_several_tasks_and_secrets_of_every_kind_are_scored(name):
    record = score(rich_toy(400), name, **quick(name))
    assert {k: (v.metric, v.unseen) for k, v in (record.utility | record.leakage).items()} == {
        "pass": ("auc", False),
        "topic": ("accuracy", False),
        "late": ("auc", True),
        "gender": ("auc", False),
        "region": ("auc", False),
        "entities": ("auc", False),
        "age": ("auc", True),
    }
    assert all(leak.undefended.value > 0.8 for leak in record.leakage.values())
    assert record.leakage["entities"].undefended.also["micro_f1"] > 0.8
    assert record.utility["pass"].value > 0.75
    assert record.utility["topic"].value > record.utility["topic"].chance + 0.15
    leak = record.leakage["gender"]
    assert (leak.value < leak.undefended.value - 0.1) == (name not in KEEP_EVERYTHING_ALIKE)


@pytest.mark.parametrize("name", [marked(name) for name in built_in_defenses()])
def test_missing_values_and_constant_columns_are_no_obstacle(name):
    data = toy(600)
    data.inputs.values[::7, 2], data.inputs.values[:, 3] = np.nan, 1
    record = score(data, name, **quick(name))
    assert record.utility["task"].undefended.value > 0.85
    assert record.utility["task"].value > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gan", {"alpha": 0.5, "size": 1}),
        ("adv-classifier", {"size": 1, "strength": 1}),
        ("adv-generation", {"size": 1, "strength": 0.5}),
        ("bottleneck", {}),
        ("prediction", {"bins": 4}),
        ("leace", {}),
        ("inlp", {"rounds": 1}),
    ],
)
def test_a_secret_apart_from_the_task_is_removed_and_the_task_kept(name, settings):
    record = score(toy(3000), name, **settings)
    assert record.leakage["secret"].undefended.value > 0.88
    assert record.leakage["secret"].value < 0.6
    assert record.utility["task"].value > 0.86


@pytest.mark.slow
def test_bottleneck_hides_every_secret_that_the_task_would_draw_in():
    data = rich_toy(2500)
    gender, _, entities, _ = data.secrets
    # A second entity, which the task does not draw in, would halve the set's measured leak.
    entities = dataclasses.replace(entities, values=entities.values[:, :1], classes=1)
    drawn_in = (gender.values + entities.values[:, 0] + data.tasks[0].values >= 2).astype(int)
    data = dataclasses.replace(
        data,
        tasks=(dataclasses.replace(data.tasks[0], values=drawn_in),),
        secrets=(gender, entities),
    )
    # At a much higher strength it may give up the task, and would then hide any secret.
    weak, strong = (score(data, "bottleneck", strength=s, folds=3) for s in (0, 1))
    assert strong.utility["pass"].value > 0.75
    for secret in ("gender", "entities"):
        assert strong.leakage[secret].value < weak.leakage[secret].value - 0.03


def test_adv_generation_never_reads_the_secrets():
    defense, setup = defenses()["adv-generation"](epochs=2), TrainingSetup(encoders()["mlp"]())

    def weights(data):
        return arrays_in(defense.fit_many([(defense, rows_of(data))], setup))

    with_secrets, without = weights(toy(300)), weights(dataclasses.replace(toy(300), secrets=()))
    assert len(with_secrets) == len(without) > 0
    assert all(map(np.array_equal, with_secrets, without))


def test_declustering_follows_the_papers_formula():
    z, decluster = torch.tensor([[0.0, 0.0], [3.0, 4.0]]), defenses()["decluster"](strength=1)
    same, differ = Attribute("a", np.array([1, 1]), 2), Attribute("b", np.array([0, 1]), 2)
    both = Entities("set", np.array([[1, 0], [1, 1]]), 2)
    cases = [same, same], [same, differ], [both], [differ]
    assert [decluster.loss(z, batch_of(each)).item() for each in cases] == [-12.5, 0, 0, 12.5]


@pytest.mark.slow
def test_the_rounding_residue_of_leace_in_the_same_columns_is_found():
    assert score(toy(3000), "leace", same_columns=True).leakage["secret"].value > 0.8


def test_a_misled_adversary_is_pushed_to_flipped_answers_or_the_class_frequencies():
    two, three = (Attribute("s", np.array([0, 0, 1, n - 1]), n) for n in (2, 3))
    flipped, frequencies = map(wrong_answers, batch_of([two, three]).secrets)
    assert flipped.tolist() == [[0, 1], [0, 1], [1, 0], [1, 0]]
    np.testing.assert_allclose(frequencies, [np.array([2.5, 1.5, 1.5]) / 5.5] * 4, rtol=1e-6)


def test_inlp_drops_a_direction_per_round_but_not_a_last_one_that_tells_nothing():
    data = toy()
    widths = [
        defenses()["inlp"](rounds=n).fit(rows_of(data))(data.inputs.values, None).shape[1]
        for n in (1, 2, 9)
    ]
    assert widths == [3, 2, 1]


def test_prediction_in_bins_releases_equally_common_bin_numbers():
    data = toy(2000)
    released = defenses()["prediction"](bins=4).fit(rows_of(data))(data.inputs.values, None)
    numbers, counts = np.unique(released, return_counts=True)
    assert numbers.tolist() == [0, 1, 2, 3]
    assert counts == pytest.approx([500] * 4, abs=50)


@pytest.mark.slow
def test_bottlenecks_general_setting_serves_an_unseen_task():
    data = toy(2000)
    unseen = dataclasses.replace(
        data.tasks[0], name="unseen", unseen=True, values=(data.inputs.values[:, 2] > 0).astype(int)
    )
    data = dataclasses.replace(data, tasks=(*data.tasks, unseen), inputs=Table(data.inputs.values))
    narrow, general = (score(data, "bottleneck", general=g, strength=1) for g in (0, 0.3))
    assert narrow.utility["unseen"].value < 0.6 < 0.85 < general.utility["unseen"].value
