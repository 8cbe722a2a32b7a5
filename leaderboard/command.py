"""The commands `bench leaderboard`, `bench compare`, `bench attack` and `bench verify`.

Each imports its work when it is called, so that `bench --help` starts fast.
"""

import gc
import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from veilbench.cli import options
from veilbench.core.formatting import comma_list

FORMATS_HELP = (
    "table, markdown, csv, latex, json or html; svg, png or pdf for the trade-off. "
    "By default, what the name of --output suggests."
)
BUDGET_HELP = (
    "How much of the undefended leak may remain, such as 10%. "
    "By default, the narrowest usual budget at which the board has an answer."
)
TRACK_HELP = (
    "task: the named task, and the leak of one row. general: the unseen tasks, and the larger of "
    "the leaks of one row and of a whole person."
)

Results = Annotated[Path | None, Option(metavar="DIR", help="Only the records in this folder.")]
Published = Annotated[bool, Option("--published", help="Only the published records.")]
Dataset = Annotated[str | None, Option(metavar="NAME", help="Only this dataset.")]
Budget = Annotated[str | None, Option(metavar="SHARE", help=BUDGET_HELP)]
Track = Annotated[Literal["task", "general"], Option(help=TRACK_HELP)]
Only = Annotated[list[str] | None, Option(metavar="A,B,...", help="Only these defenses.")]
Secret = Annotated[str | None, Option(metavar="NAME", help="Judge the leak of this secret alone.")]


def leaderboard(
    results: Results = None,
    published: Published = False,
    dataset: Dataset = None,
    budget: Budget = None,
    secret: Secret = None,
    track: Track = "task",
    only: Only = None,
    proved: Annotated[
        bool, Option("--proved", help="Judge each leak by its ceiling, and not by the attack.")
    ] = False,
    style: Annotated[str | None, Option("--format", metavar="FORMAT", help=FORMATS_HELP)] = None,
    output: Annotated[Path | None, Option(metavar="PATH", help="Write to a file.")] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each figure as SVG, PNG and PDF.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Rank the published defenses, and yours from ./results among them."""
    from .output import show_leaderboard
    from .selection import BoardSelection

    names = tuple(comma_list(only))
    selection = BoardSelection(results, published, dataset, budget, secret, proved, track, names)
    # The garbage collector's passes over many records would take longer than loading them.
    gc.disable()
    try:
        show_leaderboard(selection, style, output, figures, verbose)
    finally:
        gc.freeze()
        gc.enable()


def compare(
    a: Annotated[str, Argument(metavar="A", help="A defense, or the path of a record.")],
    b: Annotated[str, Argument(metavar="B", help="Another of the same kind.")],
    results: Results = None,
    published: Published = False,
    dataset: Dataset = None,
    budget: Budget = None,
    secret: Secret = None,
    track: Track = "task",
    as_json: Annotated[bool, Option("--json", help="Print A minus B as JSON.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Say whether A ranks above B, on what ground, and by how much they differ."""
    from veilbench.cli.console import show, width

    from . import comparison
    from .formats import for_terminal
    from .selection import BoardSelection

    selection = BoardSelection(results, published, dataset, budget, secret, track=track)
    found = comparison.compare(a, b, selection)
    if as_json:
        print(json.dumps(found.as_dict(), indent=1))
    else:
        show(for_terminal([found.table(verbose)], width()))


def attack(
    name: Annotated[str, Argument(metavar="NAME", help="An attacker, or MODULE:CLASS.")],
    dataset: Annotated[str, Option(metavar="NAME", help="The dataset of a published board.")],
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="Chooses among the boards of one dataset.")
    ] = None,
    only: Only = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Try one attacker against each defense of a published leaderboard."""
    from veilbench.cli.console import notice, progress, show
    from veilbench.runner.executors import SweepOptions

    from .challenge import challenge

    with progress() as stages:
        how = SweepOptions(device, jobs)
        found = challenge(name, dataset, encoder, comma_list(only), how, stages)
    if as_json:
        print(json.dumps([each.as_dict() for each in found.scores], indent=1))
    elif found.scores:
        show(found.summary(verbose))
    for line in (*found.notes, *found.failures):
        notice(line)
    raise Exit(int(bool(found.failures)))


def verify(
    records: Annotated[list[Path], Argument(metavar="RECORD...", help="Files, or folders.")],
    no_rerun: Annotated[bool, Option("--no-rerun", help="Only read them; run no code.")] = False,
    device: options.Device = "auto",
    verbose: options.Verbose = False,
) -> None:
    """Check that records can join a leaderboard, and that a rerun gives the same scores."""
    from veilbench.cli.console import progress, show
    from veilbench.models.device import check_device

    from .verify import FAILED, verification_report, verify_records

    check_device(device)
    with progress() as stages:
        verifications = verify_records(records, not no_rerun, device, stages)
    show(verification_report(verifications, verbose))
    raise Exit(int(any(each.status == FAILED for each in verifications)))
