"""The tables that set several boards side by side."""

import json

from made_boards import boards, rankings
from made_records import as_external, changed, made, save_all, with_secret, with_spec, with_warnings

from veilbench.core.spec import RunSpec
from veilbench.core.warnings import WarningKind
from veilbench.leaderboard.boards import short_names
from veilbench.leaderboard.summary import area_table, undecided_table, winners_table


def board(name, **defenses):
    return [made(defense, *scores, dataset=name) for defense, scores in defenses.items()]


def test_each_board_lists_its_winners_or_is_undecided():
    found = rankings(
        *board("x", a=(0.9, 0), b=(0.5, 0)),
        *board("y", a=(0.7, 0), b=(0.7, 0)),
        *board("z", a=(1, 1.2), c=(1, 1.2)),
    )
    assert winners_table(found).rows == [
        ["x", "student", "10%", "a 90%"],
        ["y", "student", "10%", "a 70%, b 70%"],
    ]
    assert [(name, wider) for name, _, wider in undecided_table(found).rows] == [("z", "none")]


def test_a_secret_that_is_not_judged_is_never_listed_as_hidden():
    records = [with_secret(each, "age", 1) for each in board("x", a=(0.9, 0), b=(0.5, 0))]
    found = rankings(*records, secret="student")
    table = winners_table(found)
    assert table.rows == [["x", "student (not judged: age)", "10%", "a 90%"]]
    (note,) = area_table(found).notes
    assert " age " in note


def test_a_method_in_doubt_is_marked_and_is_no_winner():
    cheat = with_warnings(as_external(made("cheat", 1, 0)), WarningKind.UNSURE_MATCH("Any text."))
    found = rankings(cheat, made("fair", 0.8, 0))
    table = area_table(found)
    assert table.rows == [["fair", "80% (2)"], ["cheat (outside)", "100% ? (1)"]]
    assert "cheat" in table.notes[0]
    assert winners_table(found).rows == []
    assert "cheat" in undecided_table(found).rows[0][1]


def test_a_defense_that_is_over_the_budget_on_test_rows_is_no_winner():
    found = rankings(made("a", 0.9, 0.3, val_leak=0), made("b", 0.5, 0))
    assert winners_table(found).rows == []
    assert undecided_table(found).rows[0][2] == "50%: a 90%"


def test_a_simulated_board_is_marked_among_the_winners():
    simulated = (
        changed(e, {"dataset.simulated": True}) for e in board("s", a=(0.5, 0), b=(0.9, 0))
    )
    real, other = winners_table(rankings(*simulated, *board("x", a=(0.9, 0), b=(0.5, 0)))).rows
    assert (real[0], "SIMULATED" in other[0]) == ("x", True)


def test_an_undecided_board_names_the_next_budget_with_a_winner():
    leaky = board("x", a=(0.9, 0.3), b=(0.5, 0.8))
    noisy = [made("a", 0.9, 0, margin=0.15), made("b", 0.1, 0, margin=0.15)]
    first, second = undecided_table(rankings(*noisy, *leaky)).rows
    assert (first[2], second[2]) == ("20%: a 90%", "50%: a 90%")
    assert first[1] != second[1]


def test_the_grid_ranks_each_board_alone_and_averages_nothing():
    records = *board("x", a=(0.9, 0), b=(0.5, 0), c=(0.5, 0)), *board("y", a=(0.2, 0), b=(0.8, 0))
    table = area_table(rankings(*records))
    assert table.headers == ["Defense", "x", "y"]
    assert table.rows == [
        ["b", "50% (2 to 3)", "80% (1)"],
        ["a", "90% (1)", "20% (2)"],
        ["c", "50% (2 to 3)", ""],
    ]


def test_boards_of_one_dataset_get_different_names():
    five, one = changed(made("a", 1, 0), folds=5), changed(made("a", 1, 0), folds=1)
    names = short_names(boards(five, one, changed(one, {"dataset.sha256": "0"})))
    assert names == ["course, 5 folds", "course, 1 fold", "course, 1 fold (2)"]


def test_a_name_has_a_setting_only_if_it_was_given_or_tells_two_boards_apart():
    usual = made("a", 1, 0)
    other = changed(usual, {"dataset.settings": {"share": 0}, "dataset.sha256": "0"})
    given = with_spec(other, RunSpec("a", settings={"share": "0"}))
    assert short_names(boards(other)) == ["course"]
    assert short_names(boards(other, usual)) == ["course", "course share=0"]
    assert short_names(boards(given)) == ["course share=0"]


def test_several_boards_lead_with_their_winners(bench, home):
    save_all(home / "runs", *board("x", a=(0.9, 0), b=(0.5, 0)), *board("y", a=(1, 0.3), b=(1, 1)))
    printed = bench("leaderboard --results runs --format markdown --budget 10% --verbose").out
    _, winners, undecided, grid, *_ = printed.split("## ")
    assert "| x | student | 10% | a 90% |" in winners
    assert "| y | " in undecided
    assert "| a | 90% (1) | 70% (1) |" in grid
    assert list(json.loads(bench("leaderboard --results runs --format json").out)) == ["boards"]


def test_a_winner_that_releases_no_vectors_is_marked():
    table = winners_table(rankings(*board("x", channel=(0.9, 0), gan=(0.9, 0))))
    assert (table.rows[0][-1], len(table.notes)) == ("channel † 90%, gan 90%", 1)
