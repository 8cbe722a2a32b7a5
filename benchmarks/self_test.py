"""Print the table of attacker against planted leak."""

import argparse
import sys
import time

from simulations.self_test import CASES

from veilbench.core.spec import RunSpec
from veilbench.runner.resolve import resolve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folds", type=int, default=1)
    parser.add_argument("--only", default="", help="run the leaks whose names hold this text")
    options = parser.parse_args()
    run = resolve(RunSpec("none", folds=options.folds, seed=options.seed))
    names = [attacker.name for attacker in run.attackers]
    print(f"| Leak | Rows | Best possible | `all` | {' | '.join(f'`{n}`' for n in names)} |")
    print("|---" * (len(names) + 4) + "|")
    for case in CASES:
        if options.only in case.name:
            started = time.perf_counter()
            found, best = case.run(run)
            each = " | ".join(f"{found.by_model[name]:.2f}" for name in names)
            print(f"| {case.name} | {case.leak.rows:,} | {best:.3f} | {found.value:.3f} | {each} |")
            print(f"{time.perf_counter() - started:.0f} s, {found.chosen[0]}", file=sys.stderr)


if __name__ == "__main__":
    main()
