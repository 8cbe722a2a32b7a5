"""A sweep on two processes against one, run again when finished, and with ten times the rows."""

import os
import shlex
import sys
import tempfile

from commands import measure

GRID = "sweep --dataset mooc --defense gan --attack mlp --set alpha=0.5,0.75 --seed 0,1"
# Ten times the videos, so that the rows grow and the classes do not.
SCALED = "run --dataset mooc-sim --defense gan --attack mlp --folds 1 --set videos={}"


def more_rows() -> None:
    usual, large = (measure(shlex.split(SCALED.format(videos)), None) for videos in (92, 920))
    print(
        f"Ten times the rows: {usual[0]:.0f} s to {large[0]:.0f} s ({large[0] / usual[0]:.1f}×), "
        f"{usual[1]:.2f} GB to {large[1]:.2f} GB",
        flush=True,
    )


def more_jobs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        two, _ = measure(shlex.split(f"{GRID} --jobs 2"), folder)
        again, _ = measure(shlex.split(f"{GRID} --jobs 2"), folder)
    os.environ["OMP_NUM_THREADS"] = "1"
    one, _ = measure(shlex.split(f"{GRID} --jobs 1"), None)
    print(f"--jobs 1: {one:.0f} s; --jobs 2: {two:.0f} s ({one / two:.2f}×); again: {again:.1f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("rows", "jobs"):
        {"rows": more_rows, "jobs": more_jobs}[part]()
