"""Defines `bench audit`, and the parts of it that `bench protect` shares."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show, warn
from veilbench.io.writing import check_distinct_outputs, check_output

if TYPE_CHECKING:
    from veilbench.core.record import Verdict


def audit(
    file: options.File,
    secret: options.Secrets = None,
    task: options.Tasks = None,
    person: options.Person = None,
    features: options.Features = None,
    labels: options.LabelsFile = None,
    on: options.On = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    recover: options.Recover = None,
    known: options.Known = None,
    explain: options.Explain = False,
    risks: options.Risks = None,
    bins: options.Bins = 4,
    attack: options.Attacks = None,
    folds: options.AuditFolds = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_above: options.FailAbove = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Find what your own table, embeddings or texts give away."""
    from veilbench.release.audit import audit_file, source_of
    from veilbench.report.audit import audit_page, audit_summary, not_examined_lines, steps_summary
    from veilbench.report.exposure import singling_out_lines
    from veilbench.report.gate import Limits
    from veilbench.report.next_steps import after_audit

    spec = options.file_spec(
        file=file,
        labels=labels,
        on=on,
        sheet=sheet,
        encoding=encoding,
        secret=secret,
        task=task,
        person=person,
        features=features,
        text=text,
        recover=recover,
        known=known,
        bins=bins,
        encoder=encoder,
        attack=attack,
        folds=folds,
        seed=seed,
        device=device,
        fail_above=fail_above,
        explain=explain,
        risks=risks,
        report=report,
    )
    limits, source = Limits.of_spec(spec), source_of(spec)
    check_side_files(source.paths, report, risks)
    with progress() as stages:
        record, found_risks = audit_file(spec, stages)
    if as_json:
        print(record.to_json())
        for note in (
            *singling_out_lines(record.exposure),
            *not_examined_lines(record),
            *record.notes,
        ):
            notice(note)
        warn(record.warnings)
    elif record.status == "ok":
        show(audit_summary(record), steps_summary(after_audit(record)))
    if risks and found_risks:
        notice(found_risks.write(risks))
    if report and record.status == "ok":
        audit_page(record, limits, source.paths).write(report)
        notice(f"Report: {report}")
    if record.status == "failed" and not record.verdict:
        notice(f"The audit failed, and has no scores. {record.error}")
    show_verdict(record.verdict)
    if record.status == "failed" or (record.verdict and record.verdict.reasons):
        raise Exit(1)


def show_verdict(verdict: "Verdict | None") -> None:
    from veilbench.report.gate import reasons

    if verdict:
        scope = ", for the examined columns only" if verdict.not_examined else ""
        notice("\n".join([*reasons(verdict), f"Verdict: {verdict.result}{scope}."]))


def check_side_files(
    inputs: Sequence[str | Path],
    report: Path | None,
    risks: Path | None,
    output: Path | None = None,
) -> None:
    """Refuses, before any work, a --report or --risks that cannot or must not be written."""
    from veilbench.release.diagnostics import check_risks

    check_distinct_outputs({"--report": report, "--risks": risks, "--output": output})
    for path in filter(None, (report, risks)):
        check_output(path, inputs)
    if risks:
        check_risks(risks)
