import csv
import io
import json
from collections import Counter

import pytest
from made_records import made, save_all
from markdown_it import MarkdownIt
from rich.console import Console

from veilbench.io import store
from veilbench.leaderboard import formats
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.published import BOARDS, for_the_papers, published_records
from veilbench.leaderboard.ranking import BUDGET, rank
from veilbench.leaderboard.tables import board_table

NASTY = "=<b>[x](http://e.org)|\\input{y}_%&\x1b[2J\n`z`"
OWN = "leaderboard --results results"


def rows(printed):
    return [row for board in json.loads(printed)["boards"] for row in board["rows"]]


@pytest.fixture
def results(home):
    save_all(home / "results", made(NASTY, 0.9, 0), made("plain", 0.5, 0.5))
    return home / "results"


def test_names_stay_text_in_every_format(bench, results):
    assert "\x1b" not in bench(OWN).out
    html = MarkdownIt("js-default", {"html": True}).render(bench(f"{OWN} --format markdown").out)
    assert "<td>=&lt;b&gt;[x](http://e.org)|\\input{y}_%&amp;\\x1b[2J `z`</td>" in html
    assert not any(tag in html for tag in ("<b>", "<a ", "<code>"))
    latex = bench(f"{OWN} --format latex").out
    assert r"\textbackslash{}input\{y\}\_\%\&" in latex
    assert r"\input" not in latex
    first = next(csv.DictReader(io.StringIO(bench(f"{OWN} --format csv").out)))
    assert (first["defense"][:5], float(first["utility_kept"])) == ("'=<b>", pytest.approx(0.9))
    assert rows(bench(f"{OWN} --format json").out)[0]["defense"] == NASTY


def test_the_table_says_who_is_over_budget_and_marks_baselines(bench, results):
    said = " ".join(bench(OWN).out.split())
    for part in (
        "No setting within the budget: plain.",
        "(undefended) 100% 100% baseline",
        "pooled",
    ):
        assert part in said
    assert "No setting" not in bench(f"{OWN} --budget 60%").out


@pytest.mark.parametrize("width", [60, 80, 100, 132])
def test_a_narrow_terminal_splits_no_word_or_figure(width):
    for board in boards_of((record, False) for record in store.load_all(BOARDS)[0]):
        ranking, console = rank(board, BUDGET), Console(file=io.StringIO(), width=width)
        console.print(formats.terminal([ranking], width))
        printed, table = console.file.getvalue(), board_table(ranking)
        cells = (
            cell
            for row in (table.headers, *table.rows, *table.baselines)
            for at, cell in enumerate(row)
            if at not in table.repeated_columns or width >= formats.WIDE_COLUMNS
        )
        assert Counter(" ".join(cells).split()) <= Counter(printed.split())
        assert all(share in printed for row in table.rows for share in row[2:4])


def test_own_records_are_marked_among_the_published(bench, home):
    published, _ = store.load_all(BOARDS)
    save_all(home / "results", next(r for r in published if r.defense.name == "gan"))
    flags = ("", "--published", "--results results")
    both, theirs, own = (
        [(r["defense"], r["yours"]) for r in rows(printed) if not r["baseline"]]
        for printed in [bench(f"leaderboard --format json {each}").out for each in flags]
    )
    assert (set(both) - set(theirs), own) == ({("gan", True)}, [("gan", False)])


def test_no_claim_of_a_paper_rests_on_two_scoring_versions():
    assert len({each.scoring for each in for_the_papers(published_records())}) == 1


def test_damaged_and_newer_records_are_named_and_skipped(bench, results):
    good = (results / "1.json").read_text()
    (results / "cut.json").write_text(good[:500])
    (results / "newer.json").write_text(good.replace('"format": 1', '"format": 2'))
    done = bench(OWN)
    assert (done.status, "plain" in done.out) == (0, True)
    assert "cut.json is not valid JSON" in done.err
    assert "newer.json has record format 2" in done.err


def test_figures_save_as_svg_png_and_pdf(bench, results, home):
    assert bench(f"{OWN} --figures figures --output plot.svg").status == 0
    assert "&lt;b&gt;" in (home / "plot.svg").read_text()
    for suffix, start in (("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")):
        assert [path.read_bytes()[:4] for path in home.glob(f"figures/*.{suffix}")] == [start] * 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--budget 10", "such as 0.1 or 10%"),
        ("--format htlm", "Did you mean 'html'"),
        ("--published", "Give one of them"),
        ("--dataset cours", "Did you mean 'course'"),
        ("--secret studnt", "Did you mean 'student'"),
        ("--output results", "is a folder"),
    ],
)
def test_bad_usage(bench, results, flags, cause):
    done = bench(f"{OWN} {flags}")
    assert (done.status, cause in done.err) == (2, True)
