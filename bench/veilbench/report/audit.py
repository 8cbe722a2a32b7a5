"""An audit, for the terminal and as one page."""

from rich.console import Group, RenderableType

from veilbench.records.record import Record
from veilbench.report import findings
from veilbench.report.pages import TEMPLATES, rendered
from veilbench.report.summary import about_the_data, attackers_lines, scores_table, size_of
from veilbench.report.terminal import plain


def audit_summary(record: Record, title: str = "", advise: bool = True) -> Group:
    parts: list[RenderableType] = [
        plain(f"{title or f'Audit of {record.dataset.name}'}: {size_of(record)}", "bold"),
        *(plain(line, "dim") for line in about_the_data(record)),
        "",
        scores_table(record, "Score", without=("undefended",)),
        "",
        *map(plain, attackers_lines(record)),
        *(plain(f"Warning: {warning}", "yellow") for warning in record.warnings),
    ]
    for name, leak in record.leakage.items():
        words = plain(f" {findings.explanation(record, leak)}", "not bold")
        parts += ["", plain(findings.headline(name, leak), "bold") + words]
    if advise:
        parts += ["", plain(findings.next_step(record))]
    return Group(*parts)


def audit_page(record: Record) -> str:
    facts = {"size": size_of(record), "about": about_the_data(record)}
    return rendered(TEMPLATES / "audit.html", record=record, findings=findings, **facts)
