"""The search for a board's settings, and the check of a published grid."""

import pytest
from made_records import changed, made

from veilbench.core.defense import along
from veilbench.io import store
from veilbench.leaderboard.search import CurveSearch, curves_by_variant, grid_problems, run_searches
from veilbench.runner import catalog
from veilbench.runner.grids import read_grids, specs_of
from veilbench.runner.resolve import resolve

STEPS = range(15)


def searched(curves, outcome, wanted=8):
    """Returns the settings that are found. `outcome` maps settings to a record's arguments."""

    def record(trial):
        if (shares := outcome(**trial.settings)) is None:
            return changed(made("any", 0, 0), status="failed", error="refused")
        return made("any", **shares, **trial.settings)

    search = CurveSearch("any", curves, wanted)
    run_searches([search], lambda trials: [record(each) for each in trials])
    return [search.trial(place).settings for place in search.found]


def crossing_after(last):
    """The leak's upper end is within 10% up to this step."""
    return lambda step: {
        "kept": 0.3 + step / 25,
        "leak": 0.07 * (step + 1) / (last + 1) + 0.1 * (step > last),
    }


@pytest.mark.parametrize("last", STEPS[:-1])
def test_it_finds_both_sides_of_the_budget_wherever_that_is(last):
    steps = [each["step"] for each in searched([along("step", *STEPS)], crossing_after(last))]
    assert len(set(steps)) == 8
    assert {last, last + 1} <= set(steps)


def test_settings_that_are_left_over_reach_the_ends_of_the_range():
    steps = [each["step"] for each in searched([along("step", *STEPS)], crossing_after(7))]
    assert {0, 14} <= set(steps)


@pytest.mark.parametrize("best", [1, 3, 9])
def test_it_tunes_the_width_that_does_best(best):
    def outcome(step, size):
        return {"kept": 0.9, "leak": 0.03 * step + 0.3 * (size != best)}

    found = searched([along("step", *range(7), size=each) for each in (1, 3, 9)], outcome, 6)
    assert {each["size"] for each in found if each["step"] == 3} == {1, 3, 9}
    assert {"step": 2, "size": best} in found


def test_a_useful_curve_that_never_nears_the_budget_does_not_take_all_the_settings():
    def outcome(step, size):
        if size == 1:
            return {"kept": 0.08 * step, "leak": 0.014 * step}
        return {"kept": 0.7, "leak": 0.35 + step / 100}

    found = searched([along("step", *range(7), size=each) for each in (1, 9)], outcome, 5)
    assert {"step": 5, "size": 1} in found


def test_a_best_setting_that_just_misses_the_budget_has_its_stronger_neighbour_tried():
    def outcome(step, size):
        # At the narrow size the leak is negligible, and its interval is too wide at most steps.
        margin = {4: 0.03, 5: 0.1}.get(step, 0.3)
        return {"kept": 0.9, "leak": 0.02 if size == 1 else 0.5, "margin": margin}

    found = searched([along("step", *range(7), size=each) for each in (1, 9)], outcome, 6)
    assert {"step": 4, "size": 1} in found


def test_a_curve_that_is_within_the_budget_is_followed_to_its_weaker_settings():
    def outcome(step, size):
        if size == 1:
            return {"kept": 0.1 * step, "leak": 0.05}
        return {"kept": 0.5, "leak": 0.11}

    found = searched([along("step", *range(7), size=each) for each in (9, 1)], outcome, 5)
    assert {"step": 5, "size": 1} in found


def test_test_rows_play_no_part():
    def misleading(step):
        shares = crossing_after(4)(step)
        return {
            "val_kept": shares["kept"],
            "val_leak": shares["leak"],
            "kept": 0,
            "leak": 1 - step / 14,
        }

    curves = [along("step", *STEPS)]
    assert searched(curves, misleading) == searched(curves, crossing_after(4))


def test_a_useless_setting_that_leaks_does_not_send_it_to_stronger_ones():
    def outcome(step):
        return {"kept": 0, "leak": 0.5} if step < 10 else crossing_after(12)(step)

    assert {"step": 12} in searched([along("step", *STEPS)], outcome, wanted=5)


