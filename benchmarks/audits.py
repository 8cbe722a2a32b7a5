"""Audit made-up embeddings of 384 dimensions, with a task, a secret and every attacker."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import measure

WIDTH = 384


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    for rows in parser.parse_args().sizes:
        rng = np.random.default_rng(0)
        labels = rng.integers(2, size=(rows, 2))
        values = rng.normal(size=(rows, WIDTH)) + labels @ rng.normal(0, 0.07, (2, WIDTH))
        with tempfile.TemporaryDirectory() as folder:
            secret, task = labels.T
            np.savez(Path(folder) / "x.npz", x=values.astype(np.float32), secret=secret, task=task)
            seconds, gb = measure(
                ["audit", "x.npz", "--secret", "secret", "--task", "task"], folder
            )
        print(f"{rows:,} rows: {seconds:.0f} s, {gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
