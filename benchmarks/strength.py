"""Compares today's attackers with those of the last release, on the same vectors and splits.

Rounding differences change what a GAN learns, so each is trained once, and both sides audit it.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from release import RELEASE, environments, ufrgs

from veilbench.core.spec import RunSpec
from veilbench.datasets.tables.roles import Roles, assign_roles
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.io.source import Source
from veilbench.runner.resolve import loader_of, resolve

DATASETS = ("mooc", "ufrgs", "ag-news", "oulad")
MAX_FALL = 0.005


def write_vectors(name: str, defense: str, path: Path) -> None:
    spec = RunSpec(defense, dataset=None if name == "ufrgs" else name, folds=1)
    if name == "ufrgs":
        data = assign_roles(Source(str(ufrgs())).read(), Roles(["1"], ["11"])).dataset
    else:
        data = loader_of(spec).load()
    run = resolve(spec)
    cv = CrossValidation(data, run)
    (released,) = cv.release(cv.fit(run.defense))
    rows = np.concatenate([released.split.known, released.split.validation, released.split.test])
    vectors = np.vstack([released.known[0], released.validation, released.test])
    secrets = {each.name: each.values[rows] for s in data.secrets for each in s.questions()}
    person = {} if "student" in secrets else {"person": data.person[rows]}
    np.savez(path, vectors=vectors, **secrets, **person)


def audited(vectors: Path, side: str, environment: dict[str, str]) -> dict:
    """Returns one side's leakage. The release's record is saved, so that a second run is quick."""
    if side != RELEASE or not vectors.with_suffix(".json").exists():
        names = np.load(vectors).files
        flags = [f"--secret={each}" for each in names if each not in ("vectors", "person")]
        flags += ["--person", "person" if "person" in names else "student", "--folds=5", "--json"]
        command = [sys.executable, "-m", "veilbench", "audit", str(vectors), *flags]
        said = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
        if side != RELEASE:
            return json.loads(said)["leakage"]
        vectors.with_suffix(".json").write_bytes(said)
    return json.loads(vectors.with_suffix(".json").read_bytes())["leakage"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the vectors and the release's records")
    parser.add_argument("datasets", nargs="*", default=DATASETS)
    parser.add_argument("--defenses", nargs="+", default=["none", "gan"])
    options, fell = parser.parse_args(), False
    sides = environments(options.folder)
    for name in options.datasets:
        for defense in options.defenses:
            if not (vectors := options.folder / f"{name}-{defense}.npz").exists():
                write_vectors(name, defense, vectors)
            before, now = (audited(vectors, *each) for each in sides.items())
            for secret, leak in before.items():
                change = now[secret]["value"] - leak["value"]
                fell |= change < -MAX_FALL
                row = name, defense, secret, f"{leak['value']:.4f}", f"{change:+.4f}"
                print(f"| {' | '.join(row)} |", flush=True)
    sys.exit(fell)


if __name__ == "__main__":
    main()
