"""What the commands print fits 80 columns, and a short form still shows the worst leak."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from layout import assert_fits
from made_audits import audit, estimate, leak, utility, whole_person
from made_records import changed, made

from veilbench.cli import console
from veilbench.cli.app import app
from veilbench.core.record import Exposed, Linked
from veilbench.core.warnings import WarningKind
from veilbench.io import store
from veilbench.report.brief import brief, listing
from veilbench.report.digest import run_digest
from veilbench.report.terminal import as_text, table, wrapped

PUBLISHED = Path(__file__).parents[2] / "leaderboard/results"
RUN = "run --defense gan --attack all --dataset mooc"
LONG = "whether_the_student_has_declared_a_disability_to_the_office_" * 2


def defended(sex=None, **keys):
    return audit(sex, defense={"name": "gan"}, **keys)


def fullest_run(names=("gender", "age", "disability")):
    """No built-in dataset has more than three secrets, or gives a run more to say."""
    exposed = Exposed(value=0.97, low=0.96, high=0.98, **{"class": "55 and over"})
    people = whole_person(0.9).model_copy(update={"most_exposed": exposed})
    secret = leak(0.7, undefended=0.9, label_only=0.6, whole_person=people)
    return defended(
        utility={"pass": utility(0.8), "late": utility(0.7, unseen=True)},
        leakage=dict.fromkeys(names, secret),
        link=Linked(value=0.4, low=0.35, high=0.45, candidates=200),
        warnings=[WarningKind.LIMITED_GUARANTEE("word " * 50)],
    )


@pytest.fixture
def running(bench, monkeypatch):
    """Returns all that `bench run` prints, if its work gives this record."""

    def printed(record, flags=""):
        monkeypatch.setattr("veilbench.runner.evaluate.evaluate_spec", lambda *given: record)
        done = bench(f"{RUN} {flags}", wrap=True)
        assert done.status == 0
        return done.out + done.err

    return printed


def test_the_fullest_run_takes_20_lines_and_only_verbose_has_the_details(running):
    short, full = running(fullest_run()), running(fullest_run(), "--verbose")
    assert_fits(short, 20)
    assert_fits(full)
    assert short.splitlines()[0] == full.splitlines()[0]
    assert [detail in short for detail in ("0.680–0.720", "word word")] == [False, False]
    assert [detail in full for detail in ("0.680–0.720", "word word")] == [True, True]


def test_a_run_on_each_published_dataset_takes_20_lines():
    records = [store.load(path) for path in sorted(PUBLISHED.glob("*_laplace_*.json"))[::3]]
    assert len({record.dataset.name for record in records}) > 5
    for record in records:
        # The command adds where it saved the record, and what to run next.
        assert_fits(as_text(brief(record)), 18)
    assert_fits(as_text(listing(records)))


def test_long_names_wrap_and_break_no_figure(running):
    record = fullest_run([LONG, "性別" * 30])
    for text in (running(record), running(record, "-v"), run_digest(record).text()):
        assert_fits(text)
        assert {"0.700", "0.900", "0.970"} <= set(text.split())
    assert_fits(as_text(listing([record])))


def test_a_table_too_wide_for_its_figures_keeps_them_whole():
    assert as_text(table(["name"] * 15, [["0.123"] * 15])).split().count("0.123") == 15


@pytest.mark.parametrize(
    ("keys", "worst"),
    [
        ({"whole_person": whole_person(0.876)}, "0.876"),
        (
            {"whole_person": whole_person(0.5), "pooled": {1: estimate(0.5), 9: estimate(0.876)}},
            "0.876",
        ),
        ({"own_adversary": 0.876, "own_adversary_estimate": estimate(0.876)}, "0.876"),
        ({"parts": {"names": estimate(0.876)}}, "0.876"),
        ({"value": 0.2}, "0.800"),
    ],
)
def test_a_short_form_shows_a_leak_that_one_row_does_not(keys, worst):
    record = defended(leak(undefended=0.9, **keys))
    for text in (as_text(brief(record)), run_digest(record).text()):
        assert "sex" in text.splitlines()[0]
        assert "No leak" not in text
        assert worst in text
    (row,) = (line for line in as_text(listing([record])).splitlines() if line.startswith("gan"))
    assert worst in row or "94%" in row


def test_a_share_counts_from_chance_and_is_an_upper_bound_if_no_leak_is_clear():
    def left(*scores, **keys):
        return re.findall(r"(\d+)% left", as_text(brief(defended(leak(*scores, **keys)))))

    assert left(0.6, undefended=0.9, label_only=0.6) == ["25"]
    assert left(0.5, 0.1, undefended=0.9) == ["25"]
    assert left(0.5, undefended=0.5) == []


@pytest.mark.parametrize(
    "kind", ["weak-protocol", "missing-attacker", "recognised", "a-later-kind"]
)
def test_a_warning_that_puts_a_score_in_doubt_stays(kind):
    record = defended().model_copy(update={"warnings": ["Doubt."], "warning_kinds": [kind]})
    assert "Doubt." in as_text(brief(record))
    assert "Doubt." in as_text(listing([record]))


@given(st.lists(st.text("ab -/'\"`=é", max_size=30), max_size=12))
def test_a_wrapped_command_has_the_same_arguments(arguments):
    words = ["bench", *(word for each in arguments for word in ("--set", each))]
    text = "\n".join(wrapped(f"  {shlex.join(words)}"))
    assert shlex.split(text.replace("\\\n", "")) == words
    assert all(len(line) <= 80 or line.count("--set") == 1 for line in text.splitlines())


def commands(group, start=""):
    for name, command in getattr(group, "commands", {}).items():
        yield f"{start}{name}"
        yield from commands(command, f"{name} ")


def test_every_help_fits_and_cuts_no_sentence(bench):
    for name in ("", *commands(typer.main.get_command(app))):
        out = bench(f"{name} --help", wrap=True).out
        assert_fits(out)
        assert not re.search(r"(?m) [a-z,]+\.\.\.$", out)


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "list --verbose",
        "data list",
        "data list --verbose",
        "data clear",
        f"new dataset {'n' * 40}",
        f"run --defense {LONG} --attack all",
        "sweep --defense gan --set size=2,4 --set batch=64 --dataset motion-sim --dry-run",
    ],
)
def test_a_command_fits(bench, home, line):
    done = bench(line, wrap=True)
    # A path that is wider than a line is left whole.
    assert_fits(re.sub(rf"{re.escape(str(home))}\S*", "", done.out + done.err))


def report_stages():
    with console.progress() as stages:
        for number in range(50):
            stages(f"Stage {number} {LONG}"[:70])(0.5)
        console.notice("Notice.")


def test_progress_in_a_pipe_is_a_few_lines(capsys, monkeypatch):
    monkeypatch.setattr(console, "FIRST_GAP_SECONDS", 1e6)
    report_stages()
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines()), "\x1b" in err) == ("", 2, False)


def test_progress_on_a_terminal_is_one_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    report_stages()
    shown = re.sub(r"\x1b\[[?\d;]*[a-zA-Z]", "", capsys.readouterr().err)
    # Each frame of the bar overwrites the last, so only the notice and the bar's end add a line.
    assert (shown.count("\n"), "\rNotice.\n" in shown, "Stage 49" in shown) == (2, True, True)
    assert_fits(shown)


def test_a_sweep_lists_settings_in_the_order_of_its_grid_and_not_as_they_finished():
    records = [
        changed(made("a", 0.9, 0, size=size), {"created": created})
        for size, created in ((1, "2026-01-02T00:00:00Z"), (2, "2026-01-01T00:00:00Z"))
    ]
    text = as_text(listing(records))
    assert text.index("size=1") < text.index("size=2")
