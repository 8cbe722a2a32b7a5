"""On data without a leak, count the audits under `all` that raise no alarm."""

import argparse

import numpy as np
from joblib import Parallel, delayed
from simulations.no_leaks import NO_LEAKS, NullAudit, trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("kinds", nargs="*", default=NO_LEAKS)
    options = parser.parse_args()
    for kind in options.kinds:
        trials = (delayed(trial)(kind, options.folds, seed) for seed in range(options.trials))
        counts = np.sum(Parallel(options.jobs)(trials), axis=0).tolist()
        print(
            f"{kind}, of {options.trials}:",
            dict(zip(NullAudit._fields, counts, strict=True)),
            flush=True,
        )


if __name__ == "__main__":
    main()
