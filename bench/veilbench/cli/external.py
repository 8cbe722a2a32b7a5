"""Defines `bench export` and `bench score`, for a method that runs outside Veilbench."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress
from veilbench.cli.run import announced_default, save_record, show_record
from veilbench.core.formatting import comma_list, count

DATASET = "NAME|FILE.toml|MODULE:CLASS"


def export(
    output: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    dataset: Annotated[
        str | None, Option(metavar=DATASET, help="By default mooc if present, else mooc-sim.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="It makes the undefended vectors.")
    ] = None,
    settings: options.Settings = None,
    folds: Annotated[int, Option(metavar="N", help="Write the first N of the five folds.")] = 5,
    seed: options.Seed = 0,
    device: options.Device = "auto",
) -> None:
    """Write a dataset's folds, for a method that lives in other code."""
    from veilbench.core.spec import RunSpec, as_argument
    from veilbench.release.export import EXAMPLE, score_command, write_export
    from veilbench.runner.resolve import parse_settings

    with progress() as stages:
        chosen = announced_default() if dataset is None else dataset
        spec = RunSpec("none", ["linear"], chosen, encoder, parse_settings(settings), folds, seed)
        manifest = write_export(spec, output, device, stages)
    notice(
        f"Wrote {count(manifest.folds, 'fold')} to {output}, with the rows' secrets. "
        "Its README.md says what to send back. To try it with a simple method:\n"
        f"  {shlex.join(['python', as_argument(output / EXAMPLE)])}\n"
        f"  {score_command(output, manifest.dataset)}"
    )


def score(
    folder: Annotated[Path, Argument(metavar="DIR", help="An export, with released.npy files.")],
    name: Annotated[str, Option("--name", metavar="NAME", help="The method's, for the boards.")],
    attack: options.Attacks = None,
    description: Annotated[str | None, Option(metavar="TEXT", help="One line about it.")] = None,
    paper: Annotated[str | None, Option(metavar="TEXT", help="Where it is from.")] = None,
    folds: Annotated[int | None, Option(metavar="N", help="Only the first N folds.")] = None,
    dataset: Annotated[
        str | None, Option(metavar=DATASET, help="The export's data, if it is code or has moved.")
    ] = None,
    device: options.Device = "auto",
    results: options.Results = Path("results"),
    as_json: Annotated[
        bool, Option("--json", help="Print the record, or a list for several settings.")
    ] = False,
) -> None:
    """Attack the vectors that a method made from an export."""
    from veilbench.core.spec import ScoreSpec
    from veilbench.datasets.loader import LoadOptions
    from veilbench.io import store
    from veilbench.models.device import check_device
    from veilbench.release.external import runs_of_export
    from veilbench.runner.evaluate import evaluate_in_process

    attacks = comma_list(attack or ["all"])
    spec = ScoreSpec(str(folder), name, attacks, dataset, folds, description, paper)
    check_device(device)
    with progress() as stages:
        runs, data = runs_of_export(spec, LoadOptions(device, stages))
        store.check_writable(results)
        records = evaluate_in_process(runs, data, device, stages)
        done = [(record, save_record(record, results)) for record in records]
    if as_json:
        listed = ",".join(record.to_json() for record, _ in done)
        print(listed if len(done) == 1 else f"[{listed}]")
    succeeded = [show_record(record, saved, as_json) for record, saved in done]
    if not all(succeeded):
        raise Exit(1)
