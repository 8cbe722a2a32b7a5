"""The commands as functions. Each gives records as plain dicts, and bad input is a ValueError."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from veilbench.bench.datasets.loader import Tools
from veilbench.bench.defense import Defense
from veilbench.bench.errors import InputError
from veilbench.bench.records import store
from veilbench.bench.training.device import check_device
from veilbench.grids import listed, merged, read_grids, requests
from veilbench.planning import Request, default_dataset
from veilbench.sweeping import carry_out, check_workers, prepare

Names = str | Sequence[str]


def _listed(values: Any) -> Any:
    return values if values is None or isinstance(values, str | int | type) else list(values)


def run(
    defense: str | type[Defense],
    attack: Names = "all",
    *,
    dataset: str | None = None,
    encoder: str | None = None,
    settings: Mapping[str, Any] | None = None,
    folds: int = 5,
    seed: int = 0,
    device: str = "auto",
    results: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """As `bench run`. The record is saved only if `results` names a folder."""
    from veilbench.bench.sweep.single import run_one

    attacks, name = listed(_listed(attack), "attack"), dataset or default_dataset()
    request = Request(defense, attacks, name, encoder, settings or {}, folds, seed)
    cell = request.cell()
    check_device(device)
    if results is not None:
        store.check_writable(Path(results))
    record = run_one(cell, request.loader().load(Tools(device)), device)
    if results is not None:
        store.save(record, Path(results))
    return record.model_dump(mode="json")


def sweep(
    defense: str | type[Defense] | Sequence[str | type[Defense]] | None = None,
    attack: Names | None = None,
    *,
    dataset: Names | None = None,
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
    check_workers(device, jobs, scheduler)
    lists = {"defense": defense, "attack": attack, "dataset": dataset, "encoder": encoder}
    given = {key: _listed(each) for key, each in {**lists, "seed": seed}.items()}
    given |= {"folds": folds, "set": settings}
    grids = [merged(each, given) for each in (read_grids(Path(grid)) if grid else [{}])]
    work = prepare(requests(grids), Path(results), Tools(device), warnings.warn)
    for _ in carry_out(work, device, jobs, scheduler):
        pass
    return [record.model_dump(mode="json") for record in work.records]


def audit(
    data: Any,
    secret: Any,
    task: Any = None,
    person: Any = None,
    *,
    text: bool | str = False,
    bins: int = 4,
    encoder: str | None = None,
    attack: Names = "all",
    folds: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> dict[str, Any]:
    """As `bench audit`, on a NumPy array, a pandas frame, a tensor or, with `text`, strings.

    `secret`, `task` and `person` are values, a mapping from names to values, or names of columns.
    """
    from veilbench.auditing import audit_dataset
    from veilbench.bench.tables.memory import framed
    from veilbench.bench.tables.roles import cast

    check_device(device)
    frame, roles = framed(data, secret, task, person, text)
    dataset = cast(frame, replace(roles, bins=bins)).dataset
    if not dataset.secrets:
        raise InputError("Name at least one secret.")
    record = audit_dataset(dataset, listed(_listed(attack), "attack"), encoder, folds, seed, device)
    # An empty `leakage` must not be read as no leak.
    if record.status == "failed":
        raise RuntimeError(f"The audit failed. {record.error}")
    return record.model_dump(mode="json")
