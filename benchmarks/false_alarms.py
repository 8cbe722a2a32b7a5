"""On data without a leak, count the trials whose 95% interval under `all` covers chance."""

import argparse

from joblib import Parallel, delayed

from veilbench.checks.planted import NO_LEAKS
from veilbench.checks.self_test import covers_chance
from veilbench.running.requests import Request


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("kinds", nargs="*", default=NO_LEAKS)
    options = parser.parse_args()
    cell = Request("none", folds=options.folds).cell()
    for kind in options.kinds:
        trials = (delayed(covers_chance)(kind, cell, seed) for seed in range(options.trials))
        print(f"{kind}: {sum(Parallel(options.jobs)(trials))} of {options.trials}", flush=True)


if __name__ == "__main__":
    main()
