"""The general track: unseen tasks, and the larger of a row's and a whole person's leak."""

import json

import numpy as np
import pytest
from made_boards import defense_rows
from made_records import (
    STUDENT,
    bags,
    changed,
    estimate,
    general,
    made,
    paired,
    save_all,
    with_ceiling,
)

import veilbench
from veilbench.core.shares import Share
from veilbench.core.tracks import GENERAL, Leak
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.formats import as_json
from veilbench.leaderboard.ranking import rank


def board(*records, proved=False):
    (found,) = boards_of([(each, False) for each in records], proved, GENERAL)
    return json.loads(as_json([rank(found, 0.1)]))["boards"][0]


def ranks(found):
    return {name: row["rank"] for name, row in defense_rows(found).items()}


def three():
    return (
        general("predicts", 0.15, 0, 0, named=0.95),
        general("pools", 0.9, 0.02, 0.4),
        general("hides", 0.5, 0.05, 0.01),
    )


def test_each_track_has_its_own_winner_and_the_same_keys(home):
    save_all(home / "results", *three())
    task, found = (veilbench.rank(track=name, budget=0.1) for name in ("task", "general"))
    assert list(task.columns) == list(found.columns)
    assert (task.defense[0], set(task.track)) == ("predicts", {"task"})
    assert found.defense.tolist() == ["hides", "predicts", "pools"]
    assert found["rank"].fillna(0).tolist() == [1, 2, 0]
    assert found.utility_kept.tolist() == pytest.approx([0.5, 0.15, 0.9])
    # The whole-person leak of "pools" is under what the label gives, which excuses nothing here.
    assert found.leak_share.tolist() == pytest.approx([0.05, 0, 0.4])
    assert (set(found.track), set(found.whole_person_rows)) == ({"general"}, {14})


def test_validation_rows_choose_the_setting_by_whole_people_too():
    lucky = general("a", 0.9, 0, 0, val_whole=0.3, size=1)
    unlucky = general("a", 0.5, 0, 0.3, val_whole=0, size=2)
    row = defense_rows(board(lucky, unlucky))["a"]
    assert (row["setting"], row["over_budget_on_test"]) == ("size=2", True)


def test_a_secret_that_leaks_only_for_whole_people_counts():
    at_chance = {f"{STUDENT}.baselines.undefended.{end}": 0.05 for end in ("value", "low")}
    found = board(*(changed(each, at_chance) for each in three()))
    assert ranks(found) == {"hides": 1, "predicts": 2, "pools": None}
    assert defense_rows(found)["hides"]["leak_share"] == pytest.approx(0.01)


def test_the_floor_is_the_public_context_where_there_is_one():
    record = general("a", 0.5, 0, 0.5)
    context = changed(record.leakage["student"].baselines["chance"], whole_person=bags(0.25))
    row = defense_rows(board(changed(record, {f"{STUDENT}.baselines.context": context})))["a"]
    assert row["leak_share"] == pytest.approx((0.45 - 0.25) / (0.85 - 0.25))


@pytest.mark.parametrize(
    "damage",
    [
        {f"{STUDENT}.whole_person": None},
        {f"{STUDENT}.baselines.undefended.whole_person": None},
        {f"{STUDENT}.baselines.undefended.whole_person": bags(0.04)},
    ],
)
def test_a_record_that_says_nothing_of_whole_people_is_not_ranked(damage):
    *others, winner = three()
    found = board(changed(winner, damage), *others)
    assert ranks(found) == {"predicts": 1, "pools": None}
    assert any("hides" in note for note in found["notes"])
    assert not ranks(board(*(changed(each, damage) for each in three())))


def test_without_people_the_leak_is_that_of_one_row():
    alone = {f"{STUDENT}.whole_person": None, "dataset.people": 500, "dataset.rows": 500}
    found = board(*(changed(each, alone) for each in three()))
    assert ranks(found) == {"pools": 1, "hides": 2, "predicts": 3}


def test_the_neighbours_serve_where_there_is_no_unseen_task():
    def with_only(record, goal):
        return changed(record, utility={"it": changed(record.utility["cfa"], goal=goal)})

    assert ranks(board(*(with_only(each, "neighbours") for each in three())))["predicts"] == 1
    assert not any(ranks(board(*(with_only(each, "task") for each in three()))).values())


