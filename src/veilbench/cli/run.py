"""`bench run`."""

from collections.abc import Sequence
from pathlib import Path

from veilbench.bench.datasets.loader import Tools
from veilbench.bench.errors import InputError
from veilbench.bench.records import store
from veilbench.bench.training.device import check_device
from veilbench.cli.console import notice, progress, show
from veilbench.leaderboard.summary import summary
from veilbench.planning import Request, default_dataset


def run_and_report(
    defense: str,
    attacks: Sequence[str],
    dataset: str | None,
    encoder: str | None,
    settings: Sequence[str],
    folds: int,
    seed: int,
    protocol: str,
    device: str,
    results: Path,
    as_json: bool,
) -> bool:
    """Whether the cell gave scores, and they were saved."""
    with progress() as stages:
        names = split_lists(attacks)
        chosen = default_dataset() if dataset is None else dataset
        request = Request(
            defense,
            names,
            chosen,
            encoder,
            parse_settings(settings),
            folds,
            seed,
            protocol=protocol,
        )
        cell = request.cell()
        if dataset is None:
            notice_if_simulated()
        check_device(device)
        loaded = request.loader().load(Tools(device, stages))
        store.check_writable(results)
        from veilbench.bench.sweep.single import run_one

        record = run_one(cell, loaded, device, stages)

    try:
        saved = store.save(record, results)
    except OSError as error:
        saved = None
        notice(f"Error: the record was not saved in {results}: {error.strerror}.")
    if as_json:
        print(record.to_json())
    if record.status == "failed":
        notice(f"The run failed, and has no scores. {record.error}")
    elif as_json:
        for warning in record.warnings:
            notice(f"Warning: {warning}")
    else:
        show(summary(record))
    if saved:
        notice(f"Record: {saved}")
    return record.status == "ok" and saved is not None


def split_lists(flags: Sequence[str]) -> list[str]:
    return [name.strip() for listed in flags for name in listed.split(",") if name.strip()]


def notice_if_simulated() -> None:
    if default_dataset() == "mooc-sim":
        notice(
            "The real MOOC table is not here, so this run uses the simulated mooc-sim. "
            "`bench data fetch mooc` gets the real one."
        )


def parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key:
            raise InputError(f"--set takes KEY=VALUE, such as alpha=0.5, not {pair!r}.")
        if settings.setdefault(key, value) != value:
            raise InputError(f"--set gives {key} twice: {settings[key]!r} and {value!r}.")
    return settings
