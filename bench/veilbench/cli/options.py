"""Declares the flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from veilbench.core.errors import InputError
from veilbench.core.formatting import comma_list

if TYPE_CHECKING:
    from veilbench.core.spec import FileSpec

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
Names = Annotated[list[str] | None, Option(metavar="NAME[,NAME...]")]
Attacks = Annotated[list[str] | None, Option(metavar="NAME[,NAME...]|all", help="By default all.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; see `bench list`. Repeatable."),
]

File = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="CSV or the like, Parquet, JSON Lines, xlsx, .npy, .npz, or a Hugging Face dataset.",
    ),
]
LabelsFile = Annotated[
    str | None,
    Option(
        metavar="FILE", help="A second table with the labels, joined by a shared id or row for row."
    ),
]
On = Annotated[str | None, Option(metavar="COLUMN", help="The id that joins --labels to the file.")]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="Of a workbook. By default the first that fits.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of text files, such as cp1251. By default detected.")
]
Secrets = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="What must not leak. Repeatable.")
]
Tasks = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="What the data is for. Repeatable.")
]
Person = Annotated[
    str | None, Option(metavar="COLUMN", help="Whose row it is. As a secret: re-identification.")
]
Features = Annotated[
    list[str] | None, Option(metavar="A,B,...", help="By default all the other columns.")
]
Bins = Annotated[int, Option(metavar="N", help="Classes for a numeric label; 0 for one a value.")]
AuditFolds = Annotated[
    int | None, Option(metavar="N", help="By default five, or fewer for a large table.")
]
FailAbove = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]VALUE",
        help="Exit with 1 unless every score is shown to be within this limit. NAME is one "
        "secret; unique, the share of people who can be picked out; or link, the share of rows or "
        "people that can be matched to their source. Repeatable.",
    ),
]
Text = Annotated[
    str | None, Option(metavar="COLUMN", help="A text to attack by its words, or to embed.")
]
Encoder = Annotated[
    str | None, Option(metavar="hf:MODEL", help="Take its embedding, not its words.")
]
Recover = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A text whose words must not be read back.")
]
Known = Annotated[
    list[str] | None, Option(metavar="A,B,...", help="What an outsider knows about a person.")
]
Explain = Annotated[bool, Option("--explain", help="Rank the columns by what they leak.")]
Risks = Annotated[
    Path | None, Option(metavar="FILE", help="Write each row's risk. The file is sensitive.")
]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page to file.")]


def file_spec(
    *,
    secret: list[str] | None,
    task: list[str] | None,
    features: list[str] | None,
    recover: list[str] | None,
    known: list[str] | None,
    attack: list[str] | None,
    fail_above: list[str] | None,
    **other_flags: Any,
) -> "FileSpec":
    """Turns the flags of `bench audit` or `bench protect` into a specification."""
    from veilbench.core.spec import ALL, FileSpec
    from veilbench.report.gate import Limits

    if len(recover or ()) > 1:
        raise InputError("--recover takes one column. Audit each text on its own.")
    attacks = comma_list(attack or [ALL])
    if not attacks:
        raise InputError(f"--attack takes the names of attackers, or {ALL}.")
    limits = Limits.parse(fail_above)
    # A specification is stored as JSON, so it holds paths as text.
    others: dict[str, Any] = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in other_flags.items()
    }
    return FileSpec(
        secrets=secret or [],
        tasks=task or [],
        features=comma_list(features),
        recover=recover[0] if recover else None,
        known=comma_list(known),
        attacks=attacks,
        fail_above=limits.every_secret,
        named_limits=limits.named,
        **others,
    )
