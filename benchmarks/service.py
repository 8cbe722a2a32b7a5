"""Times a saved release on one vector and on a thousand, in wall and CPU time."""

import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import veilbench
from veilbench.runner import catalog

LINEAR = ("leace", "inlp", "project")
FITTED_ROWS, BATCH, WIDTH = 2000, 1000, 384
REPEATS = 200


def milliseconds(work: Callable[[], object]) -> str:
    """Times a call. It reports medians, since other programs interrupt some calls."""
    times = []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return "{:.3f} ms ({:.3f} ms of CPU)".format(*1000 * np.median(times, axis=0))


def main() -> None:
    rng = np.random.default_rng(0)
    fitted, new = (rng.normal(size=(rows, WIDTH)) for rows in (FITTED_ROWS, BATCH))
    secret, single = fitted[:, 0] > 0, new.astype(np.float32)
    inputs = {"one vector": single[0], "1,000 in float32": single, "1,000 in float64": new}
    for name in (each for each in LINEAR if each in catalog.defenses()):
        with tempfile.TemporaryDirectory() as folder:
            veilbench.Protector(name).fit(fitted, sensitive_features=secret).save(folder)
            release = veilbench.load(folder)
        print(f"{name}, {WIDTH} values to {len(release.get_feature_names_out())}")
        for label, rows in inputs.items():
            print(f"  {label}: {milliseconds(partial(release.transform, rows))}")
    print(f"The matrix product alone: {milliseconds(partial(np.matmul, new, fitted[:WIDTH]))}")


if __name__ == "__main__":
    main()
