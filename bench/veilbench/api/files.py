"""Defines `audit` and `protect`, which work on a user's own rows, in a file or in memory.

The code that trains is imported when it is needed, so that applying a saved release is quick.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

from veilbench.api.annotations import Attacks, DefenseName, Location, OneOrMore, Settings, Values
from veilbench.api.results import AuditFailedError, Protected, Result
from veilbench.api.specification import specify
from veilbench.core.arguments import checked
from veilbench.core.errors import InputError
from veilbench.core.formatting import count, format_settings
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Record
from veilbench.core.spec import FileSpec
from veilbench.io.writing import check_distinct_outputs, check_output
from veilbench.release.loading import apply_saved
from veilbench.release.output import Output, ProtectedRows
from veilbench.release.sources import RowSource
from veilbench.report.audit import FileReport
from veilbench.report.brief import run_cells
from veilbench.report.digest import Digest, score_rows
from veilbench.report.exposure import singling_out_lines
from veilbench.report.gate import Limits, audits_of, errors, verdict_lines
from veilbench.report.html_report import hashed_files
from veilbench.report.next_steps import next_steps

if TYPE_CHECKING:
    from veilbench.release.diagnostics import Risks

AnyResult = TypeVar("AnyResult", bound=Result)
NOTHING_WRITTEN = "Nothing was written."


class AuditOptions(TypedDict, total=False):
    """The flags of `bench audit`. `FileSpec` holds their defaults."""

    unseen_task: Values | None
    features: OneOrMore[str] | None
    labels: Location | None
    on: str | None
    sheet: str | None
    encoding: str | None
    text: bool | str | None
    encoder: str | None
    recover: Values | None
    known: OneOrMore[str] | None
    explain: bool
    risks: Location | None
    bins: int
    attack: Attacks
    folds: int | None
    seed: int
    device: str
    fail_above: float | dict[str, float] | None
    report: Location | None


class ProtectOptions(AuditOptions, total=False):
    """The further flags of `bench protect`."""

    defense: DefenseName | None
    settings: Settings | None
    keep: OneOrMore[str] | None
    order: str | None
    pseudonyms: bool | None
    prove: bool
    unseen_only: bool
    output: Location | None
    save: Location | None
    overwrite: bool


@checked
def audit(
    data: Values,
    secret: Values | None = None,
    task: Values | None = None,
    person: Values | None = None,
    *,
    progress: Stages = quietly,
    **options: Unpack[AuditOptions],
) -> Result:
    """Measures how well attackers can infer secrets from some rows, as `bench audit` does.

    Args:
        data: An array, a DataFrame, an Arrow table, a tensor, strings with `text=True`, or the
            path of a file.
        secret: What must not be inferred. Give one or more names of columns. For rows in memory,
            you can also give the values, or a mapping from names to values. pandas objects are
            aligned by their index.
        task: What the rows must still predict, in the same forms as `secret`.
        person: Whose each row is, as a name or as values. Give it if people have several rows.
        progress: A function that is called with the title of each stage. It returns a function,
            which is called with the share of that stage that is done.

    Keyword Args:
        fail_above: The highest acceptable score for every secret, or a mapping such as
            `{"*": 0.6, "age": 0.7, "unique": 0.01}`, where `"*"` stands for every other secret.
            With it, the result has a verdict.
        unseen_task: Labels that are scored and never shown to a defense, given like `task`.
        features: The names of the only columns that will be shared. By default, all are.
        known: The names of the columns that an outsider may know about a person.
        text: The name of a column of text, or True if `data` is a list of strings.
        encoder: What turns a text or a signal into the shared vector: `"hf:MODEL"` or `"summary"`.
        recover: The texts whose words must not be read back, as a column's name or as values.
        explain: Whether to rank the columns by how much they leak.
        report: The path of an HTML report to write.
        risks: The path of a file to write each row's risk to. That file is sensitive.
        bins: The number of classes that a numeric label is cut into. The default is 4.
        attack: Attackers, as names or classes. The default is `"all"`.
        folds: The number of folds. The default is five, or fewer for a large table.
        seed: Seeds the splits and the training. The default is 0.
        device: Where networks train: `"auto"`, `"cpu"` or `"cuda"`.
        labels: The path of a second table that holds the labels. Only for a file.
        on: The column that joins `labels` to the file.
        sheet: The sheet to read from a workbook.
        encoding: The encoding of a text file. By default it is detected.

    Returns:
        The record of the audit. Its `passed` is True only for a verdict of "pass".

    Raises:
        ValueError: The data or an argument is not valid.
        RuntimeError: The audit gave no scores.
    """
    return audit_source(*specify("audit", data, secret, task, person, options), progress)


def audit_source(spec: FileSpec, source: RowSource, progress: Stages = quietly) -> Result:
    """Runs an audit whose arguments have been read, and writes the files that it asks for."""
    from veilbench.release.audit import audit_rows

    _check_side_files(spec, source)
    record, risks = audit_rows(spec, source, progress)
    report, failures = _report(record, source), errors(record)
    notices = [*failures, *_write_side_files(spec, risks, report)]
    digest = Digest(f"Audit of {source.name}", scores=[*score_rows({"": record})], notices=notices)
    return _unless_failed(Result(record.model_dump(mode="json"), digest, report, record), failures)


def _report(record: Record, source: RowSource, output: str | None = None) -> FileReport | None:
    """Returns the report on a record, unless one of its audits gave no scores."""
    if errors(record):
        return None
    # The stored form lacks the recovered texts and the risks of single people.
    stored = type(record)(**record.model_dump(mode="json"))
    files = hashed_files(record, source.paths, Path(output) if output else None)
    return FileReport(stored, files, next_steps(stored))


@checked
def protect(
    data: Values,
    secret: Values | None = None,
    task: Values | None = None,
    person: Values | None = None,
    *,
    load: Location | None = None,
    progress: Stages = quietly,
    **options: Unpack[ProtectOptions],
) -> Protected:
    """Fits a defense on some rows and audits the protected rows, as `bench protect` does.

    It takes every argument of `audit`, and those below. A file is written only with `output`.

    Args:
        load: The folder of a saved release, which is applied in place of fitting a defense.

    Keyword Args:
        defense: A name, a subclass of `Defense`, or `"auto"` to choose one within `fail_above`.
        settings: The defense's settings, such as `{"epsilon": 5}`.
        keep: The names of columns to copy to the output unchanged.
        order: `"shuffle"` or `"keep"`. It is needed if the order of the rows gives a secret away.
        pseudonyms: Whether to group each person's rows under a random name. By default this is
            done when `person` and `unseen_task` are given.
        prove: Whether to hold 40% of the people out of the fit, to compute the release's ceilings.
        unseen_only: As `prove`, and only the held-out rows are released.
        output: The path of the file to write.
        save: A folder in which to save the fitted release.
        overwrite: Whether `save` may replace an earlier release.

    Returns:
        A result with the protected rows as `data`, and the fitted `release`. Both are None if a
            limit was set and the verdict is not "pass".

    Raises:
        ValueError: The data or an argument is not valid.
        RuntimeError: The fit or the audit gave no scores.
    """
    spec, source = specify("protect", data, secret, task, person, options)
    if load:
        return _apply(spec, source, Path(load))
    if spec.defense is None:
        raise InputError("Give --defense to fit a release, or --load to apply a saved one.")
    from veilbench.release.protect import protect_rows

    _check_side_files(spec, source)
    done = protect_rows(spec, source, progress)
    record, digest = done.record, Digest(f"Protection of {source.name}")
    if record is None:
        digest = replace(digest, notices=[*done.reasons, NOTHING_WRITTEN])
        return _unless_failed(Protected({}, digest), done.reasons)

    report, failures = _report(record, source, spec.output if done.rows else None), errors(record)
    notices = _write_side_files(spec, done.risks, report)
    # A report's first line says when nothing was written.
    if done.rows or failures:
        notices += [*failures, *_output_notices(spec, done.rows)]
    digest = replace(digest, scores=[*score_rows(audits_of(record))], notices=notices)
    result = Protected(record.model_dump(mode="json"), digest, report, record)
    result.rows, result.loaded = done.rows, done.release
    return _unless_failed(result, failures)


def _apply(spec: FileSpec, source: RowSource, folder: Path) -> Protected:
    """Applies a saved release. Its result has scores only if they were saved with the release."""
    limits, default = Limits.of_spec(spec), FileSpec()
    fitting = "secrets", "tasks", "features", "settings", "save", "prove", "unseen_only"
    auditing = "unseen_tasks", "text", "encoder", "recover", "attacks", "explain", "risks", "report"
    given = [key for key in (*fitting, *auditing) if getattr(spec, key) != getattr(default, key)]
    if given or not limits.are_on_unique_alone:
        raise InputError(
            "--load applies a release as it was saved, and takes only --output, --keep, "
            "--order, --pseudonyms, --known, --person, --fail-above unique=VALUE and the flags "
            "that say how to read the file. To measure a leak, audit the file that it writes."
        )
    done = apply_saved(
        source, folder, Output.of(spec), spec.defense, spec.person, spec.known, limits
    )
    saved = done.release.saved
    notices = [*verdict_lines(done.verdict), *singling_out_lines(done.exposure)]
    notices += _output_notices(spec, done.rows)
    if done.rows:
        notices.append(f"Defense: {saved.defense} {format_settings(saved.settings)}".rstrip())
        notices += [f"Guarantee: {done.guarantee}"] if done.guarantee else []
        notices += [*done.proof, *(f"Warning: {each}" for each in done.warnings)]
    parts = {"exposure": done.exposure, "verdict": done.verdict}
    content = {key: part.model_dump(mode="json") for key, part in parts.items() if part}
    digest = Digest(f"The release in {folder}, on {source.name}", notices=notices)
    if done.audit:
        content = done.audit.model_dump(mode="json")
        scores = [*score_rows({"The rows kept out of the fit": done.audit})]
        title = f"{digest.title}. These scores are of the rows that were kept out of its fit."
        digest = replace(digest, title=title, scores=scores, cells=run_cells(done.audit))
    result = Protected(content, digest)
    if done.rows:
        result.rows, result.loaded = done.rows, done.release
    return result


def _unless_failed(result: AnyResult, failures: Sequence[str]) -> AnyResult:
    if failures:
        error = AuditFailedError("\n".join(failures))
        error.result = result
        raise error
    return result


def _check_side_files(spec: FileSpec, source: RowSource) -> None:
    """Refuses, before any work, a report or a file of risks that cannot or must not be written."""
    from veilbench.release.diagnostics import check_risks

    given = {"--report": spec.report, "--risks": spec.risks, "--output": spec.output}
    check_distinct_outputs({flag: Path(path) for flag, path in given.items() if path})
    for path in filter(None, (spec.report, spec.risks)):
        check_output(Path(path), [*source.paths, spec.save])
    if spec.risks:
        check_risks(Path(spec.risks))


def _write_side_files(spec: FileSpec, risks: "Risks | None", page: FileReport | None) -> list[str]:
    """Writes the risks and the report, if they were asked for, and returns a notice of each."""
    notices = []
    if spec.risks and risks:
        notices.append(risks.write(Path(spec.risks)))
    if spec.report and page:
        page.write(Path(spec.report))
        notices.append(f"Report: {spec.report}")
    return notices


def _output_notices(spec: FileSpec, rows: ProtectedRows | None) -> list[str]:
    if rows is None:
        return [NOTHING_WRITTEN if spec.output else "No rows and no release are returned."]
    size = count(len(rows.released), "row")
    notices = [f"Wrote {size} to {spec.output}." if spec.output else f"`data` holds {size}."]
    notices += [rows.about_pseudonyms] if rows.about_pseudonyms else []
    if spec.save:
        notices.append(
            f"Saved the release in {spec.save}. It was learned from the rows: guard it as you do "
            "them."
        )
    return notices