def test_a_proved_budget_needs_a_ceiling_on_whole_people():
    both = with_ceiling(general("both", 0.3, 0, 0, ceiling=0.1), -0.1)
    at_chance = general("chance", 0.2, 0, 0, ceiling=0.05)
    people = general("people", 0.7, 0, 0, ceiling=0.1)
    rows = with_ceiling(general("rows", 0.9, 0, 0), -0.1)
    loose = with_ceiling(general("loose", 0.8, 0, 0, ceiling=0.45), -0.1)
    found = board(both, at_chance, people, rows, loose, proved=True)
    assert ranks(found) == {"both": 1, "chance": 2, "people": None, "rows": None, "loose": None}
    assert defense_rows(found)["loose"]["ceiling_share"] == pytest.approx(0.5, abs=0.005)


def test_whole_people_are_paired_by_their_own_influence_values():
    noise = np.random.default_rng(0).normal(0, 0.01, 32)

    def share(whole):
        leak = general("a", 0.5, 0, whole).leakage["student"]
        like = paired(leak, noise, 0 * noise)
        updates = {"whole_person.pairing": like.pairing}
        for key, each in like.baselines.items():
            updates[f"baselines.{key}.whole_person.pairing"] = each.pairing
        record = changed(made("a", 0, 0), {STUDENT: changed(leak, updates)})
        return Share.of([GENERAL.leaks(record)[Leak("student", whole_person=True)]])

    more, less = share(0.32), share(0.3)
    assert more.low < less.value
    assert more.minus(less) == pytest.approx((0.02, 0.02, 0.02), abs=1e-4)


def test_compare_follows_the_track(bench, home):
    save_all(home / "results", *three())
    for pair in ("pools hides --results results", "results/1.json results/2.json"):
        found = json.loads(bench(f"compare {pair} --track general --json").out)
        differences = found["utility_kept"]["value"], found["leak_share"]["value"]
        assert (found["track"], differences) == ("general", pytest.approx((0.4, 0.35)))
    save_all(home / "results", made("a", 0.9, 0), made("b", 0.5, 0), made("c", 0.5, 0))
    for pair in ("a b", "results/0.json results/1.json"):
        done = bench(f"compare {pair} --track general")
        assert (done.status, "whole people" in done.err) == (2, True)
    assert bench("leaderboard --track whole").status == 2


@pytest.mark.parametrize(
    "style",
    [
        *("table", "markdown", "latex", "csv"),
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("html", "svg")),
    ],
)
def test_every_format_names_the_track_and_the_size_of_the_bags(bench, home, style):
    save_all(home / "results", *three())
    assert bench(f"leaderboard --track general --format {style} --output out").status == 0
    text = (home / "out").read_text("utf-8")
    assert (",14,,vectors,general" if style == "csv" else "general track") in text
    assert style == "csv" or "bags of 14 rows" in text


def with_pooled(record, value, margin=0.02, undefended=0.9):
    """Adds the scores of 20 pooled rows, at which chance is 0.1."""
    scores = {"": value, ".baselines.chance": 0.1, ".baselines.undefended": undefended}
    margins = {"": margin}
    pooled = {
        f"{STUDENT}{key}.pooled": {20: estimate(score, margins.get(key, 0.02))}
        for key, score in scores.items()
    }
    return changed(record, pooled)


@pytest.mark.parametrize(
    ("pooled", "leak_share"),
    [
        ({"value": 0.5}, 0.5),
        ({"value": 0.5, "margin": 0.45}, 0.05),
        ({"value": 0.12}, 0.05),
        ({"value": 0.5, "undefended": 0.13}, 0.05),
    ],
    ids=["clearly more", "too uncertain", "less", "no undefended leak"],
)
def test_pooled_rows_count_where_they_clearly_find_more_than_bags(pooled, leak_share):
    record = with_pooled(general("a", 0.9, 0, 0.05), **pooled)
    row = defense_rows(board(record, general("b", 0.5, 0, 0)))["a"]
    assert row["leak_share"] == pytest.approx(leak_share)
    assert row["over_budget_on_test"] == (leak_share > 0.1)
    assert (row["strongest_attacker"] == "20 rows pooled") == (leak_share == 0.5)
    assert row["area"] == pytest.approx(0.9 * (1 - leak_share), abs=0.01)


def test_pooled_rows_do_not_count_on_the_task_track(home):
    save_all(home / "results", with_pooled(general("a", 0.9, 0, 0), 0.5), general("b", 0.5, 0, 0))
    assert not veilbench.rank(budget=0.1).over_budget_on_test.any()
