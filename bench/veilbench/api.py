"""The commands as functions. Each gives records as plain dicts, and bad input is a ValueError."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from veilbench.core.attacker import Attacker
from veilbench.core.defense import Defense
from veilbench.core.errors import InputError
from veilbench.core.plugin import Plugin
from veilbench.core.spec import FileSpec, RunSpec
from veilbench.datasets.loader import Data, LoadOptions
from veilbench.io import store
from veilbench.release.audit import Auditor, audit_frame
from veilbench.report.gate import Limits
from veilbench.runner.evaluate import evaluate, evaluate_spec, plan_sweep
from veilbench.runner.executors import SweepOptions
from veilbench.runner.grids import as_list, read_grids, specs_of
from veilbench.runner.resolve import default_dataset

Names = str | Sequence[str]
# A name, the path of a description, or a class.
DatasetName = str | Path | type[Data]
Attack = str | type[Attacker]
Attacks = Attack | Sequence[Attack]


def _listed(values: Any) -> Any:
    if isinstance(values, Plugin):
        raise InputError(f"Give the class {type(values).__name__} itself, not an instance of it.")
    return values if values is None or isinstance(values, str | Path | int | type) else list(values)


def run(
    defense: str | type[Defense],
    attack: Attacks = "all",
    *,
    dataset: DatasetName | None = None,
    encoder: str | None = None,
    settings: Mapping[str, Any] | None = None,
    folds: int = 5,
    seed: int = 0,
    device: str = "auto",
    results: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """As `bench run`. The record is saved only if `results` names a folder."""
    attacks, folder = as_list(_listed(attack), "attack"), None if results is None else Path(results)
    name = dataset or default_dataset()
    spec = RunSpec(defense, attacks, name, encoder, settings or {}, folds, seed)
    record = evaluate_spec(spec, device, folder)
    if folder is not None:
        store.save(record, folder)
    return record.model_dump(mode="json")


def sweep(
    defense: str | type[Defense] | Sequence[str | type[Defense]] | None = None,
    attack: Attacks | None = None,
    *,
    dataset: DatasetName | Sequence[DatasetName] | None = None,
    encoder: Names | None = None,
    settings: Mapping[str, Any] | None = None,
    folds: int | None = None,
    seed: int | Sequence[int] | None = None,
    grid: str | PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    results: str | PathLike[str] = "results",
) -> list[dict[str, Any]]:
    """As `bench sweep`. Each setting has one value or a list. A failed cell's record says so."""
    how = SweepOptions(device, jobs, scheduler)
    lists = {"defense": defense, "attack": attack, "dataset": dataset, "encoder": encoder}
    given = {key: _listed(each) for key, each in {**lists, "seed": seed}.items()}
    grids = read_grids(Path(grid) if grid else None, given | {"folds": folds, "set": settings})
    plan = plan_sweep(specs_of(grids), Path(results), LoadOptions(device), warnings.warn)
    list(evaluate(plan, how.workers(plan.runs)))
    return [record.model_dump(mode="json") for record in plan.records]


def audit(
    data: Any,
    secret: Any = None,
    task: Any = None,
    person: Any = None,
    *,
    text: bool | str = False,
    recover: str | Sequence[str] | None = None,
    bins: int = 4,
    encoder: str | None = None,
    attack: Attacks = "all",
    folds: int | None = None,
    seed: int = 0,
    device: str = "auto",
    fail_above: float | Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """As `bench audit`, on a NumPy array, a pandas frame, a tensor or, with `text`, strings.

    `secret`, `task` and `person` are values, a mapping from names to values, or names of columns.
    `recover` is the text behind each row, or the name of its column. `fail_above` is a limit for
    every secret, or a mapping from secrets to limits; with it, the record has a `verdict`.
    """
    from veilbench.io.in_memory import frame_and_roles

    limits = Limits.of(fail_above)
    frame, roles = frame_and_roles(data, secret, task, person, text, recover)
    if not (roles.secrets or roles.recover):
        raise InputError("Name at least one secret, or give the texts to `recover`.")
    spec = FileSpec(
        secrets=roles.secrets,
        tasks=roles.tasks,
        person=roles.person,
        text=roles.text,
        recover=roles.recover,
        bins=bins,
        encoder=encoder,
        attacks=as_list(_listed(attack), "attack"),
        folds=folds,
        seed=seed,
        device=device,
        fail_above=limits.every_secret,
        named_limits=limits.named,
    )
    record, _ = audit_frame(frame, replace(roles, bins=bins), Auditor(spec))
    # An empty `leakage` must not be read as no leak.
    if record.status == "failed":
        raise RuntimeError(f"The audit failed. {record.error}")
    return record.model_dump(mode="json")
