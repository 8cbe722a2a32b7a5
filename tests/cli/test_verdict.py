"""A gate passes only a file that it has shown to be within the limit."""

from pathlib import Path

import numpy as np
import pytest
from made_files import GATED, QUICK, audited, harmless, protected, reasons, with_leak, with_task

import veilbench


def few_people():
    """Returns 60 people with equal rows. Their AUC is exactly 0.5, and its interval is wide."""
    return harmless(60).assign(a=1.0, b=2.0, c=3.0)


@pytest.mark.parametrize(
    ("table", "result", "status"),
    [
        (harmless(), "pass", 0),
        (few_people(), "inconclusive", 1),
        (with_leak(harmless()), "fail", 1),
    ],
    ids=["pass", "inconclusive", "fail"],
)
def test_the_record_the_status_the_report_and_python_agree(bench, table, result, status):
    done = audited(bench, table, f"{GATED} --report report.html")
    assert (done.record["verdict"]["result"], done.status) == (result, status)
    assert f"<strong>{result.capitalize()}." in Path("report.html").read_text("utf-8")
    record = veilbench.audit(table, "sex", attack="linear", folds=1, fail_above={"sex": 0.7})
    assert record["verdict"]["result"] == result


def test_without_a_limit_there_is_no_verdict(bench):
    done = audited(bench, with_leak(harmless(200)), QUICK)
    assert (done.status, "verdict" in done.record) == (0, False)


def test_an_inconclusive_verdict_asks_for_the_people_who_would_narrow_the_interval(bench):
    done = audited(bench, few_people())
    (row,) = (each for each in done.record["verdict"]["findings"] if each["kind"] == "row")
    needed = 60 * ((row["high"] - row["value"]) / (0.7 - row["value"])) ** 2
    assert row["more_people"] == pytest.approx(needed - 60, rel=0.1, abs=1)
    assert f"{row['more_people']:,}" in done.err


@pytest.mark.slow
def test_many_rows_of_few_people_are_inconclusive_and_nothing_is_written(bench):
    done = protected(bench, harmless(40, 15), f"{GATED} --defense leace --save release")
    assert (done.status, done.record["verdict"]["result"]) == (1, "inconclusive")
    assert not Path("out.csv").exists()
    assert not Path("release").exists()


@pytest.mark.slow
def test_one_exposed_class_stops_a_file_whose_mean_is_within_the_limit(bench):
    table = harmless(2000).assign(sex=np.random.default_rng(1).choice(list("abcdefgh"), 2000))
    done = audited(bench, with_leak(table, 1.1))
    assert (done.status, set(reasons(done))) == (1, {"most_exposed"})


@pytest.mark.slow
def test_a_proof_that_is_asked_for_must_be_within_the_limit(bench):
    how = f"{GATED} --task passed --unseen-only --defense"
    continuous = protected(bench, with_task(harmless(2000)), f"{how} leace")
    assert (continuous.status, reasons(continuous)) == (1, {"ceiling": "fail"})
    coarse = protected(bench, with_task(harmless(2000)), f"{how} prediction --set bins=2")
    assert (coarse.status, coarse.record["file_is_proved"]) == (0, True)


@pytest.mark.slow
def test_a_ceiling_covers_the_spelling_of_a_kept_column(bench):
    table = with_task(harmless(1000))
    table["dose"] = np.where(table.sex == "f", "2.5", "2.50")
    how = f"{QUICK} --task passed --keep dose --defense prediction --set bins=2 --unseen-only"
    record = protected(bench, table, how).record
    assert (record["leakage"]["sex"]["ceiling"], record["file_is_proved"]) == (None, False)


@pytest.mark.slow
def test_fitted_rows_are_not_proved_however_they_are_rounded(bench):
    table = with_task(harmless(1500))
    how = f"{QUICK} --task passed --defense prediction --set bins=2 --prove --save release"
    assert protected(bench, table, how).status == 0
    files = {
        "rounded": table.round(2),
        "one column rounded": table.round({"c": 3}),
        "half precision": table.astype({"a": "float16"}).astype({"a": float}),
        "new people": with_task(harmless(1500, seed=1)),
    }
    proved = [
        name
        for name, rows in files.items()
        if protected(bench, rows, "--load release").record["file_is_proved"]
    ]
    assert proved == ["new people"]


@pytest.mark.slow
def test_auto_chooses_without_the_rows_that_prove_its_choice(bench, monkeypatch):
    seen = set()

    class Spy(veilbench.Defense):
        name = "spy"

        def fit(self, rows):
            seen.update(rows.values[:, 2].tolist())
            return lambda values, rng: np.sign(values[:, [1]])

    monkeypatch.setattr("veilbench.release.auto.candidates", lambda data: iter([(Spy, {})]))
    table = with_task(harmless(2000)).assign(c=np.random.default_rng(1).permutation(2000))
    done = protected(bench, table, f"{GATED} --task passed --defense auto --unseen-only")
    assert (done.status, len(seen)) == (0, 1200)
