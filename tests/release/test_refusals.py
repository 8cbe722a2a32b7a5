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

SCORE = "score out --name mine --attack linear"
SECOND = Path("out/fold-2/released.npy")


@pytest.fixture
def out(bench, small_course):
    assert bench("export --dataset mooc --folds 2 --output out").status == 0
    send_back("out")


def refused(done, named):
    """Checks that a command stopped on bad input, named it, and saved no record."""
    assert (done.status, named in " ".join(done.err.split())) == (2, True), done.err
    assert not list(Path().glob("results/*"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


BAD_VECTORS = {
    "a row short": lambda v: v[:-1],
    "transposed": lambda v: v.T,
    "no columns": lambda v: v[:, :0],
    "one number": lambda v: v[0, 0],
    "infinite": lambda v: v + np.inf,
    "all NaN": lambda v: v * np.nan,
    "strings": lambda v: v.astype(str),
    "complex": lambda v: v + 1j,
    "integers beyond a float": lambda v: v.astype(int) + 2**60,
    "too many draws": lambda v: np.stack([v] * 33),
    "pickled objects": lambda v: np.array([Trap()] * len(v)),
    "another fold's": lambda v: np.load("out/fold-1/released.npy"),
    "draws of two fits": lambda v: np.stack([v, v[:, ::-1]]),
    "draws in two orders": lambda v: np.stack([v, v[::-1]]),
}


@pytest.mark.parametrize("fault", BAD_VECTORS)
def test_bad_vectors(bench, out, fault):
    np.save(SECOND, BAD_VECTORS[fault](np.load(SECOND)))
    refused(bench(SCORE), "fold-2")
    assert not Path("sprung").exists()


def edited(**changes):
    path = Path("out/export.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def sort_the_inputs():
    path = "out/fold-1/inputs.parquet"
    pd.read_parquet(path).sort_values("fracSpent").to_parquet(path)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (SECOND.unlink, "fold-2"),
        (lambda: shutil.rmtree("out/fold-2"), "--folds 1"),
        (lambda: SECOND.write_text("1,2\n3,4"), "fold-2"),
        (lambda: SECOND.write_bytes(SECOND.read_bytes()[:500]), "fold-2"),
        (lambda: shutil.copy(SECOND, SECOND.with_stem("released-2")), "released-2.npy"),
        (lambda: shutil.copy(SECOND, SECOND.with_stem("released-a=1")), "released-a=1.npy"),
        (lambda: write_course(Path("data/mooc/behavior-performance.txt"), 13), "mooc"),
        (sort_the_inputs, "inputs.parquet"),
        (Path("out/export.json").unlink, "export.json"),
        (lambda: edited(seed=1), "export.json"),
        (lambda: edited(folds=3), "fold-3"),
        (lambda: edited(folds="many"), "folds"),
        (lambda: edited(format=2), "format 2"),
        (lambda: edited(dataset="trap:Data"), "--dataset trap:Data"),
        (lambda: edited(encoder="trap:Encoder"), "encoder"),
        (lambda: edited(encoder="trap:Encoder.toml"), "encoder"),
    ],
)
def test_a_damaged_export(bench, out, damage, named):
    Path("trap.py").write_text("open('sprung', 'w')")
    damage()
    refused(bench(SCORE), named)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "name", ["gan", "None", "", "a\nb", "-x", "gan *", "x (outside)", "a" * 61]
)
def test_a_name_that_could_be_misread(bench, name):
    refused(bench(["score", "out", f"--name={name}"]), "--name")


@pytest.mark.slow
def test_a_name_stays_text(bench, out, home):
    name = "../<b>[red]$(x)'`;é"
    done = bench(f"score out --name {name} --attack linear --folds 1")
    assert name in done.out
    (path,) = (home / "results").iterdir()
    record = json.loads(path.read_text())
    assert (record["spec"]["name"], name in shlex.split(record["command"])) == (name, True)


def test_vectors_that_change_during_the_run_are_refused(out):
    file = DrawsFile.checked(SECOND, len(np.load(SECOND)))
    send_back("out", noisy(2))
    with pytest.raises(InputError, match="fold-2"):
        file.load()


def test_an_export_replaces_nothing_and_leaves_no_part(bench, out, home, monkeypatch):
    before = SECOND.read_bytes()
    refused(bench("export --dataset mooc --output out"), "out")
    refused(bench(f"export --dataset mooc --output {SECOND}/more"), "more")
    refused(bench("export --dataset mooc --folds 6 --output new"), "--folds")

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
