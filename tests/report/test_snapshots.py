"""The wording of the reports, rendered from made-up records and compared with tests/snapshots/.

After a change of wording, renew the files with this command, and read their diff:

    VEILBENCH_RENEW_SNAPSHOTS=1 pytest -n0 tests/report/test_snapshots.py
"""

import html
import os
import re
from pathlib import Path

import pytest
from made_audits import audit, report_of
from made_reports import OUTCOMES

from veilbench.cli.console import show
from veilbench.io import store
from veilbench.report.brief import brief, listing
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
    """Returns what the terminal shows for these parts, without colours."""
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def render(*parts):
        show(*parts)
        return "".join(capsys.readouterr())

    return render


@pytest.fixture
def stored_run():
    return store.load(TESTS / "fixtures/record-format-1.json")


def test_a_run_and_a_sweep(printed, stored_run):
    assert_snapshot(
        "run", printed(brief(stored_run), summary(stored_run), "", listing([stored_run]))
    )


def test_the_summary_of_each_outcome(printed):
    texts = [
        f"## {name}\n{printed(report_of(record).summary())}"
        for name, (_, record) in OUTCOMES.items()
    ]
    assert_snapshot("audit-and-protect", "\n".join(texts))


def test_the_details_of_a_protect(printed):
    report = report_of(OUTCOMES["protect, auto, with a kept column"][1])
    assert_snapshot("protect-verbose", printed(report.summary(verbose=True)))


def test_the_page_of_a_failing_audit():
    report_of(OUTCOMES["fail, beside the rows"][1]).write(Path("page.html"))
    page = re.sub(r"(?s)<style>.*?</style>", "", Path("page.html").read_text("utf-8"))
    text = html.unescape(re.sub("<[^>]+>", " ", page))
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    assert_snapshot("audit-fail-page", "\n".join(lines))


def test_a_name_is_never_read_as_markup(printed):
    record = audit(defense={"name": "[red]x\x1b[2J:smile:"})
    for part in (summary(record), listing([record])):
        assert "[red]x\\x1b[2J:smile:" in printed(part)


def test_records_under_other_attackers_get_a_table_of_their_own(printed):
    linear, knn = audit(), audit(attacks=["knn"])
    assert printed(listing([linear, linear])).count("rows.csv") == 1
    assert printed(listing([linear, knn])).count("rows.csv") == 2
