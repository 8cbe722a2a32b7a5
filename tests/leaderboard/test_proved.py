"""Ceilings on a board, and `--proved`."""

import json

import pytest
from made_boards import defense_rows
from made_records import made, save_all, with_ceiling

from veilbench.leaderboard.tables import CEILINGS_NOTE


@pytest.fixture
def board(bench, home):
    def shown(flags, *records):
        records = records or (
            made("unproved", 1.0, 0.0),
            with_ceiling(made("tight", 0.6, 0.01, size=1), 0.08),
            with_ceiling(made("tight", 0.8, 0.02, size=2), 0.15),
            with_ceiling(made("loose", 0.9, 0.0), 0.4),
        )
        save_all(home / "runs", *records)
        return bench(f"leaderboard --results runs {flags}").out

    return shown


def rows(text):
    return defense_rows(json.loads(text)["boards"][0])


@pytest.mark.parametrize(
    ("budget", "ranked"),
    [("10%", {"tight": 0.6}), ("20%", {"tight": 0.8}), ("50%", {"loose": 0.9, "tight": 0.8})],
)
def test_only_a_ceiling_within_the_budget_qualifies(board, budget, ranked):
    found = rows(board(f"--proved --budget {budget} --format json"))
    kept = {name: row["utility_kept"] for name, row in found.items() if row["rank"]}
    assert kept == pytest.approx(ranked)


def test_the_area_goes_by_ceilings_too(board):
    found = rows(board("--proved --format json"))
    areas = {"tight": 0.07 * 0.6 + 0.85 * 0.8, "loose": 0.6 * 0.9, "unproved": 0}
    assert {name: row["area"] for name, row in found.items()} == pytest.approx(areas)


def test_the_usual_ranking_shows_them_and_goes_by_the_attack(board):
    found = rows(board("--budget 10% --format json"))
    assert (found["unproved"]["rank"], found["unproved"]["ceiling"]) == (1, None)
    assert (found["loose"]["ceiling"], found["loose"]["ceiling_share"]) == pytest.approx(
        (0.26, 0.4)
    )
    text = board("--budget 10% --format markdown --verbose")
    for part in ("Attack to ceiling", "0% to 40%", "0.100 to 0.260", CEILINGS_NOTE):
        assert part in text


def test_no_note_says_that_a_leak_may_pass_its_ceiling(board):
    wide = with_ceiling(made("wide", 0.9, 0, margin=0.3), 0.2)
    text = board("--budget 10%", wide, made("other", 0.5, 0))
    assert ("up to 30%" in text, "may leak" in text) == (True, False)


def test_more_tries_raise_the_ceilings(board):
    tries = [with_ceiling(made("many", 0.9, 0, size=n), 0.1, margin=0.03) for n in range(8)]
    alone = rows(board("--format json", tries[0]))["many"]["ceiling"]
    # 0.03 × (√(ln 160 / ln 20) − 1), rounded up.
    assert rows(board("--format json", *tries))["many"]["ceiling"] == pytest.approx(alone + 0.01)


def test_a_board_without_ceilings_proves_nothing(board):
    row = rows(board("--proved --format json", made("unproved", 1.0, 0.0)))["unproved"]
    assert (row["within_budget"], row["area"]) == (False, None)
    assert "Attack to ceiling" not in board(
        "--format markdown --verbose", made("unproved", 1.0, 0.0)
    )


@pytest.mark.slow
def test_the_plot_runs_to_the_ceiling(board, home):
    board("--proved --output plot.svg")
    drawn = (home / "plot.svg").read_text("utf-8")
    assert drawn.count('aria-roledescription="tick"') == 2
