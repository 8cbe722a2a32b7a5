"""Makes the same runs on the CPU and on a GPU, and compares their scores and times.

Each run is made twice on the GPU, and must repeat exactly. Last, it times a sweep of `gan`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from veilbench.core.errors import InputError
from veilbench.models.device import check_device
from veilbench.runner import catalog
from veilbench.runner.resolve import default_dataset

TEXT_DEFENSES = ("none", "adv-classifier", "adv-generation", "decluster", "bottleneck")
OTHER_ENCODERS = (
    "--dataset clicks-sim --encoder lstm-attention --defense gan",
    "--dataset motion-sim --encoder cnn --defense none",
    "--dataset motion-sim --encoder cnn --defense gan",
)
SWEEP = "sweep --defense gan --attack all"


def bench(arguments: str, device: str) -> tuple[Any, float]:
    """Returns what a command printed as JSON, or None if it failed, and the seconds taken."""
    command = [sys.executable, "-m", "veilbench", *arguments.split(), f"--device={device}"]
    # Neither an earlier record nor a cached baseline may stand in for the work.
    uncached = os.environ | {"VEILBENCH_BASELINES_MB": "0"}
    with tempfile.TemporaryDirectory() as results:
        command += ["--json", f"--results={results}"]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, env=uncached)
        seconds = time.perf_counter() - started
    if done.returncode:
        print(f"{arguments} on {device} failed:\n{done.stderr[-2000:]}", file=sys.stderr)
        return None, seconds
    return json.loads(done.stdout), seconds


def scores(record: dict) -> dict[str, dict]:
    """Returns each task's and each secret's score, on single rows and on whole people."""
    found = record["utility"] | record["leakage"]
    people = {f"{name}, whole people": each.get("whole_person") for name, each in found.items()}
    return found | {name: each for name, each in people.items() if each}


def compare(flags: str, device: str) -> bool:
    """Prints a table row. Returns whether the scores repeat, and agree with the CPU's."""
    (cpu, cpu_seconds), (first, seconds), (second, _) = (
        bench(f"run {flags}", each) for each in ("cpu", device, device)
    )
    if not (cpu and first and second):
        return False
    pairs = {name: (score, scores(first)[name]) for name, score in scores(cpu).items()}
    # The devices round differently, so they train different networks. What those keep of a task
    # that they never saw varies by more than the interval of one fold, also between two CPUs.
    judged = {name: (a, b) for name, (a, b) in pairs.items() if not a.get("unseen")}
    apart = [
        name for name, (a, b) in judged.items() if a["low"] > b["high"] or b["low"] > a["high"]
    ]
    repeats = scores(first) == scores(second)
    cells = (
        flags,
        f"{cpu_seconds:.0f} s, {seconds:.0f} s",
        "; ".join(f"{name} {a['value']:.3f}, {b['value']:.3f}" for name, (a, b) in pairs.items()),
        f"DIFFER in {', '.join(apart)}" if apart else "agree",
        "repeats" if repeats else "DOES NOT REPEAT",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return repeats and not apart


def time_sweep(flags: str, device: str) -> bool:
    records, seconds = bench(f"{SWEEP} {flags}", device)
    if records:
        print(f"{SWEEP} {flags} on {device}: {len(records)} cells in {seconds:.0f} s", flush=True)
    return bool(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="flags of bench run; by default, every defense")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; 1 for true times")
    parser.add_argument("--sweep", default=f"--dataset {default_dataset()}", help="its flags")
    options = parser.parse_args()
    try:
        check_device(options.device)
    except InputError as error:
        sys.exit(str(error))
    cases = [f"--dataset reviews-sim --defense {name}" for name in TEXT_DEFENSES]
    cases += OTHER_ENCODERS
    cases += [f"--dataset mooc-sim --defense {name}" for name in catalog.defenses()]
    runs = options.runs or [f"{case} --attack mlp,linear --folds 1" for case in cases]
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda flags: compare(flags, options.device), runs))
    passed += [time_sweep(options.sweep, each) for each in dict.fromkeys((options.device, "cpu"))]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
