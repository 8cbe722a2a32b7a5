"""The rules of a board, on records with chosen scores."""

import numpy as np
import pytest
from made_boards import boards, defense_rows, json_boards, rankings
from made_records import changed, made, paired, with_secret, with_warnings

from veilbench.core.record import SCORING, Estimate
from veilbench.core.warnings import WarningKind
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.tables import board_table


def board(*records, budget=0.1):
    (found,) = json_boards(*records, budget=budget)
    return found


def rows(*records, budget=0.1):
    return defense_rows(board(*records, budget=budget))


def standings(*records, budget=0.1):
    found = rows(*records, budget=budget)
    return [(row["rank"], name, round(row["utility_kept"], 2)) for name, row in found.items()]


def column(header, *records):
    table = board_table(*rankings(*records))
    return [row[table.headers.index(header)] for row in (*table.rows, *table.baselines)]


def added_notes(usual, other):
    """Returns the notes that the second record gets and the first does not."""
    return [note for note in board(other)["notes"] if note not in board(usual)["notes"]]


def test_validation_rows_choose_the_setting_and_test_rows_score_it():
    lucky, steady = made("a", 0.9, 0, val_kept=0.4, s=1), made("a", 0.5, 0, val_kept=0.6, s=2)
    assert standings(lucky, steady, made("b", 0.7, 0)) == [(1, "b", 0.7), (2, "a", 0.5)]


def test_the_upper_bound_must_be_within_the_budget():
    records = made("a", 0.9, 0.09, s=1), made("a", 0.5, 0.07, s=2), made("b", 1, 0.5)
    assert standings(*records) == [(1, "a", 0.5), (None, "b", 1)]
    assert standings(*records, budget=0.12)[0] == (1, "a", 0.9)
    assert not rows(*records)["b"]["within_budget"]


def test_the_validation_bound_is_rounded_up():
    records = made("a", 0.9, 0.05, val_leak=0.081), made("b", 0.5, 0)
    assert column("Validation bound", *records)[:2] == ["2%", "11%"]
    assert rows(*records)["a"]["validation_bound"] == pytest.approx(0.101)


def with_pooled(record, size, own, undefended):
    updates = {
        "leakage.student.pooled": {
            size: Estimate(**dict(zip(Estimate.model_fields, own, strict=True)))
        },
        "leakage.student.baselines.undefended.pooled": {
            size: Estimate(value=undefended, low=0.11, high=1)
        },
    }
    return changed(record, updates)


def test_a_pooled_score_below_that_of_one_row_gets_a_note():
    high, low = (with_pooled(made("a", 0.9, 0), 5, (each, 0, 1), each) for each in (0.9, 0.2))
    (note,) = added_notes(high, low)
    assert "student" in note
    assert added_notes(low, high) == []


def test_a_pooled_score_is_shown_with_its_interval():
    record = with_pooled(made("a", 0.9, 0), 6, (0.565, 0.11, 0.93), 0.97)
    cells = column("student, 6 rows pooled", record)
    assert cells[:2] == ["0.565 (0.11 to 0.93)", "0.970 (0.11 to 1.00)"]
    row = rows(record)["a"]
    assert [row[f"pooled_leakage{end}"] for end in ("", "_low", "_high")] == [0.565, 0.11, 0.93]


def test_a_leak_over_the_budget_on_test_rows_is_flagged():
    record = made("a", 0.9, 0.3, val_leak=0)
    assert rows(record)["a"]["over_budget_on_test"]
    assert column("Leak share", record)[0].endswith("!")


def test_a_tie_needs_every_difference_in_it_to_include_zero():
    records = made("a", 0.9, 0), made("b", 0.88, 0), made("c", 0.86, 0), made("none", 1, 0)
    assert column("Rank", *records)[:3] == ["1= (1 to 2)", "1= (1 to 3)", "3 (2 to 3)"]


def test_pairing_separates_defenses_whose_intervals_overlap():
    wave = np.tile([0.002, -0.002], 32)
    records = [
        changed(each, {"utility.cfa": paired(each.utility["cfa"], wave, 0 * wave)})
        for each in (made("a", 0.9, 0), made("b", 0.88, 0))
    ]
    first, second = rows(*records).values()
    assert first["utility_kept_low"] < second["utility_kept"]
    assert (first["rank"], second["rank"]) == (1, 2)


