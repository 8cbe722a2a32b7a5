"""No two statements of a report disagree, and its short form hides nothing that was found."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from made_audits import (
    audit,
    estimate,
    leak,
    protect,
    proved,
    report_of,
    side_channel,
    whole_person,
)
from made_reports import OUTCOMES

from veilbench.core.warnings import WarningKind
from veilbench.report.figures import Status
from veilbench.report.findings import findings
from veilbench.report.gate import audits_of
from veilbench.report.terminal import as_text

pytestmark = pytest.mark.usefixtures("home")
STOPPING = {Status.OVER, Status.UNPROVED, Status.UNTESTED, Status.UNDECIDED}


def random_leak(rng):
    def score():
        return rng.choice([0.5, 0.55, 0.68, 0.72, 0.9]) + rng.normal(0, 0.01), rng.choice(
            [0.02, 0.2]
        )

    kind = str(rng.choice(["person_id", "row_order", "whole_file", "missing_secret"]))
    options = [
        {"whole_person": whole_person(*score())},
        {"pooled": {10: estimate(*score())}},
        {"side_channels": {kind: side_channel(*score())}},
        proved(rng.choice([0.6, 0.8])),
    ]
    keys = {key: value for each in options if rng.random() < 0.4 for key, value in each.items()}
    return leak(*score(), undefended=0.9, **keys)


def random_records(number):
    rng = np.random.default_rng(0)
    for _ in range(number):
        limit = [None, 0.7, 0.7, 0.95][rng.integers(4)]
        written, unseen = (random_leak(rng) if rng.random() < 0.4 else None for _ in range(2))
        warnings = [WarningKind.PARTLY_READ("Unread.")] if rng.random() < 0.05 else []
        if written or unseen:
            yield protect(random_leak(rng), limit, written, unseen, warnings=warnings)
        else:
            yield audit(random_leak(rng), limit, warnings)


def assert_figure_agrees_with_itself(figure):
    found, limit, status = figure.found, figure.limit, figure.status
    if status == Status.OVER:
        assert found.value > limit
        assert figure.format(found.value) != figure.format(limit)
    if status == Status.WITHIN:
        assert found.value <= limit
    if status == Status.FOUND:
        assert found.low > found.chance
    if figure.is_proved:
        assert found.value <= figure.ceiling <= (limit or 1)
        assert status not in STOPPING


def test_each_figure_agrees_with_its_limit_its_proof_the_verdict_and_the_next_step():
    seen = set()
    for record in [*random_records(400), *(record for _, record in OUTCOMES.values())]:
        report = report_of(record)
        statuses = {each.status for each in report.figures}
        seen |= statuses | {each.basis.split()[0] for each in report.figures}
        for figure in report.figures:
            assert_figure_agrees_with_itself(figure)
        result = record.verdict.result if record.verdict else None
        stopping = statuses & STOPPING
        no_defense = record.verdict and any(e.kind == "choice" for e in record.verdict.reasons)
        assert bool(stopping or no_defense) == (result in ("fail", "inconclusive"))
        assert (stopping == {Status.UNDECIDED}) == (result == "inconclusive")
        assert report.headline.result.lower().startswith(result or "no limit")
        if report.headline.style == "pass":
            assert statuses <= {Status.WITHIN, Status.NOT_FOUND}
        if stopping:
            assert not any(step.text.startswith("If you accept") for step in report.steps)
    assert seen >= {*Status, "proved", "measured", "counted"} - {Status.DOUBTFUL}


def test_no_clear_leak_is_larger_than_what_the_summary_shows():
    for record in random_records(400):
        report = report_of(record)
        (figure,) = report.figures
        found = [e for each in audits_of(record).values() for e in findings(each, "sex")]
        shown, limit = (figure.larger or figure.found).value, figure.limit or 1
        assert all(each.value <= shown for each in found if each.is_clear or each.value > limit)
        if figure.larger:
            assert figure.format(figure.larger.value) in " ".join(report.notes)
        if figure.is_proved:
            assert not getattr(record, "fitted_rows", None)


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_terminal_and_page_one_say_the_same_and_lead_with_the_verdict(name):
    result, record = OUTCOMES[name]
    report = report_of(record)
    report.write(Path("page.html"))
    page_one = Path("page.html").read_text("utf-8").partition("</h1>")[2].partition("Decision")[0]
    page = words(html.unescape(re.sub("<[^>]+>", " ", page_one)))
    terminal = as_text(report.summary())
    rows = map(" ".join, report.table.rows)
    for text in (page, words(terminal)):
        assert text.startswith(f"{result}. ")
    for part in (*rows, report.contents, *report.notes, *record.warnings, report.steps[0].text):
        assert part in page
        assert part in words(terminal)
    assert page_one.count('<line class="limit" x1="70.0%"') == sum(
        each.limit == 0.7 for each in report.figures
    )
    assert max(map(len, as_text(report.summary(verbose=True)).splitlines())) <= 80
    # One line is left for the name of the page.
    if name.startswith("pass"):
        assert len(terminal.splitlines()) < 20


def test_a_pass_says_whether_finding_a_persons_row_was_tested():
    for name, is_tested in (("pass", False), ("pass, with people exposed", True)):
        assert ("row can be found" not in report_of(OUTCOMES[name][1]).headline.text) == is_tested


def test_a_failing_banner_names_a_leak_that_has_no_limit():
    record = audit(
        leakage={"sex": leak(0.9), "age": leak(0.9)}, spec={"named_limits": {"age": 0.7}}
    )
    assert "sex" in report_of(record).headline.text


def test_every_count_of_exposed_people_is_in_the_summary():
    notes = " ".join(report_of(OUTCOMES["pass, with people exposed"][1]).notes)
    assert all(count in notes for count in ("30 of 1,000", "100 people", "7.0%"))


def test_only_a_file_of_unseen_rows_is_proved_and_it_gives_its_own_size():
    reports = {name: report_of(OUTCOMES[name][1]) for name in OUTCOMES if "protect" in name}
    assert [name for name, each in reports.items() if each.figures[0].is_proved] == [
        "protect, --unseen-only"
    ]
    assert "3,200" in reports["protect, --unseen-only"].contents
    assert reports["protect, pass"].figures[0].before == 0.9


def test_rebuilt_inputs_are_a_figure_that_keeps_a_pass_from_being_plain():
    inversion = {"metric": "r2", "value": 0.875, "low": 0.8, "high": 0.9, "chance": 0.0}
    report = report_of(audit(limit=0.7), inversion)
    assert "0.875" in report.table.rows[-1]
    assert report.headline.result == "Pass, in part"
