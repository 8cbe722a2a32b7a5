"""Defines `run` and `sweep`, which score defenses on a named dataset."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from veilbench.api.annotations import Attacks, DefenseName, Location, OneOrMore, Settings
from veilbench.api.results import Result
from veilbench.core.arguments import checked
from veilbench.core.record import Protocol, Record
from veilbench.core.spec import RunSpec
from veilbench.datasets.loader import Data, LoadOptions
from veilbench.io import store
from veilbench.report.digest import run_digest
from veilbench.runner.evaluate import evaluate, evaluate_spec, plan_sweep
from veilbench.runner.executors import SweepOptions
from veilbench.runner.grids import as_list, read_grids, specs_of
from veilbench.runner.resolve import default_dataset

# A name, the path of a description, or a class.
DatasetName = str | Path | type[Data]
# A name, MODULE:CLASS or a torch module, which is known here only as a callable.
EncoderName = str | Callable[..., Any]


@checked
def run(
    defense: DefenseName,
    attack: Attacks = "all",
    *,
    dataset: DatasetName | None = None,
    encoder: EncoderName | None = None,
    settings: Settings | None = None,
    folds: int = 5,
    seed: int = 0,
    protocol: Protocol = "strict",
    device: str = "auto",
    results: Location | None = None,
) -> Result:
    """Scores one defense on one dataset, as `bench run` does.

    Args:
        defense: A name, `"MODULE:CLASS"`, or a subclass of `Defense`.
        attack: One or more attackers, as names or classes.
        dataset: A name, the path of a description, or a subclass of `Data`. The default is `mooc`
            if its file is present, and otherwise the simulated `mooc-sim`.
        encoder: A name, `"hf:MODEL"` or an `nn.Module`. By default it suits the dataset.
        settings: Settings of the defense, the encoder and the dataset, as `--set` takes them.
        folds: The number of folds to run, from 1 to 5.
        seed: Seeds the splits, the training and the noise.
        protocol: `"paper"` uses the papers' weaker attack, and its records are never ranked.
        device: Where networks train: `"auto"`, `"cpu"` or `"cuda"`.
        results: A folder to save the record in. Without it, nothing is saved.

    Returns:
        The run's record. If the run failed, its `status` is "failed" and it has no scores.
    """
    attacks, folder = as_list(attack, "attack"), None if results is None else Path(results)
    name = dataset or default_dataset()
    spec = RunSpec(defense, attacks, name, encoder, settings or {}, folds, seed, protocol)
    record = evaluate_spec(spec, device, folder)
    if folder is not None:
        store.save(record, folder)
    return _result(record)


@checked
def sweep(
    defense: OneOrMore[DefenseName] | None = None,
    attack: Attacks | None = None,
    *,
    dataset: OneOrMore[DatasetName] | None = None,
    encoder: OneOrMore[EncoderName] | None = None,
    settings: Settings | None = None,
    folds: int | None = None,
    seed: OneOrMore[int] | None = None,
    protocol: Protocol | None = None,
    grid: Location | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    results: Location = "results",
) -> list[Result]:
    """Scores every combination of defenses, datasets and settings, as `bench sweep` does.

    It takes the arguments of `run`, and those below. `defense`, `dataset`, `encoder`, `seed` and
    each setting may be a list. Runs that are already in `results` are not repeated.

    Args:
        grid: The path of a TOML file that lists the runs. Other arguments replace its keys.
        jobs: The number of processes. The default is one for each core, up to four.
        scheduler: The address of a Dask scheduler to run on.
        results: The folder that the records are saved in.

    Returns:
        A result for each run. A run that fails does not stop the others, and its `status` is
            "failed".
    """
    how = SweepOptions(device, jobs, scheduler)
    names = {"defense": defense, "attack": attack, "dataset": dataset, "encoder": encoder}
    others = {"seed": seed, "folds": folds, "protocol": protocol, "set": settings}
    grids = read_grids(Path(grid) if grid else None, names | others)
    plan = plan_sweep(specs_of(grids), Path(results), LoadOptions(device), warnings.warn)
    list(evaluate(plan, how.workers(plan.runs)))
    return [_result(record) for record in plan.records]


def _result(record: Record) -> Result:
    return Result(record.model_dump(mode="json"), run_digest(record))
