import json

import numpy as np
import pytest
from builders import some_reviews
from made_tables import people
from tiny_models import tiny_encoder

AUDIT = "audit rows.csv --secret gender --attack linear"


def test_a_leak_is_told_in_words_and_trips_the_gate(bench, home):
    people().to_csv("rows.csv")
    done = bench(f"{AUDIT} --task passed")
    assert done.status == 0
    for part in ("Columns used: a, b, c, d.", "row index", "gender leaks strongly", "label alone"):
        assert part in " ".join(done.out.split())
    assert [bench(f"{AUDIT} --fail-above {each}").status for each in (0.7, 0.99)] == [1, 0]
    assert not (home / "results").exists()


def test_no_leak_is_not_called_private(bench):
    people(100, leak=0).to_csv("rows.csv")
    said = " ".join(bench(AUDIT).out.split())
    assert "No leak of gender was found. That is not proof of privacy." in said
    assert "too few rows to rule out" in said


def test_all_is_the_default_and_the_record_is_keyed_by_column(bench):
    people().to_csv("rows.csv")
    record = json.loads(bench("audit rows.csv --secret GENDER --folds 1 --json").out)
    assert (list(record["leakage"]), record["utility"]) == (["gender"], {})
    assert len(record["attacks"]) >= 6
    assert record["leakage"]["gender"]["value"] == pytest.approx(0.92, abs=0.08)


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
    bench("audit rows.csv --secret <b>x --attack linear --report page.html")
    page = (home / "page.html").read_text()
    assert "&lt;b&gt;x leaks strongly" in page
    assert not any(part in page for part in ("<b>", "<script", "http:", "https:"))


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (30, "", "too few to score"),
        (300, "--task gender", "both a task and a secret"),
        (300, "--fail-above 60", "from 0 to 1"),
        (300, "--fail-above nan", "from 0 to 1"),
        (300, "--encoder hf:x", "needs --text"),
        (300, "--report rows.csv", "is an input"),
        (300, "--secret code", "give it as --person"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(bench, rows, flags, cause):
    people(rows).assign(code=np.char.add("u", np.arange(rows).astype(str))).to_csv("rows.csv")
    done = bench(f"{AUDIT} {flags}")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err