@pytest.mark.parametrize(("leak", "budget"), [(0, 0.02), (0.05, 0.1), (0.3, 0.5)])
def test_with_no_budget_a_board_opens_at_the_narrowest_with_a_useful_winner(leak, budget):
    found = board(made("erase", 0, 0), made("a", 0.9, leak, margin=0.015), budget=None)
    assert (found["budget"], defense_rows(found)["a"]["rank"]) == (budget, 1)


def test_one_faint_secret_does_not_keep_the_other_from_being_ranked():
    record = with_secret(made("a", 0.9, 0), "age", 0, margin=0.3)
    found = board(record)
    assert not defense_rows(found)["a"]["within_budget"]
    assert " age " in found["answer"]
    student, age = found["by_secret"].values()
    assert [defense_rows(each)["a"]["within_budget"] for each in (student, age)] == [True, False]
    assert student["answer"] in found["notes"]
    assert column("age leak share", record)[0] == "0% (-30 to 30)"


def test_seeds_are_averaged_and_a_rerun_replaces_the_older_record():
    older, other_seed = (
        changed(made("a", 0.1, 0), created="2000"),
        changed(made("a", 0.5, 0), seed=1),
    )
    assert standings(older, made("a", 0.9, 0), other_seed) == [(None, "a", 0.7)]


def test_the_worst_secret_counts_unless_it_has_nothing_to_defend():
    record = with_secret(made("a", 0.9, 0), "age", 0.8)
    assert not rows(record)["a"]["within_budget"]
    faint = changed(record, {"leakage.age.baselines.undefended.low": 0.1})
    assert rows(faint)["a"]["within_budget"]
    (note,) = added_notes(made("a", 0.9, 0), faint)
    assert note.startswith("age ")


def test_too_little_data_names_the_smallest_budget_that_can_be_ranked():
    record = made("a", 0.9, 0, margin=0.245)
    assert all(budget in board(record)["answer"] for budget in ("25%", "50%"))
    assert [rows(record, budget=each)["a"]["within_budget"] for each in (0.1, 0.25)] == [
        False,
        True,
    ]


def test_a_validation_interval_that_is_narrow_by_chance_does_not_make_a_budget_rankable():
    record = changed(made("a", 0.9, 0), {"leakage.student.high": 0.1 + 0.4 * 0.295})
    assert "30%" in board(record)["answer"]
    assert not rows(record)["a"]["within_budget"]


def test_more_than_eight_settings_gain_nothing():
    records = [made("a", 0.99 if s == 1 else 0.5, 0, s=s) for s in range(30)]
    assert standings(*records) == [(None, "a", 0.5)]


def test_a_board_with_one_defense_has_no_winner():
    row = rows(made("mine", 0.9, 0), made("none", 1, 1))["mine"]
    assert (row["within_budget"], row["rank"]) == (True, None)


@pytest.mark.parametrize(
    "change",
    [
        {"dataset.sha256": "other"},
        {"encoder.settings": {"units": 8}},
        {"protocol": "paper"},
        {"folds": 4},
        {"leakage.student.baselines.undefended.by_model.knn": 0.3},
    ],
)
def test_records_whose_conditions_differ_never_rank_together(change):
    found = json_boards(made("a", 0.5, 0), changed(made("b", 0.5, 0), change))
    assert [len(defense_rows(each)) for each in found] == [1, 1]


def test_a_seed_whose_validation_rows_show_no_leak_qualifies_nothing():
    updates = {"seed": 1, "leakage.student.baselines.undefended.validation.value": 0.09}
    odd = changed(made("leaky", 1, 1, val_leak=-0.1), updates)
    assert standings(odd, made("a", 0.5, 0)) == [(1, "a", 0.5), (None, "leaky", 1)]


def test_a_setting_with_no_clear_utility_has_no_rank_and_comes_last():
    records = made("erase", 0.01, 0), made("leaky", 1, 0.9), made("a", 0.1, 0)
    assert standings(*records) == [(1, "a", 0.1), (None, "leaky", 1), (None, "erase", 0.01)]


@pytest.mark.parametrize(("kept", "qualifies"), [(0.9, True), (0, False)])
def test_a_wide_interval_far_below_the_floor_qualifies_if_it_is_useful(kept, qualifies):
    assert rows(made("a", kept, -0.3, margin=0.15))["a"]["within_budget"] == qualifies


