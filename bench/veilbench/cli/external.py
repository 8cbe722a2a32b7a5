"""Defines `bench export` and `bench score`, for a method that runs outside Veilbench."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress
from veilbench.cli.run import announced_default, save_record, show_record, suggest_board
from veilbench.core.formatting import comma_list, count


def export(
    output: Annotated[Path, Option(metavar="DIR", help="The new or empty folder to write to.")],
    dataset: options.Dataset = None,
    encoder: options.Encoder = None,
    settings: options.Settings = None,
    folds: Annotated[int, Option(metavar="N", help="Write the first N of the five folds.")] = 5,
    seed: options.Seed = 0,
    device: options.Device = "auto",
) -> None:
    """Write a dataset's folds, for a method that runs outside Veilbench."""
    from veilbench.core.spec import RunSpec, as_argument
    from veilbench.release.export import EXAMPLE, score_command, write_export
    from veilbench.runner.resolve import parse_settings

    with progress() as stages:
        chosen = announced_default() if dataset is None else dataset
        spec = RunSpec("none", ["linear"], chosen, encoder, parse_settings(settings), folds, seed)
        manifest = write_export(spec, output, device, stages)
    notice(
        f"Wrote {count(manifest.folds, 'fold')} to {output}. The files hold the rows' secrets.\n"
        "The README.md there says what your method must write. To try the example method:\n"
        f"  {shlex.join(['python', as_argument(output / EXAMPLE)])}\n"
        f"  {score_command(output, manifest.dataset)}"
    )


def score(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="An export to which a method added released.npy files.")
    ],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="The method's name on a leaderboard.")
    ],
    attack: options.Attacks = None,
    description: Annotated[
        str | None, Option(metavar="TEXT", help="One line that describes the method.")
    ] = None,
    paper: Annotated[str | None, Option(metavar="TEXT", help="The method's paper.")] = None,
    folds: Annotated[int | None, Option(metavar="N", help="Score only the first N folds.")] = None,
    dataset: Annotated[
        str | None,
        Option(metavar=options.DATASET, help="The export's dataset, if it is code or has moved."),
    ] = None,
    device: options.Device = "auto",
    results: options.Results = options.RESULTS,
    as_json: Annotated[
        bool, Option("--json", help="Print the record as JSON, or a list for several settings.")
    ] = False,
    verbose: options.Verbose = False,
) -> None:
    """Measure the utility and the leak of vectors that a method made from an export."""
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
    succeeded = [show_record(record, saved, as_json, verbose) for record, saved in done]
    if not all(succeeded):
        raise Exit(1)
    suggest_board([record for record, _ in done], results)
