"""The commands and their flags. Each imports its work when called, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from veilbench.bench.errors import InputError
from veilbench.cli import own_data
from veilbench.cli.options import (
    Attacks,
    Device,
    DryRun,
    Jobs,
    Json,
    Names,
    Protocol,
    Results,
    Scheduler,
    Seed,
    Settings,
)

BAD_INPUT = 2

app = typer.Typer(
    help="Train a defense, freeze it, set fresh attackers on it, and see what still leaks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
data = typer.Typer(
    help="List, fetch and import datasets.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(data, name="data")


@app.command()
def run(
    defense: Annotated[
        str, typer.Option(metavar="NAME", help="See `bench list`; or MODULE:CLASS.")
    ],
    attack: Annotated[
        list[str], typer.Option(metavar="NAME[,NAME...]|all", help="The attackers to set on it.")
    ],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default mooc if present, else mooc-sim.")
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default the one that suits the data.")
    ] = None,
    settings: Settings = None,
    folds: Annotated[int, typer.Option(metavar="N", help="Run the first N of the five folds.")] = 5,
    seed: Seed = 0,
    protocol: Protocol = None,
    device: Device = "auto",
    results: Results = Path("results"),
    as_json: Json = False,
) -> None:
    """Score one defense against fresh attackers."""
    from veilbench.cli.run import run_and_report

    how = folds, seed, protocol or "strict", device, results, as_json
    if not run_and_report(defense, attack, dataset, encoder, settings or [], *how):
        raise typer.Exit(1)


@app.command()
def sweep(
    defense: Annotated[list[str] | None, typer.Option(metavar="NAME[,NAME...]|all")] = None,
    attack: Attacks = None,
    dataset: Names = None,
    encoder: Names = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE[,VALUE...]",
            help="A defense that is given no list runs its default grid. Repeatable.",
        ),
    ] = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="The first N of five.")] = None,
    seed: Annotated[list[str] | None, typer.Option(metavar="N[,N...]")] = None,
    protocol: Protocol = None,
    grid: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="The same lists; flags replace them.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    results: Results = Path("results"),
    dry_run: DryRun = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the records.")] = False,
) -> None:
    """Run a grid of cells. Finished ones are never computed again."""
    from veilbench.cli.sweep import Running, sweep_and_report

    lists = {"defense": defense, "attack": attack, "dataset": dataset, "encoder": encoder}
    flags = {key: ",".join(each) for key, each in {**lists, "seed": seed}.items() if each}
    how = Running(device, jobs, scheduler, results, dry_run)
    whole = {"folds": folds, "protocol": protocol}
    raise typer.Exit(sweep_and_report({**flags, **whole}, settings or [], grid, how, as_json))


@app.command()
def leaderboard(
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only the records in this folder.")
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Only the published records.")
    ] = False,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this dataset.")] = None,
    budget: Annotated[
        str, typer.Option(metavar="SHARE", help="How much of the undefended leak may remain.")
    ] = "0.1",
    style: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="table, markdown, csv, latex, json or html; svg, png or pdf for the trade-off. "
            "By default, what the name of --output suggests.",
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="PATH", help="Write to a file.")] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each figure as SVG, PNG and PDF.")
    ] = None,
) -> None:
    """Rank the published defenses, and yours from ./results among them."""
    from veilbench.cli.leaderboard import show_leaderboard

    show_leaderboard(results, published, dataset, budget, style, output, figures)


@app.command()
def reproduce(
    paper: Annotated[
        str, typer.Argument(metavar="mooc|text", help="Yang et al., or Coavoux et al.")
    ],
    results: Results = Path("results"),
    output: Annotated[
        Path, typer.Option(metavar="DIR", help="For the report, its tables and its figures.")
    ] = Path("reproduction"),
    published: Annotated[
        bool, typer.Option("--published", help="Run nothing: judge the published records.")
    ] = False,
    folds: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="By default five on the real MOOC tables and blog, else one."
        ),
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    dry_run: DryRun = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")] = False,
) -> None:
    """Rerun a paper's experiments, and give a verdict on each of its claims."""
    from veilbench.cli.reproduce import reproduce_and_report
    from veilbench.cli.sweep import Running

    how = Running(device, jobs, scheduler, results, dry_run)
    raise typer.Exit(reproduce_and_report(paper, published, folds, how, output, as_json))


for command in (own_data.audit, own_data.protect, own_data.new, own_data.check):
    app.command()(command)


@app.command("list")
def list_plugins() -> None:
    """Show the defenses, attackers and encoders, with their settings."""
    from veilbench.cli.show import show_plugins

    show_plugins()


@data.command("list")
def list_datasets() -> None:
    """Show each dataset's state, origin and terms."""
    from veilbench.cli.data import show_datasets

    show_datasets()


@data.command()
def fetch(
    name: str,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Download from here instead. The hash is still checked."),
    ] = None,
) -> None:
    """Show a dataset's terms, download it, and check its hash."""
    from veilbench.cli.data import fetch_dataset

    fetch_dataset(name, mirror)


@data.command("import")
def import_logs(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Logs, folders or archives of them.")
    ],
    log_format: Annotated[str, typer.Option("--format", metavar="events|edx|coursera|xapi")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="For `bench run --dataset`.")],
    answers: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table: learner, video or problem, time, correct."),
    ] = None,
    problems: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table: problem, video.")
    ] = None,
    videos: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table: video, length in seconds.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write the nine features here.")
    ] = None,
) -> None:
    """Turn a course's video logs into a named dataset."""
    from veilbench.cli.importing import import_and_report

    import_and_report(files, log_format, name, answers, problems, videos, output)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A console that lacks a character should not cost the user the result.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        app()
    except InputError as error:
        _notice(f"Error: {error}")
        sys.exit(BAD_INPUT)
    finally:
        for source, problem in getattr(
            sys.modules.get("veilbench.catalog"), "problems", {}
        ).items():
            _notice(f"Warning: the plug-in {source} is broken, and was left out. {problem}")


def _notice(text: str) -> None:
    from veilbench.cli.console import notice

    notice(text)
