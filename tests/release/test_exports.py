"""What `bench export` writes, and that external vectors are scored like a plug-in's release."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from builders import (
    TURN,
    Rotation,
    long_tailed,
    rich_toy,
    score,
    some_clicks,
    some_reviews,
    toy,
)
from made_exports import noisy, send_back

from veilbench.core.dataset import Context, Dataset
from veilbench.core.inputs import Table
from veilbench.core.retrieval import Neighbours, Search
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.spec import RunSpec, ScoreSpec
from veilbench.core.splits import make_splits
from veilbench.core.target import Task
from veilbench.datasets.loader import Loader, LoadOptions
from veilbench.release.export import write_export
from veilbench.release.external import runs_of_export
from veilbench.runner import catalog
from veilbench.runner.evaluate import evaluate_in_process, evaluate_one

FIXTURE = Path(__file__).parents[1] / "fixtures/export-format-1"


@pytest.fixture
def exported(home, linear_tasks, monkeypatch):
    """Exports a dataset to `out`, and returns a function that scores the vectors saved there."""

    def export(dataset, folds=1, **settings):
        class Made(Loader):
            name: ClassVar = "made"
            kind: ClassVar = dataset.inputs.kind

            def build(self, options):
                return dataset

        monkeypatch.setattr(catalog, "datasets", lambda: {"made": Made})
        write_export(RunSpec("none", ["linear"], "made", None, settings, folds), home / "out")

        def scored(attack="linear", beside_none=False):
            runs, data = runs_of_export(ScoreSpec("out", "mine", [attack]), LoadOptions())
            records = list(evaluate_in_process(runs, data))
            assert [each.error for each in records] == [None] * len(records)
            if beside_none:
                return records[0], evaluate_one(dataclasses.replace(runs[0], lookup=None), data)
            return records[0] if len(records) == 1 else records

        return scored

    return export


def people_and_gender():
    """Its secrets need two splits, in one of which a person with a single row takes no part."""
    rng, person = np.random.default_rng(0), np.r_[np.repeat(np.arange(60), 6), 60]
    task, gender = rng.integers(2, size=len(person)), person % 2
    values = rng.normal(size=(61, 3))[person] + 0.3 * rng.normal(size=(len(person), 3))
    values = np.c_[values, task + rng.normal(size=len(task)), gender + rng.normal(size=len(task))]
    secrets = Identity.of("who", person), Attribute.of("gender", gender)
    video = Context("video", rng.integers(5, size=len(person)), 5)
    return Dataset("two", Table(values), (Task.of("task", task),), secrets, person, context=video)


def searched():
    data, rng = toy(300), np.random.default_rng(0)
    queries = Table(data.inputs.values[:40] + 0.01 * rng.normal(size=(40, 4)))
    search = Search("search", np.arange(300), 1, queries=queries, relevant=np.eye(40, 300))
    return dataclasses.replace(data, tasks=(search, Neighbours.of_rows(300)))


LSTM = {"task_epochs": "1", "units": "4"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: rich_toy(400), {}),
        (people_and_gender, {}),
        (searched, {}),
        (some_reviews, LSTM),
        (some_clicks, LSTM),
    ],
)
def test_the_undefended_inputs_get_the_scores_of_none(exported, make, settings):
    scored = exported(make(), **settings)
    send_back("out")
    own, none = scored(beside_none=True)
    assert own.conditions == none.conditions
    proofs = {"ceiling", "proof", "no_ceiling"}
    for name, ours in (own.utility | own.leakage).items():
        theirs = (none.utility | none.leakage)[name]
        assert ours.model_dump(exclude=proofs) == theirs.model_dump(exclude=proofs)
    assert own.warning_kinds == none.warning_kinds


def test_only_the_fitting_rows_have_labels_and_no_order_shows_a_part(exported):
    exported(data := rich_toy(600), folds=5)
    row_of, orders = {value: row for row, value in enumerate(data.inputs.values[:, 0])}, set()
    for fold, split in enumerate(make_splits(data, 0), 1):
        fit, inputs = (pd.read_parquet(f"out/fold-{fold}/{e}.parquet") for e in ("fit", "inputs"))
        assert list(inputs) == [f"x{n}" for n in range(1, 9)]
        labels = {"pass", "topic", "gender", "region", "entities[0]", "entities[1]"}
        assert set(fit) - set(inputs) == labels
        fitted, order = (each["x1"].map(row_of).to_numpy() for each in (fit, inputs))
        assert sorted(fitted) == sorted(split.defense)
        assert (fit["region"] == data.secrets[1].values[fitted]).all()
        assert sorted(order) == list(range(600))
        for telling in (order, *(np.isin(order, e) for e in (split.test, split.validation))):
            assert abs(np.corrcoef(telling, np.arange(600))[0, 1]) < 0.15
        orders.add(tuple(order))
    assert len(orders) == 5


@pytest.mark.slow
def test_texts_and_events_go_out_beside_their_vectors(exported, home):
    exported(data := some_reviews(), **LSTM)
    assert sorted(pd.read_parquet("out/fold-1/inputs.parquet")["text"]) == sorted(
        data.inputs.values
    )
    shutil.rmtree(home / "out")
    exported(data := some_clicks(), **LSTM)
    first = pd.read_parquet("out/fold-1/fit.parquet").iloc[0]
    steps = data.inputs.steps.take(make_splits(data, 0)[0].defense[:1])
    assert all(f"`{name}`" in Path("out/README.md").read_text() for name in ("actions", "values"))
    assert list(first["actions"]) == [data.inputs.actions[each] for each in steps.tokens]
    np.testing.assert_array_equal(np.stack(first["values"]), steps.values)


def test_a_feature_never_takes_the_name_of_a_label(exported):
    data = toy(100)
    exported(dataclasses.replace(data, inputs=Table(data.inputs.values, ("secret", *"aa`"))))
    assert list(pd.read_parquet("out/fold-1/fit.parquet")) == [
        *("secret_", "a", "a_", "`", "task", "secret")
    ]


@pytest.mark.parametrize(("scale", "precision"), [(1, np.float32), (1e-200, float)])
def test_a_rotation_leaks_as_much_although_it_hides_the_columns(exported, scale, precision):
    scored, turn = exported(long_tailed()), scale * TURN
    send_back("out", lambda inputs, fit: (inputs @ turn).astype(precision))
    leak = scored().leakage["secret"]
    assert leak.share == pytest.approx(1, abs=0.05)
    assert "inverted" in leak.chosen[0]


@pytest.mark.slow
def test_a_plug_in_meets_the_same_attack_on_its_rotation(monkeypatch):
    leak = score(long_tailed(), Rotation()).leakage["secret"]
    assert leak.share == pytest.approx(1, abs=0.05)
    monkeypatch.setattr("veilbench.evaluation.released_fold.MAX_UNEXPLAINED", -1)
    assert score(long_tailed(), Rotation()).leakage["secret"].value < leak.value - 0.05


def test_a_release_of_few_values_gets_no_ceiling_and_wider_intervals(exported):
    scored = exported(toy(1500))
    send_back("out", lambda inputs, fit: inputs[:, 0] > 1)
    record = scored()
    assert (record.leakage["secret"].ceiling, record.leakage["secret"].no_ceiling) == (
        None,
        "made-outside",
    )
    assert (record.defense.made_outside, record.defense.depends_on_luck) == (True, True)


def test_attackers_learn_from_each_draw_and_never_replay_the_scored_one(exported, monkeypatch):
    scored, met = exported(toy(600)), set()
    linear = catalog.attackers()["linear"]
    fit_many = linear.fit_many
    monkeypatch.setattr(
        linear, "fit_many", lambda self, e: met.update(o.draws for o in e) or fit_many(self, e)
    )
    send_back("out", noisy(12))
    record = scored()
    assert (max(met), record.warning_kinds) == (8, [])
    assert 0.01 < record.link.by_attack["replay"] < 0.5


@pytest.mark.parametrize(
    "method",
    [noisy(3), noisy(1), lambda inputs, fit: np.repeat(noisy(1)(inputs, fit), 8, axis=0)],
)
def test_noise_with_too_few_draws_is_flagged(exported, method):
    data = toy(400)
    scored = exported(dataclasses.replace(data, inputs=Table(data.inputs.values.round())))
    send_back("out", method)
    assert "weak-protocol" in scored().warning_kinds


def test_one_fold_out_of_order_is_named(exported):
    scored = exported(toy(400), folds=3)
    send_back("out")
    np.save("out/fold-2/released.npy", np.load("out/fold-2/released.npy")[::-1])
    warning = dict(scored().coded_warnings)["unsure-match"]
    assert [f"fold-{number}" in warning for number in (1, 2, 3)] == [False, True, False]


@pytest.mark.slow
def test_labels_from_other_folds_are_flagged(exported):
    scored = exported(toy(600), folds=5)
    every = pd.concat(pd.read_parquet(path) for path in Path("out").glob("*/fit.parquet"))
    label = dict(zip(every["a"], every["task"], strict=True))
    send_back("out", lambda inputs, fit: np.array([label[each] for each in inputs[:, 0]]))
    assert "leaked-labels" in scored().warning_kinds


def test_each_file_is_a_setting(exported):
    scored = exported(toy(400))
    for scale in (0.5, 10):
        send_back("out", noisy(8, scale), f"released-noise={scale},kind=plain.npy")
    mild, strong = scored()
    assert [mild.defense.settings, strong.defense.settings["noise"]] == [
        {"noise": 0.5, "kind": "plain"},
        10,
    ]
    assert mild.leakage["secret"].value > strong.leakage["secret"].high


def test_an_export_of_format_1_is_still_scored(bench, home):
    shutil.copytree(FIXTURE, home / "old")
    done = bench("score old --name old --dataset old/rows.toml --attack linear --json")
    leak = json.loads(done.out)["leakage"]["gender"]
    assert leak["value"] == leak["baselines"]["undefended"]["value"] > 0.7


@pytest.mark.parametrize(
    "change", [lambda x: x * 1e-170, lambda x: np.where(x[:, :1] > 3.5, 1e30, x)]
)
def test_extreme_values_hide_no_link(exported, change):
    scored = exported(toy(1500))
    send_back("out", lambda inputs, fit: change(inputs))
    assert scored().link.value > 0.85
