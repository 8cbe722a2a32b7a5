"""--known and --keep: who can be singled out, or linked back to their row."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_tables import students

# Read now, since each test gets a data folder of its own.
REAL_DATA = os.environ.get("VEILBENCH_DATA", "")
QUICK = "--attack linear --folds 1"
PROTECT = f"protect rows.csv --secret gender --task passed --person id {QUICK} --output out.csv"


@pytest.fixture
def rows(home):
    (frame := students()).to_csv("rows.csv", index=False)
    return frame


def exposure(done):
    return json.loads(done.out)["exposure"]


def sizes(frame, columns):
    return frame.groupby(columns, dropna=False)[columns[0]].transform("size")


@pytest.mark.slow
def test_uniqueness_on_oulad_is_that_of_a_group_by(bench):
    path = Path(REAL_DATA) / "oulad/student.csv.gz"
    if not path.exists():
        pytest.skip("needs the real data of oulad: set VEILBENCH_DATA")
    known = ["gender", "region", "highest_education", "imd_band", "age_band", "studied_credits"]
    frame, line = pd.read_csv(path), f"audit {path} --known {','.join(known)} --json"
    alone = sizes(frame, known) == 1
    assert exposure(bench(line))["unique"] == alone.mean()
    people = frame.groupby(known, dropna=False).id_student.transform("nunique")
    found = exposure(bench(f"{line} --person id_student"))
    assert found["unique_people"] == frame.id_student[people == 1].nunique() > alone.sum()


def test_groups_are_counted_in_people_on_every_row_however_few(bench, home):
    lines = ["who;Town;job", "a;Ulm;x", "a;ulm ;x", "b;Bonn;", "c;BONN;", "d;Bonn;None", ";Kiel;x"]
    Path("few.csv").write_text("\n".join(lines))
    found = exposure(bench("audit few.csv --known town,job --person who --json"))
    assert (found["people"], found["unique_people"], found["smallest_group"]) == (5, 3, 1)
    assert exposure(bench("audit few.csv --known town,job --json"))["unique_people"] == 2


def test_groups_that_all_share_a_secret_are_counted(bench, rows):
    found = exposure(bench(f"audit rows.csv --known region --secret gender {QUICK} --json"))
    assert found["sharing"]["gender"] == {"groups": 4, "people": (rows.region != "Isles").sum()}
    assert (found["unique"], found["smallest_group"]) == (0, rows.region.value_counts().min())


@pytest.mark.slow
def test_one_row_to_a_person_is_answered_by_known_and_never_passes_without_it(bench, rows):
    line = f"audit rows.csv --secret id --person id {QUICK}"
    refused = bench(line)
    assert (refused.status, "--known" in refused.err) == (2, True)
    record = json.loads(bench(f"{line} --known region,age --json").out)
    assert (record["dataset"]["rows"], record["dataset"]["dropped"]) == (400, {})
    assert record["exposure"]["unique"] == (sizes(rows, ["region", "age"]) == 1).mean()
    assert bench(f"{line} --known age --fail-above 0.5").status == 2
    ids = np.random.default_rng(0).permutation([n // 2 if n < 80 else n for n in range(400)])
    rows.assign(id=ids).to_csv("rows.csv", index=False)
    done = bench(f"{line} --fail-above 0.9 --json")
    record = json.loads(done.out)
    assert (done.status, "few-scored" in record["warning_kinds"]) == (1, True)
    assert "unexamined" in [each["kind"] for each in record["verdict"]["findings"]]


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "status"), [("unique=0.01", 1), ("unique=0.9", 0), ("0.99", 0)])
def test_kept_columns_are_counted_and_gate_only_by_name(bench, rows, limit, status):
    done = bench(f"{PROTECT} --defense leace --keep region,age --fail-above {limit}")
    alone = (sizes(rows, ["region", "age"]) == 1).sum()
    assert f"{alone} of 400" in done.out
    assert (done.status, Path("out.csv").exists()) == (status, not status)


@pytest.mark.slow
def test_a_saved_release_checks_its_kept_columns_too(bench, rows):
    assert bench(f"{PROTECT} --defense leace --save saved").status == 0
    line = "protect rows.csv --load saved --keep region,age --output more.csv"
    done = bench(f"{line} --fail-above unique=0.01")
    unique = f"{(sizes(rows, ['region', 'age']) == 1).sum()} of 400"
    assert (done.status, unique in done.err, Path("more.csv").exists()) == (1, True, False)
    assert unique in bench(line).err.splitlines()[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "known", "part"),
    [
        # The first can be inverted. The second cannot, but can be run on what is known.
        ("project", "region,age", 1),
        ("project --set size=1", "region,age,score", 1),
        ("laplace --set epsilon=0.1 --keep age", "age", 1),
        ("laplace --set epsilon=0.1", "region,age,score", 0),
        ("mondrian", "region,age,score", 0),
    ],
)
def test_rows_are_linked_back_as_far_as_the_release_allows(bench, rows, flags, known, part):
    if "--keep" in flags:
        rows.assign(age=np.arange(400) % 300).to_csv("rows.csv", index=False)
    done = bench(f"{PROTECT} --defense {flags} --known {known} --json --fail-above unique=0.05")
    found = exposure(done)
    assert found["linked"]["singled_out"] == pytest.approx(part * found["unique"], abs=0.02)
    assert found["linked"]["singled_out"] <= found["linked"]["value"]
    assert (found["unique"] > 0.15, done.status) == (True, part)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("audit rows.csv --known regoin", "'region'"),
        ("audit rows.csv --secret gender --fail-above unique=0.1", "--known"),
        ("audit rows.csv --known age --explain", "--secret"),
        ("audit rows.csv --known age --risks rows.csv", "rows.csv"),
        ("audit rows.csv --known age --risks r.npy", "--risks"),
        ("audit rows.csv --known age --risks r.csv --report r.csv", "--report"),
        (f"{PROTECT} --defense leace --risks out.csv", "--risks"),
        (f"{PROTECT} --defense leace --known regoin", "'region'"),
        (f"{PROTECT} --defense auto", "--fail-above"),
        (f"{PROTECT} --defense auto --fail-above 0.6 --set k=3", "--set"),
    ],
)
def test_bad_flags_are_named(bench, rows, line, cause):
    done = bench(line)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err.partition("Error")[2]


@pytest.mark.slow
def test_features_that_are_left_as_they_are_count_as_shown(bench, rows):
    line = f"{PROTECT} --keep region --fail-above unique=0.01 --report page.html --defense"
    assert bench(f"{line} none").status == 1
    done = bench(f"{line} leace --json")
    assert (done.status, exposure(done)["has_other_values"]) == (0, True)
    assert "Pass, in part" in Path("page.html").read_text("utf-8")


@pytest.mark.slow
def test_people_with_one_row_are_not_outweighed_by_those_with_many(bench, rows):
    who = np.where(np.arange(400) < 30, np.arange(400), 30 + np.arange(400) % 20)
    rows.assign(id=who, age=np.minimum(who, 30)).to_csv("rows.csv", index=False)
    found = exposure(bench(f"{PROTECT} --defense none --known age --json"))
    assert found["unique"] == found["linked"]["singled_out"] == 0.6


@pytest.mark.slow
def test_a_spelling_stands_out_in_a_kept_column(bench, rows):
    rows.loc[0, "region"] = rows.region[0].upper()
    rows.to_csv("rows.csv", index=False)
    assert bench(f"{PROTECT} --defense leace --keep region --fail-above unique=0").status == 1


def test_rows_without_an_id_hide_nobody(bench, home):
    Path("few.csv").write_text("who,age\n,30\n,30\na,31\n,31\nb,32\nc,32\n")
    found = exposure(bench("audit few.csv --known age --person who --json"))
    assert (found["unique_people"], found["without_id"]) == (4, 3)


def test_people_who_stand_out_only_by_all_their_rows_are_counted(bench, home):
    Path("few.csv").write_text("who,course\na,x\na,y\nb,x\nc,y\nd,y\n")
    found = exposure(bench("audit few.csv --known course --person who --json"))
    assert (found["people"], found["unique_together"], found["unique_people"]) == (4, 2, 0)
