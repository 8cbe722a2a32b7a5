"""The wording of the reports, rendered from made-up records and compared with tests/snapshots/.

After a change of wording, renew the files with this command, and read their diff:

    VEILBENCH_RENEW_SNAPSHOTS=1 pytest -n0 tests/report/test_snapshots.py
"""

import html
import os
import re
from pathlib import Path

import pytest
from made_audits import (
    audit,
    estimate,
    leak,
    leaking_beside_the_rows,
    side_channel,
    utility,
    whole_person,
)

from veilbench.cli.console import notice, show
from veilbench.core.record import Estimate, Exposure, Linked, Proof, ProtectRecord
from veilbench.core.warnings import WarningKind
from veilbench.io import store
from veilbench.report.audit import ProtectAudits, audit_page, audit_summary, steps_summary
from veilbench.report.brief import brief, listing
from veilbench.report.conclusions import headlines, run_conclusion
from veilbench.report.gate import Limits, verdict_lines
from veilbench.report.next_steps import after_audit
from veilbench.report.summary import summary

TESTS = Path(__file__).parent.parent
# The suggested commands name an output file that is not in the working folder.
pytestmark = pytest.mark.usefixtures("home")


def assert_snapshot(name, text):
    path = TESTS / "snapshots" / f"{name}.txt"
    text = "".join(f"{line.rstrip()}\n" for line in text.strip().splitlines())
    if os.environ.get("VEILBENCH_RENEW_SNAPSHOTS"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")


@pytest.fixture
def printed(capsys, monkeypatch):
    """Returns what the terminal shows for these parts and for a verdict, without colours."""
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def render(*parts, gate_verdict=None):
        show(*parts)
        for line in verdict_lines(gate_verdict):
            notice(line)
        return "".join(capsys.readouterr())

    return render


@pytest.fixture
def stored_run():
    return store.load(TESTS / "fixtures/record-format-1.json")


def passing_audit():
    proof = Proof(rows=1000, values=12, any_class=0.62)
    channels = {"person_id": side_channel(0.5, columns=["id"])}
    sex = leak(0.51, ceiling=0.62, proof=proof, side_channels=channels)
    return audit(sex, 0.7, spec={"features": ["a", "b", "c"]}, not_examined=["title"])


def inconclusive_audit():
    return audit(leak(0.6, margin=0.15), 0.7, folds=1)


def groups(columns, unique):
    counts = {"unique_people": unique - 10, "unique_together": unique, "smallest_group": 1}
    return {"columns": columns, "rows": 8000, "people": 1000, "unique": unique / 1000, **counts}


def test_a_run_and_a_sweep(printed, stored_run):
    assert_snapshot(
        "run", printed(brief(stored_run), summary(stored_run), "", listing([stored_run]))
    )


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("audit-pass", passing_audit),
        ("audit-inconclusive", inconclusive_audit),
        ("audit-fail", leaking_beside_the_rows),
    ],
)
def test_an_audit(printed, name, made):
    record = made()
    parts = audit_summary(record), steps_summary(after_audit(record))
    assert_snapshot(name, printed(*parts, gate_verdict=record.verdict))


def test_the_page_of_a_failing_audit():
    audit_page(leaking_beside_the_rows(), Limits(0.7), ["rows.csv"]).write(Path("page.html"))
    page = re.sub(r"(?s)<style>.*?</style>", "", Path("page.html").read_text("utf-8"))
    text = html.unescape(re.sub("<[^>]+>", " ", page))
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    assert_snapshot("audit-fail-page", "\n".join(lines))


def test_a_protect(printed):
    tried = {"kept": 0.9, "useful": True, "excess": 0, "safely": True, "proved": False}
    neighbours = utility(0.1, 1, goal="neighbours", metric="recall@10", chance=0.01)
    record = audit(
        leak(0.55, undefended=0.9, whole_person=whole_person(0.6)),
        limit=0.7,
        cls=ProtectRecord,
        spec={"action": "protect", "defense": "auto", "keep": ["age"], "output": "out.csv"},
        defense={"name": "leace"},
        utility={"passed": utility(0.86), "neighbours": neighbours},
        link=Linked(value=0.4, low=0.35, high=0.45, candidates=200),
        exposure=Exposure(
            **groups(["age"], 30), written=groups(["age"], 30), has_other_values=True
        ),
        tried=[
            tried
            | {
                "defense": "leace",
                "settings": "",
                "scores": {"sex": 0.6},
                "within": True,
                "chosen": True,
            },
            tried | {"defense": "none", "settings": "", "scores": {"sex": 0.9}, "within": False},
        ],
        fitted_rows=audit(leak(0.53, no_ceiling="fitted-rows")),
    )
    audits = ProtectAudits(record)
    parts = audits.summary(), steps_summary(audits.steps())
    assert_snapshot("protect", printed(*parts, gate_verdict=audits.judge(Limits(0.7))))


def test_the_conclusion_and_the_headline_of_each_kind_of_result():
    def defended(value, margin=0.02, **keys):
        sex = leak(value, margin, undefended=0.9, **keys)
        return audit(sex, defense={"name": "gan"}, utility={"passed": utility(0.8)})

    cases = {
        "A quarter of the leak and three quarters of the utility are left": defended(0.6),
        "The interval includes chance": defended(0.51, 0.03),
        "The interval includes chance and the undefended score": defended(0.55, 0.4),
        "The task's label gives as much": defended(0.6, label_only=0.6),
        "Only the task's label leaks": defended(0.5, label_only=0.8),
        "Only pooled rows leak": defended(0.5, pooled={5: estimate(0.9)}),
        "Only the defense's own adversary finds a leak": defended(
            0.5, own_adversary=0.7, own_adversary_estimate=Estimate(value=0.7, low=0.68, high=0.72)
        ),
        "An AUC is below chance": defended(0.2),
        "Another metric is below chance": defended(0.2, metric="map@5"),
        "A column was not read in full": audit(warnings=[WarningKind.PARTLY_READ("")]),
        "A column looks like a copy of the secret": audit(warnings=[WarningKind.COPY("")]),
    }
    lines = [
        f"{case}:\n  {run_conclusion(record)}\n  {headlines(record)[0]}"
        for case, record in cases.items()
    ]
    assert_snapshot("conclusions", "\n".join(lines))


def test_a_name_is_never_read_as_markup(printed):
    record = audit(defense={"name": "[red]x\x1b[2J:smile:"})
    for part in (summary(record), listing([record])):
        assert "[red]x\\x1b[2J:smile:" in printed(part)


def test_records_under_other_attackers_get_a_table_of_their_own(printed):
    linear, knn = audit(), audit(attacks=["knn"])
    assert printed(listing([linear, linear])).count("rows.csv") == 1
    assert printed(listing([linear, knn])).count("rows.csv") == 2
