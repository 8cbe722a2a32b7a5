"""`bench verify`, against a small board that is made here."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from builders import write_course
from made_exports import send_back

from veilbench.io import store
from veilbench.leaderboard import verify
from veilbench.leaderboard.rerun import compared
from veilbench.runner.evaluate import run_request
from veilbench.runner.resolve import Request

QUICK = "--dataset mooc --attack linear --folds 1"
HALF = (
    "from veilbench import Defense\nopen('imported', 'w').close()\nclass Half(Defense):\n"
    "    name = 'half'\n    def fit(self, rows):\n        return lambda v, rng: v[:, ::2]\n"
)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    source = write_course(folder / "mooc/behavior-performance.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VEILBENCH_DATA", str(source.parents[1]))
        record = run_request(Request("laplace", ["linear"], "mooc", folds=1), "cpu", None)
    return store.save(record, folder / "boards")


@pytest.fixture
def mine(board, small_course, home, monkeypatch):
    monkeypatch.setattr(verify, "BOARDS", board.parent)
    return Path(shutil.copy(board, home / "mine.json"))


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def test_a_sound_record_repeats_although_it_lacks_a_later_key(bench, mine):
    edit(mine, lambda record: record["link"].pop("by_attack"))
    done = bench("verify mine.json")
    assert (done.status, done.out.count("ok      ")) == (0, 4), done.out
    assert "repeat to four decimal places" in done.out


def leak(content):
    return content["leakage"]["student"]


def lower(content):
    """As a careful forger would."""
    for key in ("value", "low", "high"):
        leak(content)[key] -= 0.005
    for pairing in filter(None, [leak(content)["pairing"].get("test")]):
        pairing["by_fold"] = [leak(content)["value"]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r.pop("dataset"), "not whole. mine.json is damaged at dataset"),
        (lambda r: r.update(status="failed"), "run that failed"),
        (lambda r: leak(r).update(value=0.0), "outside its interval"),
        (lambda r: leak(r).update(value=leak(r)["low"]), "not the mean of its folds"),
        (lambda r: leak(r).update(label_only=0.9), "two values for one baseline"),
        (lambda r: leak(r).update(pairing={}), "lacks the pairing"),
        (lambda r: leak(r).update(by_attack={}), "not attacked by linear"),
        (lambda r: r.update(command="touch sprung"), "not one of `bench run`"),
        (lambda r: r["defense"].update(made_outside=True), "disagree"),
        (lambda r: r.update(scoring=1), "not current. It is of scoring version 1"),
        (lambda r: r["defense"].update(version=0), "version 0 of laplace"),
        (lambda r: r["defense"]["settings"].update(epsilon=1.0), "than it states"),
        (lambda r: r.update(command=r["command"] + " --set foo=1"), "command cannot be run"),
        (lambda r: r["defense"].update(guarantee="ε = 0.1"), "than it states"),
        (lower, "the scores do not repeat. On a rerun student is"),
        (lambda r: r.pop("link"), "but not link."),
        (lambda r: leak(r).update(ceiling=0.2), "but not leakage.student.ceiling"),
    ],
)
def test_a_record_that_is_cut_old_or_edited_fails(bench, mine, change, cause):
    edit(mine, change)
    done = bench("verify mine.json")
    assert (done.status, cause in done.out) == (1, True), done.out


def test_only_training_or_another_machine_excuses_a_small_difference(board, mine):
    edit(mine, lower)
    stated, again = store.load(mine), store.load(board)
    assert not compared(stated, again).is_near
    again.leakage["student"].undefended.value += 0.001
    assert compared(stated, again)[:2] == (False, True)
    again.link.value = 1
    assert not compared(stated, again).is_near
    again.link.value = stated.link.value
    stated.leakage["student"].value -= 0.2
    assert not compared(stated, again).is_near


def test_a_record_that_only_comes_near_is_not_counted_as_repeated(bench, mine):
    edit(mine, lower)
    edit(mine, lambda r: leak(r)["baselines"]["undefended"]["by_model"].update(linear=0.9))
    assert "0 passed with a rerun, 1 came only near" in bench("verify mine.json").out


def test_the_printed_command_makes_a_record_that_can_join(bench, mine, home):
    bench("run --dataset mooc --defense project --attack gaussian --folds 1 --set size=2")
    done = bench("verify results --no-rerun")
    assert "attacks by gaussian where the board has attacks by linear" in done.out
    (command,) = (line for line in done.out.splitlines() if line.strip().startswith("bench "))
    shutil.rmtree(home / "results")
    assert (done.status, bench(command.split(None, 1)[1]).status) == (1, 0)
    assert bench("verify results --no-rerun").status == 0


def test_a_plug_in_is_imported_only_if_it_made_the_record(bench, mine, home):
    (home / "half.py").write_text(HALF)
    bench(f"run --defense half:Half {QUICK}")
    del sys.modules["half"]
    (home / "imported").unlink()
    (home / "half.py").write_text(f"{HALF}# edited")
    done = bench("verify results")
    assert ("not rerun: half.py is not the file" in done.out, done.status) == (True, 0)
    assert not (home / "imported").exists()
    (home / "half.py").write_text(HALF)
    assert "1 passed with a rerun" in bench("verify results").out
    del sys.modules["half"]


@pytest.mark.parametrize(
    "flags",
    ["--dataset half:Half", "--attack half:Half", "--encoder half:Half", "--dataset reviews-sim"],
)
def test_a_records_command_runs_no_other_code_and_fetches_no_model(bench, mine, home, flags):
    (home / "half.py").write_text(HALF)
    edit(mine, lambda record: record.update(command=f"{record['command']} {flags}"))
    assert "skipped not rerun" in bench("verify mine.json").out
    assert not (home / "imported").exists()


def test_vectors_from_outside_are_scored_again_while_they_are_there(bench, mine):
    bench("export --dataset mooc --folds 1 --output out")
    send_back("out", lambda inputs, fit: inputs[:, :3])
    bench("score out --name three --attack linear")
    assert "1 passed with a rerun" in bench("verify results").out
    send_back("out")
    done = bench("verify results")
    assert (done.status, "now holds other vectors" in done.out) == (0, True)
    edit(next(Path("results").iterdir()), lambda r: r["defense"].pop("vectors_sha256"))
    assert "lacks the hash of its vectors" in bench("verify results").out


def test_a_board_drops_vectors_that_a_later_score_of_that_name_lacks(bench, mine):
    bench("export --dataset mooc --folds 1 --output out")
    send_back("out", lambda inputs, fit: inputs[:, :1])
    bench("score out --name m --attack linear")
    edit(next(Path("results").iterdir()), lambda r: r.update(created="2020-01-01T00:00:00+00:00"))
    send_back("out", lambda inputs, fit: [inputs] * 3)
    Path("out/fold-1/released.npy").rename("out/fold-1/released-k=1.npy")
    assert "copies of each other" in " ".join(
        bench("score out --name m --attack linear").out.split()
    )
    assert "Left out: 1 record" in " ".join(bench("leaderboard --results results").out.split())


def test_a_path_with_no_record_is_bad_input(bench, mine):
    assert {bench(f"verify {each}").status for each in ("absent.json", "data")} == {2}
