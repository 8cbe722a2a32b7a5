"""Real processes, stopped and killed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from veilbench.runner.evaluate import CRASHED

pytestmark = pytest.mark.slow

# Seconds, so that a hang fails instead of lasting.
PATIENCE = 180
# Each cell has its own batch, since `number` is a whole number.
PLUGIN = """
import os, pathlib, time
from veilbench import Defense
from veilbench.runner import resolve
from helper import scale

# This does for the new processes what `linear_tasks` does for the test's own.
resolve.UTILITY_MODELS = ("linear",)

class Slow(Defense):
    name = "slow"
    number: int = 0

    def fit(self, rows):
        print("chatter")
        if self.number == 9:
            os._exit(1)
        folder = pathlib.Path(os.environ["MARKS"])
        (folder / f"{self.number}.{os.getpid()}.started").touch()
        while self.number == 2 and (folder / "hold").exists():
            time.sleep(0.05)
        return lambda values, rng: values + rng.normal(0, scale(self.number), values.shape)
"""
SWEEP = "sweep --defense slow:Slow --attack linear --folds 1 --json"
THREE = f"{SWEEP} --set number=0,1,2"


@pytest.fixture
def start(small_course, home, linear_tasks, monkeypatch):
    """Starts Python in a group of its own. Whatever is left of it is killed afterwards."""
    (home / "slow.py").write_text(PLUGIN)
    (home / "helper.py").write_text("def scale(number):\n    return 0.1 + number\n")
    monkeypatch.setenv("MARKS", str(home))
    children = []

    def call(line, module="veilbench", **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        # A shell's background job ignores Ctrl-C, and so would its children.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        command = [sys.executable, "-m", module, *line.split()]
        children.append(subprocess.Popen(command, text=True, start_new_session=True, **options))
        return children[-1]

    yield call
    for child in children:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
        child.communicate(timeout=PATIENCE)
    for name in ("slow", "helper"):
        sys.modules.pop(name, None)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def held_worker(home):
    """Waits until two records are saved and the third cell is in the middle of its work."""
    until(lambda: len(list(home.glob("results/*.json"))) == 2)
    return psutil.Process(int(until(lambda: list(home.glob("2.*.started")))[0].name.split(".")[1]))


def scores(printed):
    return [(record["utility"], record["leakage"]) for record in json.loads(printed)]


def saved(home):
    return {path: path.read_bytes() for path in home.glob("results/*.json")}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_leaves_no_worker_and_resumes_to_the_same_results(start, bench, home, how):
    (home / "hold").touch()
    child = start(f"{THREE} --jobs 2")
    worker, before = held_worker(home), saved(home)
    (os.killpg if how == signal.SIGINT else os.kill)(child.pid, how)
    _, messages = child.communicate(timeout=PATIENCE)
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    if how == signal.SIGINT:
        assert (child.returncode, "Traceback" in messages) == (130, False)
    (home / "hold").unlink()
    resumed = bench(f"{THREE} --jobs 1")
    assert "2 done, 1 to run" in resumed.err
    assert before.items() < saved(home).items()
    assert scores(resumed.out) == scores(bench(f"{THREE} --jobs 1 --results fresh").out)


def test_a_killed_workers_cell_runs_again(start, bench, home):
    (home / "hold").touch()
    child = start(f"{THREE} --jobs 2")
    held_worker(home).kill()
    (home / "hold").unlink()
    printed, messages = child.communicate(timeout=PATIENCE)
    assert (child.returncode, "A worker died" in messages) == (0, True)
    assert scores(printed) == scores(bench(f"{THREE} --jobs 1 --results fresh").out)


def test_a_cell_that_always_kills_its_worker_fails_alone(start):
    child = start(f"{SWEEP} --set number=9,0 --jobs 2")
    deadly, fine = json.loads(child.communicate(timeout=PATIENCE)[0])
    assert (child.returncode, deadly["status"], fine["status"]) == (1, "failed", "ok")
    assert deadly["error"] == CRASHED


def test_two_sweeps_share_a_folder(start, home):
    children = [start(f"{SWEEP} --set number={each} --jobs 1") for each in ("0,1", "1,0,3")]
    first, second = (scores(child.communicate(timeout=PATIENCE)[0]) for child in children)
    assert [child.returncode for child in children] == [0, 0]
    assert first == second[1::-1]
    assert len(list((home / "results").iterdir())) == 3


def test_a_cluster_without_the_users_files_survives_a_killed_worker(start, bench, home):
    (home / "hold").touch()
    (elsewhere := home / "elsewhere").mkdir()
    bare = {"VEILBENCH_DATA": str(elsewhere), "VEILBENCH_CACHE": str(elsewhere)}
    quiet = {"cwd": elsewhere, "env": os.environ | bare, "stderr": subprocess.DEVNULL}
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    start(f"scheduler {local} --port 0 --scheduler-file ../dask.json", "dask", **quiet)
    until(lambda: (home / "dask.json").exists() and (home / "dask.json").read_text().endswith("}"))
    address = json.loads((home / "dask.json").read_text())["address"]
    for _ in range(2):
        start(f"worker {address} {local} --nthreads 1 --no-nanny", "dask", **quiet)
    child = start(f"{THREE} --scheduler {address}")
    until(lambda: list(home.glob("2.*.started")) or child.poll() is not None)
    assert child.poll() is None, child.communicate(timeout=PATIENCE)
    psutil.Process(int(next(home.glob("2.*.started")).name.split(".")[1])).kill()
    (home / "hold").unlink()
    printed, messages = child.communicate(timeout=PATIENCE)
    assert child.returncode == 0, messages
    assert not list(elsewhere.rglob("*.json"))
    assert scores(printed) == scores(bench(f"{THREE} --jobs 1 --results fresh").out)


def test_an_unreachable_scheduler_is_named(bench, small_course):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        done = bench(f"sweep --defense none --scheduler {address}")
    assert done.status == 2
    assert address in done.err
