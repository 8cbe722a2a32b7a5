import json

import numpy as np
import pytest
from made_records import made, paired

from veilbench.core.record import Estimate
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.formats import as_json
from veilbench.leaderboard.ranking import answer, by_secret, rank
from veilbench.leaderboard.tables import board_table


def rankings(*records, budget=0.1):
    return [rank(board, budget) for board in boards_of((each, False) for each in records)]


def places(*records, budget=0.1):
    (ranking,) = rankings(*records, budget=budget)
    return [
        (p.rank and p.rank.number, p.point.defense, round(p.point.kept.value, 2))
        for p in ranking.places
    ]


def test_validation_rows_choose_the_setting_and_test_rows_score_it():
    lucky, steady = made("a", 0.9, 0, val_kept=0.4, s=1), made("a", 0.5, 0, val_kept=0.6, s=2)
    assert places(lucky, steady, made("b", 0.7, 0)) == [(1, "b", 0.7), (2, "a", 0.5)]


def test_the_upper_bound_must_be_within_the_budget():
    records = made("a", 0.9, 0.09, s=1), made("a", 0.5, 0.07, s=2), made("b", 1, 0.5)
    assert places(*records) == [(1, "a", 0.5), (None, "b", 1)]
    assert places(*records, budget=0.12)[0] == (1, "a", 0.9)
    assert "no defense has a setting that qualifies" in answer(*rankings(records[2]))


def test_a_low_test_leak_that_does_not_qualify_is_explained_by_the_bound_rounded_up():
    table = board_table(*rankings(made("a", 0.9, 0.05, val_leak=0.081), made("b", 0.5, 0)))
    assert any("upper bound on validation rows" in note for note in table.notes)
    assert [row[table.headers.index("Validation bound")] for row in table.rows] == ["2%", "11%"]


@pytest.mark.parametrize(("pooled", "doubted"), [(0.2, True), (0.9, False)])
def test_a_pooled_score_below_that_of_one_row_is_not_left_to_look_private(pooled, doubted):
    record = made("a", 0.9, 0)
    leak = record.leakage["student"]
    leak.pooled = leak.undefended.pooled = {5: Estimate(value=pooled, low=0, high=1)}
    notes = board_table(*rankings(record)).notes
    assert any("a low pooled score says little" in note for note in notes) == doubted


def test_a_pooled_score_of_few_people_shows_how_high_it_may_be():
    record = made("a", 0.9, 0)
    leak = record.leakage["student"]
    leak.pooled = {6: Estimate(value=0.565, low=0.11, high=0.93)}
    leak.undefended.pooled = {6: Estimate(value=0.97, low=0.31, high=1)}
    table = board_table(*rankings(record))
    at = table.headers.index("student, 6 rows pooled")
    assert table.rows[0][at] == "0.565 (0.11 to 0.93)"
    assert table.baselines[0][at] == "0.970 (0.31 to 1.00)"
    row = json.loads(as_json(rankings(record)))["boards"][0]["rows"][0]
    assert [row[f"pooled_leakage{end}"] for end in ("", "_low", "_high")] == [0.565, 0.11, 0.93]


def test_a_leak_over_the_budget_on_test_rows_is_flagged():
    (ranking,) = rankings(made("a", 0.9, 0.3, val_leak=0))
    assert ranking.places[0].flagged
    assert "on the test rows its leak is over the budget" in answer(ranking)


def test_a_tie_needs_every_difference_in_it_to_include_zero():
    records = [made(name, kept, 0) for name, kept in zip("abc", (0.9, 0.88, 0.86), strict=True)]
    (ranking,) = rankings(*records, made("none", 1, 0))
    assert [str(each.rank) for each in ranking.places] == [
        "1= (1 to 2)",
        "1= (1 to 3)",
        "3 (2 to 3)",
    ]
    assert "a keeps the most utility: 90%, in a tie with b" in answer(ranking)


def test_pairing_parts_defenses_whose_intervals_overlap():
    records, wave = [made("a", 0.9, 0), made("b", 0.88, 0)], np.tile([0.002, -0.002], 32)
    for each in records:
        paired(each.utility["cfa"], wave, 0 * wave)
    first, second = rankings(*records)[0].places
    assert first.point.kept.low < second.point.kept.value
    assert (str(first.rank), str(second.rank)) == ("1", "2")


def test_with_no_budget_a_board_opens_at_the_narrowest_that_has_a_useful_winner():
    useless = made("erase", 0, 0)
    for leak, budget in ((0, 0.02), (0.05, 0.1), (0.3, 0.5)):
        (ranking,) = rankings(useless, made("a", 0.9, leak, margin=0.015), budget=None)
        assert (ranking.budget, ranking.winners[0].point.defense) == (budget, "a")


