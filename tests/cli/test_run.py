"""`bench run`, `bench list`, and what the command line loads."""

import json

import pytest
from fresh_runs import fresh_run

QUICK = "--attack linear --folds 1"


def scores(record):
    return record["utility"], record["leakage"]


@pytest.mark.slow
def test_a_run_prints_a_table_and_a_sentence_and_saves_a_record(bench, small_course, home):
    done = bench(f"run --defense gan {QUICK} --set epochs=2 --verbose")
    assert done.status == 0
    assert "private" not in done.out
    assert "gan" in done.err
    (path,) = (home / "results").iterdir()
    leak = json.loads(path.read_text())["leakage"]["student"]
    assert f"{leak['value']:.3f} ({leak['low']:.3f}" in done.out
    assert f"{leak['own_adversary']:.3f}" in done.out
    assert f"{leak['value']:.3f}" in bench("leaderboard --results results --verbose").out


@pytest.mark.slow
def test_the_records_command_gives_the_same_numbers_and_another_seed_does_not(bench, small_course):
    line = "run --defense gan --attack mlp --folds 1 --set epochs=2 --set encoder_layers=8x4"
    first = json.loads(bench(f"{line} --seed 3 --json").out)
    again = json.loads(bench(f"{first['command'].removeprefix('bench ')} --json").out)
    other = json.loads(bench(f"{line} --json").out)
    assert scores(first) == scores(again) != scores(other)
    assert first["key"] == again["key"] != other["key"]
    assert first["defense"]["settings"]["encoder_layers"] == [8, 4]
    leak = first["leakage"]["student"]
    assert (leak["metric"], leak["attack"]) == ("map@5", "mlp")
    assert leak["by_attack"] == {"mlp": leak["value"]}
    assert first["utility"]["completed"]["unseen"] is True
    assert "u0" not in json.dumps(first)


@pytest.mark.slow
def test_without_the_real_table_the_run_is_simulated_and_says_so_everywhere(bench, home):
    done = bench(f"run --defense none {QUICK}")
    assert "bench data fetch mooc" in done.err
    assert "simulated" in done.out.splitlines()[0].lower()
    assert "simulated" in bench("leaderboard").out.lower()
    (path,) = (home / "results").iterdir()
    assert json.loads(path.read_text())["dataset"]["simulated"] is True


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--defense gna --attack mlp", "'gan'"),
        ("--defense gan --attack mlp,liner", "'linear'"),
        ("--defense gan --attack al", "'all'"),
        ("--defense gan --attack mlp --dataset mooc_sim", "'mooc-sim'"),
        ("--defense gan --attack mlp --encoder mpl", "'mlp'"),
        ("--defense gan --attack mlp --device cpus", "'cpu'"),
        ("--defense gan --attack mlp --set alhpa=1", "'alpha'"),
        ("--defense gan --attack mlp --set alpha=1.5", "alpha"),
        ("--defense gan --attack mlp --set alpha=nan", "alpha"),
        ("--defense gan --attack mlp --set batch=1", "2"),
        ("--defense gan --attack mlp --set ally_layers=8,4", "100x50"),
        ("--defense gan --attack mlp --set alpha", "KEY=VALUE"),
        ("--defense gan --attack mlp --set alpha=0 --set alpha=1", "alpha"),
        ("--defense none --attack mlp --set alpha=1", "'alpha'"),
        ("--defense laplace --attack mlp --set bounds=observd", "'observed'"),
        ("--defense laplace --attack mlp --set bounds=absent.json", "absent.json"),
        ("--defense gan --attack mlp --folds 6", "5"),
        ("--defense gan --attack mlp --dataset mooc", "bench data fetch mooc"),
        ("--defense nowhere:Blur --attack mlp", "nowhere"),
    ],
)
def test_bad_usage_gets_one_message_and_status_2(bench, home, flags, cause):
    done = bench(f"run {flags}")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err.partition("Error")[2]
    assert not list(home.glob("results/*"))


def test_an_unusable_results_folder_is_refused_before_any_training(bench, small_course):
    done = bench(f"run --defense gan {QUICK} --results {small_course}")
    assert done.status == 2
    assert small_course.name in done.err
    assert "gan" not in done.err.replace(str(small_course), "")


@pytest.mark.parametrize("rate", ["1e3", "1e30"])
def test_training_that_diverges_is_a_failed_run(bench, small_course, rate):
    done = bench(f"run --defense gan {QUICK} --set epochs=2 --set learning_rate={rate} --json")
    record = json.loads(done.out)
    assert (done.status, record["status"], scores(record)) == (1, "failed", ({}, {}))
    assert "diverged" in record["error"]
    assert record["error"] in bench("leaderboard").err


@pytest.mark.slow
def test_a_users_own_classes_run_by_module_and_class(bench, small_course, home):
    (home / "my_blur.py").write_text(
        "from veilbench import Defense\n"
        "class Blur(Defense):\n"
        "    name = '[bold]blur/'\n"
        "    scale: float = 1.0\n"
        "    def fit(self, rows):\n"
        "        print('chatter')\n"
        "        return lambda values, rng: values + rng.normal(0, self.scale, values.shape)\n"
    )
    record = json.loads(bench(f"run --defense my_blur:Blur {QUICK} --set scale=1e4 --json").out)
    leak = record["leakage"]["student"]
    assert leak["low"] <= leak["chance"] < leak["baselines"]["undefended"]["low"]
    assert "[bold]blur/ *" in bench("leaderboard").out


def test_list_shows_plugins_with_their_settings(bench):
    out = bench("list --verbose").out
    for part in ("adv-generation", "alpha=0.9", "adversary_layers=100x50", "bounds=clip", "trees"):
        assert part in out
    short, one = bench("list").out, bench("list gan").out
    assert ("trees" in short, "alpha=0.9" in short) == (True, False)
    assert ("laplace" in one, "alpha=0.9" in one) == (False, True)
    assert bench("list gann").status == 2


def test_help_loads_no_heavy_library():
    assert {"torch", "numpy", "pydantic"} & fresh_run("--help").modules == set()


@pytest.mark.slow
def test_the_leaderboard_loads_no_library_for_training():
    """Paired intervals need one function of SciPy's."""
    heavy = {"torch", "sklearn", "scipy.stats"}
    assert heavy & fresh_run("leaderboard", "--published").modules == set()
