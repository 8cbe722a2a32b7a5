"""--defense auto, on a short list of defenses."""

import dataclasses
import json
from pathlib import Path

import pytest
from builders import toy
from made_tables import people, students

from veilbench.release import auto as choosing
from veilbench.release.audit import Audit
from veilbench.report.limits import Limits

AUTO = (
    "protect rows.csv --secret gender --task passed --attack linear --defense auto --output o.csv"
)


@pytest.fixture
def among(monkeypatch):
    monkeypatch.setattr(choosing, "cores", lambda: 1)

    def only(**grids):
        monkeypatch.setattr(choosing, "candidates", lambda data: [("none", {}), *grids.items()])

    return only


def test_it_picks_the_most_useful_within_the_limit_and_shows_the_rest(bench, among):
    people(1500).to_csv("rows.csv", index=False)
    among(laplace={"epsilon": 2}, inlp={"rounds": 1})
    done = bench(f"{AUTO} --fail-above 0.7 --folds 2")
    assert (done.status, Path("o.csv").exists()) == (0, True)
    assert "Chose inlp rounds=1 of 3 settings" in done.out
    assert "laplace epsilon=2" in done.out


def test_a_proved_one_wins_if_it_is_about_as_good(bench, among, monkeypatch):
    people(3000).to_csv("rows.csv", index=False)
    among(prediction={"bins": 4}, inlp={"rounds": 1})
    chosen = []
    for slack in (0, 0.2):
        monkeypatch.setattr(choosing, "ABOUT_AS_GOOD", slack)
        done = bench(f"{AUTO} --fail-above 0.7 --folds 1 --json")
        chosen.append(json.loads(done.out)["defense"]["name"])
    assert chosen == ["inlp", "prediction"]


def test_if_none_passes_it_writes_nothing_and_says_how_near_it_came(bench, among):
    frame = people(600)
    frame.assign(passed=frame.gender == "Weiblich").to_csv("rows.csv", index=False)
    # A tree that cannot split releases a constant, which no luck makes useful.
    among(prediction={"bins": 2}, fare={"gamma": 0.99})
    done = bench(f"{AUTO} --fail-above 0.6 --report page.html")
    assert (done.status, Path("o.csv").exists()) == (1, False)
    assert "The nearest is prediction bins=2" in done.err
    assert "Those within it keep no clear utility" in done.err
    assert "<strong>Fail.</strong>" in Path("page.html").read_text("utf-8")


def test_a_limit_on_unique_people_rules_out_a_release_that_links(bench, among):
    students().to_csv("rows.csv", index=False)
    among(project={}, mondrian={"for_task": True})
    flags = "--person id --known region,age,score --fail-above unique=0.01 --folds 1 --json"
    done = bench(f"{AUTO} {flags}")
    assert (done.status, json.loads(done.out)["defense"]["name"]) == (0, "mondrian")
    done = bench(f"{AUTO} {flags} --keep score")
    assert (done.status, "No defense changes the kept columns" in done.err) == (1, True)


def test_no_score_of_a_test_row_has_a_say(among, monkeypatch):
    among(laplace={"epsilon": 2}, inlp={"rounds": 1})
    audit, data, records = Audit(["linear"], 1, fail_above=Limits(0.7)), toy(800), choosing._records
    honest = choosing.choose(data, audit, None, lambda title: lambda share: None).tried

    def spoiled(*given):
        found = records(*given)
        for score in (e for r in found for e in (r.leakage | r.utility).values()):
            score.value = score.low = score.high = 0.999
        return found

    monkeypatch.setattr(choosing, "_records", spoiled)
    assert choosing.choose(data, audit, None, lambda title: lambda share: None).tried == honest


def test_every_candidate_is_a_valid_setting_of_a_defense_that_fits():
    data = toy(2000)
    for own in (data, dataclasses.replace(data, tasks=()), dataclasses.replace(data, secrets=())):
        names = {Audit().request(n, settings=s).defense for n, s in choosing.candidates(own)}
        assert ("channel" in names, "leace" in names) == (own is data, bool(own.secrets))
        assert {"none", "mondrian", "laplace"} <= names
