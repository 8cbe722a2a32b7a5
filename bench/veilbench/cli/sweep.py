"""Defines `bench sweep`, and shows the progress of any command that makes many runs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import announced_default, suggest_board
from veilbench.core.formatting import count
from veilbench.report.terminal import Labelled

if TYPE_CHECKING:
    from veilbench.core.record import Record
    from veilbench.core.spec import RunSpec
    from veilbench.runner.evaluate import Plan
    from veilbench.runner.executors import SweepOptions

INTERRUPTED = 130
SET_HELP = "The values to try. A defense that is given no list runs its default grid. Repeatable."
GRID_HELP = "Read these lists from a file. A flag replaces the file's list."


def _list_option(metavar: str, things: str) -> Any:
    return Option(metavar=metavar, help=f"The {things} to run.")


def sweep(
    defense: Annotated[list[str] | None, _list_option("NAME[,NAME...]|all", "defenses")] = None,
    attack: options.Attacks = None,
    dataset: Annotated[list[str] | None, _list_option("NAME|FILE.toml[,...]", "datasets")] = None,
    encoder: Annotated[list[str] | None, _list_option("NAME[,NAME...]", "encoders")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE[,VALUE...]", help=SET_HELP)
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="Run the first N of the five folds.")
    ] = None,
    seed: Annotated[list[str] | None, _list_option("N[,N...]", "seeds")] = None,
    protocol: options.Protocol = None,
    grid: Annotated[Path | None, Option(metavar="FILE.toml", help=GRID_HELP)] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    results: options.Results = options.RESULTS,
    dry_run: options.DryRun = False,
    as_json: Annotated[bool, Option("--json", help="Print the records as JSON.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Run every combination of several defenses, settings and datasets.

    A finished run is saved at once, and is never computed again, so a stopped sweep resumes.

    \b
    Example:
      bench sweep --defense gan --set size=2,4 --set alpha=0.5,0.9
    """
    from veilbench.report.brief import listing
    from veilbench.report.summary import summary
    from veilbench.runner.executors import SweepOptions
    from veilbench.runner.grids import read_grids, specs_of
    from veilbench.runner.resolve import parse_settings

    flags: dict[str, Any] = {
        "defense": defense or None,
        "attack": attack or None,
        "dataset": dataset or None,
        "encoder": encoder or None,
        "seed": seed or None,
        "folds": folds,
        "protocol": protocol,
        "set": parse_settings(settings),
    }
    grids = read_grids(grid, flags)
    specs = specs_of(grids)
    if any("dataset" not in each for each in grids):
        announced_default()
    with running_sweep(
        specs, results, SweepOptions(device, jobs, scheduler), dry_run, as_json
    ) as records:
        if as_json:
            print(f"[{','.join(record.to_json() for record in records)}]")
        else:
            show(listing(records))
            for record in records:
                if verbose and record.status == "ok":
                    show("", summary(record))
        notice(f"The records are in {results}")
        suggest_board(records, results)


@contextmanager
def running_sweep(
    specs: Sequence["RunSpec"],
    results: Path,
    how: "SweepOptions",
    dry_run: bool,
    as_json: bool,
    cached: bool = True,
) -> Iterator[list["Record"]]:
    """Runs a sweep, yields its records to be shown, and exits. A dry run exits without yielding."""
    from veilbench.datasets.loader import LoadOptions
    from veilbench.runner.evaluate import evaluate, plan_sweep

    with progress() as stages:
        plan = plan_sweep(specs, results, LoadOptions(how.device, stages), notice, cached)
    total, waiting = len(plan.runs), len(plan.waiting)
    notice(f"{count(total, 'run')}: {total - waiting:,} done, {waiting:,} to run.")
    if dry_run:
        _show_plan(plan, as_json)
        raise Exit
    with resumable(results):
        _show_progress(evaluate(plan, how.workers(plan.runs)), plan)
    yield plan.records
    if failed := sum(record.status == "failed" for record in plan.records):
        notice(f"{count(failed, 'run')} failed. The same command tries again.")
    raise Exit(int(failed > 0))


@contextmanager
def resumable(results: Path) -> Iterator[None]:
    """Exits with the advice to run the command again, if it is stopped or cannot save a record."""
    try:
        yield
    except KeyboardInterrupt:
        notice("Stopped. Finished runs are saved, and the same command resumes.")
        raise Exit(INTERRUPTED) from None
    except OSError as error:
        notice(
            f"Error: stopped with no record lost, and the same command resumes. "
            f"Cannot write to {results}: {error.strerror or error}."
        )
        raise Exit(1) from None


def _show_plan(plan: "Plan", as_json: bool) -> None:
    """Lists the command of each run, and whether it is done."""
    runs = [(at in plan.finished, run.spec.command) for at, run in enumerate(plan.runs)]
    if as_json:
        print(json.dumps([{"done": done, "command": command} for done, command in runs], indent=1))
        return
    show(*(Labelled("done " if done else "to do", f"  {command}") for done, command in runs))


def _show_progress(records: Iterable["Record"], plan: "Plan") -> None:
    """Counts the runs as they finish, and reports each failure at once."""
    waiting = len(plan.waiting)
    if not waiting:
        return
    with progress() as stages:
        stages(f"0 of {count(waiting, 'run')} done")(0)
        for done, record in enumerate(records, 1):
            title = f"{done:,} of {count(waiting, 'run')} done{_remaining(plan.seconds_left)}"
            stages(title)(done / waiting)
            if record.status == "failed":
                notice(f"This run failed: {record.error}\n  {record.command}")


def _remaining(seconds: float) -> str:
    if seconds < 1:
        return ""
    return (
        f", about {seconds:.0f} s left" if seconds < 90 else f", about {seconds / 60:.0f} min left"
    )
