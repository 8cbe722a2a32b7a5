"""Defines `bench run`, and how any command saves and shows the record of a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show, warn
from veilbench.core.formatting import comma_list

if TYPE_CHECKING:
    from veilbench.core.record import Record


def run(
    defense: Annotated[str, Option(metavar="NAME", help="See `bench list`; or MODULE:CLASS.")],
    attack: Annotated[
        list[str], Option(metavar="NAME[,NAME...]|all", help="The attackers to set on it.")
    ],
    dataset: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE.toml|MODULE:CLASS", help="By default mooc if present, else mooc-sim."
        ),
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="By default the one that suits the data.")
    ] = None,
    settings: options.Settings = None,
    folds: Annotated[int, Option(metavar="N", help="Run the first N of the five folds.")] = 5,
    seed: options.Seed = 0,
    protocol: options.Protocol = None,
    device: options.Device = "auto",
    results: options.Results = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Score one defense against fresh attackers."""
    from veilbench.core.spec import RunSpec
    from veilbench.runner.evaluate import evaluate_spec
    from veilbench.runner.resolve import parse_settings

    with progress() as stages:
        chosen = announced_default() if dataset is None else dataset
        spec = RunSpec(
            defense=defense,
            attacks=comma_list(attack),
            dataset=chosen,
            encoder=encoder,
            settings=parse_settings(settings),
            folds=folds,
            seed=seed,
            protocol=protocol or "strict",
        )
        record = evaluate_spec(spec, device, results, stages)
    saved = save_record(record, results)
    if as_json:
        print(record.to_json())
    if not show_record(record, saved, as_json):
        raise Exit(1)


def save_record(record: "Record", results: Path) -> Path | None:
    """Saves a record. If that fails it says so and returns None, so that the scores still show."""
    from veilbench.io import store

    try:
        return store.save(record, results)
    except OSError as error:
        notice(f"Error: the record was not saved in {results}: {error.strerror}.")
        return None


def show_record(record: "Record", saved: Path | None, as_json: bool) -> bool:
    """Prints everything about a run except its JSON. Returns whether it was scored and saved."""
    from veilbench.report.summary import summary

    if record.status == "failed":
        notice(f"The run failed, and has no scores. {record.error}")
    elif as_json:
        warn(record.warnings)
    else:
        show(summary(record))
    if saved:
        notice(f"Record: {saved}")
    return record.status == "ok" and saved is not None


def announced_default() -> str:
    """Returns the default dataset, and tells the user if it is the simulated one."""
    from veilbench.runner.resolve import default_dataset

    if (name := default_dataset()) == "mooc-sim":
        notice(
            "The real MOOC table is not here, so this run uses the simulated mooc-sim. "
            "`bench data fetch mooc` gets the real one."
        )
    return name
