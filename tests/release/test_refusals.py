"""Bad input to `bench export` and `bench score`."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import write_course
from made_exports import noisy, send_back

from veilbench.core.errors import InputError
from veilbench.io.draws import DrawsFile
from veilbench.release import export as exporting
from veilbench.release.external import Submission
from veilbench.runner.commands import Command

SCORE = "score out --name mine --attack linear"
SECOND = Path("out/fold-2/released.npy")


@pytest.fixture
def out(bench, small_course):
    assert bench("export --dataset mooc --folds 2 --output out").status == 0
    send_back("out")


def refused(done, cause):
    assert (done.status, cause in " ".join(done.err.split())) == (2, True), done.err
    assert not list(Path().glob("results/*"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda v: v[:-1], "needs a vector for each of the"),
        (lambda v: v.T, "axes seem to be in another order"),
        (lambda v: v[:, :0], "has shape"),
        (lambda v: v[0, 0], "has shape ()"),
        (lambda v: v + np.inf, "infinite"),
        (lambda v: v * np.nan, "nothing but NaN"),
        (lambda v: v.astype(str), "Save real numbers"),
        (lambda v: v + 1j, "Save real numbers"),
        (lambda v: v.astype(int) + 2**60, "beyond 2^53"),
        (lambda v: np.stack([v] * 33), "33 draws, and the limit is 32"),
        (lambda v: np.array([Trap()] * len(v)), "Python objects"),
        (lambda v: np.load("out/fold-1/released.npy"), "follows the rows of fold 1"),
        (lambda v: np.stack([v, v[:, ::-1]]), "All draws must come from one fit"),
        (lambda v: np.stack([v, v[::-1]]), "All draws must come from one fit"),
    ],
)
def test_bad_vectors(bench, out, change, cause):
    np.save(SECOND, change(np.load(SECOND)))
    refused(done := bench(SCORE), cause)
    assert "fold-2" in done.err
    assert not Path("sprung").exists()


def edited(**changes):
    path = Path("out/export.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def sort_the_inputs():
    path = "out/fold-1/inputs.parquet"
    pd.read_parquet(path).sort_values("fracSpent").to_parquet(path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (SECOND.unlink, "lacks released.npy in fold-2. Write one for each fold"),
        (lambda: shutil.rmtree("out/fold-2"), "--folds 1"),
        (lambda: SECOND.write_text("1,2\n3,4"), "is no .npy file"),
        (lambda: SECOND.write_bytes(SECOND.read_bytes()[:500]), "Cannot read"),
        (lambda: shutil.copy(SECOND, SECOND.with_stem("released-2")), "names no setting"),
        (lambda: shutil.copy(SECOND, SECOND.with_stem("released-a=1")), "a=1.npy in fold-1"),
        (lambda: write_course(Path("data/mooc/behavior-performance.txt"), 13), "other data"),
        (sort_the_inputs, "inputs.parquet was changed"),
        (Path("out/export.json").unlink, "is no export"),
        (lambda: edited(seed=1), "it was edited"),
        (lambda: edited(folds=3), "it was edited"),
        (lambda: edited(folds="many"), "damaged at folds"),
        (lambda: edited(format=2), "upgrade Veilbench"),
        (lambda: edited(dataset="trap:Data"), "add --dataset trap:Data"),
        (lambda: edited(encoder="trap:Encoder"), "is code"),
    ],
)
def test_a_damaged_export(bench, out, damage, cause):
    Path("trap.py").write_text("open('sprung', 'w')")
    damage()
    refused(bench(SCORE), cause)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "name", ["gan", "None", "", "a\nb", "-x", "gan *", "x (outside)", "a" * 61]
)
def test_a_name_that_could_be_misread(name):
    with pytest.raises(InputError, match="name"):
        Submission(Path("out"), name)


def test_a_name_stays_text(bench, out, home):
    name = "../<b>[red]$(x)'`;é"
    done = bench(f"score out --name {name} --attack linear --folds 1")
    assert f"{name} (outside) on mooc" in done.out
    (path,) = (home / "results").iterdir()
    command = json.loads(path.read_text())["command"]
    assert (Command.parse(command).flags["name"], name in shlex.split(command)) == (name, True)


def test_vectors_that_change_during_the_run_are_refused(out):
    file = DrawsFile.checked(SECOND, len(np.load(SECOND)))
    send_back("out", noisy(2))
    with pytest.raises(InputError, match="changed while"):
        file.load()


def test_an_export_replaces_nothing_and_leaves_no_part(bench, out, home, monkeypatch):
    before = SECOND.read_bytes()
    refused(bench("export --dataset mooc --output out"), "exists already")
    refused(bench(f"export --dataset mooc --output {SECOND}/more"), "Cannot write")
    refused(bench("export --dataset mooc --folds 6 --output new"), "1 to 5")

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exporting.pq, "write_table", full)
    refused(bench("export --dataset mooc --output new"), "No space left")
    assert SECOND.read_bytes() == before
    assert {path.name for path in home.iterdir()} <= {"data", "cache", "out"}


def test_data_that_is_code_is_scored_by_the_printed_command(bench, home, monkeypatch):
    monkeypatch.delitem(sys.modules, "supply", raising=False)
    Path("supply.py").write_text(
        "from made_tables import people\nfrom veilbench import Data\nclass Toy(Data):\n"
        "    name = 'toy'\n    def rows(self):\n"
        "        return {'data': people(), 'secret': 'gender', 'task': 'passed'}\n"
    )
    printed = bench("export --dataset supply:Toy --folds 1 --output out").err.splitlines()[-1]
    send_back("out")
    assert bench(f"{printed.split(None, 1)[1]} --attack linear").status == 0
    del sys.modules["supply"]
