"""`bench protect --prove`: which files a release's own ceilings cover."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_tables import people

from veilbench.release import protect

QUICK = "--task passed --attack linear --folds 1 --output out.csv"
FIT = f"protect rows.csv --secret gender --features a,b,c,d --person id {QUICK}"
BINS = f"{FIT} --defense prediction --set bins=2"


def some_people(rows, seed):
    ids = [f"p{seed}-{n // 2}" for n in range(rows)]
    frame = people(rows, seed=seed).assign(id=ids, team=np.arange(rows) % 2)
    frame["gender"] = frame.groupby("id").gender.transform("first")
    return frame.assign(badge=frame.gender.str[0].where(np.arange(rows) % 3 > 0, "none yet"))


@pytest.fixture
def rows(home):
    frame = some_people(1000, 0)
    frame.to_csv("rows.csv", index=False)
    return frame


def recorded(bench, line):
    """Runs a command that must succeed, and returns its record and its notices."""
    done = bench(f"{line} --json")
    assert done.status == 0, done.err
    return json.loads(done.out), " ".join(done.err.split())


@pytest.mark.slow
def test_the_fit_never_sees_the_people_who_give_the_ceiling(bench, rows, monkeypatch):
    fitted, fit = [], protect.fit_real_release

    def watched(defense, data, *more):
        fitted.append(data)
        return fit(defense, data)

    monkeypatch.setattr(protect, "fit_real_release", watched)
    record = json.loads(bench(f"{BINS} --unseen-only --keep id --json").out)
    met = set(rows.id[rows.c.isin(fitted[0].inputs.values[:, 2])])
    written = pd.read_csv("out.csv").id
    assert (len(met), written.nunique(), met & set(written)) == (300, 200, set())
    assert written.tolist() != rows.id[rows.id.isin(written)].tolist()
    assert (record["unseen_rows"]["dataset"]["rows"], record["fitted_rows"]) == (400, None)


@pytest.mark.slow
def test_the_ceiling_is_that_of_the_written_values(bench, rows):
    record = json.loads(bench(f"{BINS} --unseen-only --keep gender --json").out)
    assert record["leakage"]["gender"]["ceiling"] is None
    rows.assign(d=rows.gender.str.len()).to_csv("rows.csv", index=False)
    record, _ = recorded(bench, f"{BINS} --unseen-only")
    leak = record["leakage"]["gender"]
    assert record["file_is_proved"]
    assert (leak["proof"]["rows"], leak["proof"]["values"]) == (400, 2)
    # 200 people, in two classes of about 100.
    assert leak["proof"]["margin"] == pytest.approx(math.sqrt(0.01 * math.log(20)), rel=0.02)


@pytest.mark.slow
def test_a_file_with_fitted_rows_is_not_proved_and_the_advice_works(bench, rows):
    record, notices = recorded(bench, f"{BINS} --prove")
    assert (record["file_is_proved"], "--unseen-only" in notices) == (False, True)
    assert len(pd.read_csv("out.csv")) == 1000
    assert record["fitted_rows"]["leakage"]["gender"]["ceiling"] is None
    assert record["leakage"]["gender"]["ceiling"] < 0.75
    record, _ = recorded(bench, f"{BINS} --prove --unseen-only")
    assert record["file_is_proved"]
    assert "limited-guarantee" not in record["warning_kinds"]


@pytest.mark.slow
def test_without_the_flag_nothing_is_proved(bench, rows):
    record, notices = recorded(bench, BINS)
    assert (record["file_is_proved"], "--unseen-only" in notices) == (False, True)
    record, _ = recorded(bench, f"{BINS} --keep badge")
    assert record["leakage"]["gender"]["ceiling"] is None


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--prove", "--unseen-only"])
def test_the_summary_shows_the_ceiling(bench, rows, flag):
    done = bench(f"{FIT} --defense laplace --set epsilon=2 {flag}")
    # The ceiling that ε = 2 gives, e² / (1 + e²), rounded up.
    assert (done.status, "0.881" in done.out) == (0, True)


@pytest.mark.slow
def test_kept_columns_count(bench, rows):
    def ceiling(flags):
        return json.loads(bench(f"{flags} --prove --json").out)["leakage"]["gender"]["ceiling"]

    assert ceiling(f"{BINS} --keep team") < 0.8
    assert (ceiling(f"{BINS} --keep badge") or 1) > 0.95
    noise = f"{FIT} --defense laplace --set epsilon=1"
    assert ceiling(noise) == pytest.approx(math.e / (1 + math.e))
    assert ceiling(f"{noise} --keep team") is None


@pytest.mark.slow
def test_a_release_of_many_values_says_what_would_earn_one(bench, rows):
    record, notices = recorded(bench, f"{FIT} --defense leace --unseen-only")
    assert (record["file_is_proved"], "--defense channel" in notices) == (False, True)


@pytest.mark.slow
def test_load_repeats_it_only_for_a_file_that_it_covers(bench, rows):
    unlabelled = some_people(20, 2).assign(gender=None)
    pd.concat([rows, unlabelled]).to_csv("rows.csv", index=False)
    saved, _ = recorded(bench, f"{BINS} --prove --keep team --save release")
    new = some_people(200, 1)

    def loaded(frame, flags=""):
        frame.to_parquet("new.parquet", index=False)
        line = "protect new.parquet --load release --output more.csv --order shuffle"
        record, notices = recorded(bench, f"{line} {flags}")
        assert record["leakage"]["gender"]["ceiling"] == saved["leakage"]["gender"]["ceiling"]
        return record["file_is_proved"], re.findall(r"\w+", notices)

    is_proved, words = loaded(new)
    assert (is_proved, "id" in words) == (True, False)
    # It names the column that it would have needed to check the people.
    is_proved, words = loaded(new.rename(columns={"id": "user"}))
    assert (is_proved, "id" in words) == (True, True)
    assert loaded(new[["d", "c", "b", "a", "team"]], "--keep TEAM")[0]
    some_fitted = pd.concat([new, rows[:12]])[list("abcd")].astype("float32")
    not_covered = {
        "rows that the audit left out": (unlabelled, ""),
        "repeated rows": (pd.concat([new, new]), ""),
        "another kept column": (new, "--keep badge"),
        "fitted rows": (some_fitted.sample(frac=1, random_state=0), ""),
        "fitted rows, rounded": (rows[list("abcd")].round(3), ""),
        "fitted people": (new.assign(id=rows.id[:200]), ""),
    }
    assert [case for case, given in not_covered.items() if loaded(*given)[0]] == []


@pytest.mark.slow
def test_a_ceiling_on_identity_is_for_the_same_people(bench, home):
    def rows_of(prefix, seed):
        frame = people(900, seed=seed).assign(id=[f"{prefix}{n % 30}" for n in range(900)])
        return frame.drop(columns="gender").sample(frac=1, random_state=0)

    def is_proved(frame):
        frame.to_csv("new.csv", index=False)
        record, _ = recorded(bench, "protect new.csv --load release --output more.csv")
        return record["file_is_proved"]

    rows_of("p", 0).to_csv("rows.csv", index=False)
    line = f"protect rows.csv --secret id --person id {QUICK} --defense prediction --set bins=2"
    recorded(bench, f"{line} --prove --save release")
    assert is_proved(rows_of("p", 1))
    assert not is_proved(rows_of("q", 1))
    assert not is_proved(rows_of("p", 1).query("id in ('p1', 'p2')"))


@pytest.mark.slow
def test_an_edited_release_loses_its_ceiling(bench, rows, home):
    bench(f"{FIT} --defense laplace --set epsilon=1 --prove --save release")
    stored = home / "release/release.json"
    stored.write_text(stored.read_text("utf-8").replace("0.731", "0.531"), "utf-8")
    done = bench("protect rows.csv --load release --output more.csv")
    assert (done.status, "release.json" in done.err) == (2, True)


def test_too_few_rows_to_keep_out_are_refused_at_once(bench, rows):
    rows[:100].to_csv("rows.csv", index=False)
    done = bench(f"{BINS} --prove")
    assert (done.status, "--prove" in done.err, "40" in done.err) == (2, True, True)
    assert not Path("out.csv").exists()
