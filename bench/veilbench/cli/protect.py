"""Defines `bench protect`, which fits a release or applies a saved one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Exit, Option

from veilbench.cli import options
from veilbench.cli.audit import check_side_files, show_verdict
from veilbench.cli.console import notice, progress, show, warn
from veilbench.core.errors import InputError
from veilbench.core.formatting import comma_list, count, format_settings

if TYPE_CHECKING:
    from veilbench.core.inputs import Table
    from veilbench.release.loading import ApplyResult
    from veilbench.report.audit import ProtectAudits


def protect(
    file: options.File,
    output: Annotated[Path, Option(metavar="FILE", help=".csv, .tsv, .parquet, .jsonl or .npy")],
    defense: Annotated[str | None, Option(metavar="NAME", help="Or MODULE:CLASS, or auto.")] = None,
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
    load: Annotated[Path | None, Option(metavar="DIR", help="Apply a saved release.")] = None,
    prove: Annotated[
        bool, Option("--prove", help="Keep 40% out of the fit, to give the release a ceiling.")
    ] = False,
    unseen_only: Annotated[
        bool, Option("--unseen-only", help="As --prove, and write only the rows kept out.")
    ] = False,
    bins: options.Bins = 4,
    attack: options.Attacks = None,
    folds: options.AuditFolds = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_above: options.FailAbove = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Fit a defense on your file, write the protected rows, and audit them."""
    from veilbench.io.source import Source
    from veilbench.release.loading import apply_saved
    from veilbench.release.output import Output
    from veilbench.report.gate import Limits

    source = Source(file, labels, encoding, sheet, on)
    target = Output(output, comma_list(keep), unseen_only, order)
    limits = Limits.parse(fail_above)
    if load:
        fitting = secret, task, features, settings, save, prove, unseen_only
        auditing = text, encoder, recover, attack, explain, risks, report
        if any((*fitting, *auditing)) or not limits.are_on_unique_alone:
            raise InputError(
                "--load applies a release as it was saved, and takes only --output, --keep, "
                "--order, --known, --person, --fail-above unique=VALUE and the flags that say how "
                "to read the file. To measure a leak, audit the file that it writes."
            )
        with progress():
            applied = apply_saved(source, load, target, defense, person, comma_list(known), limits)
        if as_json:
            _print_applied_json(applied)
        _show_applied(applied, output)
        return
    if defense is None:
        raise InputError("Give --defense to fit a release, or --load to apply a saved one.")
    from veilbench.release.protect import protect_file
    from veilbench.runner.resolve import parse_settings

    spec = options.file_spec(
        action="protect",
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
        defense=defense,
        settings=parse_settings(settings),
        keep=comma_list(keep),
        order=order,
        prove=prove,
        unseen_only=unseen_only,
        output=output,
        save=save,
        overwrite=overwrite,
    )
    check_side_files([*source.paths, *filter(None, [save])], report, risks, output)
    with progress() as stages:
        done = protect_file(spec, stages)
    if done.audits:
        _show_audits(done.audits, as_json)
    if risks and done.risks:
        notice(done.risks.write(risks))
    if report and done.audits and done.audits.all_scored:
        done.audits.page(limits, source.paths, None if done.reasons else output).write(report)
        notice(f"Report: {report}")
    verdict = done.audits.trial.verdict if done.audits else None
    show_verdict(verdict)
    if done.released is None:
        _refuse(() if verdict else done.reasons)
    _show_written(done.released, output)
    if save:
        notice(
            f"Saved the release in {save}. It was learned from the rows: guard it as you do them."
        )


def _refuse(reasons: Sequence[str] = ()) -> NoReturn:
    notice("\n".join([*reasons, "Nothing was written."]))
    raise Exit(1)


def _show_audits(audits: "ProtectAudits", as_json: bool) -> None:
    from veilbench.report.audit import steps_summary
    from veilbench.report.exposure import singling_out_lines

    if not as_json:
        show(audits.summary(), steps_summary(audits.steps()))
        return
    print(audits.trial.to_json())
    for line in singling_out_lines(audits.trial.exposure):
        notice(line)
    warn(dict.fromkeys(text for each in audits.by_place.values() for text in each.warnings))
    for line in audits.closing_lines():
        notice(line)


def _show_written(released: "Table", output: Path) -> None:
    notice(f"Wrote {count(len(released), 'row')} to {output}.")


def _print_applied_json(applied: "ApplyResult") -> None:
    """Prints the audit that was saved with the release, or else only what was counted now."""
    if applied.audit:
        print(applied.audit.to_json())
    elif applied.exposure:
        parts = {"exposure": applied.exposure.model_dump(mode="json")}
        if applied.verdict:
            parts["verdict"] = applied.verdict.model_dump(mode="json")
        print(json.dumps(parts))


def _show_applied(applied: "ApplyResult", output: Path) -> None:
    from veilbench.report.exposure import singling_out_lines

    for line in singling_out_lines(applied.exposure):
        notice(line)
    show_verdict(applied.verdict)
    if applied.verdict and applied.verdict.reasons:
        _refuse()
    saved = applied.saved
    _show_written(applied.released, output)
    notice(f"Defense: {saved.defense} {format_settings(dict(saved.settings))}".rstrip())
    if applied.guarantee:
        notice(f"Guarantee: {applied.guarantee}")
    for line in applied.proof:
        notice(line)
    warn(applied.warnings)
