"""`bench sweep`."""

import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from veilbench.bench.datasets.loader import Tools
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.driver import Sweep
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import notice_if_simulated, parse_settings
from veilbench.grids import Grid, merged, read_grids
from veilbench.leaderboard.listing import listing
from veilbench.leaderboard.terminal import count, plain
from veilbench.sweeping import carry_out, check_workers, prepare

INTERRUPTED = 130


def sweep_and_report(
    flags: Grid,
    settings: Sequence[str],
    grid_file: Path | None,
    device: str,
    jobs: int | None,
    scheduler: str | None,
    results: Path,
    dry_run: bool,
    as_json: bool,
) -> int:
    """The exit status."""
    check_workers(device, jobs, scheduler)
    flags = {**flags, "set": parse_settings(settings)}
    grids = [merged(grid, flags) for grid in (read_grids(grid_file) if grid_file else [{}])]
    with progress() as stages:
        sweep = prepare(grids, results, Tools(device, stages), notice)
    if any("dataset" not in grid for grid in grids):
        notice_if_simulated()
    total, waiting = len(sweep.records), len(sweep.waiting)
    notice(f"{count(total, 'cell')}: {total - waiting:,} done, {waiting:,} to run.")
    if dry_run:
        _list_cells(sweep, as_json)
        return 0
    try:
        _follow(carry_out(sweep, device, jobs, scheduler), waiting)
    except KeyboardInterrupt:
        notice("Stopped. Finished cells are saved, and the same command resumes.")
        return INTERRUPTED
    except OSError as error:
        notice(
            f"Error: stopped with no record lost, and the same command resumes. "
            f"Cannot write to {results}: {error.strerror or error}."
        )
        return 1
    if as_json:
        print(f"[{','.join(record.to_json() for record in sweep.records)}]")
    else:
        show(listing(sweep.records))
    if failed := sum(record.status == "failed" for record in sweep.records):
        notice(f"{count(failed, 'cell')} failed. The same command tries again.")
    notice(f"Records: {results}")
    return int(failed > 0)


def _list_cells(sweep: Sweep, as_json: bool) -> None:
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
