"""Time whole commands and take their peak memory, against the limits in docs/speed.md."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

# name: (arguments, repeats, most seconds, most GB)
COMMANDS = {
    "help": ("--help", 11, 0.3, None),
    "main": ("run --dataset mooc --defense gan --attack mlp", 3, 60, 1.5),
    "all": ("run --dataset mooc --defense none --attack all", 1, 180, None),
    "many-classes": ("run --dataset mooc-all --defense gan --attack mlp", 1, None, 4),
    "many-classes-all": ("run --dataset mooc-all --defense none --attack all", 1, None, 6),
}


def measure(arguments: list[str], keep: str | None) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "veilbench", *arguments],
            cwd=keep or scratch,
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"bench {' '.join(arguments)} failed")
        unit = 1 if sys.platform == "darwin" else 1024
        return time.perf_counter() - started, usage.ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(COMMANDS))
    parser.add_argument("--keep", metavar="DIR", help="run here, and keep the records")
    options = parser.parse_args()
    missed = False
    for name in options.names or COMMANDS:
        arguments, repeats, most_seconds, most_gb = COMMANDS[name]
        runs = [measure(arguments.split(), options.keep) for _ in range(repeats)]
        seconds, gb = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
        over = seconds > (most_seconds or seconds) or gb > (most_gb or gb)
        missed |= over
        print(
            f"bench {arguments}: {seconds:.2f} s, {gb:.2f} GB{' OVER THE LIMIT' * over}", flush=True
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
