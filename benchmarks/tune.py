"""Compare settings by their validation scores. Test scores are never printed.

python benchmarks/tune.py "gan alpha=0.5 size=9" "gan alpha=0.9 size=4"
"""

import argparse

import numpy as np

from veilbench.core.spec import RunSpec
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.runner.resolve import loader_of, parse_settings, resolve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="+", metavar='"DEFENSE KEY=VALUE..."')
    parser.add_argument("--dataset", default="mooc")
    parser.add_argument("--encoder")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--attack", default="mlp")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    options = parser.parse_args()
    for candidate in options.candidates:
        name, *pairs = candidate.split()
        scores: dict[str, list[float]] = {}
        for seed in options.seeds:
            attacks, settings = options.attack.split(","), parse_settings(pairs)
            spec = RunSpec(
                name, attacks, options.dataset, options.encoder, settings, options.folds, seed
            )
            run = resolve(spec)
            cv = CrossValidation(loader_of(spec).load(), run, options.device)
            found = cv.examine(run.defense)
            for label, measured in (found.utility | found.leakage).items():
                if measured.validation:
                    scores.setdefault(label, []).append(measured.validation.value)
        means = "  ".join(f"{label} {np.mean(values):.4f}" for label, values in scores.items())
        print(f"{candidate}: {means}", flush=True)


if __name__ == "__main__":
    main()
