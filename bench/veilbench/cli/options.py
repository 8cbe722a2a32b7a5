"""Declares the flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Results = Annotated[Path, Option(metavar="DIR", help="The folder of records.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where to train.")]
Seed = Annotated[int, Option(metavar="N", help="For splits, weights and a benchmark's noise.")]
Protocol = Annotated[
    str | None,
    Option(metavar="strict|paper", help="By default strict. The papers' understates leaks."),
]
Jobs = Annotated[int | None, Option(metavar="N", help="Processes. By default one a core, up to 4.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the cells, and which are done.")]
Json = Annotated[bool, Option("--json", help="Print the record, not a table.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Print every score and detail.")]
Names = Annotated[list[str] | None, Option(metavar="NAME[,NAME...]")]
Attacks = Annotated[list[str] | None, Option(metavar="NAME[,NAME...]|all", help="By default all.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; see `bench list`. Repeatable."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of text files, such as cp1251. By default detected.")
]
