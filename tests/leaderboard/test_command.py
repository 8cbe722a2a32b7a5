"""`bench leaderboard`: its formats, its figures and its flags."""

import csv
import io
import itertools
import json
import re
from collections import Counter

import pytest
from made_boards import boards, rankings
from made_records import as_external, changed, made, save_all
from markdown_it import MarkdownIt

import veilbench
from veilbench.core.record import SCORING
from veilbench.io import store
from veilbench.leaderboard import formats, selection
from veilbench.leaderboard.comparison import Comparison, contenders_of
from veilbench.leaderboard.figures import board_figures
from veilbench.leaderboard.output import screen_table
from veilbench.leaderboard.plot_styles import plot_styles
from veilbench.leaderboard.published import BOARDS
from veilbench.leaderboard.ranking import USUAL_BUDGETS, rank
from veilbench.leaderboard.tables import board_table
from veilbench.report.terminal import as_text
from veilbench.runner import catalog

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


def test_the_baselines_and_the_scores_are_behind_verbose(bench, results):
    short, full = (" ".join(bench(f"{OWN} {flag}").out.split()) for flag in ("", "--verbose"))
    assert "plain default 50% 50% may leak up to 52%" in short
    for part in ("(undefended) 100% 100% baseline", "pooled"):
        assert (part in short, part in full) == (False, True)


def test_a_crowded_board_fits_a_screen_and_keeps_the_users_row(bench, home, monkeypatch):
    many = (made(f"defense-{n}", 1 - n / 40, 0, a_long_setting=0.125, more=n) for n in range(30))
    save_all(home / "boards", *many)
    save_all(home / "results", made("mine", 0.2, 0.9))
    monkeypatch.setattr(selection, "BOARDS", home / "boards")
    lines = bench("leaderboard", wrap=True).out.splitlines()
    assert (len(lines) <= 30, max(map(len, lines)) <= 80) == (True, True)
    assert "defense-0" in lines[0]
    assert any("mine *" in line for line in lines)


def test_only_ranks_the_chosen_defenses_among_themselves(bench, home):
    save_all(home / "results", made("a", 0.9, 0), made("b", 0.7, 0), made("c", 0.5, 0))
    save_all(home / "results/more", made("d", 0.9, 0, dataset="other"))
    found = rows(bench(f"{OWN} --only c,b --format json").out)
    ranks = [(row["defense"], row["rank"]) for row in found if not row["baseline"]]
    assert ranks == [("b", 1), ("c", 2)]
    assert veilbench.rank(results="results", only="c,b").defense.tolist() == ["b", "c"]


def test_the_latex_table_has_five_columns_and_wraps_a_long_setting(bench, home):
    long = dict.fromkeys(("a_first_long_setting", "a_second_long_setting", "a_third_one"), 0.125)
    save_all(home / "results", as_external(made("a", 0.9, 0, **long)), made("b", 0.5, 0))
    latex = bench(f"{OWN} --format latex").out
    assert re.search(r"\{tabular\}\{@\{\}llp\{0\.\d+\\linewidth\}ll@\{\}\}", latex)
    assert "resizebox" not in latex


def test_a_figure_has_six_defenses_and_names_the_budget_that_chose_their_settings():
    (ranking,) = rankings(*(made(f"d{n}", 1 - n / 10, 0, margin=0.15) for n in range(8)))
    figure = board_figures(ranking)["trade-off"]
    assert (ranking.budget, ranking.wider.budget) == (0.1, 0.2)
    assert re.findall(r"budget of (\d+)%", " ".join(figure.captions)) == ["20"]
    band, *_, curves = figure.spec["layer"]
    assert band["encoding"]["x2"]["datum"] == 0.2
    assert {row["defense"] for row in curves["data"]["values"]} == {f"d{n}" for n in range(6)}


@pytest.fixture(scope="module")
def published_boards():
    return boards(*store.load_all(BOARDS)[0])


@pytest.mark.slow
def test_a_published_board_fits_a_screen_and_in_full_splits_no_figure(published_boards):
    for ranking in map(rank, published_boards):
        short = as_text(formats.for_terminal([screen_table(ranking, False)], 80)).splitlines()
        assert (len(short) <= 30, max(map(len, short)) <= 80) == (True, True)
        table = board_table(ranking)
        printed = as_text(formats.for_terminal([table], 80))
        cells = (
            cell
            for row in (table.headers, *table.rows, *table.baselines)
            for at, cell in enumerate(row)
            if at not in table.repeated_columns
        )
        assert Counter(" ".join(cells).split()) <= Counter(printed.split())
        assert all(share in printed for row in table.rows for share in row[2:4])


