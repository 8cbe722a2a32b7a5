"""`bench verify`, against a small board that is made here."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from builders import write_course
from layout import assert_fits
from made_exports import send_back
from made_records import changed, estimate

from veilbench.core.spec import RunSpec, ScoreSpec
from veilbench.io import store
from veilbench.leaderboard import verify
from veilbench.leaderboard.rerun import compare_with_rerun
from veilbench.runner.evaluate import evaluate_spec

pytestmark = pytest.mark.all_task_models

QUICK = "--dataset mooc --attack linear --folds 1"
# Importing it leaves a file behind.
HALF = (
    "from veilbench import Defense\nopen('imported', 'w').close()\nclass Half(Defense):\n"
    "    name = 'half'\n    def fit(self, rows):\n        return lambda v, rng: v[:, ::2]\n"
)
WHOLE, CURRENT, COMPARABLE, RERUN = range(4)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    source = write_course(folder / "mooc/behavior-performance.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VEILBENCH_DATA", str(source.parents[1]))
        record = evaluate_spec(RunSpec("laplace", ["linear"], "mooc", folds=1), "cpu", None)
    return store.save(record, folder / "boards")


@pytest.fixture
def mine(published, small_course, home, monkeypatch):
    monkeypatch.setattr(verify, "BOARDS", published.parent)
    return Path(shutil.copy(published, home / "mine.json"))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_spec(path, **fields):
    """Changes the specification, and the command with it."""

    def change(content):
        content["spec"] |= fields
        kind = RunSpec if content["spec"]["action"] == "run" else ScoreSpec
        content["command"] = kind(**content["spec"]).command

    edit(path, change)


def statuses(done):
    """Returns the status of each check that was printed."""
    words = (line.partition(" ")[0] for line in done.out.splitlines())
    return [word for word in words if word in ("ok", "near", "skipped", "FAILED")]


def leak(content):
    return content["leakage"]["student"]


def understate(content):
    for key in ("value", "low", "high"):
        leak(content)[key] -= 0.005


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda r: r["link"].pop("by_attack"), id="lacks a later key"),
        pytest.param(lambda r: r.pop("spec"), id="has only a command", marks=pytest.mark.slow),
    ],
)
def test_a_true_record_repeats(bench, mine, change):
    edit(mine, change)
    done = bench("verify -v mine.json")
    assert (done.status, statuses(done)) == (0, ["ok"] * 4), done.out


@pytest.mark.parametrize(
    ("change", "check", "cause"),
    [
        (lambda r: r.pop("dataset"), WHOLE, "dataset"),
        (lambda r: r.update(status="failed", error="Out of memory"), WHOLE, "Out of memory"),
        (lambda r: leak(r).update(value=0.0), WHOLE, "student"),
        (lambda r: leak(r).update(pairing={}), WHOLE, "pairing"),
        (lambda r: leak(r).update(by_attack={}), WHOLE, "linear"),
        (lambda r: leak(r).update(own_adversary=0.9), WHOLE, "student"),
        (lambda r: leak(r)["baselines"].pop("label_only"), WHOLE, "label_only"),
        (lambda r: r.update(command="touch file"), WHOLE, "--defense laplace"),
        (lambda r: r.update(spec=None), WHOLE, "spec"),
        (lambda r: r["spec"].update(dataset=5), WHOLE, "spec"),
        (lambda r: r["spec"].update(settings={"epsilon": {}}), WHOLE, "spec"),
        (lambda r: r["defense"].update(made_outside=True), WHOLE, "made_outside"),
        (lambda r: r.update(scoring=1), CURRENT, "version 1"),
        (lambda r: r["defense"].update(version=0), CURRENT, "version 0"),
        (
            lambda r: leak(r)["baselines"]["undefended"].update(value=1, high=1),
            COMPARABLE,
            "undefended",
        ),
    ],
)
def test_a_record_that_is_incomplete_old_or_unfit_fails_unrun(bench, mine, change, check, cause):
    edit(mine, change)
    done = bench("verify -v mine.json --no-rerun")
    assert (done.status, statuses(done).index("FAILED")) == (1, check), done.out
    assert cause in done.out.partition("FAILED")[2]


def test_the_short_form_leaves_out_only_the_checks_that_passed(bench, mine):
    edit(mine, lambda r: r.update(scoring=1))
    done = bench("verify mine.json --no-rerun", wrap=True)
    assert statuses(done) == [
        e for e in statuses(bench("verify -v mine.json --no-rerun")) if e != "ok"
    ]
    assert "1 failed" in done.out.splitlines()[0]
    assert_fits(done.out)


def test_an_understated_leak_fails_a_rerun_which_prints_both_values(bench, mine, published):
    edit(mine, understate)
    assert bench("verify -v mine.json --no-rerun").status == 0
    done = bench("verify -v mine.json")
    assert (done.status, statuses(done)[RERUN]) == (1, "FAILED")
    (line,) = (each for each in done.out.splitlines() if "leakage.student.value" in each)
    for path in (mine, published):
        assert f"{store.load(path).leakage['student'].value:.4f}" in line


@pytest.mark.parametrize(
    "fields",
    [
        {"settings": {"foo": "1"}},
        {"dataset": None},
        {"defense": "half:Half"},
        pytest.param({"settings": {"epsilon": "1"}}, marks=pytest.mark.slow),
        pytest.param({"defense": "none"}, marks=pytest.mark.slow),
        pytest.param({"seed": 1}, marks=pytest.mark.slow),
        pytest.param({"settings": {"least_videos": "4"}}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_spec_that_is_not_what_the_record_states_fails(bench, mine, home, fields):
    (home / "half.py").write_text(HALF)
    edit_spec(mine, **fields)
    done = bench("verify -v mine.json")
    assert (done.status, statuses(done)) == (1, ["ok", "ok", "ok", "FAILED"]), done.out
    assert not (home / "imported").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"defense.settings.epsilon": 1.0}, "setting"),
        ({"defense.guarantee": "ε = 0.1"}, "guarantee"),
        ({"link": None}, "link.value"),
        ({"leakage.student.ceiling": 0.2}, "leakage.student.ceiling"),
        ({"leakage.student.label_only": 0.9}, "leakage.student.label_only"),
        ({"leakage.student.whole_person": None}, "leakage.student.whole_person.value"),
    ],
)
def test_each_difference_from_the_rerun_is_named(published, change, cause):
    rerun = store.load(published)
    lines, is_near = compare_with_rerun(changed(rerun, change), rerun)
    assert (cause in "\n".join(lines), is_near) == (True, False)


def test_only_training_or_another_machine_excuses_a_small_difference(published, mine):
    edit(mine, understate)
    stated, rerun = store.load(mine), store.load(published)
    assert not compare_with_rerun(stated, rerun).is_near
    baseline = rerun.leakage["student"].undefended.value
    elsewhere = changed(rerun, {"leakage.student.baselines.undefended.value": baseline + 0.001})
    assert compare_with_rerun(stated, elsewhere).is_near
    trained = (changed(each, {"defense.depends_on_luck": True}) for each in (stated, rerun))
    assert compare_with_rerun(*trained).is_near


@pytest.mark.parametrize(
    "change",
    [
        {"leakage.student.value": 0.0},
        {"leakage.student.validation.high": 0.0},
        {"leakage.student.label_only": 0.9},
        {"leakage.student.ceiling": 0.2},
        {"leakage.student.pairing.validation.sums": [0] * 64},
        {"leakage.student.own_adversary": 0.1},
        {"leakage.student.own_adversary_estimate": estimate(0.1, 0.01)},
        {"leakage.student.whole_person.value": 0.1},
        {"link.value": 0.1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_training_excuses_no_understated_leak(published, change):
    leaky = {
        "defense.depends_on_luck": True,
        "leakage.student.own_adversary": 0.9,
        "leakage.student.own_adversary_estimate": estimate(0.9, 0.01),
        "link.value": 1.0,
    }
    leaky |= {f"leakage.student.whole_person.{key}": value for key, value in estimate(0.9, 0.01)}
    rerun = changed(store.load(published), leaky)
    lines, is_near = compare_with_rerun(changed(rerun, change), rerun)
    assert (bool(lines), is_near) == (True, False)


@pytest.mark.slow
def test_a_record_that_only_comes_near_is_counted_apart(bench, mine):
    edit(mine, understate)
    edit(mine, lambda r: leak(r)["baselines"]["undefended"]["by_model"].update(linear=0.9))
    done = bench("verify -v mine.json")
    assert (done.status, statuses(done)[RERUN]) == (0, "near")
    assert done.out.splitlines()[0] == "Of 1 record, 1 repeated only approximately."


@pytest.mark.slow
def test_the_printed_command_makes_a_record_that_can_join(bench, mine, home):
    bench("run --dataset mooc --defense project --attack gaussian --folds 1 --set size=2")
    done = bench("verify -v results --no-rerun")
    assert (done.status, statuses(done)[COMPARABLE]) == (1, "FAILED")
    (command,) = (line for line in done.out.splitlines() if line.strip().startswith("bench "))
    shutil.rmtree(home / "results")
    assert bench(command.split(None, 1)[1]).status == 0
    assert bench("verify -v results --no-rerun").status == 0


@pytest.mark.slow
def test_a_plug_in_is_imported_only_if_it_made_the_record(bench, mine, home):
    (home / "half.py").write_text(HALF)
    bench(f"run --defense half:Half {QUICK}")
    del sys.modules["half"]
    (home / "imported").unlink()
    (home / "half.py").write_text(f"{HALF}# edited")
    done = bench("verify -v results")
    assert (done.status, statuses(done)[RERUN], "half.py" in done.out) == (0, "skipped", True)
    (home / "half.py").write_text(HALF)
    (home / "half").mkdir()
    assert statuses(bench("verify -v results"))[RERUN] == "skipped"
    assert not (home / "imported").exists()
    (home / "half").rmdir()
    assert statuses(bench("verify -v results"))[RERUN] == "ok"
    del sys.modules["half"]


@pytest.mark.parametrize(
    "fields",
    [
        {"dataset": "half:Half"},
        {"attacks": ["linear", "half:Half"]},
        {"attacks": ["half:Half.toml"]},
        {"encoder": "half:Half"},
        {"encoder": "half:Half.toml"},
        {"dataset": "reviews-sim"},
        {"dataset": "absent.toml"},
    ],
    ids=str,
)
def test_a_spec_runs_no_other_code_and_fetches_no_model(bench, mine, home, fields):
    (home / "half.py").write_text(HALF)
    edit_spec(mine, **fields)
    assert statuses(bench("verify -v mine.json"))[RERUN] == "skipped"
    assert not (home / "imported").exists()


@pytest.mark.slow
def test_a_rerun_is_skipped_where_the_data_is_absent_or_another_copy(bench, mine, small_course):
    write_course(small_course, students=70)
    other_copy = bench("verify -v mine.json")
    small_course.unlink()
    for done in (other_copy, bench("verify -v mine.json")):
        assert (done.status, statuses(done)[RERUN]) == (0, "skipped")


@pytest.mark.slow
def test_external_vectors_are_scored_again_while_they_are_there(bench, mine, home):
    assert_fits(bench("export --dataset mooc --folds 1 --output out", wrap=True).err)
    send_back("out", lambda inputs, fit: inputs[:, :3])
    scored = bench("score out --name three --attack linear", wrap=True)
    assert_fits(scored.out, 18)
    assert scored.err.endswith("bench leaderboard --dataset mooc\n")
    (path,) = Path("results").iterdir()
    assert statuses(bench("verify -v results")) == ["ok"] * 4

    (home / "half.py").write_text(HALF)
    for fields in ({"dataset": "half:Half"}, {"attacks": ["half:Half"]}):
        edit_spec(Path(shutil.copy(path, "edited.json")), **fields)
        assert statuses(bench("verify -v edited.json"))[RERUN] == "skipped"
    assert not (home / "imported").exists()

    send_back("out")
    done = bench("verify -v results")
    assert (done.status, statuses(done)[RERUN]) == (0, "skipped")
    edit(path, lambda r: r["defense"].pop("vectors_sha256"))
    assert statuses(bench("verify -v results")) == ["FAILED"]


@pytest.mark.slow
def test_a_board_drops_vectors_that_a_later_score_of_that_name_lacks(bench, mine):
    bench("export --dataset mooc --folds 1 --output out")
    send_back("out", lambda inputs, fit: inputs[:, :1])
    bench("score out --name m --attack linear")
    edit(next(Path("results").iterdir()), lambda r: r.update(created="2020-01-01T00:00:00+00:00"))
    send_back("out", lambda inputs, fit: [inputs] * 3)
    Path("out/fold-1/released.npy").rename("out/fold-1/released-k=1.npy")
    assert json.loads(bench("score out --name m --attack linear --json").out)["warning_kinds"]
    done = bench("leaderboard --results results --format json --budget 100%")
    (board,) = json.loads(done.out)["boards"]
    assert [row["setting"] for row in board["rows"] if not row["baseline"]] == ["k=1"]
    assert "1 record" in done.err


@pytest.mark.parametrize("path", ["absent.json", "data"])
def test_a_path_with_no_record_is_bad_input(bench, mine, path):
    done = bench(f"verify {path}")
    assert (done.status, path in done.err) == (2, True)
