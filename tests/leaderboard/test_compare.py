"""`bench compare`."""

import itertools
import json

import pytest
from builders import score, toy
from made_boards import defense_rows
from made_records import changed, estimate, made, save_all, with_secret

from veilbench.core.shares import Share
from veilbench.leaderboard import selection

OWN = "--results results"


def said(bench, home, flags, *records):
    save_all(home / "results", *records)
    done = bench(f"compare {flags}")
    assert done.status == 0, done.err
    return " ".join(done.out.split())


def compared(bench, home, flags, *records):
    return json.loads(said(bench, home, f"{flags} --json", *records))


@pytest.mark.parametrize(
    ("a", "b", "better", "ground"),
    [
        ((0.9, 0), (0.5, 0), "a", "utility"),
        ((0.5, 0), (0.9, 0.07), "b", "utility"),
        # The board ties them, so the smaller leak does not decide.
        ((0.9, 0.07), (0.89, 0), None, "tie"),
        ((0.5, 0), (0.9, 0.5), "a", "unranked"),
        ((0.5, 0.07), (0.9, 0.09), "a", "unranked"),
        ((0.9, 0.05), (0, 0), "a", "unranked"),
        ((0, 0), (0.9, 0.5), None, "neither"),
        ((0.9, 0.3), (0.5, 0.8), None, "neither"),
    ],
)
def test_the_verdict_is_that_of_the_ranking(bench, home, a, b, better, ground):
    found = compared(bench, home, f"a b {OWN} --budget 10%", made("a", *a), made("b", *b))
    assert (found["better"], found["ground"]) == (better, ground)


def test_the_wording_of_the_verdicts(bench, home):
    """`over` qualifies on validation rows, and leaks 45% on test rows."""
    records = made("over", 0.9, 0.45, 0.9, 0), made("fare", 0.5, 0), made("leaky", 0.9, 0.46)
    answers = [
        compared(bench, home, f"{pair} {OWN} --budget 10%", *records)["answer"]
        for pair in ("fare over", "leaky fare")
    ]
    assert [each.removeprefix("On course, within a leak budget of 10%, ") for each in answers] == [
        "over ranks above fare. Both are within the budget, and over keeps clearly more utility: "
        "90% against 50%. But over is over the budget on test rows. fare releases groups, not "
        "vectors. fare leaks clearly less: 0% against 45%.",
        "fare ranks above leaky, because leaky may leak up to 48%. fare releases groups, not "
        "vectors. leaky keeps clearly more utility: 90% against 50%. fare leaks clearly less: 0% "
        "against 46%.",
    ]


def test_two_of_the_users_own_are_compared_on_the_board_that_is_shown(bench, home, monkeypatch):
    """The published winner sets the default budget, at which neither of the user's is ranked."""
    save_all(home / "boards", made("theirs", 0.9, 0), made("a", 0.1, 0))
    monkeypatch.setattr(selection, "BOARDS", home / "boards")
    found = compared(bench, home, "a b", made("a", 0.9, 0.3), made("b", 0.5, 0.3))
    (board,) = json.loads(bench("leaderboard --format json").out)["boards"]
    assert (found["budget"], found["better"]) == (board["budget"], None)
    assert found["utility_kept"]["value"] == pytest.approx(0.4)


def test_it_says_by_how_much_and_how_sure(bench, home):
    records = made("a", 0.9, 0, margin=0.03, s=1), made("b", 0.5, 0.05, margin=0.04)
    records += (made("a", 1, 0.5, s=0),)
    printed = said(bench, home, f"a b {OWN} --budget 10%", *records)
    assert "a s=1 90% (87 to 93)" in printed
    assert "40% (35 to 45) -5% (-10 to 0)" in printed
    found = compared(bench, home, f"b a {OWN}", *records)
    assert found["utility_kept"] == pytest.approx({"value": -0.4, "low": -0.45, "high": -0.35})
    assert found["leak_share"] == pytest.approx({"value": 0.05, "low": 0, "high": 0.1}, abs=1e-9)


def test_two_records_are_compared_as_they_are(bench, home):
    records = made("a", 0.9, 0.8, s=1), made("a", 0.5, 0.3, s=2)
    sentence = said(bench, home, "results/0.json results/1.json", *records)
    assert "a (A) and a (B) trade utility against leak" in sentence


def test_one_setting_is_never_better_than_itself(bench, home):
    records = made("a", 0.9, 0), made("a", 0.5, 0)
    assert "differ only by luck" in said(bench, home, "results/0.json results/1.json", *records)


def test_what_its_own_adversary_finds_counts_against_a_defense(bench, home):
    adversary = {
        "leakage.student.own_adversary": 0.4,
        "leakage.student.own_adversary_estimate": estimate(0.4, 0.02),
    }
    records = changed(made("a", 0.9, 0), adversary), made("b", 0.9, 0)
    found = json.loads(said(bench, home, "results/0.json results/1.json --json", *records))
    assert found["leak_share"]["value"] == pytest.approx(0.75)
    assert "b is better than a" in found["answer"]
    (board,) = json.loads(bench(f"leaderboard {OWN} --format json").out)["boards"]
    rows = defense_rows(board)
    assert rows["a"]["strongest_attacker"] == "its own adversary" != rows["b"]["strongest_attacker"]


def test_a_faint_secret_keeps_the_largest_leak_uncertain(bench, home):
    records = (
        with_secret(made("a", 0.9, 0.02), "age", 0, margin=0.6),
        with_secret(made("b", 0.9, 0.1), "age", 0),
    )
    assert "cannot be told apart" in said(bench, home, "results/0.json results/1.json", *records)
    (board,) = json.loads(bench(f"leaderboard {OWN} --budget 20% --format json").out)["boards"]
    row = defense_rows(board)["a"]
    assert (row["leak_share"], row["leak_share_high"]) == pytest.approx((0.02, 0.6))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"a bb {OWN}", "'b'"),
        (f"a c {OWN}", "a and c"),
        ("a results/0.json", "records"),
        ("results/0.json results/2.json", "data"),
        ("results/0.json results/1.json --budget 10%", "--secret"),
        ("results/0.json gone.json", "gone.json"),
        (f"a b {OWN} --secret studnt", "'student'"),
    ],
)
def test_bad_usage(bench, home, flags, cause):
    save_all(home / "results", made("a", 1, 0), made("b", 1, 0), made("c", 1, 0, dataset="other"))
    done = bench(f"compare {flags}")
    assert (done.status, cause in " ".join(done.err.split())) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("defense", "settings", "random_fit", "ties"),
    # Each of ten pairs has two 95% intervals. One fit of a GAN can vary by more than they allow.
    [("laplace", {"epsilon": 10}, False, 8), ("gan", {"epochs": 3}, True, 6)],
)
def test_one_defense_at_two_seeds_is_a_tie(bench, home, defense, settings, random_fit, ties):
    records = [score(toy(), defense, seed=seed, **settings) for seed in range(5)]
    assert records[0].defense.depends_on_luck == random_fit
    found = [
        json.loads(said(bench, home, f"results/{a}.json results/{b}.json --json", *records))
        for a, b in itertools.combinations(range(5), 2)
    ]
    assert all(each["paired"] and "is better" not in each["answer"] for each in found)
    assert sum("cannot be told apart" in each["answer"] for each in found) >= ties


@pytest.mark.slow
def test_a_real_run_is_paired_with_its_baselines():
    task = score(toy(), "leace").utility["task"]
    share = Share.of([task])
    assert share.high - share.low < (task.high - task.low) / (task.undefended.value - 0.5) / 2
