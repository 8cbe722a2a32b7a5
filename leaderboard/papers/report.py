"""The papers that `bench reproduce` knows, and the report on one of them in each format."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group, RenderableType

from veilbench.core.formatting import count
from veilbench.core.record import Record
from veilbench.report.terminal import plain, table, warning_lines

from ..figures import Figure
from ..formats import markdown_table
from ..published import command_of
from ..tables import TextTable
from . import coavoux, yang, yang_figures
from .experiments import PROTOCOLS, Claim, ClaimResult, ClaimVerdict, Experiment, RecordIndex

HOW_TO_READ = (
    "Brackets hold 95% intervals, and percentages are relative. A claim holds when the interval "
    "reaches the published figure. Scores on the same rows are compared in pairs."
)


@dataclass(frozen=True)
class Paper:
    title: str
    # It is given a function that says whether a dataset is present.
    experiments: Callable[[Callable[[str], bool]], list[Experiment]]
    claims: Callable[[Sequence[Experiment]], list[Claim]]
    # These two return their results by the names of their files.
    tables: Callable[[Sequence[Experiment], RecordIndex], dict[str, TextTable]]
    figures: Callable[[Sequence[Experiment], RecordIndex], dict[str, Figure]] | None = None

    def judged_by(self, records: Sequence[Record]) -> "ReproductionReport":
        """Returns the report on the datasets that these records cover."""
        datasets = {record.dataset.name for record in records}
        return ReproductionReport(self, self.experiments(lambda name: name in datasets), records)


PAPERS = {
    "mooc": Paper(
        "Yang et al.: Learning Informative and Private Representations via GANs",
        yang.experiments,
        yang.claims,
        yang_figures.tables,
        yang_figures.figures,
    ),
    "text": Paper(
        "Coavoux et al.: Privacy-preserving Neural Representations of Text",
        coavoux.experiments,
        coavoux.claims,
        coavoux.tables,
    ),
}


class ReproductionReport:
    """The verdict on each claim of a paper under each protocol, with its tables and figures."""

    def __init__(
        self, paper: Paper, experiments: Sequence[Experiment], records: Sequence[Record]
    ) -> None:
        self.title = paper.title
        self.experiments = experiments
        self.index = RecordIndex(records)
        runs = "; ".join(f"{each.title}, {count(each.folds, 'fold')}" for each in experiments)
        self.lead = f"Run on {runs}. {HOW_TO_READ}"
        self.results = [
            (claim, {protocol: claim.result(self.index, protocol) for protocol in PROTOCOLS})
            for claim in paper.claims(experiments)
        ]
        self.tables = paper.tables(experiments, self.index)
        self.figures = paper.figures(experiments, self.index) if paper.figures else {}
        # Each warning on the paper's own data, with the commands of the records that carry it.
        self.warnings: dict[str, list[str]] = {}
        specs = (spec for each in experiments if not each.stand_in for spec in each.specs())
        for record in self.index.find_all(specs):
            for warning in record.warnings:
                self.warnings.setdefault(warning, []).append(command_of(record))

    def _counted_warnings(self) -> list[str]:
        return [f"{text} ({count(len(runs), 'record')})" for text, runs in self.warnings.items()]

    def _verdict_table(self) -> str:
        rows = [
            (f"{claim.text} ({claim.where})", claim.published, *map(_described, results.values()))
            for claim, results in self.results
        ]
        return markdown_table(("Claim", "Published", *PROTOCOLS.values()), rows)

    def terminal(self, verbose: bool) -> Group:
        """Lays out how many claims hold, and then each verdict. `verbose` adds the evidence."""
        ours = Counter(results["strict"].verdict for _, results in self.results)
        answer = f"Under our protocol, {ours[ClaimVerdict.HOLDS]} of {ours.total()} claims hold"
        untested = ours[ClaimVerdict.UNTESTED]
        answer += f", and {untested} cannot be tested here." if untested else "."
        rows = [
            (claim.text, *(each.verdict for each in results.values()))
            for claim, results in self.results
        ]
        body = self._evidence() if verbose else [table(("Claim", *PROTOCOLS.values()), rows)]
        warnings = warning_lines(self._counted_warnings())
        return Group(plain(answer, "bold"), "", plain(self.title), *body, "", *warnings)

    def _evidence(self) -> Iterator[RenderableType]:
        yield plain(self.lead, "dim")
        for claim, results in self.results:
            yield from ("", plain(f"{claim.text} ({claim.where})", "bold"))
            yield plain(f"  Published: {claim.published}")
            for protocol, result in results.items():
                yield plain(f"  {PROTOCOLS[protocol]}: {_described(result)}")

    def markdown(self) -> str:
        parts = [f"# {self.title}", self.lead, self._verdict_table()]
        if self.warnings:
            rows = [[each] for each in self._counted_warnings()]
            parts.append(markdown_table(["Warnings"], rows))
        for each in self.tables.values():
            parts += [f"## {each.title}", each.lead, markdown_table(each.headers, each.rows)]
        for name, figure in self.figures.items():
            parts += [f"## {figure.title}", f"![{figure.title}]({name}.svg)"]
        return "\n\n".join(parts) + "\n"

    def as_json(self) -> str:
        experiments = [
            {
                "dataset": each.dataset,
                "settings": each.settings,
                "folds": each.folds,
                "stand_in": each.stand_in or None,
            }
            for each in self.experiments
        ]
        claims = [
            {
                "claim": claim.text,
                "where": claim.where,
                "published": claim.published,
                "stand_in": claim.stand_in or None,
                **{str(protocol): _result_keys(result) for protocol, result in results.items()},
            }
            for claim, results in self.results
        ]
        content = {
            "paper": self.title,
            "reading": HOW_TO_READ,
            "experiments": experiments,
            "claims": claims,
            "warnings": self.warnings,
        }
        return json.dumps(content, indent=1)

    def files(self, stem: str) -> Iterator[tuple[str, bytes]]:
        """Yields the name and the content of each file of the report."""
        yield f"{stem}.md", self.markdown().encode()
        yield f"{stem}.json", f"{self.as_json()}\n".encode()
        for name, each in self.tables.items():
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows([each.headers, *each.rows])
            yield f"{name}.csv", text.getvalue().encode()
        for name, figure in self.figures.items():
            yield from figure.files(name)


def _described(result: ClaimResult) -> str:
    parts = (result.verdict.upper(), result.measured, result.reason)
    return " ".join(f"{part}." for part in parts if part)


def _result_keys(result: ClaimResult) -> dict[str, Any]:
    value, low, high = result.estimate or (None, None, None)
    return {
        "verdict": result.verdict,
        "reason": result.reason,
        "measured": result.measured,
        "value": value,
        "low": low,
        "high": high,
    }
