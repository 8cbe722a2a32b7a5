"""`bench compare`. Its verdict is a sentence, so the tests of verdicts are its snapshot."""

import itertools
import json

import pytest
from builders import score, toy
from made_records import changed, estimate, made, save_all, with_secret

from veilbench.core.shares import Share

OWN = "--results results"


def said(bench, home, flags, *records):
    save_all(home / "results", *records)
    done = bench(f"compare {flags}")
    assert done.status == 0, done.err
    return " ".join(done.out.split())


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ((0.9, 0), (0.5, 0), "a is better than b"),
        ((0.5, 0), (0.9, 0), "b is better than a"),
        ((0.9, 0), (0.89, 0.01), "a and b cannot be told apart"),
        ((0.9, 0.07), (0.5, 0), "a is better than b"),
        ((0.5, 0), (0.9, 0.5), "a is better than b, which does not meet it"),
        ((0, 0), (0.9, 0.5), "only a is shown to meet it, but keeps no clear utility"),
        (
            (0.9, 0.07),
            (0.9, 0.09),
            "only a is shown to meet it, and otherwise a and b cannot be told apart",
        ),
        (
            (0.9, 0.8),
            (0.5, 0.3),
            "neither is shown to meet it, and a and b trade utility against leak",
        ),
        # It qualifies on validation rows, and leaks 45% on test rows.
        ((0.9, 0.45, 0.9, 0), (0.5, 0), "b is better than a, which does not meet it"),
    ],
)
def test_the_verdict_within_a_budget(bench, home, a, b, verdict):
    sentence = said(bench, home, f"a b {OWN} --budget 10%", made("a", *a), made("b", *b))
    assert f"with a leak budget of 10%, {verdict}:" in sentence


def test_it_says_by_how_much_and_how_sure(bench, home):
    records = made("a", 0.9, 0, margin=0.03, s=1), made("b", 0.5, 0.05, margin=0.04)
    records += (made("a", 1, 0.5, s=0),)
    assert said(bench, home, f"a b {OWN} --budget 10%", *records).endswith(
        "a (s=1) is better than b: a keeps 40 points more of the utility (35 to 45) and "
        "leaks 5 points less (0 to 10), by 95% intervals that are unpaired and so wide."
    )
    found = json.loads(said(bench, home, f"b a {OWN} --json", *records))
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


def test_a_faint_secret_keeps_the_largest_leak_uncertain(bench, home):
    records = (
        with_secret(made("a", 0.9, 0.02), "age", 0, margin=0.6),
        with_secret(made("b", 0.9, 0.1), "age", 0),
    )
    assert "cannot be told apart" in said(bench, home, "results/0.json results/1.json", *records)
    (board,) = json.loads(bench(f"leaderboard {OWN} --budget 20% --format json").out)["boards"]
    (row,) = (each for each in board["rows"] if each["defense"] == "a")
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
