"""Condenses a record into the short table that a result of the Python API prints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import RenderableType

from veilbench.core.record import Record
from veilbench.io.writing import write_file
from veilbench.report.brief import answer, run_cells, run_notes, run_title
from veilbench.report.findings import ROW, WHOLE_PERSON, findings, worst
from veilbench.report.gate import LINK
from veilbench.report.html_report import TEMPLATES, render_page
from veilbench.report.terminal import as_text, plain, table


class ScoreRow(NamedTuple):
    """One score with its 95% interval. `kind` and `how` say which measure of a leak it is."""

    # Which of the audits of `protect` it is from.
    audit: str
    role: str
    name: str
    kind: str
    how: str
    metric: str
    value: float
    low: float
    high: float
    chance: float
    undefended: float | None = None
    ceiling: float | None = None
    # Whether it is the largest of a secret's leaks that are clearly above chance.
    is_worst: bool = False


def score_rows(audits: Mapping[str, Record]) -> Iterator[ScoreRow]:
    """Yields the scores of the tasks, of every finding on the secrets, and of linkage."""
    for audit, record in audits.items():
        for name, task in record.utility.items():
            role = "unseen task" if task.unseen else "task"
            figures = task.value, task.low, task.high, task.chance
            yield ScoreRow(audit, role, name, ROW, "", task.metric, *figures, task.undefended.value)
        for name, leak in record.leakage.items():
            found = findings(record, name)
            largest = worst(found)
            for each in found:
                figures = each.value, each.low, each.high, each.chance
                row = ScoreRow(audit, "secret", name, each.kind, each.how, leak.metric, *figures)
                if each.kind == ROW:
                    row = row._replace(undefended=leak.undefended.value, ceiling=leak.ceiling)
                yield row._replace(is_worst=each is largest)
        of_people = record.link.whole_person if record.link else None
        for link, kind, how in ((record.link, ROW, ""), (of_people, WHOLE_PERSON, "of people")):
            if link:
                figures = link.value, link.low, link.high, link.chance
                yield ScoreRow(audit, LINK, "to the source", kind, how, "top-1", *figures)


def inversion_rows(inversion: Mapping[str, Any] | None) -> Iterator[ScoreRow]:
    """Yields how well a model's inputs were rebuilt, if that was measured."""
    if inversion:
        figures = (inversion[key] for key in ("metric", "value", "low", "high", "chance"))
        yield ScoreRow("", "inversion", "of the inputs", ROW, "", *figures)


@dataclass(frozen=True)
class Digest:
    """A few sentences and a table of scores. It names nobody, and holds no row."""

    title: str
    opening: Sequence[str] = ()
    scores: Sequence[ScoreRow] = ()
    warnings: Sequence[str] = ()
    # The verdict, and what was written. The command line prints these too.
    notices: Sequence[str] = ()
    # The table that is printed, with its headers first. `scores` is what `to_frame` returns.
    cells: Sequence[Sequence[str]] = ()

    @property
    def closing(self) -> list[str]:
        return [*self.notices, *(f"Warning: {each}" for each in self.warnings)]

    def text(self) -> str:
        parts: list[RenderableType] = [*map(plain, self.opening), "", plain(self.title)]
        if self.cells:
            parts += [table(self.cells[0], self.cells[1:], ruled=False), ""]
        return as_text(*parts, *map(plain, self.closing)).strip("\n")

    def html(self) -> str:
        return render_page(TEMPLATES / "digest.html", digest=self)

    def write(self, path: Path) -> None:
        page = render_page(TEMPLATES / "digest_page.html", digest=self)
        write_file(path, page.encode(errors="replace"))


def run_digest(record: Record) -> Digest:
    """Returns what `bench run` prints, for Python."""
    digest = Digest(run_title(record), [answer(record)])
    if record.status == "failed":
        return digest
    scores = [*score_rows({"": record})]
    return replace(digest, scores=scores, cells=run_cells(record), notices=run_notes(record))
