"""The flags of `bench leaderboard`."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Option

FORMATS_HELP = (
    "table, markdown, csv, latex, json or html; svg, png or pdf for the trade-off. "
    "By default, what the name of --output suggests."
)


def leaderboard(
    results: Annotated[
        Path | None, Option(metavar="DIR", help="Only the records in this folder.")
    ] = None,
    published: Annotated[bool, Option("--published", help="Only the published records.")] = False,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Only this dataset.")] = None,
    budget: Annotated[
        str, Option(metavar="SHARE", help="How much of the undefended leak may remain.")
    ] = "0.1",
    style: Annotated[str | None, Option("--format", metavar="FORMAT", help=FORMATS_HELP)] = None,
    output: Annotated[Path | None, Option(metavar="PATH", help="Write to a file.")] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each figure as SVG, PNG and PDF.")
    ] = None,
) -> None:
    """Rank the published defenses, and yours from ./results among them."""
    from .output import show_leaderboard

    # Searching a growing heap of records for cycles would take longer than reading them.
    gc.disable()
    try:
        show_leaderboard(results, published, dataset, budget, style, output, figures)
    finally:
        gc.freeze()
        gc.enable()
