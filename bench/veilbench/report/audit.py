"""Assembles what `bench audit` and `bench protect` report, for the terminal and for a page."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from veilbench.core.record import Record
from veilbench.core.warnings import WarningKind
from veilbench.report.columns import column_reports
from veilbench.report.exposure import describe_at_risk, group_lines, singling_out_lines
from veilbench.report.html_report import HtmlReport
from veilbench.report.limits import Limits
from veilbench.report.next_steps import Step, after_audit
from veilbench.report.proof import proof_lines
from veilbench.report.summary import (
    attacker_lines,
    data_notes,
    recovered_words,
    scores_table,
    size_of,
)
from veilbench.report.terminal import plain, table, warning_lines
from veilbench.report.verdict import explanation, headlines


def audit_summary(record: Record) -> Group:
    """Lays out an audit for the terminal."""
    parts = [bold_paragraph(opening_lines(record))]
    if record.leakage or record.utility:
        title = f"Audit of {record.dataset.name}"
        parts += [audit_scores(record, title), *recovered_words(record), ""]
    else:
        parts += [plain(line, "dim") for line in record.notes]
        parts += warning_lines(record.warnings)
    return Group(*parts, *groups_and_columns(record), *map(plain, proof_lines(record)))


def audit_page(record: Record, limits: Limits, inputs: Sequence[str]) -> HtmlReport:
    """Returns the HTML report of an audit of the files `inputs`."""
    return HtmlReport(
        record=record,
        audits={"": record},
        headlines=opening_lines(record),
        proof=proof_lines(record),
        steps=after_audit(record),
        limits=limits,
        inputs=inputs,
    )


def opening_lines(record: Record, *audits: Record, places: Sequence[str] = ("",)) -> list[str]:
    """Returns the sentences that lead a report. Those on leaks come from `audits`, if given."""
    on_leaks = headlines(*(audits or [record]), places=places)
    if not on_leaks:
        on_leaks = ["No secret was tested, so the file may tell much about a group's members."]
    on_people = singling_out_lines(record.exposure)
    # People who can be singled out come first, since no low score makes up for them.
    if record.exposure and (record.exposure.singled_out or not record.leakage):
        return [*on_people, *on_leaks, *not_examined_lines(record)]
    return [*on_leaks, *on_people, *not_examined_lines(record)]


def not_examined_lines(record: Record) -> list[str]:
    if not record.not_examined:
        return []
    names = ", ".join(record.not_examined)
    return [f"These columns were not examined, and must not be shared: {names}."]


def bold_paragraph(sentences: list[str]) -> RenderableType:
    return plain("\n".join([*sentences, ""]), "bold")


def audit_scores(record: Record, title: str) -> Group:
    """Lays out an audit's table of scores, and a paragraph on each secret."""
    # The headlines already hold the warnings about a column's formatting.
    warnings = [
        text for kind, text in record.coded_warnings if kind != WarningKind.TELLING_SPELLING
    ]
    parts: list[RenderableType] = [
        plain(f"{title}: {size_of(record)}", "bold"),
        *(plain(line, "dim") for line in data_notes(record)),
        "",
        scores_table(record, "Score", without=("undefended",)),
        "",
        *map(plain, attacker_lines(record)),
        *warning_lines(warnings),
    ]
    for name in record.leakage:
        text = f"{explanation(record, name)} {describe_at_risk(record, name)}".rstrip()
        parts += ["", plain(f"{name}: ", "bold") + plain(text, "not bold")]
    return Group(*parts)


def groups_and_columns(record: Record) -> Iterator[RenderableType]:
    """Lays out what --known and --explain found."""
    if lines := list(group_lines(record.exposure)):
        yield plain("\n".join([*lines, ""]))
    for each in column_reports(record):
        yield plain(each.sentence, "bold")
        yield from (table(*each.ranking), "", table(*each.dropping), "")


def steps_summary(steps: Sequence[Step]) -> Group:
    """Lays out the next steps for the terminal."""
    parts: list[RenderableType] = [""]
    for step in steps:
        parts.append(plain(f"Next: {step.text}"))
        if step.command:
            # A command stays on one line, so that it can be copied.
            line = plain(f"  {step.command}")
            line.no_wrap, line.overflow = True, "ignore"
            parts.append(line)
    return Group(*parts)
