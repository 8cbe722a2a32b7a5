"""On files with a planted leak, count how often the gate passes a limit that the leak is over."""

import argparse
from collections import Counter

import numpy as np
from joblib import Parallel, delayed
from simulations.planted import LEAKS, Leak

import veilbench
from veilbench.report.gate import Limits, judge
from veilbench.stats.metrics import auc

# Each limit lies this far below the best AUC that any attacker can reach on the file.
GAPS = (0.001, 0.01, 0.02, 0.05, 0.1)


def verdicts(leak: Leak, seed: int) -> list[str]:
    """Audits one file with the default settings, and returns its verdict at each limit."""
    dataset, best_scores = leak.make(seed)
    secret = dataset.secrets[0].values
    best = auc(np.column_stack([np.zeros(len(secret)), best_scores]), secret).value
    record = veilbench.audit(dataset.inputs.values, {"secret": secret}).record
    return [judge(record, Limits(best - gap)).result for gap in GAPS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=3, help="files to audit, of each kind")
    parser.add_argument("--only", default="", help="run the leaks whose names hold this text")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    cases = [(e, seed) for e in LEAKS if options.only in e.name for seed in range(options.files)]
    parallel = Parallel(options.jobs, return_as="generator")
    found = []
    for (leak, seed), results in zip(
        cases, parallel(delayed(verdicts)(*case) for case in cases), strict=True
    ):
        print(f"{leak.name}, seed {seed}: {', '.join(results)}", flush=True)
        found.append(results)
    for gap, results in zip(GAPS, zip(*found, strict=True), strict=True):
        print(f"With the limit {gap} below the best AUC: {dict(Counter(results))}")


if __name__ == "__main__":
    main()
