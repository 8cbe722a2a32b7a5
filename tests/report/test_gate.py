"""The gate and the figure of a report use the worst that is known of a secret."""

import pytest
from made_audits import (
    audit,
    estimate,
    interval,
    leak,
    leaking_beside_the_rows,
    protect,
    side_channel,
    whole_person,
)

from veilbench.core.record import Estimate, Exposed
from veilbench.core.warnings import WarningKind
from veilbench.report.figures import Status, figures
from veilbench.report.findings import ONE_ROW, TOGETHER, findings, leaks
from veilbench.report.gate import reasons


def results(record):
    """Returns the result of each kind of finding that kept the record from passing."""
    return {each.kind: each.result for each in record.verdict.reasons}


def says_no_leak(record):
    return figures(record)[0].status in (Status.WITHIN, Status.NOT_FOUND)


def test_a_record_at_chance_passes():
    record = audit(limit=0.6)
    assert (record.verdict.result, leaks(record, "sex")) == ("pass", False)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("pooled", {"pooled": {20: estimate(0.9)}}),
        ("most_exposed", {"most_exposed": Exposed(**interval(0.9), **{"class": "Oslo"})}),
        (
            "own_adversary",
            {
                "own_adversary": 0.9,
                "own_adversary_estimate": Estimate(value=0.9, low=0.88, high=0.92),
            },
        ),
        ("words", {"baselines": {"words": interval(0.9)}}),
        ("part", {"parts": {"names": estimate(0.9)}}),
        ("whole_person", {"whole_person": whole_person(0.9)}),
        ("row_order", {"side_channels": {"row_order": side_channel(0.9)}}),
    ],
)
def test_any_clear_finding_fails_the_gate_and_leads(kind, keys):
    record = audit(leak(**keys), limit=0.8)
    assert results(record) == {kind: "fail"}
    assert audit(leak(**keys), limit=0.95).verdict.result == "pass"
    assert not says_no_leak(record)
    for limit in (None, 0.8, 0.95):
        assert figures(audit(leak(**keys), limit))[0].found.value == 0.9


def test_a_score_clearly_below_chance_is_judged_as_its_opposite():
    record = audit(leak(0.2), limit=0.7)
    (finding,) = record.verdict.reasons
    assert (finding.result, finding.value) == ("fail", pytest.approx(0.8))
    assert figures(record)[0].found.value == pytest.approx(0.8)
    assert audit(leak(0.2, margin=0.35), limit=0.7).verdict.result == "pass"


def test_a_score_below_chance_still_names_what_was_attacked():
    record = audit(leak(0.2, whole_person=whole_person(0.1)))
    assert [each.how.split(",")[0] for each in findings(record, "sex")] == [ONE_ROW, TOGETHER]


def test_what_the_tasks_label_gives_away_is_still_a_leak():
    record = audit(leak(1, margin=0, label_only=1), limit=0.9)
    assert results(record) == {"row": "fail"}
    assert figures(record)[0].found.value == 1


def test_the_worse_of_two_audits_leads():
    for trial, written in ((leak(0.9), leak()), (leak(), leak(0.9))):
        assert figures(protect(trial, written=written))[0].found.value == 0.9


def test_what_was_not_examined_does_not_pass():
    warnings = [WarningKind.PARTLY_READ("x is free text.")]
    record = audit(limit=0.99, warnings=warnings)
    assert results(record) == {"unexamined": "fail"}
    assert "x is free text." in reasons(record.verdict)[0]
    assert audit(warnings=warnings).verdict is None


@pytest.mark.parametrize(
    "kind", [WarningKind.PARTLY_READ, WarningKind.RECOGNISED, WarningKind.COPY]
)
def test_a_leak_that_the_attackers_could_not_test_is_not_called_no_leak(kind):
    assert not says_no_leak(audit(warnings=[kind("")]))


def test_an_identity_that_few_people_were_tested_for_does_not_pass():
    record = audit(leak(goal="identity"), limit=0.9, warnings=[WarningKind.FEW_SCORED("")])
    assert (results(record), says_no_leak(record)) == ({"unexamined": "fail"}, False)


def test_an_interval_over_the_limit_is_inconclusive_and_asks_for_more_people():
    # Half the margin takes four times the 1,000 people.
    (finding,) = audit(leak(0.5625, margin=0.125), limit=0.625).verdict.reasons
    assert (finding.result, finding.more_people) == ("inconclusive", 3000)


def test_a_ceiling_settles_the_interval_of_a_row_but_not_that_of_a_whole_person():
    sex = leak(0.55, margin=0.2, ceiling=0.6, whole_person=whole_person(0.55, margin=0.2))
    assert results(audit(sex, limit=0.7)) == {"whole_person": "inconclusive"}


def test_the_reasons_name_a_whole_persons_leak_although_the_whole_file_scores_higher():
    found = leaking_beside_the_rows().verdict
    texts = {each.kind: each.text for each in found.reasons}
    assert reasons(found) == [texts["whole_person"], texts["person_id"]]
