"""What several boards come to."""

import json

import pytest
from made_records import made, save_all

from veilbench.core.record import SCORING
from veilbench.core.warnings import WarningKind
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.naming import names
from veilbench.leaderboard.outlook import recommendation, would_take
from veilbench.leaderboard.ranking import rank
from veilbench.leaderboard.summary import Grid, winners_table


def ranked(*records, budget=0.1):
    return [rank(board, budget) for board in boards_of((each, False) for each in records)]


def board(name, **defenses):
    return [made(defense, *own, dataset=name) for defense, own in defenses.items()]


def test_the_defense_that_is_first_most_often_is_recommended_with_its_cost():
    answer, *others = recommendation(
        ranked(
            *board("x", a=(0.9, 0), b=(0.5, 0)),
            *board("y", a=(0.7, 0), b=(0.7, 0)),
            *board("z", a=(0.6, 0), c=(0.99, 0)),
            *board("undecided", a=(1, 1), c=(1, 1)),
        )
    )
    assert answer == (
        "Within a leak budget of 10%, start with a. It keeps 70% to 90% of the utility on the "
        "2 boards where it ranks first, alone or in a tie."
    )
    assert (others[0], *others[-2:]) == (
        "It does so on x, y.",
        "Also first, on 1 board: c, b.",
        "Of the 4 boards, 1 cannot decide.",
    )


def test_a_secret_that_is_not_judged_is_never_listed_as_hidden():
    records = [made("a", 0.9, 0), made("b", 0.5, 0)]
    for each in records:
        each.leakage["age"] = made("leaky", 1, 1).leakage["student"]
    (both,) = boards_of((each, False) for each in records)
    table = winners_table([rank(both, 0.1, "student")])
    assert table.lead.startswith("Within a leak budget of 10%, for student alone, start with a.")
    assert table.rows == [["course", "student (not judged: age)", "a 90%"]]
    assert Grid.of([rank(both, 0.1, "student")]).notes == [
        "On course, the leak of age is not judged."
    ]


def test_a_method_in_doubt_is_marked_in_the_grid_and_does_not_hide_the_next_best():
    cheat = made("cheat", 1, 0)
    cheat.defense.made_outside = True
    cheat.set_cautions([WarningKind.UNSURE_MATCH("Its rows may be out of order.")])
    rankings = ranked(cheat, made("fair", 0.8, 0))
    table = Grid.of(rankings).table()
    assert table.rows == [["fair", "80% (2)"], ["cheat (outside)", "100% ? (1)"]]
    assert "may be out of order" in table.notes[0]
    assert "fair is the best of the rest, and keeps 80%" in would_take(*rankings)


def test_what_is_kept_of_an_unseen_task_names_the_boards_that_have_one():
    records = [*board("x", a=(0.9, 0), b=(0.5, 0)), *board("y", a=(0.7, 0), b=(0.2, 0))]
    for record in records:
        task = record.utility["cfa"]
        record.utility = {"cfa": task}
        if record.dataset.name == "x":
            record.utility["other"] = task.model_copy(update={"unseen": True})
    found = recommendation(ranked(*records))
    assert "Of a task that it was not told about, it keeps 90% on x." in found


def test_a_winner_that_is_over_the_budget_on_test_rows_is_never_recommended():
    rankings = ranked(made("a", 0.9, 0.3, val_leak=0), made("b", 0.5, 0))
    assert recommendation(rankings) == ["Within a leak budget of 10%, no board has a winner."]


def test_simulated_boards_do_not_vote_beside_real_ones():
    simulated = [*board("s", a=(0.5, 0), b=(0.9, 0)), *board("t", a=(0.5, 0), b=(0.9, 0))]
    for each in simulated:
        each.dataset.simulated = True
    rankings = ranked(*board("x", a=(0.9, 0), b=(0.5, 0)), *simulated)
    assert "start with a" in recommendation(rankings)[0]
    assert "on SIMULATED data, start with b" in recommendation(rankings[1:])[0]


@pytest.mark.parametrize(
    ("folds", "margin", "need"),
    [
        (5, 0.3, "about 9 times as many rows"),
        (1, 0.15, "all five folds"),
        (1, 0.3, "all five folds and about 3 times as many rows"),
    ],
)
def test_too_little_data_says_how_much_would_do(folds, margin, need):
    records = [made("a", 0.9, 0, margin=margin), made("b", 0.1, 0, margin=margin)]
    for each in records:
        each.folds, each.scoring = folds, SCORING
    assert would_take(*ranked(*records)).startswith(f"It would take {need}, or a budget of")


def test_a_board_where_all_leak_names_the_budget_that_has_a_winner():
    assert would_take(*ranked(made("a", 0.9, 0.3), made("b", 0.5, 0.8))) == (
        "It would take a defense that leaks less, or a budget of 50%, where a keeps 90%."
    )


def test_the_grid_ranks_each_board_apart_and_averages_nothing():
    records = *board("x", a=(0.9, 0), b=(0.5, 0), c=(0.5, 0)), *board("y", a=(0.2, 0), b=(0.8, 0))
    table = Grid.of(ranked(*records)).table()
    assert table.headers == ["Defense", "x", "y"]
    assert table.rows == [
        ["b", "50% (2 to 3)", "80% (1)"],
        ["a", "90% (1)", "20% (2)"],
        ["c", "50% (2 to 3)", ""],
    ]


def test_boards_of_one_dataset_get_different_names():
    records = [made("a", 1, 0) for _ in range(3)]
    records[0].folds, records[1].folds, records[2].folds = 5, 1, 1
    records[2].dataset.sha256 = "0"
    found = names(boards_of((each, False) for each in records))
    assert found == ["course, 5 folds", "course, 1 fold", "course, 1 fold (2)"]


def test_a_name_has_a_setting_only_if_it_was_typed_or_tells_two_boards_apart():
    def named(*records):
        return sorted(names(boards_of((each, False) for each in records)))

    untyped, earlier = made("a", 1, 0), made("a", 1, 0)
    untyped.dataset.settings, untyped.dataset.sha256 = {"share": 0}, "0"
    assert named(untyped) == ["course"]
    assert named(untyped, earlier) == ["course", "course share=0"]
    untyped.command += " --set share=0"
    assert named(untyped) == ["course share=0"]


def test_the_command_ends_with_the_answer_and_lists_the_undecided_apart(bench, home):
    save_all(home / "runs", *board("x", a=(0.9, 0), b=(0.5, 0)), *board("y", a=(1, 0.3), b=(1, 1)))
    *_, grid, undecided, answer = bench("leaderboard --results runs --format markdown").out.split(
        "## "
    )
    assert grid.startswith("Area, by board")
    assert "| y | No setting is both within the budget and clearly useful." in undecided
    assert "| x | student | a 90% |" in answer
    x, y = json.loads(bench("leaderboard --results runs --budget 10% --format json").out)["boards"]
    assert (x["would_take"], y["would_take"][:13]) == (None, "It would take")
    assert y["rows"][0]["validation_bound"] == pytest.approx(0.32)
