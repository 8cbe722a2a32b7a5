import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_tables import people

from veilbench.release import protect

QUICK = "--task passed --attack linear --folds 1 --output out.csv"
FIT = f"protect rows.csv --secret gender --features a,b,c,d --person id {QUICK}"
BINS = f"{FIT} --defense prediction --set bins=2"
HOLDS, NOT_PROVED = "These ceilings hold for this file", "This file is not proved"


def some_people(rows, seed):
    ids = [f"p{seed}-{n // 2}" for n in range(rows)]
    frame = people(rows, seed=seed).assign(id=ids, team=np.arange(rows) % 2)
    frame["gender"] = frame.groupby("id").gender.transform("first")
    return frame.assign(badge=frame.gender.str[0].where(np.arange(rows) % 3 > 0, "none yet"))


@pytest.fixture
def rows(home):
    (frame := some_people(1000, 0)).to_csv("rows.csv", index=False)
    return frame


def said(done):
    assert done.status == 0, done.err
    return " ".join((done.out + done.err).split())


def test_the_fit_never_sees_the_people_who_give_the_ceiling(bench, rows, monkeypatch):
    fitted, fit = [], protect.fit_protection

    def watched(defense, data, *more):
        fitted.append(data)
        return fit(defense, data)

    monkeypatch.setattr(protect, "fit_protection", watched)
    record = json.loads(bench(f"{BINS} --unseen-only --keep id --json").out)
    met = set(rows.id[rows.c.isin(fitted[0].inputs.values[:, 2])])
    written = pd.read_csv("out.csv").id
    assert (len(met), written.nunique(), met & set(written)) == (300, 200, set())
    assert written.tolist() != rows.id[rows.id.isin(written)].tolist()
    assert (record["unseen_rows"]["dataset"]["rows"], record["fitted_rows"]) == (400, None)


def test_the_ceiling_is_that_of_the_written_values(bench, rows):
    record = json.loads(bench(f"{BINS} --unseen-only --keep gender --json").out)
    assert record["leakage"]["gender"]["ceiling"] is None
    rows.assign(d=rows.gender.str.len()).to_csv("rows.csv", index=False)
    leak = json.loads(bench(f"{BINS} --unseen-only --json").out)["leakage"]["gender"]
    assert json.loads(bench(f"{BINS} --unseen-only --json").out)["file_is_proved"]
    assert (leak["proof"]["rows"], leak["proof"]["values"]) == (400, 2)
    # 200 people, in two classes of about 100.
    assert leak["proof"]["margin"] == pytest.approx(math.sqrt(0.01 * math.log(20)), rel=0.02)


def test_a_file_with_fitted_rows_is_not_proved_and_the_advice_works(bench, rows):
    text = said(bench(f"{BINS} --prove"))
    assert (NOT_PROVED in text, HOLDS in text, "add --unseen-only" in text) == (True, False, True)
    assert len(pd.read_csv("out.csv")) == 1000
    record = json.loads(bench(f"{BINS} --prove --json").out)
    assert record["fitted_rows"]["leakage"]["gender"]["ceiling"] is None
    assert (record["leakage"]["gender"]["ceiling"] < 0.75, record["file_is_proved"]) == (
        True,
        False,
    )
    text = said(bench(f"{BINS} --prove --unseen-only"))
    assert (NOT_PROVED in text, HOLDS in text, "carry no guarantee" in text) == (False, True, False)


def test_without_the_flag_nothing_is_called_proved(bench, rows):
    text = said(bench(BINS))
    assert ("Proved" in text, "--prove" in text) == (False, True)
    record = json.loads(bench(f"{BINS} --keep badge --json").out)
    assert record["leakage"]["gender"]["ceiling"] is None


