"""`bench protect --defense auto`, on a short list of defenses."""

import dataclasses
import json
from pathlib import Path

import pytest
from builders import toy
from made_tables import people, students

from veilbench.core.parallel import cores_limited
from veilbench.core.spec import FileSpec
from veilbench.release import auto
from veilbench.release.audit import Auditor

AUTO = (
    "protect rows.csv --secret gender --task passed --attack linear --defense auto --output o.csv"
)


@pytest.fixture
def among(monkeypatch):
    """Limits the candidates to `none` and the given defenses, each at one setting."""

    def only(**grids):
        monkeypatch.setattr(auto, "candidates", lambda data: [("none", {}), *grids.items()])

    with cores_limited(1):
        yield only


def tried(done):
    return {each["defense"]: each for each in json.loads(done.out)["tried"]}


@pytest.mark.slow
def test_it_picks_the_most_useful_within_the_limit_and_shows_the_rest(bench, among):
    people(1500).to_csv("rows.csv", index=False)
    among(laplace={"epsilon": 2}, inlp={"rounds": 1})
    done = bench(f"{AUTO} --fail-above 0.7 --folds 2 --verbose")
    assert (done.status, Path("o.csv").exists()) == (0, True)
    assert 0 <= done.out.find("inlp rounds=1") < done.out.find("laplace epsilon=2")


@pytest.mark.slow
def test_a_proved_one_wins_if_it_is_about_as_good(bench, among, monkeypatch):
    people(3000).to_csv("rows.csv", index=False)
    among(prediction={"bins": 4}, inlp={"rounds": 1})
    for cost, expected in ((0, "inlp"), (0.2, "prediction")):
        monkeypatch.setattr(auto, "MAX_COST_OF_PROOF", cost)
        done = bench(f"{AUTO} --fail-above 0.7 --folds 1 --json")
        assert json.loads(done.out)["defense"]["name"] == expected
        assert [name for name, each in tried(done).items() if each["chosen"]] == [expected]


@pytest.mark.slow
def test_if_none_passes_it_writes_nothing_and_lists_the_nearest_first(bench, among):
    frame = people(600)
    frame.assign(passed=frame.gender == "Weiblich").to_csv("rows.csv", index=False)
    # A tree that cannot split releases a constant, which is never useful.
    among(prediction={"bins": 2}, fare={"gamma": 0.99})
    done = bench(f"{AUTO} --fail-above 0.6 --report page.html --json")
    assert (done.status, Path("o.csv").exists(), Path("page.html").exists()) == (1, False, True)
    assert json.loads(done.out)["verdict"]["result"] == "fail"
    assert next(iter(tried(done))) == "prediction"
    assert (tried(done)["fare"]["within"], tried(done)["fare"]["useful"]) == (True, False)


@pytest.mark.slow
def test_a_limit_on_unique_people_rules_out_a_release_that_links(bench, among):
    students().to_csv("rows.csv", index=False)
    among(project={}, mondrian={"for_task": True})
    flags = "--person id --known region,age,score --fail-above unique=0.01 --folds 1 --json"
    done = bench(f"{AUTO} {flags}")
    assert (done.status, json.loads(done.out)["defense"]["name"]) == (0, "mondrian")
    # No defense changes a kept column, so none is tried.
    done = bench(f"{AUTO} {flags} --keep score")
    record = json.loads(done.out)
    failed = {each["kind"] for each in record["verdict"]["findings"] if each["result"] == "fail"}
    assert (done.status, failed, record.get("tried", [])) == (1, {"unique", "choice"}, [])


def with_perfect_test_scores(record):
    def perfect(scores):
        ends = dict.fromkeys(("value", "low", "high"), 0.999)
        return {name: score.model_copy(update=ends) for name, score in scores.items()}

    changes = {"leakage": perfect(record.leakage), "utility": perfect(record.utility)}
    return record.model_copy(update=changes)


@pytest.mark.slow
def test_the_choice_reads_no_score_of_a_test_row(among, monkeypatch):
    among(laplace={"epsilon": 2}, inlp={"rounds": 1})
    auditor, data = Auditor(FileSpec(attacks=["linear"], folds=1, fail_above=0.7)), toy(800)
    honest, evaluate = auto.choose(data, auditor, None), auto._evaluate_candidates
    monkeypatch.setattr(
        auto,
        "_evaluate_candidates",
        lambda *given: [with_perfect_test_scores(each) for each in evaluate(*given)],
    )
    assert auto.choose(data, auditor, None).tried == honest.tried


def test_every_candidate_is_a_valid_setting_of_a_defense_that_fits():
    full, auditor = toy(2000), Auditor(FileSpec())
    for data in (full, dataclasses.replace(full, tasks=()), dataclasses.replace(full, secrets=())):
        names = {auditor.run_of(*each).defense.name for each in auto.candidates(data)}
        assert ("channel" in names, "leace" in names) == (data is full, bool(data.secrets))
        assert {"none", "mondrian", "laplace"} <= names