@pytest.mark.slow
def test_compare_never_contradicts_a_published_ranking(published_boards):
    for board, budget in itertools.product(published_boards, USUAL_BUDGETS):
        ranking = rank(board, budget).deciding
        sides = contenders_of(ranking)
        ranks = {
            name: e.standing.rank.number if e.standing.rank else 99 for name, e in sides.items()
        }
        for a, b in itertools.permutations(sides, 2):
            expected = None if ranks[a] == ranks[b] else min(a, b, key=ranks.get)
            assert Comparison(ranking, sides[a], sides[b]).better == expected


@pytest.mark.slow
def test_own_records_are_marked_among_the_published(bench, home, monkeypatch):
    monkeypatch.setattr(selection, "BOARDS", BOARDS)
    published, _ = store.load_all(BOARDS)
    save_all(home / "results", next(r for r in published if r.defense.name == "gan"))
    flags = ("", "--published", "--results results")
    both, theirs, own = (
        [(r["defense"], r["yours"]) for r in rows(printed) if not r["baseline"]]
        for printed in [bench(f"leaderboard --format json {each}").out for each in flags]
    )
    assert (set(both) - set(theirs), own) == ({("gan", True)}, [("gan", False)])


@pytest.mark.parametrize("style", ["table", "markdown", "csv", "json", "latex"])
def test_a_board_ranks_one_scoring_version_and_names_what_it_left_out(bench, home, style):
    later = [changed(made("future", 0.9, 0, size=size), scoring=SCORING + 1) for size in (1, 2)]
    save_all(home / "results", changed(made("today", 0.9, 0), scoring=SCORING), *later)
    done = bench(f"{OWN} --format {style}")
    printed, note = " ".join((done.out + done.err).split()), f"version {SCORING + 1} (future)"
    assert all(part in printed for part in ("today", "2 records", note))
    assert "future" not in printed.replace(note, "")


def test_a_command_is_printed_from_the_spec(bench, home):
    record = made("a", 0.9, 0)
    save_all(home / "results", changed(record, command="touch file"))
    assert rows(bench(f"{OWN} --format json").out)[0]["command"] == record.spec.command


def test_records_share_their_baselines_only_where_those_are_equal(home):
    other = changed(made("c", 0.5, 0), {"utility.cfa.baselines.chance.high": 0.6})
    saved = [made("a", 0.9, 0), made("b", 0.5, 0), other]
    save_all(home / "runs", *saved)
    loaded, _ = store.load_all(home / "runs")
    assert [each.to_json() for each in loaded] == [each.to_json() for each in saved]
    a, b, c = (each.utility["cfa"].baselines for each in loaded)
    assert (a is b, a is c) == (True, False)


def test_a_plug_ins_record_says_that_it_releases_no_vectors(bench, home):
    stored = {"defense.source_sha256": "a", "defense.releases": "groups"}
    save_all(home / "results", changed(made("mine", 0.9, 0), stored), made("channel", 0.5, 0))
    found = rows(bench(f"{OWN} --format json").out)
    assert [row["releases"] for row in found[:2]] == ["groups", "predictions"]


def test_damaged_and_newer_records_are_named_and_skipped(bench, results):
    good = (results / "1.json").read_text()
    (results / "cut.json").write_text(good[:500])
    (results / "newer.json").write_text(good.replace('"format": 1', '"format": 2'))
    done = bench(OWN)
    assert (done.status, "plain" in done.out) == (0, True)
    assert all(name in done.err for name in ("cut.json", "newer.json"))


@pytest.mark.slow
def test_figures_save_as_svg_png_and_pdf(bench, results, home):
    assert bench(f"{OWN} --figures figures --output plot.svg").status == 0
    assert "&lt;b&gt;" in (home / "plot.svg").read_text()
    for suffix, start in (("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")):
        assert [path.read_bytes()[:4] for path in home.glob(f"figures/*.{suffix}")] == [start] * 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--budget 10", "'10'"),
        ("--format htlm", "'html'"),
        ("--published", "--published"),
        ("--dataset cours", "'course'"),
        ("--secret studnt", "'student'"),
        ("--output results", "results"),
        ("--only plan", "'plain'"),
    ],
)
def test_bad_usage(bench, results, flags, cause):
    done = bench(f"{OWN} {flags}")
    assert (done.status, cause in done.err) == (2, True)


def test_a_built_in_defense_has_the_same_style_on_every_board():
    styles = plot_styles(catalog.defenses().built_in)
    for name, style in styles.items():
        assert plot_styles(["a-plug-in", name])[name] == style
    assert len({each.colour for each in styles.values()}) == len(styles)
    assert len({each.shape for each in styles.values()}) == len(styles)


def test_no_two_defenses_of_a_board_have_the_same_style():
    names = [*(f"own-{number}" for number in range(40)), *catalog.defenses()]
    assert len(set(plot_styles(names).values())) == len(names)
