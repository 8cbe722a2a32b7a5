"""The gate and the first sentence go by the worst that is known."""

import pytest
from made_records import made, with_score

from veilbench.core.record import Estimate, Exposed
from veilbench.core.warnings import WarningKind
from veilbench.report.audit_verdict import headlines
from veilbench.report.gate import judge, reasons
from veilbench.report.limits import Limits
from veilbench.report.verdict import verdict

HIGH = {"value": 0.9, "low": 0.88, "high": 0.92}


def objections(record, limit):
    return reasons(judge(record, Limits(limit)))


def calm(value=0.5, margin=0.02):
    record = made("none", 1, 1)
    record.dataset.rows, record.dataset.people, record.folds = 1000, 1000, 5
    leak = record.leakage["student"]
    leak.goal, leak.metric, leak.chance, leak.label_only = "attribute", "auc", 0.5, 0.5
    leak.pooled, leak.own_adversary = {}, None
    with_score(leak, value, margin)
    for baseline in leak.baselines.values():
        with_score(baseline, 0.5, 0.02)
    return record, leak


def test_a_calm_record_passes():
    record, _ = calm()
    assert judge(record, Limits(0.6)).result == "pass"
    assert headlines(record)[0].startswith("No leak of student was found")


@pytest.mark.parametrize(
    ("key", "finding", "words"),
    [
        ("pooled", {20: Estimate(**HIGH)}, "once 20 of a person's rows are pooled"),
        ("most_exposed", Exposed(**HIGH, **{"class": "Oslo"}), "where it is Oslo"),
        ("own_adversary", 0.9, "to the defense's own adversary"),
    ],
)
def test_any_clear_finding_trips_the_gate_and_leads(key, finding, words):
    record, leak = calm()
    setattr(leak, key, finding)
    assert objections(record, 0.8) == [f"Over the limit of 0.8: student has AUC 0.900 {words}."]
    assert objections(record, 0.95) == []
    assert headlines(record) == [f"student leaks strongly {words}."]
    assert f"student leaks {words}" in verdict(record)


def test_the_words_of_an_audited_text_count():
    record, leak = calm()
    leak.baselines["words"] = with_score(leak.baselines["chance"].model_copy(), 0.9, 0.02)
    assert "0.900 from the words themselves" in objections(record, 0.8)[0]


def test_a_score_clearly_below_chance_is_judged_turned_around():
    record, _ = calm(0.2)
    assert "AUC 0.800 to an attacker who turns its guesses around" in objections(record, 0.7)[0]
    assert "leaks strongly" in headlines(record)[0]
    assert objections(calm(0.2, margin=0.35)[0], 0.7) == []


def test_what_the_tasks_label_gives_away_is_still_disclosed():
    record, leak = calm(1, margin=0)
    leak.label_only = with_score(leak.baselines["label_only"], 1, 0).value
    assert objections(record, 0.9)
    assert headlines(record) == ["student leaks strongly."]
    assert "student is disclosed" in verdict(record)


def test_the_worse_of_new_and_written_rows_leads():
    both = calm(0.9)[0], calm()[0]
    assert headlines(*both, places=["here", "there"]) == ["student leaks strongly here."]
    assert headlines(*both[::-1], places=["here", "there"]) == ["student leaks strongly there."]


def test_what_was_not_examined_does_not_pass():
    record, _ = calm()
    record.set_cautions([WarningKind.PARTLY_READ("x is free text.")])
    assert objections(record, 0.99) == ["Not examined, so not within the limit: x is free text."]
    assert objections(record, None) == []
    assert "may leak" in headlines(record)[0]


@pytest.mark.parametrize("kind", [WarningKind.RECOGNISED, WarningKind.COPY])
def test_a_leak_that_the_attackers_could_not_meet_is_not_headlined_no_leak(kind):
    record, _ = calm()
    record.set_cautions([kind("")])
    assert "may leak" in headlines(record)[0]


def test_an_interval_over_the_limit_is_inconclusive_and_asks_for_more_people():
    # Half the margin takes four times the people.
    (finding,) = judge(calm(0.5625, margin=0.125)[0], Limits(0.625)).reasons
    assert (finding.result, finding.more_people) == ("inconclusive", 3000)
