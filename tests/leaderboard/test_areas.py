import pytest
from made_records import made

from veilbench.leaderboard.areas import areas, overall
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.ranking import rank


def area(*records):
    (board,) = boards_of((each, False) for each in records)
    return areas(board, board.goals.secrets)["a"].span


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([(1, 0)], 1),
        ([(1, 1)], 0),
        ([(0, 0)], 0),
        ([(0.5, 0.2), (0.9, 0.6)], 0.5 * 0.4 + 0.9 * 0.4),
        # A setting that leaks more and keeps less adds nothing, and takes nothing away.
        ([(0.5, 0.2), (0.3, 0.6)], 0.5 * 0.8),
        # There is no credit for going past either end.
        ([(1.3, -0.5)], 1),
    ],
)
def test_the_area_is_the_utility_kept_averaged_over_all_budgets(curve, expected):
    found = area(*(made("a", kept, leak, s=at) for at, (kept, leak) in enumerate(curve)))
    assert found.value == pytest.approx(expected)
    assert 0 <= found.low <= found.value <= found.high <= 1


def test_validation_rows_choose_the_curve():
    lucky = made("a", 1, 0, val_kept=0.1, val_leak=0.9, s=1)
    assert area(lucky, made("a", 0.8, 0.5, s=2)).value == pytest.approx(0.4)


def test_the_interval_follows_those_of_the_shares():
    found = area(made("a", 0.5, 0.5, margin=0.1))
    assert found.high - found.value == pytest.approx(0.1 * 0.5 * 2**0.5, rel=0.12)


def test_areas_order_the_overall_table_across_folds_and_skip_no_dataset():
    first = [made("a", 0.8, 0), made("b", 0.9, 0.5), made("c", 1, 0)]
    second = [made("a", 0.6, 0, dataset="other"), made("b", 1, 0.2, dataset="other")]
    for each in second:
        each.folds = 3
    (found,) = overall([rank(e, 0.1) for e in boards_of((r, False) for r in first + second)])
    assert {name: e.value for name, e in found.area.items()} == pytest.approx(
        {"a": 0.7, "b": 0.625}
    )
    assert {name: str(each) for name, each in found.ranks.items()} == {"a": "1", "b": "2"}
    assert found.kept == pytest.approx({"a": 0.7, "b": 0})
    assert found.lacking == {"c": ["other"]}


def test_the_overall_utility_is_within_one_budget_wherever_the_boards_open():
    records = made("a", 0.8, 0), made("a", 0.6, 0.3, dataset="other")
    (found,) = overall([rank(each) for each in boards_of((r, False) for r in records)])
    assert (found.budget, found.kept) == (0.1, pytest.approx({"a": 0.4}))
