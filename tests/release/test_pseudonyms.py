"""Protecting a file of all of each person's rows."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import rich_toy, toy

import veilbench
from veilbench.core.errors import InputError
from veilbench.core.parallel import cores_limited
from veilbench.release import auto
from veilbench.release.pseudonyms import Grouping

QUICK = {"attack": "linear", "folds": 2, "person": "learner"}


def learners(people=40, rows=(20, 60)):
    """Each learner has their own mean. Their group sets their number of rows, and a trend."""
    rng = np.random.default_rng(0)
    sizes = np.resize(rows, people)
    learner = np.repeat(np.arange(people), sizes)
    values = rng.normal(size=(len(learner), 3)) + rng.normal(size=(people, 3))[learner] * [2, 2, 0]
    place = np.concatenate([np.linspace(-3, 3, each) for each in sizes])
    values[:, 0] += place * (2 * (learner % 2) - 1)
    frame = pd.DataFrame(values, columns=list("abc"))
    return frame.assign(learner=learner, group=learner % 2, late=frame.c > 0)


@pytest.fixture(autouse=True)
def one_core():
    with cores_limited(1):
        yield


@pytest.mark.parametrize("counts", [[30] * 5, [45, 47, 53, 67, 84, 92], [2, 3, 500], [1, 1, 2]])
def test_bags_of_one_size_hold_most_rows_and_never_mix_people(counts):
    person = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    grouping = Grouping.of_one_size(person)
    names = pd.Series(grouping.column().cells.to_pylist())
    assert names.notna().mean() >= 0.8
    assert set(names.value_counts()) == {grouping.size}
    assert pd.Series(person).groupby(names).nunique().max() == 1
    assert (names.nunique() == len(counts)) or len(set(counts)) > 1


@pytest.mark.slow
def test_transport_writes_every_row_under_pseudonyms_and_hides_counts_and_order(home):
    frame = learners().drop(columns="group")
    done = veilbench.protect(
        frame,
        "learner",
        unseen_task="late",
        defense="transport",
        # A written file's noise is never seeded, and with 40 people the upper bound can reach 0.32.
        fail_above=0.5,
        save="saved",
        **QUICK,
    )
    assert done.passed
    assert done["utility"]["late"]["value"] > 0.75
    whole = done["leakage"]["learner"]["whole_person"]
    assert whole["ceiling"] == whole["chance"]
    again = veilbench.protect(frame, load="saved", pseudonyms=True).data
    for data in (done.data, again):
        assert list(data) == ["pseudonym", "a", "b", "c"]
        assert len(data) == len(frame)
        assert set(data.pseudonym.value_counts()) == {20}
        assert (data.pseudonym == data.pseudonym.shift()).mean() < 0.1
    assert not set(done.data.pseudonym) & set(again.pseudonym)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "shown", "kind"),
    [((20, 60), {"keep": "learner"}, "row_count"), ((30,), {"order": "keep"}, "whole_person")],
)
def test_a_file_that_shows_counts_or_order_gets_no_ceiling_and_fails(rows, shown, kind):
    done = veilbench.protect(
        learners(80, rows),
        "group",
        unseen_task="late",
        defense="transport",
        fail_above=0.75,
        **QUICK,
        **shown,
    )
    assert done["leakage"]["group"]["whole_person"]["ceiling"] is None
    assert kind in {e["kind"] for e in done["verdict"]["findings"] if e["result"] != "pass"}


@pytest.mark.slow
def test_a_learner_who_is_matched_to_their_unprotected_rows_counts_as_named():
    frame = learners(rows=(40,)).drop(columns="group")
    done = veilbench.protect(
        frame,
        "learner",
        unseen_task="late",
        defense="warp",
        settings={"noise": 0},
        fail_above=0.3,
        **QUICK,
    )
    failed = {each["kind"] for each in done["verdict"]["findings"] if each["result"] != "pass"}
    assert "linked_person" in failed
    assert done["leakage"]["learner"]["whole_person"]["value"] < 0.3


@pytest.mark.parametrize("name", ["centre", "transport", "warp"])
def test_a_bag_of_one_row_is_refused_and_a_saved_release_still_works(name, home):
    frame = learners(12, (6,))[["a", "b", "c", "learner"]]
    veilbench.Protector(name).fit(frame, person="learner").save("saved")
    release = veilbench.load("saved")
    assert release.transform(frame[:12]).shape == (12, 3)
    with pytest.raises(InputError, match="at least 2"):
        release.transform(frame[:7])


def test_protect_refuses_a_person_with_one_row_before_any_audit(bench):
    learners(rows=(20,))[:-19].sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    done = bench("protect rows.csv --secret group --person learner --defense centre --output o.csv")
    assert (done.status, Path("o.csv").exists()) == (2, False)
    assert "at least 2" in done.err


def test_auto_tries_the_general_defenses_where_they_apply():
    def tried(data):
        return {name for name, _ in auto.candidates(data)}

    per_bag, with_unseen = {"centre", "transport", "warp"}, rich_toy(200)
    assert not tried(toy(200)) & {"pass", *per_bag}
    assert tried(with_unseen) & {"pass", *per_bag} == {"pass"}
    assert tried(dataclasses.replace(with_unseen, person=np.arange(200) // 5)) > per_bag


@pytest.mark.slow
@pytest.mark.all_task_models
@pytest.mark.parametrize(("more", "status"), [([], 1), ([("transport", {})], 0)])
def test_auto_chooses_by_unseen_tasks_and_writes_no_useless_file(bench, monkeypatch, more, status):
    useless = ("laplace", {"epsilon": 0.01})
    monkeypatch.setattr(auto, "candidates", lambda data: [("none", {}), useless, *more])
    learners().drop(columns="group").to_csv("rows.csv", index=False)
    done = bench(
        "protect rows.csv --secret learner --person learner --unseen-task late --defense auto "
        "--attack linear --folds 2 --fail-above 0.5 --output o.csv --json"
    )
    assert (done.status, Path("o.csv").exists()) == (status, not status)
    record = json.loads(done.out)
    assert (record["defense"]["name"] == "transport") == bool(more)
    assert ("choice" in {each["kind"] for each in record["verdict"]["findings"]}) == (not more)


def test_an_export_gives_each_row_an_opaque_bag(bench):
    assert bench("export --output out --dataset mooc-sim --set students=12 --folds 1").status == 0
    inputs = pd.read_parquet("out/fold-1/inputs.parquet")
    assert json.loads(Path("out/export.json").read_text())["bag"] == "bag"
    assert "student" not in inputs
    assert inputs.bag.nunique() >= 3 * 12
    assert inputs.bag.drop_duplicates().is_monotonic_increasing