def test_a_setting_that_fails_is_not_counted():
    def outcome(step):
        return crossing_after(9)(step) if step > 5 and step != 7 else None

    assert len(searched([along("step", *STEPS)], outcome)) == 8
    assert searched([along("step", *STEPS)], lambda step: None) == []


@pytest.mark.parametrize("name", sorted(catalog.defenses().keys() - {"none"}))
@pytest.mark.parametrize("task_width", [1, 3, 8])
def test_each_defense_offers_enough_distinct_valid_settings(name, task_width):
    defense = catalog.defenses()[name]
    for change, curves in curves_by_variant(defense, task_width).items():
        settings = [defense.configured(each) for curve in curves for each in curve]
        assert len(set(settings)) == len(settings) >= 8
        assert len(curves) <= 3
        assert {each.our_change() for each in settings} == {change}


@pytest.mark.parametrize(
    ("name", "authors"),
    [
        ("gan", {"alpha": 0.5, "size": 9}),
        ("adv-classifier", {"strength": 1, "size": 0, "summed": True}),
        ("adv-generation", {"strength": 1, "size": 0, "summed": True}),
        ("decluster", {"strength": 0.1, "size": 0}),
    ],
)
def test_the_authors_setting_and_the_tasks_width_are_always_tried(name, authors):
    search = CurveSearch(name, curves_by_variant(catalog.defenses()[name], 3)[None], 8)
    first = [search.trial(place).settings for place in search.next_places()]
    assert authors in first
    assert 3 in {each["size"] for each in first}


def test_gan_is_offered_every_amount_of_noise_that_bottleneck_is():
    def noises(name):
        defense = catalog.defenses()[name]
        return {defense.configured(each).noise for curve in defense.curves(1) for each in curve}

    assert noises("bottleneck") <= noises("gan")


@pytest.mark.parametrize(
    ("by_rounds", "is_flagged"),
    [
        ({48: (0, 0), 16: (0, 0)}, True),
        ({48: (0.3, 0), 16: (0.5, 0.02)}, True),
        ({4: (0.9, 0.6), 2: (1, 0.8)}, True),
        ({16: (0, 0), 12: (0.9, 0.6)}, False),
        ({16: (0.4, 0.02), 12: (0.9, 0.6)}, False),
        # No further setting could do better than these.
        ({256: (0.9, 0.6), 2: (1, 0.8)}, False),
        ({48: (0, 0), 1: (0, 0)}, False),
    ],
)
def test_a_grid_that_collapses_or_misses_the_budget_is_flagged(by_rounds, is_flagged):
    records = [made("inlp", *shares, rounds=rounds) for rounds, shares in by_rounds.items()]
    assert len(list(grid_problems([made("none", 1, 1), *records]))) == is_flagged


@pytest.mark.slow
def test_the_command_resumes_and_writes_the_grid_of_its_runs(home, bench):
    flags = "--dataset mooc-sim --attack linear --folds 1 --trials 3 --jobs 1 --output grid.toml"
    command = ["search", "--defense", "project", *flags.split()]
    assert bench(command).status == 0
    records = store.load_all(home / "results")[0]
    assert sorted(each.defense.name for each in records) == ["none", *["project"] * 3]
    in_grid = [resolve(each).spec.command for each in specs_of(read_grids(home / "grid.toml"))]
    assert sorted(in_grid) == sorted(each.command for each in records)
    saved = {path: path.stat().st_mtime_ns for path in (home / "results").iterdir()}
    assert bench(command).status == 0
    assert saved == {path: path.stat().st_mtime_ns for path in (home / "results").iterdir()}


@pytest.mark.slow
def test_a_search_stops_and_keeps_the_old_grid_if_the_undefended_run_fails(
    home, bench, monkeypatch
):
    def fail(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr("veilbench.runner.jobs.Worker._perform", fail)
    (home / "grid.toml").write_text("old")
    done = bench(
        "search --defense project --dataset mooc-sim --folds 1 --jobs 1 --output grid.toml"
    )
    assert done.status == 2
    assert "out of memory" in done.err
    assert len(store.load_all(home / "results")[0]) == 2
    assert (home / "grid.toml").read_text() == "old"
