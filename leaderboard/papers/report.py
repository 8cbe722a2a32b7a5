"""A paper's verdicts, tables and figures, and the forms in which they are written."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding

from veilbench.core.formatting import count
from veilbench.core.record import Record
from veilbench.report.terminal import plain

from ..figures import Figure
from ..formats import markdown_table
from ..tables import TextTable
from .experiments import PROTOCOLS, Evidence, Experiment
from .verdicts import Claim, Finding, Verdict

READING = (
    "Brackets hold 95% intervals, and percentages are relative. A claim holds when the interval "
    "reaches the published figure. Scores on the same rows are compared in pairs."
)
STYLES = {Verdict.HOLDS: "green", Verdict.IN_DIRECTION: "yellow", Verdict.FAILS: "red"}


@dataclass(frozen=True)
class Paper:
    title: str
    # From a test of whether a dataset is at hand.
    experiments: Callable[[Callable[[str], bool]], list[Experiment]]
    claims: Callable[[Sequence[Experiment]], list[Claim]]
    # By the names of their files.
    tables: Callable[[Sequence[Experiment], Evidence], dict[str, TextTable]]
    figures: Callable[[Sequence[Experiment], Evidence], dict[str, Figure]] | None = None

    def judged_by(self, records: Sequence[Record]) -> "Report":
        """On the datasets that these records are of."""
        datasets = {record.dataset.name for record in records}
        return Report(self, self.experiments(datasets.__contains__), Evidence(records))


class Report:
    def __init__(self, paper: Paper, experiments: Sequence[Experiment], evidence: Evidence) -> None:
        self.title, self.experiments, self.evidence = paper.title, experiments, evidence
        runs = "; ".join(f"{each.title}, {count(each.folds, 'fold')}" for each in experiments)
        self.method = f"Run on {runs}."
        self.lead = f"{self.method} {READING}"
        self.findings = [
            (claim, {protocol: claim.finding(evidence, protocol) for protocol in PROTOCOLS})
            for claim in paper.claims(experiments)
        ]
        self.tables = paper.tables(experiments, evidence)
        self.figures = paper.figures(experiments, evidence) if paper.figures else {}
        # Each warning on the paper's own data, with the commands of the records that carry it.
        self.warnings: dict[str, list[str]] = {}
        requests = (r for each in experiments if not each.stand_in for r in each.requests())
        for record in filter(None, map(evidence.find, requests)):
            for warning in record.warnings:
                self.warnings.setdefault(warning, []).append(record.command)

    def _cautions(self) -> list[str]:
        return [f"{text} ({count(len(cells), 'record')})" for text, cells in self.warnings.items()]

    def verdict_table(self) -> str:
        def cell(found: Finding) -> str:
            parts = (found.verdict.upper(), found.measured, found.reason)
            return " ".join(f"{part}." for part in parts if part)

        rows = [
            (f"{claim.text} ({claim.where})", claim.published, *map(cell, found.values()))
            for claim, found in self.findings
        ]
        return markdown_table(("Claim", "Published", *PROTOCOLS.values()), rows)

    def terminal(self) -> Group:
        parts: list[RenderableType] = [plain(self.title, "bold"), plain(self.lead, "dim")]
        for claim, findings in self.findings:
            parts += ["", plain(f"{claim.text} ({claim.where})", "bold")]
            lines = [plain(f"Published: {claim.published}")]
            for protocol, found in findings.items():
                line = plain(f"{PROTOCOLS[protocol]}: ")
                line.append(found.verdict, STYLES.get(found.verdict, "bold"))
                line.append(plain(f". {found.measured}" * bool(found.measured) + ". "))
                lines.append(line.append(plain(f"{found.reason}.", "dim")))
            parts += [Padding(line, (0, 0, 0, 2), expand=False) for line in lines]
        return Group(
            *parts, "", *(plain(f"Warning: {each}", "yellow") for each in self._cautions())
        )

    def markdown(self) -> str:
        parts = [f"# {self.title}", self.lead, self.verdict_table()]
        if self.warnings:
            parts.append(markdown_table(["Warnings"], [[each] for each in self._cautions()]))
        for table in self.tables.values():
            parts += [f"## {table.title}", table.lead, markdown_table(table.headers, table.rows)]
        for name, figure in self.figures.items():
            parts += [f"## {figure.title}", f"![{figure.title}]({name}.svg)"]
        return "\n\n".join(parts) + "\n"

    def as_json(self) -> str:
        def facts(found: Finding) -> dict[str, Any]:
            ends = found.estimate._asdict() if found.estimate else {}
            said = {"verdict": found.verdict, "reason": found.reason, "measured": found.measured}
            return said | {key: ends.get(key) for key in ("value", "low", "high")}

        claims = [
            {"claim": claim.text, "where": claim.where, "published": claim.published}
            | {"stand_in": claim.stand_in or None}
            | {protocol: facts(found) for protocol, found in findings.items()}
            for claim, findings in self.findings
        ]
        runs = [
            {"dataset": e.dataset, "settings": e.settings, "folds": e.folds}
            | {"stand_in": e.stand_in or None}
            for e in self.experiments
        ]
        about = {"paper": self.title, "reading": READING, "experiments": runs}
        return json.dumps(about | {"claims": claims, "warnings": self.warnings}, indent=1)

    def files(self, stem: str) -> Iterator[tuple[str, bytes]]:
        yield f"{stem}.md", self.markdown().encode()
        yield f"{stem}.json", f"{self.as_json()}\n".encode()
        for name, table in self.tables.items():
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
                [table.headers, *table.rows]
            )
            yield f"{name}.csv", text.getvalue().encode()
        for name, figure in self.figures.items():
            yield from figure.files(name)
