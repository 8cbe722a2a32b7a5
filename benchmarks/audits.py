"""Audit made-up embeddings, with a task, a secret and every attacker."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import measure


def write_embeddings(folder: Path, rows: int, width: int = 384) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(rows, 2))
    values = rng.normal(size=(rows, width)) + labels @ rng.normal(0, 1.37 / width**0.5, (2, width))
    np.savez(folder / "x.npz", x=values.astype(np.float32), secret=labels[:, 0], task=labels[:, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--folds", help="by default, as many as the audit chooses")
    options = parser.parse_args()
    flags = ["--secret=secret", "--task=task", *[f"--folds={options.folds}"] * bool(options.folds)]
    for rows in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_embeddings(Path(folder), rows, options.width)
            seconds, gb = measure(["audit", "x.npz", *flags], folder)
        print(f"{rows:,} rows: {seconds:.1f} s, {gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
