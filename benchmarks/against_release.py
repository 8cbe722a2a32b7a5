"""The last release and today's code, one after the other on the same work, in one run."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from audits import write_embeddings
from commands import measure
from release import RELEASE, environments, ufrgs

ALL = "--defense none --attack all"
SIXTEEN_VALUES = """
import numpy as np
from veilbench import Defense

class Sixteen(Defense):
    name = "sixteen"

    def fit(self, rows):
        cuts = np.nanmedian(rows.values[:, :4], axis=0)
        return lambda values, rng: 1.0 * (values[:, :4] > cuts)
"""
# It prints the seconds of one thread, as the record of a run would.
HUNDRED_GANS = """
import itertools, json, sys, time
sys.path.insert(0, sys.argv[1])
import stacking as s
if hasattr(s, "cross_validation"):
    study = s.cross_validation("mooc", "cpu")
    study.jobs = study.fitting_inputs
else:
    request = s.Request("gan", dataset="mooc")
    study = s.Study(request.loader().load(), request.cell())
grid = itertools.product(s.SIZES, s.ALPHAS)
jobs = [job for size, alpha in grid for job in study.jobs(s.Gan(size=size, alpha=alpha))]
setup = study.setup if hasattr(study, "setup") else study.workshop
s.torch.set_num_threads(1)
print(json.dumps({"seconds": s.timed(lambda: s.Gan.fit_many(jobs, setup("")), "cpu")}))
"""
# name: (arguments, the gain that is wanted)
WORK = {
    "ufrgs": ("audit {ufrgs} --secret 1 --task 11 --folds 1", 5),
    "oulad": (f"run --dataset oulad {ALL}", 5),
    "sixteen": ("run --dataset oulad --defense sixteen:Sixteen --attack all --folds 1", 20),
    "mooc": (f"run --dataset mooc {ALL}", 3),
    "embeddings": ("audit x.npz --secret secret --task task", 3),
    "main": ("run --dataset mooc --defense gan --attack mlp", 2),
    "gans": ("", 2),
    "load": ("protect rows.csv --load release --output out.csv", 4),
}


def prepare(folder: Path, release: dict[str, str]) -> None:
    write_embeddings(folder, 10_000)
    (folder / "sixteen.py").write_text(SIXTEEN_VALUES)
    rows = np.random.default_rng(0).normal(size=(1000, 11))
    rows[:, 0] = rows[:, 1] + rows[:, 0] > 0
    header = ",".join(["secret", *(f"f{n}" for n in range(10))])
    np.savetxt(folder / "rows.csv", rows, "%g", ",", header=header, comments="")
    fit = "protect rows.csv --defense leace --secret secret --save release --output out.csv"
    measure([*fit.split(), "--attack=linear", "--folds=1"], folder, release)


def timed(name: str, folder: Path, environment: dict[str, str]) -> tuple[float, float]:
    if name == "gans":
        own = Path(environment.get("PYTHONPATH", __file__)).parent
        scripts = own / "benchmarks" if (own / "benchmarks").exists() else Path(__file__).parent
        command = [sys.executable, "-c", HUNDRED_GANS, str(scripts)]
        said = subprocess.check_output(command, env=environment | {"OMP_NUM_THREADS": "1"})
        return json.loads(said)["seconds"], np.nan
    arguments = [word.format(ufrgs=ufrgs()) for word in WORK[name][0].split()]
    seconds, gb = min(
        measure(arguments, folder, environment) for _ in range(1 + 4 * (name == "load"))
    )
    if name == "sixteen":
        # The attack alone, without the baselines that the run also finds.
        record = max(folder.glob("results/*sixteen*"), key=lambda path: path.stat().st_mtime)
        seconds = json.loads(record.read_bytes())["seconds"]["attacks"]
    return seconds, gb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=WORK, help=", ".join(WORK))
    names = parser.parse_args().names
    print(f"| Work | {RELEASE} | Today | Gain | Wanted | Memory, GB |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as scratch:
        sides = environments(folder := Path(scratch))
        prepare(folder, sides[RELEASE])
        for name in names:
            (before, held), (now, holds) = (timed(name, folder, each) for each in sides.values())
            times = f"{before:.3g} s | {now:.3g} s | {before / now:.1f}× | {WORK[name][1]}×"
            print(f"| {name} | {times} | {held:.2f} to {holds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
