"""Defines `bench run`, and how any command saves and shows the record of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show, warn
from veilbench.core.formatting import comma_list
from veilbench.report.terminal import plain

if TYPE_CHECKING:
    from veilbench.core.record import Record


def run(
    defense: Annotated[
        str, Option(metavar="NAME", help="A defense from `bench list`, or MODULE:CLASS.")
    ],
    attack: Annotated[
        list[str],
        Option(metavar="NAME[,NAME...]|all", help="The attackers to train on what it releases."),
    ],
    dataset: options.Dataset = None,
    encoder: options.Encoder = None,
    settings: options.Settings = None,
    folds: Annotated[int, Option(metavar="N", help="Run the first N of the five folds.")] = 5,
    seed: options.Seed = 0,
    protocol: options.Protocol = None,
    device: options.Device = "auto",
    results: options.Results = options.RESULTS,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Measure the utility and the leak of one defense.

    The defense is fitted and frozen. New attackers are then trained on what it releases, and are
    scored on rows that it never saw.

    \b
    Example:
      bench run --defense gan --attack all
    """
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
    if not show_record(record, saved, as_json, verbose):
        raise Exit(1)
    suggest_board([record], results)


def save_record(record: "Record", results: Path) -> Path | None:
    """Saves a record. If that fails it says so and returns None, so that the scores still show."""
    from veilbench.io import store

    try:
        return store.save(record, results)
    except OSError as error:
        notice(f"Error: the record was not saved in {results}: {error.strerror}.")
        return None


def show_record(record: "Record", saved: Path | None, as_json: bool, verbose: bool) -> bool:
    """Prints everything about a run except its JSON. Returns whether it was scored and saved."""
    from veilbench.report.brief import answer, brief
    from veilbench.report.summary import summary

    if record.status == "failed":
        notice(answer(record))
    elif as_json:
        warn(record.warnings)
    elif verbose:
        show(plain(answer(record), "bold"), "", summary(record))
    else:
        show(brief(record))
    if saved:
        notice(f"Saved {saved}")
    return record.status == "ok" and saved is not None


def suggest_board(records: Sequence["Record"], results: Path) -> None:
    """Prints the command that ranks these records."""
    from veilbench.core.spec import command_line

    names = {record.dataset.name for record in records}
    flags = {
        "dataset": names.pop() if len(names) == 1 else None,
        "results": None if results == options.RESULTS else str(results),
    }
    notice(f"Next: {command_line(['leaderboard'], flags.items())}")


def announced_default() -> str:
    """Returns the default dataset, and tells the user if it is the simulated one."""
    from veilbench.runner.resolve import default_dataset

    if (name := default_dataset()) == "mooc-sim":
        notice("Using the simulated mooc-sim. `bench data fetch mooc` gets the real data.")
    return name
