"""An audit, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from veilbench.core.record import Record
from veilbench.core.warnings import WarningKind
from veilbench.report.audit_verdict import explanation, headlines
from veilbench.report.columns import explained
from veilbench.report.embeddings import examples
from veilbench.report.next_steps import Step
from veilbench.report.people import about_groups, most_at_risk, picked_out
from veilbench.report.proof import proof_lines
from veilbench.report.summary import about_the_data, attackers_lines, scores_table, size_of
from veilbench.report.terminal import plain, table


def opening(record: Record, *audits: Record, places: Sequence[str] = ("",)) -> list[str]:
    """People who can be picked out come first, since no score makes up for them."""
    said = headlines(*(audits or [record]), places=places)
    said = said or ["No secret was tested, so the file may tell much about a group's members."]
    stand_out = record.exposure and (record.exposure.singled_out or not record.leakage)
    groups = picked_out(record.exposure)
    return [*([*groups, *said] if stand_out else [*said, *groups]), *not_examined(record)]


def not_examined(record: Record) -> list[str]:
    if not record.not_examined:
        return []
    names = ", ".join(record.not_examined)
    return [f"These columns were not examined, and must not be shared: {names}."]


def audit_summary(record: Record) -> Group:
    parts: list[RenderableType] = [first_lines(opening(record))]
    if record.leakage or record.utility:
        parts += [audit_details(record, f"Audit of {record.dataset.name}"), *examples(record), ""]
    else:
        parts += [plain(line, "dim") for line in record.notes]
        parts += [plain(f"Warning: {each}", "yellow") for each in record.warnings]
    return Group(*parts, *who_and_why(record), *map(plain, proof_lines(record)))


def first_lines(sentences: list[str]) -> RenderableType:
    return plain("\n".join([*sentences, ""]), "bold")


def audit_details(record: Record, title: str) -> Group:
    parts: list[RenderableType] = [
        plain(f"{title}: {size_of(record)}", "bold"),
        *(plain(line, "dim") for line in about_the_data(record)),
        "",
        scores_table(record, "Score", without=("undefended",)),
        "",
        *map(plain, attackers_lines(record)),
        *(plain(f"Warning: {warning}", "yellow") for warning in _other_warnings(record)),
    ]
    for name in record.leakage:
        told = f"{explanation(record, name)} {most_at_risk(record, name)}".rstrip()
        parts += ["", plain(f"{name}: ", "bold") + plain(told, "not bold")]
    return Group(*parts)


def who_and_why(record: Record) -> Iterator[RenderableType]:
    if lines := list(about_groups(record)):
        yield plain("\n".join([*lines, ""]))
    for each in explained(record):
        yield from (
            plain(each.sentence, "bold"),
            table(*each.ranking),
            "",
            table(*each.dropping),
            "",
        )


def next_steps(steps: Sequence[Step]) -> Group:
    parts: list[RenderableType] = [""]
    for step in steps:
        parts.append(plain(f"Next: {step.text}"))
        if step.command:
            # On one line, so that it can be copied.
            parts.append(line := plain(f"  {step.command}"))
            line.no_wrap, line.overflow = True, "ignore"
    return Group(*parts)


def _other_warnings(record: Record) -> list[str]:
    """The headlines say which spellings tell."""
    return [
        each.text for each in record.coded_warnings if each.kind != WarningKind.TELLING_SPELLING
    ]
