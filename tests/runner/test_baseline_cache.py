"""The cache of baselines: what it returns, what misses it, and what never enters it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import write_course

import veilbench
from veilbench.core.spec import RunSpec
from veilbench.datasets.loader import LoadOptions
from veilbench.evaluation import baseline_cache, baselines
from veilbench.evaluation.baselines import Baselines, find_baselines
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.io import baseline_files
from veilbench.models.encoders.base import Trainable
from veilbench.runner import catalog
from veilbench.runner.evaluate import evaluate_spec
from veilbench.runner.resolve import resolve, resolve_and_load

FEW = {"students": 60, "videos": 12, "least_videos": 6}
SMALL = RunSpec("none", ["gaussian"], "mooc-sim", settings=FEW, folds=1)
NOTHING = Baselines({}, [], None, "cpu")


@pytest.fixture(autouse=True)
def cache_on(home, linear_tasks, monkeypatch):
    monkeypatch.delenv(baseline_files.LIMIT_VARIABLE)
    # A developer may save a source file while the tests run.
    monkeypatch.setattr(baseline_cache, "LOADED_AT", float("inf"))


@pytest.fixture
def computed(monkeypatch):
    """Replaces the scoring of baselines, and lists the times that it was asked for."""
    calls = []
    monkeypatch.setattr(baselines, "_score_baselines", lambda cv: calls.append(cv) or NOTHING)
    return calls


def loaded(spec):
    return resolve_and_load([spec], LoadOptions())[0]


def look_up(run, dataset, device="cpu"):
    return find_baselines(CrossValidation(dataset, run, device, cached=True))


def entries():
    return sorted(path.stem for path in baseline_files.folder().glob("*"))


def scores(spec):
    record = evaluate_spec(spec, "cpu", None)
    assert record.status == "ok"
    return record.model_copy(update={"seconds": {}, "created": ""})


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        replace(SMALL, settings={**SMALL.settings, "context": True}),
        replace(
            SMALL,
            dataset="clicks-sim",
            encoder="lstm-attention",
            settings={**SMALL.settings, "task_epochs": 1, "units": 4, "most_steps": 20},
        ),
    ],
    ids=["table", "trained encoder"],
)
def test_a_record_from_the_cache_equals_one_computed_afresh(spec, monkeypatch):
    other = replace(spec, defense="project")
    first = scores(spec)
    with monkeypatch.context() as patch:
        patch.setenv(baseline_files.LIMIT_VARIABLE, "0")
        afresh = scores(other)
    monkeypatch.setattr(baselines, "_score_baselines", pytest.fail)
    monkeypatch.setattr(Trainable, "train", pytest.fail)
    assert (scores(spec), scores(other)) == (first, afresh)
    assert (first.attention is not None) == (spec.encoder is not None)


def test_stored_baselines_keep_the_examples_that_a_record_leaves_out():
    leak = baselines.Measured(value=0.1 + 0.2, low=0, high=1, examples=[("não \udcff", "não")])
    undefended = baselines.ReleaseScores({}, {"words": leak}, {}, links=[])
    found = Baselines({"undefended": undefended}, [], None, "cpu")
    baseline_files.write("key", found.to_arrays())
    assert Baselines.from_arrays(baseline_files.read("key")) == found


def test_whatever_can_change_the_baselines_misses_and_the_defense_does_not(
    computed, monkeypatch, home
):
    run, data = loaded(SMALL)
    look_up(run, data)
    look_up(*loaded(replace(SMALL, defense="laplace")))
    assert len(computed) == 1

    changes = [{"seed": 1}, {"folds": 2}, {"attacks": ["linear"]}, {"attacks": ["mlp"]}]
    changes.append({"attacks": ["mlp"], "protocol": "paper"})
    cases = [(resolve(replace(SMALL, **change)), data) for change in changes]
    cases += [
        (replace(run, specialised_attackers=run.specialised_attackers[1:]), data),
        (run, replace(data, inputs=replace(data.inputs, values=data.inputs.values + 1))),
        (run, replace(data, shows_order=True)),
        (run, data, "another device"),
    ]
    for count, case in enumerate(cases, 2):
        look_up(*case)
        assert len(computed) == count

    def misses():
        before = len(computed)
        look_up(run, data)
        return len(computed) > before

    monkeypatch.setattr(type(run.encoder), "outside_input", lambda self: "other weights")
    assert misses()
    monkeypatch.setattr("veilbench.core.versions.SCORING", 0)
    assert misses()
    (home / "library-2.0.dist-info").mkdir()
    sys.path.append(str(home))
    assert misses()
    monkeypatch.setattr(baseline_cache, "_source_files", lambda folder: [home / "code.py"])
    for source in ("x = 1", "x = 2"):
        (home / "code.py").write_text(source)
        assert misses()
    assert not misses()


def test_code_that_was_edited_under_a_running_process_stores_nothing(computed, monkeypatch):
    monkeypatch.setattr(baseline_cache, "LOADED_AT", 0)
    assert (look_up(*loaded(SMALL)), entries()) == (NOTHING, [])


class Mine(veilbench.Attacker):
    name = "mine"


class Rows(veilbench.Data):
    name = "rows"


def test_nothing_of_a_users_may_be_cached(home):
    from veilbench.datasets.described import DESCRIPTIONS_FOLDER
    from veilbench.datasets.imported import course_path

    run, data = loaded(SMALL)
    assert baseline_cache.may_cache(run, data)
    assert not baseline_cache.may_cache(resolve(replace(SMALL, attacks=[Mine])), data)
    module = resolve(replace(SMALL, encoder=torch.nn.Linear(9, 2)))
    assert not baseline_cache.may_cache(module, data)

    own = {"source": str(write_course(home / "mine.txt"))}
    assert not baseline_cache.may_cache(*loaded(RunSpec("none", dataset="mooc", settings=own)))
    course_path("course").parent.mkdir(parents=True)
    course_path("course").touch()
    for name in ("course", DESCRIPTIONS_FOLDER / "adult.toml", Rows):
        assert catalog.dataset(name)().reads_users_data
    assert not catalog.dataset("adult")().reads_users_data


@pytest.mark.slow
def test_verify_and_audit_leave_the_cache_alone(bench, home, monkeypatch):
    assert bench(SMALL.command.removeprefix("bench ")).status == 0
    assert len(entries()) == 1
    for name in ("read", "write"):
        monkeypatch.setattr(baseline_files, name, pytest.fail)
    scored, score = [], baselines._score_baselines
    monkeypatch.setattr(baselines, "_score_baselines", lambda cv: scored.append(cv) or score(cv))
    (record,) = (home / "results").iterdir()
    bench(["verify", str(record)])
    assert len(scored) == 1
    rows = np.random.default_rng(0).normal(size=(200, 2))
    assert veilbench.audit(rows, secret=rows[:, 0] > 0, attack="gaussian", folds=1)["leakage"]


def test_a_damaged_entry_is_computed_again(computed):
    run, data = loaded(SMALL)
    look_up(run, data)
    (path,) = baseline_files.folder().iterdir()
    whole = path.read_bytes()
    for count, damaged in enumerate([b"", whole[:-40], whole.replace(b'"cpu"', b'"gpu"')], 2):
        path.write_bytes(damaged)
        assert (look_up(run, data), look_up(run, data), len(computed)) == (NOTHING, NOTHING, count)


def test_a_cache_that_cannot_be_written_only_costs_time(computed, home):
    (home / "cache").write_text("a file")
    assert look_up(*loaded(SMALL)) == NOTHING


def test_the_limit_removes_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv(baseline_files.LIMIT_VARIABLE, "1")
    for age, key in enumerate("ab"):
        baseline_files.write(key, {"x": np.zeros(50_000)})
        os.utime(baseline_files.folder() / f"{key}.npz", (age, age))
    assert baseline_files.read("a")
    baseline_files.write("c", {"x": np.zeros(50_000)})
    baseline_files.write("too large", {"x": np.zeros(200_000)})
    assert entries() == ["a", "c"]


def test_a_bad_limit_is_refused_before_any_work(bench, monkeypatch):
    monkeypatch.setenv(baseline_files.LIMIT_VARIABLE, "2 GB")
    done = bench("run --dataset mooc-sim --defense none --attack linear")
    assert (done.status, baseline_files.LIMIT_VARIABLE in done.err) == (2, True)


def test_two_writers_and_a_reader_see_only_whole_entries(monkeypatch):
    monkeypatch.setenv(baseline_files.LIMIT_VARIABLE, "1")

    def work(number):
        key = str(number % 4)
        baseline_files.write(key, {"x": np.full(40_000, int(key))})
        found = baseline_files.read(key)
        return found and set(found["x"]) == {int(key)}

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(work, range(30))) - {None} == {True}
    assert set(entries()) < set("0123")


def test_clearing_removes_entries_and_what_a_killed_writer_left_but_no_dataset(bench, home):
    killed = (
        "import os, numpy; from veilbench.io import baseline_files\n"
        "os.fsync = lambda file: os._exit(9)\n"
        "baseline_files.write('killed', {'x': numpy.zeros(9)})"
    )
    baseline_files.write("whole", {"x": np.zeros(9)})
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    assert (baseline_files.read("killed"), len(entries())) == (None, 2)
    fetched = write_course(home / "cache/mooc/behavior-performance.txt", students=3)
    assert (bench("data clear").status, entries(), fetched.exists()) == (0, [], True)
