"""`bench sweep`."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from veilbench.bench.datasets.loader import Tools
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.driver import Sweep
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import notice_if_simulated, parse_settings
from veilbench.grids import Grid, merged, read_grids, requests
from veilbench.leaderboard.listing import listing
from veilbench.leaderboard.terminal import count, plain
from veilbench.planning import Request
from veilbench.sweeping import carry_out, check_workers, prepare

INTERRUPTED = 130


@dataclass(frozen=True)
class Running:
    device: str
    jobs: int | None
    scheduler: str | None
    results: Path
    dry_run: bool


def sweep_and_report(
    flags: Grid, settings: Sequence[str], grid_file: Path | None, how: Running, as_json: bool
) -> int:
    """The exit status."""
    flags = {**flags, "set": parse_settings(settings)}
    grids = [merged(grid, flags) for grid in (read_grids(grid_file) if grid_file else [{}])]
    sweep = start(requests(grids), how)
    if any("dataset" not in grid for grid in grids):
        notice_if_simulated()
    if how.dry_run:
        list_cells(sweep, as_json)
        return 0
    if stopped := finish(sweep, how):
        return stopped
    if as_json:
        print(f"[{','.join(record.to_json() for record in sweep.records)}]")
    else:
        show(listing(sweep.records))
    return notice_failures(sweep)


def start(cells: Sequence[Request], how: Running) -> Sweep:
    check_workers(how.device, how.jobs, how.scheduler)
    with progress() as stages:
        sweep = prepare(cells, how.results, Tools(how.device, stages), notice)
    total, waiting = len(sweep.records), len(sweep.waiting)
    notice(f"{count(total, 'cell')}: {total - waiting:,} done, {waiting:,} to run.")
    return sweep


def finish(sweep: Sweep, how: Running) -> int:
    """The exit status if it was stopped, or else 0."""
    try:
        _follow(carry_out(sweep, how.device, how.jobs, how.scheduler), len(sweep.waiting))
    except KeyboardInterrupt:
        notice("Stopped. Finished cells are saved, and the same command resumes.")
        return INTERRUPTED
    except OSError as error:
        notice(
            f"Error: stopped with no record lost, and the same command resumes. "
            f"Cannot write to {how.results}: {error.strerror or error}."
        )
        return 1
    return 0


def notice_failures(sweep: Sweep) -> int:
    """The exit status."""
    if failed := sum(record.status == "failed" for record in sweep.records):
        notice(f"{count(failed, 'cell')} failed. The same command tries again.")
    notice(f"Records: {sweep.folder}")
    return int(failed > 0)


def list_cells(sweep: Sweep, as_json: bool) -> None:
    cells = [(n not in sweep.waiting, record.command) for n, record in enumerate(sweep.records)]
    if as_json:
        print(json.dumps([{"done": done, "command": command} for done, command in cells], indent=1))
        return
    for done, command in cells:
        print(plain(f"{'done ' if done else 'to do'}  {command}").plain)


def _follow(records: Iterable[Record], waiting: int) -> None:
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
