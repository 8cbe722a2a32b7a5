"""Declares the flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

RESULTS = Path("results")
DATASET = "NAME|FILE.toml|MODULE:CLASS"
DATASET_HELP = "A dataset from `bench data list`. By default mooc if it is present, else mooc-sim."
PROTOCOL_HELP = "By default strict. The protocol of the original papers understates leaks."
SET_HELP = "Change a setting. `bench list NAME` shows the settings. Repeatable."

Results = Annotated[Path, Option(metavar="DIR", help="The folder in which records are saved.")]
Dataset = Annotated[str | None, Option(metavar=DATASET, help=DATASET_HELP)]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The model that turns rows into vectors. Each dataset has a default."
    ),
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where to train.")]
Seed = Annotated[
    int, Option(metavar="N", help="Seeds the splits, the weights and a benchmark's noise.")
]
Protocol = Annotated[str | None, Option(metavar="strict|paper", help=PROTOCOL_HELP)]
Jobs = Annotated[
    int | None, Option(metavar="N", help="The number of processes. By default one a core, up to 4.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only list the runs, and say which are done.")]
Json = Annotated[bool, Option("--json", help="Print the record as JSON.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Print the details too.")]
Attacks = Annotated[
    list[str] | None, Option(metavar="NAME[,NAME...]|all", help="The attackers. By default all.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help=SET_HELP)]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The text encoding, such as cp1251. By default it is detected."),
]
