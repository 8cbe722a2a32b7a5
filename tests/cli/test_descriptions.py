"""Tests a user's own description, from `bench new dataset` to the leaderboard."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from made_tables import people

import veilbench
from veilbench.runner import catalog

QUICK = "--defense none --attack linear --folds 1"
DESCRIPTION = 'files = "rows.csv"\ntasks = "passed"\nsecrets = "gender"\n'
DOCS = Path(__file__).parents[2] / "docs/datasets.md"


def describe(folder, frame, more=""):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "rows.csv", index=False)
    (folder / "mine.toml").write_text(DESCRIPTION + more)
    return folder / "mine.toml"


@pytest.mark.slow
def test_a_new_dataset_passes_its_check_runs_and_gets_a_board(bench, home):
    check = bench("new dataset school").out.splitlines()[1].split(None, 1)[1]
    done = bench(check)
    assert (done.status, "Warning" in done.out) == (0, False)
    summary = next(line for line in done.out.splitlines() if line.startswith("school.toml:"))
    assert re.findall(r"\d+", summary) == ["600", "300", "3", "6"]
    record = json.loads(bench(f"run --dataset school.toml {QUICK} --json").out)
    assert (list(record["utility"]), list(record["leakage"])) == (["passed"], ["gender", "age"])
    assert record["leakage"]["gender"]["low"] > 0.6
    assert record["command"] == f"bench run --dataset school.toml {QUICK}"
    assert "school.toml" in bench("leaderboard --results results").out


def test_a_new_dataset_overwrites_nothing(bench, home):
    (home / "school.csv").write_text("mine")
    assert "school.csv" in bench("new dataset school.toml").out
    (home / "school.toml").write_text("mine")
    assert {bench(f"new dataset {name}").status for name in ("school", "../x", 'a"b')} == {2}
    assert [path.read_text() for path in home.iterdir()] == ["mine", "mine"]


def test_the_description_in_the_docs_fits_a_new_datasets_rows(bench, home):
    bench("new dataset school")
    (home / "school.toml").write_text(re.search(r"```toml\n(.*?)```", DOCS.read_text(), re.S)[1])
    done = bench("check school.toml")
    assert (done.status, "Warning" in done.out) == (0, False)


def test_check_names_a_column_that_gives_a_label_away_in_part(bench, home):
    frame = people(1000)
    married = np.where(frame.gender == "Weiblich", "Wife", "Husband")
    frame = frame.assign(role=np.where(frame.index % 2, married, "Single"), rare=frame.index < 15)
    describe(home, frame)
    warnings = " ".join(bench("check mine.toml").out.split()).split("Warning")[1:]
    assert len(warnings) == 1
    assert re.search("role.*gender", warnings[0])
    describe(home, frame, 'drop = "role"')
    assert "Warning" not in bench("check mine.toml").out


def test_check_fails_a_table_that_cannot_be_scored(bench, home):
    describe(home, people(40))
    done = bench("check mine.toml")
    assert done.status == 1
    assert re.search(r"FAILED .*\b40\b", done.out)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check gone.toml", "gone.toml"),
        ("check mine.toml --set sorce=x", "'source'"),
        ("check adult", "bench data fetch adult"),
        (f"run --dataset gone.toml {QUICK}", "gone.toml"),
        (f"run --dataset rows.csv {QUICK}", "bench new dataset"),
    ],
)
def test_bad_usage_is_named(bench, home, line, cause):
    describe(home, people())
    done = bench(line)
    assert (done.status, cause in " ".join(done.err.split())) == (2, True)


@pytest.mark.slow
def test_paths_start_from_the_file_that_names_them(home):
    describe(home, people(160))
    for name, rows in (("a", 170), ("b", 180)):
        describe(home / name, people(rows))
    (home / "a/grid.toml").write_text('dataset = ["mine.toml", "../b/mine.toml"]\ndefense = "none"')
    records = veilbench.sweep(attack="linear", folds=1, grid="a/grid.toml", jobs=1)
    assert [record["dataset"]["rows"] for record in records] == [170, 180]


def test_python_takes_a_path(home):
    record = veilbench.run("none", "linear", dataset=describe(home / "a", people()), folds=1)
    assert (record["dataset"]["name"], record["dataset"]["rows"]) == ("mine.toml", 300)
    assert record["leakage"]["gender"]["value"] > 0.8


@pytest.mark.slow
def test_an_edit_that_shows_in_the_record_is_not_resumed_over(home):
    """A sweep reuses a stored record only if it would be the same."""

    def sweep(frame, more=""):
        path = describe(home, frame, more)
        (record,) = veilbench.sweep("none", "linear", dataset=path, folds=1, jobs=1)
        return record["dataset"]["sha256"], record["key"]

    rows = people()
    same = sweep(rows), sweep(rows, "# A comment")
    others = sweep(rows, "rows = 301"), sweep(rows.assign(gender=rows.gender.str[0]))
    assert len({sha256 for sha256, _ in (*same, *others)}) == 1
    assert (len(set(same)), len({*same, *others})) == (1, 3)


def test_a_users_description_never_downloads(home):
    copy = '[download."rows.csv"]\nsha256 = "0"\nurls = "http://127.0.0.1/rows.csv"'
    assert catalog.dataset(describe(home, people(), copy)).downloads() == ()
