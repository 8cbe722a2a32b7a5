"""The flags of the commands for a user's own files and plug-ins."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from veilbench.bench.errors import InputError
from veilbench.cli import options

if TYPE_CHECKING:
    from veilbench.bench.tables.roles import Roles


def _roles(
    secret: list[str] | None,
    task: list[str] | None,
    person: str | None,
    features: list[str] | None,
    text: str | None,
    keep: list[str],
    bins: int,
) -> "Roles":
    from veilbench.bench.tables.roles import Roles
    from veilbench.cli.run import split_lists

    if not secret:
        raise InputError("Name what must not leak, with --secret COLUMN.")
    return Roles(secret, task or (), person, split_lists(features or ()) or None, text, keep, bins)


def audit(
    file: options.File,
    secret: options.Secrets = None,
    task: options.Tasks = None,
    person: options.Person = None,
    features: options.Features = None,
    labels: options.LabelsFile = None,
    text: Annotated[
        str | None, Option(metavar="COLUMN", help="Attack this text, and only named --features.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="hf:MODEL", help="Attack its embedding, not its words.")
    ] = None,
    bins: options.Bins = 4,
    attack: options.Attacks = None,
    folds: options.AuditFolds = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_above: options.FailAbove = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page.")] = None,
    as_json: options.Json = False,
) -> None:
    """Find what your own table, embeddings or texts give away."""
    from veilbench.cli.audit import Scrutiny, audit_and_report

    roles = _roles(secret, task, person, features, text, [], bins)
    how = Scrutiny(attack, folds, seed, device, fail_above)
    raise Exit(not audit_and_report(file, labels, roles, encoder, how, report, as_json))


def protect(
    file: options.File,
    output: Annotated[Path, Option(metavar="FILE", help=".csv, .tsv, .parquet, .jsonl or .npy")],
    defense: Annotated[str | None, Option(metavar="NAME", help="Or MODULE:CLASS.")] = None,
    secret: options.Secrets = None,
    task: options.Tasks = None,
    person: options.Person = None,
    features: options.Features = None,
    labels: options.LabelsFile = None,
    settings: options.Settings = None,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Columns to copy to the output.")
    ] = None,
    save: Annotated[Path | None, Option(metavar="DIR", help="Keep the fitted release.")] = None,
    load: Annotated[Path | None, Option(metavar="DIR", help="Apply a saved release.")] = None,
    bins: options.Bins = 4,
    attack: options.Attacks = None,
    folds: options.AuditFolds = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_above: options.FailAbove = None,
    as_json: options.Json = False,
) -> None:
    """Fit a defense on your file, write the protected rows, and audit them."""
    from veilbench.cli.audit import Scrutiny
    from veilbench.cli.protect import Files, fit_and_protect, load_and_protect
    from veilbench.cli.run import split_lists

    files = Files(file, labels, output, kept := split_lists(keep or ()))
    if load:
        if any((secret, task, person, features, settings, save, attack, fail_above is not None)):
            raise InputError(
                "--load applies a release as it was saved, and takes only --output, --keep and "
                "--labels. To measure a leak, use `bench audit`."
            )
        load_and_protect(files, load, defense)
        return
    if defense is None:
        raise InputError("Give --defense to fit a release, or --load to apply a saved one.")
    roles = _roles(secret, task, person, features, None, kept, bins)
    how = Scrutiny(attack, folds, seed, device, fail_above)
    raise Exit(not fit_and_protect(files, defense, settings or [], roles, how, save, as_json))


def new(kind: Annotated[str, Argument(metavar="defense|attack")], name: str) -> None:
    """Write a working defense or attacker, to make your own."""
    from veilbench.cli.plugins import write_new

    write_new(kind, name)


def check(
    name: Annotated[str, Argument(metavar="NAME|MODULE:CLASS")], settings: options.Settings = None
) -> None:
    """Test a defense or an attacker against the contract that the built-ins keep."""
    from veilbench.cli.plugins import check_plugin

    raise Exit(not check_plugin(name, settings or []))