def test_a_trace_of_utility_wins_nothing_however_sure_it_is():
    row = rows(made("a", 0.01, 0, margin=0.001), made("b", 1, 1, margin=0.001))["a"]
    assert (row["within_budget"], row["useful"], row["rank"]) == (True, False, None)


def test_the_wording_of_the_answers():
    """This is the snapshot of the sentences that lead a board."""
    cases = [
        [made("a", 0.9, 0), made("b", 0.89, 0.6, val_leak=0)],
        [made("a", 0.9, 0.3, val_leak=0)],
        [made("a", 0.01, 0), made("b", 1, 0.9)],
        [made("a", 1, 1.5)],
        [made("prediction", 0.9, 0), made("gan", 0.5, 0), made("laplace", 0.2, 0)],
    ]
    opening = "On course, within a leak budget of 10%, "
    assert [board(*records)["answer"].removeprefix(opening) for records in cases] == [
        "a and b tie for first place, but on the test rows the leak of b is over the budget. They "
        "keep 89% to 90% of the utility, with a leak share of 0% to 60%. On tasks that it was "
        "not told about, a keeps 96%.",
        "a is within the budget, and has no rival to rank against, but on the test rows the leak "
        "of a is over the budget. It keeps 90% of the utility, with a leak share of 30%. On "
        "tasks that it was not told about, a keeps 96%.",
        "no defense that is within the budget keeps any clear utility. The next budget with a "
        "winner is 100%.",
        "no defense is shown to be within the budget.",
        "prediction ranks first. It keeps 90% of the utility, with a leak share of 0%. On tasks "
        "that it was not told about, prediction keeps 96%. prediction releases predictions, not "
        "vectors. If you need vectors, gan ranks first.",
    ]


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([(1, 0)], 1),
        ([(1, 1)], 0),
        ([(0, 0)], 0),
        ([(0.5, 0.2), (0.9, 0.6)], 0.5 * 0.4 + 0.9 * 0.4),
        # A setting that leaks more and keeps less changes nothing.
        ([(0.5, 0.2), (0.3, 0.6)], 0.5 * 0.8),
        # There is no credit for going past either end.
        ([(1.3, -0.5)], 1),
    ],
)
def test_the_area_is_the_utility_kept_averaged_over_all_budgets(curve, expected):
    row = rows(*(made("a", kept, leak, s=s) for s, (kept, leak) in enumerate(curve)))["a"]
    assert row["area"] == pytest.approx(expected)
    assert 0 <= row["area_low"] <= row["area"] <= row["area_high"] <= 1


def test_validation_rows_choose_the_curve():
    lucky = made("a", 1, 0, val_kept=0.1, val_leak=0.9, s=1)
    assert rows(lucky, made("a", 0.8, 0.5, s=2))["a"]["area"] == pytest.approx(0.4)


def test_the_interval_of_the_area_follows_those_of_the_shares():
    row = rows(made("a", 0.5, 0.5, margin=0.1))["a"]
    assert row["area_high"] - row["area"] == pytest.approx(0.1 * 0.5 * 2**0.5, rel=0.12)


def test_the_published_records_set_the_scoring_version():
    theirs = changed(made("theirs", 0.9, 0), scoring=SCORING - 1)
    (found,) = boards_of([(theirs, False), (changed(made("mine", 0.9, 0), scoring=SCORING), True)])
    assert list(found.curves) == ["theirs"]
    assert "(mine *)" in found.left_out[0]
    assert "--results" in found.left_out[1]


@pytest.mark.parametrize(
    "newer", [{"defense.version": 2}, {"defense.source_sha256": "b", "created": "2100"}]
)
def test_a_curve_holds_one_version_of_its_defense(newer):
    records = changed(made("gan", 0.9, 0, size=2), newer), made("gan", 0.9, 0, size=1)
    (found,) = boards(*records, made("laplace", 0.9, 0))
    assert [point.first.defense.settings for point in found.points] == [{"size": 2}, {}]
    (note,) = found.left_out
    assert "(gan)" in note


def test_warnings_are_shown_or_hidden_by_their_kind():
    record, text = made("gan", 0.9, 0), "A copy of the undefended data, which may be useless."
    warned = with_warnings(
        record, WarningKind.NO_UTILITY("Reworded."), WarningKind.OTHER_COPY(text)
    )
    assert added_notes(record, warned) == [f"gan: {text}"]