def test_kept_columns_count(bench, rows):
    def ceiling(flags):
        return json.loads(bench(f"{flags} --prove --json").out)["leakage"]["gender"]["ceiling"]

    assert ceiling(f"{BINS} --keep team") < 0.8
    assert (ceiling(f"{BINS} --keep badge") or 1) > 0.95
    noise = f"{FIT} --defense laplace --set epsilon=1"
    assert ceiling(noise) == pytest.approx(math.e / (1 + math.e))
    assert ceiling(f"{noise} --keep team") is None


def test_a_release_of_many_values_says_what_would_earn_one(bench, rows):
    text = said(bench(f"{FIT} --defense leace --unseen-only"))
    assert (NOT_PROVED in text, "--defense channel" in text) == (True, True)


def test_load_repeats_it_only_for_a_file_that_it_covers(bench, rows):
    unlabelled = some_people(20, 2).assign(gender=None)
    pd.concat([rows, unlabelled]).to_csv("rows.csv", index=False)
    record = json.loads(bench(f"{BINS} --prove --keep team --save release --json").out)
    ceiling, new = f"at most {record['leakage']['gender']['ceiling']:.3f}", some_people(200, 1)

    def loaded(frame, flags=""):
        frame.to_parquet("new.parquet", index=False)
        line = "protect new.parquet --load release --output more.csv --order shuffle"
        text = said(bench(f"{line} {flags}"))
        assert ceiling in text
        assert (HOLDS in text) != (NOT_PROVED in text)
        return text

    assert HOLDS in loaded(new)
    line = "protect new.parquet --load release --output more.csv --json"
    assert json.loads(bench(line).out)["file_is_proved"]
    assert "people could not be checked" in loaded(new.rename(columns={"id": "user"}))
    assert "20 rows that the audit left out" in loaded(unlabelled)
    assert "It repeats 200 rows" in loaded(pd.concat([new, new]))
    assert HOLDS in loaded(new[["d", "c", "b", "a", "team"]], "--keep TEAM")
    assert "without the kept badge" in loaded(new, "--keep badge")
    some_fitted = pd.concat([new, rows[:12]])[list("abcd")].astype("float32").sample(frac=1)
    assert "equal to one that the release was fitted on" in loaded(some_fitted)
    assert "of its people, going by id" in loaded(new.assign(id=rows.id[:200]))


def test_a_ceiling_on_identity_is_for_the_same_people(bench, home):
    def write(name, seed, prefix):
        frame = people(900, seed=seed).assign(id=[f"{prefix}{n % 30}" for n in range(900)])
        frame.drop(columns="gender").sample(frac=1, random_state=0).to_csv(name, index=False)

    write("rows.csv", 0, "p")
    line = f"protect rows.csv --secret id --person id {QUICK} --defense prediction --set bins=2"
    assert "a new row of these people" in said(bench(f"{line} --prove --save release"))
    for prefix, verdict in (("p", HOLDS), ("q", "0 of them, and 30 others")):
        write("new.csv", 1, prefix)
        assert verdict in said(bench("protect new.csv --load release --output more.csv"))
    write("new.csv", 1, "p")
    pd.read_csv("new.csv").query("id in ('p1', 'p2')").to_csv("new.csv", index=False)
    assert "has 2 of them" in said(bench("protect new.csv --load release --output more.csv"))


def test_an_edited_release_loses_its_ceiling(bench, rows, home):
    bench(f"{FIT} --defense laplace --set epsilon=1 --prove --save release")
    stored = home / "release/release.json"
    stored.write_text(stored.read_text("utf-8").replace("0.731", "0.531"), "utf-8")
    done = bench("protect rows.csv --load release --output more.csv")
    assert (done.status, "was edited" in done.err) == (2, True)


def test_too_few_rows_to_keep_out_are_refused_at_once(bench, rows):
    rows[:100].to_csv("rows.csv", index=False)
    done = bench(f"{BINS} --prove")
    assert (done.status, "--prove keeps 40 rows out" in done.err) == (2, True)
    assert not Path("out.csv").exists()