def test_one_faint_secret_does_not_silence_the_other():
    record = made("a", 0.9, 0)
    record.leakage["age"] = made("a", 0.9, 0, margin=0.3).leakage["student"]
    (ranking,) = rankings(record)
    assert "too little data on age to rank" in answer(ranking)
    student, age = by_secret(ranking)
    assert answer(student).startswith("For student alone, within a leak budget of 10%, a is")
    assert not age.winners
    shown = board_table(ranking)
    assert answer(student) in shown.notes
    assert (
        dict(zip(shown.headers, shown.rows[0], strict=True))["age leak share"] == "0% (-30 to 30)"
    )


def test_seeds_are_averaged_and_a_rerun_replaces_the_older_record():
    records = [made("a", kept, 0) for kept in (0.1, 0.9, 0.5)]
    records[0].created, records[2].seed = "2000", 1
    assert places(*records) == [(None, "a", 0.7)]


def test_the_worst_secret_counts_unless_it_has_nothing_to_defend():
    record = made("a", 0.9, 0)
    record.leakage["age"] = made("a", 0.9, 0.8).leakage["student"]
    assert not rankings(record)[0].contenders
    record.leakage["age"].undefended.low = 0.1
    assert rankings(record)[0].contenders
    (note,) = rankings(record)[0].board.notes
    assert note.startswith("age is left out")
    assert "not proof of privacy" in note


def test_too_little_data_gives_the_smallest_budget_that_can_be_ranked():
    record = made("a", 0.9, 0, margin=0.245)
    assert "the smallest that can be ranked is 25%" in answer(*rankings(record))
    assert "budget of 50%, a is the only defense" in answer(*rankings(record))
    assert [len(rankings(record, budget=e)[0].contenders) for e in (0.1, 0.25)] == [0, 1]


def test_a_luckily_narrow_validation_interval_does_not_make_a_budget_rankable():
    record = made("a", 0.9, 0)
    record.leakage["student"].high = made("a", 0.9, 0, margin=0.295).leakage["student"].high
    assert "the smallest that can be ranked is 30%" in answer(*rankings(record))
    assert places(record) == [(None, "a", 0.9)]


def test_more_than_eight_settings_buy_nothing():
    records = [made("a", 0.99 if s == 1 else 0.5, 0, s=s) for s in range(30)]
    assert places(*records) == [(None, "a", 0.5)]


@pytest.mark.parametrize(
    "change",
    [
        lambda r: setattr(r.dataset, "sha256", "other"),
        lambda r: setattr(r.encoder, "settings", {"units": 8}),
        lambda r: setattr(r, "protocol", "paper"),
        lambda r: setattr(r, "folds", 4),
        lambda r: r.leakage["student"].undefended.by_model.update(knn=0.3),
    ],
)
def test_records_that_differ_never_rank_together(change):
    change(other := made("b", 0.5, 0))
    assert [len(each.places) for each in rankings(made("a", 0.5, 0), other)] == [1, 1]


def test_a_seed_whose_validation_rows_show_no_leak_qualifies_nothing():
    odd = made("leaky", 1, 1, val_leak=-0.1)
    odd.seed, odd.leakage["student"].undefended.validation.value = 1, 0.09
    assert places(odd, made("a", 0.5, 0)) == [(1, "a", 0.5), (None, "leaky", 1)]


def test_a_setting_with_no_clear_utility_has_no_rank_and_comes_last():
    records = made("erase", 0.01, 0), made("leaky", 1, 0.9), made("a", 0.1, 0)
    assert places(*records) == [(1, "a", 0.1), (None, "leaky", 1), (None, "erase", 0.01)]
    assert "no setting that qualifies keeps any clear utility" in answer(*rankings(*records[:2]))


def test_the_answer_names_every_winner_that_is_over_the_budget_on_test_rows():
    (ranking,) = rankings(made("a", 0.9, 0), made("b", 0.89, 0.6, val_leak=0))
    assert answer(ranking).endswith(
        "with b; but on the test rows the leak of b is over the budget."
    )


@pytest.mark.parametrize(("kept", "is_ranked"), [(0.9, True), (0, False)])
def test_a_wide_interval_far_below_the_floor_can_be_ranked_if_it_is_useful(kept, is_ranked):
    (ranking,) = rankings(made("a", kept, -0.3, margin=0.15))
    assert (ranking.obstacle is None, len(ranking.contenders)) == (is_ranked, is_ranked)


def test_a_trace_of_utility_wins_nothing_however_sure_it_is():
    (found,) = rankings(made("a", 0.01, 0, margin=0.001), made("b", 1, 1, margin=0.001))
    assert (found.winners, found.places[-1].within) == ([], True)
