"""`bench audit` on a table or a text."""

import json

import numpy as np
import pytest
from builders import some_reviews
from made_tables import people
from tiny_models import tiny_encoder

AUDIT = "audit rows.csv --secret gender --attack linear --folds 1"


@pytest.mark.slow
def test_a_leak_fails_only_a_limit_below_it_and_no_record_is_saved(bench, home):
    people(1000).to_csv("rows.csv")
    done = bench(f"{AUDIT} --task passed --json")
    record = json.loads(done.out)
    leak = record["leakage"]["gender"]
    assert (done.status, record["features"]) == (0, ["a", "b", "c", "d"])
    assert "row_index" in leak["side_channels"]
    assert leak["low"] > 0.8 > leak["label_only"]
    failed, passed = (bench(f"{AUDIT} --fail-above {limit}") for limit in (0.7, 0.99))
    assert (failed.status, passed.status) == (1, 0)
    assert failed.out.startswith("Fail")
    assert not (home / "results").exists()


@pytest.mark.slow
def test_all_is_the_default_and_the_record_is_keyed_by_column(bench):
    people().to_csv("rows.csv")
    record = json.loads(bench("audit rows.csv --secret GENDER --folds 1 --json").out)
    assert (list(record["leakage"]), record["utility"]) == (["gender"], {})
    assert len(record["attacks"]) >= 6
    assert record["leakage"]["gender"]["value"] == pytest.approx(0.92, abs=0.08)


@pytest.mark.slow
def test_text_is_attacked_by_its_words_or_its_embedding(bench, home):
    data = some_reviews(600)
    frame = people(600).assign(said=data.inputs.values, gender=data.secrets[0].values)
    frame.assign(twin=frame.gender).to_csv("rows.csv")
    words, embedded, beside = (
        json.loads(bench(f"{AUDIT} --folds 2 --text said --json {more}").out)["leakage"]["gender"]
        for more in ("", f"--encoder hf:{tiny_encoder(home / 'model')}", "--features twin")
    )
    assert 0.75 < words["by_attack"]["words"] < 0.97
    assert 0.6 < embedded["value"] < 0.97 < beside["value"]


def test_the_report_is_one_page_in_which_names_stay_text(bench, home):
    people().rename(columns={"gender": "<b>x", "a": "<script>"}).to_csv("rows.csv")
    bench("audit rows.csv --secret <b>x --attack linear --folds 1 --report page.html")
    page = (home / "page.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "&lt;script&gt;" in page
    assert not any(part in page for part in ("<b>", "<script", "http:", "https:"))


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (30, "", "30"),
        (300, "--task gender", "gender"),
        (300, "--fail-above 60", "60"),
        (300, "--fail-above nan", "nan"),
        (300, "--encoder hf:x", "--text"),
        (300, "--report rows.csv", "rows.csv"),
        (300, "--secret code", "--person"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(bench, rows, flags, cause):
    people(rows).assign(code=np.char.add("u", np.arange(rows).astype(str))).to_csv("rows.csv")
    done = bench(f"{AUDIT} {flags}")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err.partition("Error")[2]
