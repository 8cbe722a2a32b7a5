"""Leaks that the score of one row, as a mean over classes, does not show."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from builders import some_reviews
from made_tables import people
from scipy.spatial.distance import cdist

import veilbench
from veilbench.stats.metrics import map_at_5

QUICK = "--attack linear --folds 1"


def failures(done):
    """Returns the findings that kept a command's file from passing the gate."""
    findings = json.loads(done.out)["verdict"]["findings"]
    return [each for each in findings if each["result"] == "fail"]


def leak_of(values, secret, folds=1, **more):
    record = veilbench.audit(values, secret, attack="linear", folds=folds, **more)
    return record["leakage"]["secret"]


@pytest.mark.slow
@pytest.mark.parametrize("folds", [1, 5])
def test_one_exposed_class_of_many_is_named(folds):
    rng = np.random.default_rng(0)
    unit = rng.integers(15, size=2000)
    values = rng.normal(size=(2000, 3)) + 8 * (unit == 4)[:, None]
    leak = leak_of(values, [f"Unit {each}" for each in unit], folds)
    assert leak["value"] < 0.62
    assert (leak["most_exposed"]["class"], leak["most_exposed"]["value"]) == ("Unit 4", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("low", "high", "ends"), [(1900, 2000, [1900]), (0, 100, [100]), (1200, 1300, [1200, 1300])]
)
def test_an_exposed_twentieth_of_a_number_is_named(low, high, ends):
    rng = np.random.default_rng(0)
    income = rng.permutation(2000)
    values = rng.normal(size=(2000, 3)) + 8 * ((income >= low) & (income < high))[:, None]
    leak = leak_of(values, income, 5)
    assert leak["value"] < 0.65
    assert leak["most_exposed"]["value"] > 0.95
    # Each end is the mean of five people's numbers, so that it names nobody's own.
    named = [float(each) for each in re.findall(r"[\d.]+", leak["most_exposed"]["class"])]
    assert named == pytest.approx(ends, abs=5)


def wide(classes=2):
    rng = np.random.default_rng(0)
    secret = rng.integers(classes, size=300)
    values = pd.DataFrame(rng.normal(size=(300, 200)) + np.eye(200)[secret]).add_prefix("f")
    return values.assign(secret=secret)


@pytest.mark.slow
@pytest.mark.parametrize(("defense", "classes"), [("leace", 2), ("leace", 3), ("inlp", 2)])
def test_rows_that_were_balanced_by_erasure_are_not_written(bench, home, defense, classes):
    wide(classes).to_csv("rows.csv", index=False)
    flags = f"--secret secret --output out.csv --fail-above 0.75 {QUICK} --json"
    done = bench(f"protect rows.csv --defense {defense} {flags}")
    assert (done.status, (home / "out.csv").exists()) == (1, False)
    assert any(each["name"] == "secret" and each["value"] > 0.9 for each in failures(done))
    assert json.loads(done.out)["fitted_rows"]["leakage"]["secret"]["value"] > 0.9


def test_an_audit_finds_the_same_in_rows_that_were_erased_elsewhere():
    rows = wide()
    values = rows.drop(columns="secret")
    centred = values - values.groupby(rows.secret).transform("mean")
    leak = leak_of(centred.to_numpy(), rows.secret)
    assert (leak["value"], leak["attack"]) == (1, "balance")


@pytest.mark.slow
def test_the_rows_of_one_person_trip_the_gate_together(bench):
    who = np.repeat(np.arange(200), 20)
    values = np.random.default_rng(0).normal(size=len(who)) + 0.45 * (who % 2)
    pd.DataFrame({"a": values, "who": who, "group": who % 2}).to_csv("rows.csv", index=False)
    flags = "--secret group --person who --attack linear --fail-above 0.7 --json"
    done = bench(f"audit rows.csv {flags}")
    leak = json.loads(done.out)["leakage"]["group"]
    assert leak["value"] < 0.7 < leak["pooled"]["20"]["value"]
    assert done.status == 1
    assert "pooled" in [each["kind"] for each in failures(done)]


@pytest.mark.slow
def test_free_text_among_the_features_does_not_pass(bench):
    people(leak=0).assign(said=some_reviews().inputs.values).to_csv("rows.csv", index=False)
    line = f"audit rows.csv --secret gender {QUICK} --fail-above 0.95"
    done = bench(f"{line} --json")
    assert done.status == 1
    assert any(each["kind"] == "unexamined" and "said" in each["text"] for each in failures(done))
    assert bench(f"{line} --features a,b").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("code", [0, 7, 19])
def test_an_exposed_class_that_is_coded_as_a_number_is_named(code):
    rng = np.random.default_rng(0)
    unit = rng.integers(20, size=3000)
    values = rng.normal(size=(3000, 3)) + 8 * (unit == code)[:, None]
    exposed = leak_of(values, unit)["most_exposed"]
    assert (exposed["class"], exposed["value"] > 0.97) == (str(code), True)


@pytest.mark.slow
def test_one_class_that_shows_only_in_pooled_rows_trips_the_gate(bench):
    who = np.repeat(np.arange(800), 20)
    unit = np.random.default_rng(1).permutation(800)[who] % 8
    values = np.random.default_rng(0).normal(size=len(who)) + 0.8 * (unit == 7)
    pd.DataFrame({"a": values, "who": who, "unit": unit}).to_csv("rows.csv", index=False)
    done = bench(f"audit rows.csv --secret unit --person who {QUICK} --fail-above 0.8 --json")
    exposed = json.loads(done.out)["leakage"]["unit"]["most_exposed"]
    assert (done.status, exposed["class"]) == (1, "7")
    assert exposed["value"] < 0.8
    assert exposed["pooled"]["20"]["value"] in [each["value"] for each in failures(done)]


@pytest.mark.slow
def test_a_task_that_gives_the_secret_away_trips_the_gate(bench):
    rows = people(leak=0)
    rows.assign(passed=rows.gender.str[0]).to_csv("rows.csv", index=False)
    done = bench(f"audit rows.csv --secret gender --task passed {QUICK} --fail-above 0.8 --json")
    leak = json.loads(done.out)["leakage"]["gender"]
    assert leak["value"] < 0.8 < leak["label_only"]
    assert done.status == 1
    assert "task_columns" in [each["kind"] for each in failures(done)]


@pytest.mark.slow
def test_people_with_three_rows_are_named_nearly_as_often_as_by_their_nearest_mean():
    """A person whose row is tested has fewer known rows, so their number misleads an attacker."""
    rng, count, rows = np.random.default_rng(0), 200, 3
    values = rng.normal(size=(count, 1, 4)) + rng.normal(size=(count, rows, 4))
    frame = pd.DataFrame(values.reshape(-1, 4)).add_prefix("x")
    frame["who"] = np.repeat([f"p{each}" for each in range(count)], rows)
    leak = veilbench.audit(frame, secret="who", person="who", attack="gaussian")["leakage"]["who"]

    nearest_mean = [
        map_at_5(-cdist(values[:, row], np.delete(values, row, 1).mean(1)), np.arange(count)).value
        for row in range(rows)
    ]
    assert leak["chance"] == pytest.approx(sum(1 / rank for rank in range(1, 6)) / count)
    # The means are of all the other rows, and the attacker knows only 70% of the rows.
    assert leak["value"] > 0.75 * np.mean(nearest_mean)
