import errno
import json
import os

import pytest
from builders import built_in_defenses
from fresh_runs import fresh_run

import veilbench
from veilbench.evaluation.cross_validation import cross_validate
from veilbench.runner import catalog, executors, jobs
from veilbench.runner.grids import specs_of
from veilbench.runner.resolve import resolve

QUICK = "--attack linear --folds 1"
SWEEP = f"sweep {QUICK} --jobs 1"
GANS = f"{SWEEP} --defense gan --set epochs=2"


def scores(record):
    return record["utility"], record["leakage"]


def planned(bench, flags):
    return json.loads(bench(f"sweep {flags} --dry-run --json").out)


@pytest.mark.slow
def test_cells_share_a_stack_and_a_baseline_and_score_as_they_do_alone(
    bench, small_course, monkeypatch
):
    batches, undefended, find_baselines = [], [], jobs.find_baselines
    monkeypatch.setattr(
        jobs, "cross_validate", lambda c: batches.append(len(c)) or cross_validate(c)
    )
    monkeypatch.setattr(jobs, "find_baselines", lambda s: undefended.append(1) or find_baselines(s))
    line = f"{SWEEP} --defense none,gan --set epochs=2 --set alpha=0.5,1 --seed 0,1 --json"
    records = json.loads(bench(line).out)
    assert (len(records), batches, len(undefended)) == (6, [4], 2)
    for record in records[::5]:
        alone = json.loads(bench(f"{record['command'][6:]} --json --results alone").out)
        assert (scores(alone), alone["key"]) == (scores(record), record["key"])


@pytest.mark.slow
def test_a_run_with_a_helper_process_gives_the_same_scores(bench, small_course, monkeypatch):
    line = f"run --defense laplace {QUICK} --json"
    alone = json.loads(bench(line).out)
    monkeypatch.setattr(executors, "MIN_SHARED_WORK", 0)
    monkeypatch.setattr(executors, "cores", lambda: 2)
    monkeypatch.setattr(jobs, "find_baselines", None)
    assert scores(json.loads(bench(line).out)) == scores(alone)


@pytest.mark.slow
def test_folds_that_another_process_takes_score_the_same(small_course, linear_tasks, monkeypatch):
    def found():
        return scores(veilbench.run("none", "all", dataset="mooc", folds=3))

    def in_the_pool(tasks, pool):
        pool = pool or executors.InProcessExecutor()
        return reversed([(at, pool.submit(each).result()) for at, each in enumerate(tasks)])

    alone = found()
    monkeypatch.setattr(executors, "MIN_SHARED_WORK", 0)
    monkeypatch.setattr(executors, "cores", lambda: 2)
    monkeypatch.setattr("veilbench.evaluation.measure.share_work", in_the_pool)
    assert found() == alone


@pytest.mark.slow
@pytest.mark.all_task_models
def test_a_finished_sweep_computes_nothing_and_loads_no_torch(bench, small_course):
    first = bench(line := f"{SWEEP} --defense laplace --set epsilon=1,10 --json")
    again = fresh_run(*line.split())
    assert (again.out, "torch" in again.modules) == (first.out, False)


@pytest.mark.slow
def test_whatever_can_change_a_score_misses_the_cache(bench, small_course, home):
    (home / "amount.py").write_text("SCALE = 1\n")
    (home / "noisy.py").write_text(
        "from amount import SCALE\nfrom veilbench import Defense\n"
        "class Noisy(Defense):\n    name = 'noisy'\n    more: float = 0\n"
        "    def fit(self, rows):\n        return lambda v, rng: v + SCALE * rng.random(v.shape)\n"
    )
    flags = f"--defense noisy:Noisy {QUICK}"
    bench(f"sweep {flags} --jobs 1")
    for more in ("--seed 1", "--set more=1", "--attack mlp", "--folds 2", "--set context=true"):
        assert not planned(bench, f"{flags} {more}")[0]["done"]
    header, one, two, *rest = small_course.read_text().splitlines()
    edits = {
        small_course: "\n".join([header, two, one, *rest]),
        home / "amount.py": "SCALE = 2\n",
        home / "noisy.py": (home / "noisy.py").read_text().replace("v +", "v -"),
    }
    for path, edited in edits.items():
        original = path.read_text()
        path.write_text(edited)
        assert not planned(bench, flags)[0]["done"]
        path.write_text(original)
        assert planned(bench, flags)[0]["done"]


