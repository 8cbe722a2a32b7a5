"""Declares the flags of `bench audit` and `bench protect`, each of them once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from veilbench.cli import options

FILE_HELP = "CSV or the like, Parquet, JSON Lines, xlsx, .npy, .npz, or a Hugging Face dataset."
LABELS_HELP = "A second table with the labels, joined by a shared id or row for row."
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
        list[str] | None, Option(metavar="COLUMN", help="What must not leak. Repeatable.")
    ] = None,
    task: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="What the data is for. Repeatable.")
    ] = None,
    unseen_task: Annotated[list[str] | None, Option(metavar="COLUMN", help=UNSEEN_HELP)] = None,
    person: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Whose row it is. As a secret: re-identification."),
    ] = None,
    features: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="By default all the other columns.")
    ] = None,
    labels: Annotated[str | None, Option(metavar="FILE", help=LABELS_HELP)] = None,
    on: Annotated[
        str | None, Option(metavar="COLUMN", help="The id that joins --labels to the file.")
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Of a workbook. By default the first that fits.")
    ] = None,
    encoding: options.Encoding = None,
    text: Annotated[
        str | None, Option(metavar="COLUMN", help="A text to attack by its words, or to embed.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="hf:MODEL|summary", help="What makes the shared vectors of a text or a signal."
        ),
    ] = None,
    recover: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A text whose words must not be read back.")
    ] = None,
    known: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="What an outsider knows about a person.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Rank the columns by what they leak.")
    ] = False,
    risks: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's risk. The file is sensitive.")
    ] = None,
    bins: Annotated[
        int, Option(metavar="N", help="Classes for a numeric label; 0 for one a value.")
    ] = 4,
    attack: options.Attacks = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="By default five, or fewer for a large table.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_above: Annotated[
        list[str] | None, Option(metavar="[NAME=]VALUE", help=FAIL_ABOVE_HELP)
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page to file.")
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Declares the flags of both commands. Each has the name of its argument in Python."""


def protect_flags(
    output: Annotated[Path, Option(metavar="FILE", help=".csv, .tsv, .parquet, .jsonl or .npy")],
    defense: Annotated[str | None, Option(metavar="NAME", help="Or MODULE:CLASS, or auto.")] = None,
    settings: options.Settings = None,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Columns to copy to the output.")
    ] = None,
    save: Annotated[Path | None, Option(metavar="DIR", help="Keep the fitted release.")] = None,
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
        bool, Option("--prove", help="Keep 40% out of the fit, to give the release a ceiling.")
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
