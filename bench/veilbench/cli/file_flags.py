"""Declares the flags of `bench audit` and `bench protect`, each of them once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from veilbench.cli import options

FILE_HELP = "A table (CSV, Parquet, JSON Lines or xlsx), .npy, .npz or a Hugging Face dataset."
LABELS_HELP = "A second table with the labels, joined by a shared id or row for row."
PERSON_HELP = (
    "The column that says whose row it is. Name it as a --secret too, to test re-identification."
)
UNSEEN_HELP = (
    "A label that is scored, and never shown to the defense. It is a feature only if --features "
    "names it. Repeatable."
)
FAIL_ABOVE_HELP = (
    "Exit with 1 unless every score is shown to be within this limit. NAME is one secret; unique, "
    "the share of people who can be picked out; or link, the share of rows or people that can be "
    "matched to their source. Repeatable."
)


def shared_flags(
    data: Annotated[str, Argument(metavar="FILE", help=FILE_HELP)],
    secret: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that must not leak. Repeatable.")
    ] = None,
    task: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to predict. Repeatable.")
    ] = None,
    unseen_task: Annotated[list[str] | None, Option(metavar="COLUMN", help=UNSEEN_HELP)] = None,
    person: Annotated[
        str | None,
        Option(metavar="COLUMN", help=PERSON_HELP),
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(
            metavar="A,B,...", help="The columns to share. By default all that have no other role."
        ),
    ] = None,
    labels: Annotated[str | None, Option(metavar="FILE", help=LABELS_HELP)] = None,
    on: Annotated[
        str | None, Option(metavar="COLUMN", help="The id that joins --labels to the file.")
    ] = None,
    sheet: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The sheet of a workbook. By default the first that has the columns.",
        ),
    ] = None,
    encoding: options.Encoding = None,
    text: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A column of text, to attack by its words or to embed."),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="hf:MODEL|summary", help="The model that turns a text or a signal into vectors."
        ),
    ] = None,
    recover: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of text whose words must not be recovered."),
    ] = None,
    known: Annotated[
        list[str] | None,
        Option(metavar="A,B,...", help="The columns that an outsider already knows."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Rank the columns by what they leak.")
    ] = False,
    risks: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's risk. The file is sensitive.")
    ] = None,
    bins: Annotated[
        int,
        Option(
            metavar="N", help="Cut a numeric label into N classes. With 0, each value is a class."
        ),
    ] = 4,
    attack: options.Attacks = None,
    folds: Annotated[
        int | None,
        Option(
            metavar="N", help="The number of folds. By default five, or fewer for a large table."
        ),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_above: Annotated[
        list[str] | None, Option(metavar="[NAME=]VALUE", help=FAIL_ABOVE_HELP)
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a report to this file.")
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Declares the flags of both commands. Each has the name of its argument in Python."""


def protect_flags(
    output: Annotated[
        Path,
        Option(metavar="FILE", help="The file to write: .csv, .tsv, .parquet, .jsonl or .npy."),
    ],
    defense: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A defense from `bench list`, MODULE:CLASS, or auto to choose one."
        ),
    ] = None,
    settings: options.Settings = None,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Columns to copy to the output.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Save the fitted defense, for --load.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let --save replace an earlier release.")
    ] = False,
    order: Annotated[
        str | None,
        Option(metavar="shuffle|keep", help="Needed if the order of the rows gives a secret away."),
    ] = None,
    pseudonyms: Annotated[
        bool | None,
        Option(help="Group the rows under random names. It is on with --person and --unseen-task."),
    ] = None,
    load: Annotated[Path | None, Option(metavar="DIR", help="Apply a saved release.")] = None,
    prove: Annotated[
        bool,
        Option(
            "--prove",
            help="Keep 40% out of the fit, and use it to prove an upper bound on the leak.",
        ),
    ] = False,
    unseen_only: Annotated[
        bool, Option("--unseen-only", help="As --prove, and write only the rows kept out.")
    ] = False,
) -> None:
    """Declares the flags that only `bench protect` has."""


Command = Callable[..., None]


def taking(*declarations: Command) -> Callable[[Command], Command]:
    """Gives a command the parameters of the declarations, which typer reads as its flags."""
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for declaration in declarations
        for parameter in inspect.signature(declaration).parameters.values()
    ]

    def decorate(command: Command) -> Command:
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