@pytest.mark.slow
def test_a_diverged_cell_fails_alone_and_is_tried_again(bench, small_course):
    line = f"{GANS} --set learning_rate=0.003,1e30,0.001 --json"
    done = bench(line)
    records = json.loads(done.out)
    assert (done.status, [record["status"] for record in records]) == (1, ["ok", "failed", "ok"])
    assert "diverged" in records[1]["error"]
    assert "2 done, 1 to run" in bench(line).err


def test_a_damaged_record_is_named_and_computed_again(bench, small_course, home):
    first = json.loads(bench(line := f"{SWEEP} --defense none --json").out)
    (path,) = (home / "results").iterdir()
    path.write_text(path.read_text()[:300])
    again = bench(line)
    assert path.name in again.err
    assert (
        scores(json.loads(again.out)[0]) == scores(first[0]) == scores(json.loads(path.read_text()))
    )


@pytest.mark.slow
def test_a_full_disk_loses_no_record(bench, small_course, home, monkeypatch):
    def room_for_one(file):
        if list(home.glob("results/*.json")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    line = f"{SWEEP} --defense laplace --set epsilon=1,10 --json"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", room_for_one)
        done = bench(line)
    assert (done.status, "No space left" in done.err) == (1, True)
    assert len(list((home / "results").iterdir())) == 1
    resumed, fresh = bench(line), bench(f"{line} --results fresh")
    assert "1 done, 1 to run" in resumed.err
    assert [*map(scores, json.loads(resumed.out))] == [*map(scores, json.loads(fresh.out))]


@pytest.mark.parametrize("name", built_in_defenses())
def test_each_default_grid_has_up_to_eight_distinct_settings(name):
    defenses = [resolve(each).defense for each in specs_of([{"defense": name}])]
    assert len(set(defenses)) == len(defenses) <= 8
    assert (len(defenses) > 2) == (name != "none")
    assert catalog.defenses()[name]() in defenses


def test_a_list_replaces_only_its_own_defenses_grid(bench, small_course):
    def cells(flags):
        return [each["command"].split()[5] for each in planned(bench, f"--defense {flags}")]

    assert cells("gan,laplace,none --set alpha=0,0.5,0.50") == ["gan"] * 2 + ["laplace"] * 6 + [
        "none"
    ]
    assert len(cells("gan --set size=2,4 --set alpha=0,1 --seed 0,1,2")) == 12
    assert len(cells("gan --set alpha=0.5")) == 1
    assert len(cells("gan --set epochs=3")) == 7


def test_a_grid_file_gives_what_flags_give(bench, small_course, home):
    (home / "grid.toml").write_text(
        'attack = "mlp"\nseeds = [0, 1]\n'
        '[[grid]]\ndefense = "gan"\nset = { alpha = [0, 1], ally_layers = "8x4" }\n'
        '[[grid]]\ndefense = ["none"]\n'
    )
    flags = "--defense gan,none --attack mlp --seed 0,1 --set alpha=0,1 --set ally_layers=8x4"
    assert planned(bench, "--grid grid.toml") == planned(bench, flags)
    assert len(planned(bench, "--grid grid.toml --seed 5")) == 3
    assert not (home / "results").exists()


@pytest.mark.parametrize(
    ("flags", "grid", "message"),
    [
        ("--defense gan,laplace --set epsilom=1", "", "'epsilon'"),
        ("--defense gan --set alpha=0,2", "", "alpha"),
        ("--defense gan --seed 0,x", "", "'x'"),
        ("--defense gan --jobs 0", "", "--jobs"),
        ("--defense gan --set alpha=,", "", "alpha"),
        ("", "", "--defense"),
        ("--grid grid.toml", "defense = gan", "grid.toml"),
        ("--grid grid.toml", 'defence = "gan"', "'defense'"),
        ("--grid grid.toml", f'defense = "gan"\nseed = {[*range(2000)]}', "10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_usage_is_refused_before_any_work(bench, small_course, home, flags, grid, message):
    (home / "grid.toml").write_text(grid)
    done = bench(f"sweep {flags}")
    assert (done.status, done.out) == (2, "")
    assert message in done.err
