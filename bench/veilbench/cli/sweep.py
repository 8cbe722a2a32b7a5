"""`bench sweep`, and how any run of many cells is shown."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import announced_default
from veilbench.core.formatting import count
from veilbench.report.terminal import plain

if TYPE_CHECKING:
    from veilbench.core.record import Record
    from veilbench.runner.evaluate import Sweep
    from veilbench.runner.resolve import Request

INTERRUPTED = 130
LISTS = "A defense that is given no list runs its default grid. Repeatable."


def sweep(
    defense: Annotated[list[str] | None, Option(metavar="NAME[,NAME...]|all")] = None,
    attack: options.Attacks = None,
    dataset: Annotated[list[str] | None, Option(metavar="NAME|FILE.toml[,...]")] = None,
    encoder: options.Names = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE[,VALUE...]", help=LISTS)
    ] = None,
    folds: Annotated[int | None, Option(metavar="N", help="The first N of five.")] = None,
    seed: Annotated[list[str] | None, Option(metavar="N[,N...]")] = None,
    protocol: options.Protocol = None,
    grid: Annotated[
        Path | None, Option(metavar="FILE.toml", help="The same lists; flags replace them.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    results: options.Results = Path("results"),
    dry_run: options.DryRun = False,
    as_json: Annotated[bool, Option("--json", help="Print the records.")] = False,
) -> None:
    """Run a grid of cells. Finished ones are never computed again."""
    from veilbench.report.listing import listing
    from veilbench.runner.evaluate import Sweep
    from veilbench.runner.grids import read_grids, requests
    from veilbench.runner.resolve import parse_settings

    lists = {"defense": defense, "attack": attack, "dataset": dataset, "encoder": encoder}
    flags: dict[str, Any] = {key: each or None for key, each in {**lists, "seed": seed}.items()}
    flags |= {"folds": folds, "protocol": protocol, "set": parse_settings(settings)}
    cells = requests(grids := read_grids(grid, flags))
    if any("dataset" not in each for each in grids):
        announced_default()
    with swept(cells, Sweep(results, device, jobs, scheduler), dry_run, as_json) as records:
        if as_json:
            print(f"[{','.join(record.to_json() for record in records)}]")
        else:
            show(listing(records))


@contextmanager
def swept(
    cells: Sequence["Request"], how: "Sweep", dry_run: bool, as_json: bool
) -> Iterator[list["Record"]]:
    """Gives the records to be shown, and then exits. A dry run or a stop exits at once."""
    with progress() as stages:
        runner = how.prepare(cells, notice, stages)
    total, waiting = len(runner.records), len(runner.waiting)
    notice(f"{count(total, 'cell')}: {total - waiting:,} done, {waiting:,} to run.")
    if dry_run:
        listed = [(n not in runner.waiting, each.command) for n, each in enumerate(runner.records)]
        lines = (plain(f"{'done ' if done else 'to do'}  {line}").plain for done, line in listed)
        facts = [{"done": done, "command": line} for done, line in listed]
        print(json.dumps(facts, indent=1) if as_json else "\n".join(lines))
        raise Exit
    try:
        _follow(how.run(runner), waiting)
    except KeyboardInterrupt:
        notice("Stopped. Finished cells are saved, and the same command resumes.")
        raise Exit(INTERRUPTED) from None
    except OSError as error:
        notice(
            f"Error: stopped with no record lost, and the same command resumes. "
            f"Cannot write to {how.folder}: {error.strerror or error}."
        )
        raise Exit(1) from None
    yield runner.records
    if failed := sum(record.status == "failed" for record in runner.records):
        notice(f"{count(failed, 'cell')} failed. The same command tries again.")
    notice(f"Records: {how.folder}")
    raise Exit(int(failed > 0))


def _follow(records: Iterable["Record"], waiting: int) -> None:
    started = time.monotonic()
    with progress() as stages:
        bar = stages("Sweeping")
        if waiting:
            bar(0)
        for done, record in enumerate(records, 1):
            bar(done / waiting)
            minutes = (time.monotonic() - started) / done * (waiting - done) / 60
            ending = f"FAILED: {record.error}" if record.status == "failed" else ""
            left = f"(about {max(minutes, 1):.0f} min remaining)" if done < waiting else ""
            notice(" ".join(filter(None, (f"[{done}/{waiting}]", record.command, ending, left))))
