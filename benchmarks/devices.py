"""Make the same runs on the CPU and on a GPU, and compare their scores and times."""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from veilbench.runner import catalog

TEXT_DEFENSES = ("none", "adv-classifier", "adv-generation", "decluster", "bottleneck")


def run(flags: str, device: str) -> tuple[dict, float]:
    """Returns the record and the seconds taken. The record is empty if the run failed."""
    command = [sys.executable, "-m", "veilbench", "run", *flags.split(), "--json"]
    started = time.perf_counter()
    done = subprocess.run([*command, f"--device={device}"], capture_output=True, text=True)
    if done.returncode:
        print(f"{flags} on {device} failed:\n{done.stderr[-2000:]}", file=sys.stderr)
        return {}, 0
    return json.loads(done.stdout), time.perf_counter() - started


def compare(flags: str, device: str) -> bool:
    """Prints a table row, and returns whether each score is inside its interval on the CPU."""
    (cpu, cpu_seconds), (other, seconds) = run(flags, "cpu"), run(flags, device)
    if not (cpu and other):
        return False
    pairs = {
        name: (score, other[part][name])
        for part in ("utility", "leakage")
        for name, score in cpu[part].items()
    }
    agree = all(a["low"] <= b["value"] <= a["high"] for a, b in pairs.values())
    scores = ", ".join(f"{k} {a['value']:.3f}, {b['value']:.3f}" for k, (a, b) in pairs.items())
    times = f"{cpu_seconds:.0f} s, {seconds:.0f} s"
    print(f"| {flags} | {times} | {scores} | {'agree' if agree else 'DIFFER'} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="flags of bench run; by default, every defense")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; 1 for true times")
    options = parser.parse_args()
    runs = options.runs or [
        *(f"--dataset mooc-sim --defense {name} --folds 1" for name in catalog.defenses()),
        *(f"--dataset reviews-sim --defense {name} --folds 1" for name in TEXT_DEFENSES),
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        agreements = list(pool.map(lambda flags: compare(flags, options.device), runs))
    sys.exit(0 if all(agreements) else 1)


if __name__ == "__main__":
    main()
