"""Print how often 95% intervals cover the truth, and how wide they are."""

import argparse
import itertools

from joblib import Parallel, delayed
from simulations.coverage import KINDS, coverage, trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    options, columns = parser.parse_args(), {}
    for kind, folds in itertools.product(KINDS, (1, 5)):
        work = (delayed(trial)(kind, folds, number) for number in range(options.trials))
        columns[f"{kind}, {folds} of 5 folds"] = Parallel(options.jobs)(work)
    print(f"| Figure | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name in next(iter(columns.values()))[0]:
        found = (coverage([each[name] for each in trials]) for trials in columns.values())
        print(f"| {name} | {' | '.join(f'{e.covered:.1%}, {e.width:.2f}×' for e in found)} |")


if __name__ == "__main__":
    main()
