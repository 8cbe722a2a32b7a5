"""`bench run`."""

from collections.abc import Sequence
from pathlib import Path

from veilbench.bench.data.library import DATASETS, Entry, find_dataset
from veilbench.bench.errors import InputError
from veilbench.bench.records import store
from veilbench.bench.training.device import choose_device
from veilbench.catalog import make_cell
from veilbench.cli.console import notice, progress, show
from veilbench.leaderboard.summary import summary


def run_and_report(
    defense: str,
    attacks: Sequence[str],
    dataset: str | None,
    encoder: str | None,
    settings: Sequence[str],
    folds: int,
    seed: int,
    device: str,
    results: Path,
    as_json: bool,
) -> bool:
    """Whether the cell gave scores, and they were saved."""
    with progress() as stages:
        entry = find_dataset(dataset) if dataset is not None else _default_dataset()
        names = [name.strip() for listed in attacks for name in listed.split(",") if name.strip()]
        cell = make_cell(entry.name, defense, names, parse_settings(settings), encoder, folds, seed)
        if dataset is None and entry.source is None:
            notice(
                "The real MOOC table is not here, so this run uses the simulated mooc-sim. "
                "`bench data fetch mooc` gets the real one."
            )
        loaded, chosen_device = entry.load(), choose_device(device)
        store.check_writable(results)
        from veilbench.bench.protocol.run import run_cell

        record = run_cell(cell, loaded, chosen_device, stages)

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


def _default_dataset() -> Entry:
    return DATASETS["mooc" if DATASETS["mooc"].state == "present" else "mooc-sim"]


def parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key:
            raise InputError(f"--set takes KEY=VALUE, such as alpha=0.5, not {pair!r}.")
        if settings.setdefault(key, value) != value:
            raise InputError(f"--set gives {key} twice: {settings[key]!r} and {value!r}.")
    return settings
