"""The summary that `bench audit` and `bench protect` print, which is also page one of --report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Group, RenderableType

from veilbench.core.formatting import all_of, count
from veilbench.core.record import Record
from veilbench.io.writing import write_file
from veilbench.report import figure_notes, gate
from veilbench.report.conclusions import describe_utility
from veilbench.report.contents import describe_contents
from veilbench.report.details import GLOSSARY, Section, sections
from veilbench.report.exposure import exposure_lines, has_uncounted_columns
from veilbench.report.figures import DOUBTS, SECRET, KeyFigure, Status, figures, is_protected
from veilbench.report.html_report import TEMPLATES, HashedFile, render_page
from veilbench.report.next_steps import Step
from veilbench.report.searches import ReportTable
from veilbench.report.terminal import plain, table, warning_lines

# A figure that is this far from chance to a perfect attack passes only because its limit is high.
STRONG_LEAK = 0.5
STYLES = {"fail": "bold red", "pass": "bold green", "unsure": "bold yellow"}


class Headline(NamedTuple):
    """The verdict in a few words, its reason, and a key of `STYLES`."""

    result: str
    reason: str
    style: str = "unsure"

    @property
    def text(self) -> str:
        return f"{self.result}. {self.reason}"


@dataclass(frozen=True)
class FileReport:
    """The report on a user's own file. It names nobody, and holds no row."""

    record: Record
    files: Sequence[HashedFile]
    steps: Sequence[Step]
    # How well the inputs of an audited model were rebuilt.
    inversion: Mapping[str, Any] | None = None

    @cached_property
    def figures(self) -> list[KeyFigure]:
        return figures(self.record, self.inversion)

    @property
    def is_protect(self) -> bool:
        return bool(self.record.spec and self.record.spec.action == "protect")

    @property
    def is_withheld(self) -> bool:
        """Whether it is a protect that did not pass, and so released nothing."""
        return self.is_protect and bool(self.record.verdict and self.record.verdict.reasons)

    @property
    def subject(self) -> str:
        """The name of the file that the reader decides on."""
        written = [each.name for each in self.files if each.role == "Output"]
        return Path(written[0]).name if written else self.record.dataset.name

    def _clause(self, wording: str, status: Status) -> str:
        """Names the figures that have this status in a sentence, if there are any."""
        names = [figure_notes.subject(each) for each in self.figures if each.status == status]
        return wording.format(all_of(names)) if names else ""

    @property
    def headline(self) -> Headline:
        verdict = self.record.verdict
        if verdict is None:
            found = self._clause("A leak was found for {}.", Status.FOUND)
            unsure = self._clause("A leak may have gone unseen for {}.", Status.DOUBTFUL)
            reason = (
                f"{found} {unsure}".strip() or "No leak was found. That does not prove privacy."
            )
            return Headline("No limit set", reason + self._scope)
        if verdict.result == "pass":
            passed = self._passing_headline()
            return passed._replace(reason=passed.reason + self._scope)
        clauses = [
            self._clause("The limit is exceeded for {}.", Status.OVER),
            self._clause("The limit is not proved for {}.", Status.UNPROVED),
            self._clause("The limit may be exceeded for {}.", Status.UNDECIDED),
            self._clause("A leak was also found for {}, but no limit judges it.", Status.FOUND),
        ]
        kinds = {each.kind for each in verdict.reasons}
        if "unexamined" in kinds:
            clauses.insert(0, "The file could not be tested in full.")
        if "choice" in kinds:
            clauses.insert(0, "No useful defense was found within the limit.")
        if self.is_withheld:
            clauses.append("Nothing was written.")
        return Headline(verdict.result.capitalize(), " ".join(filter(None, clauses)), "fail")

    @property
    def _scope(self) -> str:
        """Keeps a verdict on some secrets from being read as one on the whole file."""
        if not self.record.leakage:
            return ""
        if self.record.exposure:
            return " Other secrets were not tested."
        return " Only the named secrets were tested, and not whether a person's row can be found."

    def _passing_headline(self) -> Headline:
        """Gives a plain pass only if nothing was found, or left untested, that no limit judges."""
        record, within = self.record, self._clause("The limit is met for {}.", Status.WITHIN)
        gaps = [self._clause("But a leak was found for {}, where no limit was set.", Status.FOUND)]
        if record.not_examined:
            gaps.append("Some columns were not examined.")
        if record.exposure and has_uncounted_columns(record.exposure):
            gaps.append("Not every way to pick people out was tested.")
        audits = gate.audits_of(record).values()
        if any(each.status == Status.DOUBTFUL or each.larger for each in self.figures) or any(
            kind in DOUBTS for audit in audits for kind in audit.warning_kinds
        ):
            gaps.append("A larger leak is not ruled out.")
        if any(gaps):
            return Headline("Pass, in part", " ".join(filter(None, [within, *gaps])))
        if any(each.limit and each.found.advantage >= STRONG_LEAK for each in self.figures):
            return Headline("Pass, at a high limit", f"{within} The limit allows a large leak.")
        return Headline("Pass", within, "pass")

    @property
    def contents(self) -> str:
        return describe_contents(self.record, self.is_withheld)

    @property
    def table(self) -> ReportTable:
        scores = ("Before", "After") if is_protected(self.record) else ("Score",)
        rows = []
        for each in self.figures:
            values = (each.before, each.found.value)[-len(scores) :]
            cells = map(each.format, (each.found.chance or None, *values))
            limit = "none" if each.limit is None else each.format(each.limit)
            rows.append((figure_notes.label(each), *cells, limit, each.status, each.basis))
        first = "Secret" if all(each.role == SECRET for each in self.figures) else "Secret or risk"
        return ReportTable((first, "Chance", *scores, "Limit", "Result", "Evidence"), rows)

    @property
    def meanings(self) -> str:
        return " ".join(figure_notes.meanings(self.figures))

    @property
    def evidence(self) -> str:
        return " ".join(figure_notes.evidence(self.record, self.figures))

    @property
    def notes(self) -> list[str]:
        """What else a reader must know before deciding. Nothing that was found is left out."""
        record = self.record
        reasons = record.verdict.reasons if record.verdict else []
        lines = [each.text for each in reasons if each.kind == "choice"]
        if not record.leakage:
            lines.append("No secret was tested, so the file may tell much about its people.")
        for each in self.figures:
            lines.append(" ".join(figure_notes.notes(record, each, self.inversion)))
        lines += exposure_lines(record.exposure, gate.audits_of(record).values())
        if record.not_examined:
            names = ", ".join(record.not_examined)
            lines.append(f"These columns were not examined, and must not be shared: {names}.")
        if dropped := sum(record.dataset.dropped.values()):
            lines.append(f"The scores leave out {count(dropped, 'row')} that could not be scored.")
        if is_protected(record):
            lines.append(describe_utility(record))
        return [*filter(None, lines)]

    @property
    def warnings(self) -> list[str]:
        audits = gate.audits_of(self.record).values()
        return list(dict.fromkeys(text for audit in audits for text in audit.warnings))

    @property
    def details(self) -> list[Section]:
        return sections(self.record, self.figures)

    def summary(self, verbose: bool = False) -> Group:
        """Lays out the report for the terminal. The tables of --explain are always shown."""
        # A passing audit must fit a screen, and its findings come before the meaning of a metric.
        is_short = self.headline.result.startswith("Pass") and not (self.is_protect or verbose)
        lines = ["" if is_short else self.meanings, self.evidence, *self.notes]
        parts: list[RenderableType] = [
            plain(self.headline.text, STYLES[self.headline.style]),
            plain(self.contents),
            "",
            table(*self.table),
            "",
            *map(plain, filter(None, lines)),
            *warning_lines(self.warnings),
        ]
        for section in self.details:
            if verbose or section.was_asked_for:
                parts += ["", plain(section.title, "bold")]
                parts += [plain(e) if isinstance(e, str) else table(*e) for e in section.parts]
        parts.append("")
        for step in self.steps:
            if verbose or not step.is_optional:
                parts.append(plain(f"Next: {step.text}"))
                parts += [plain(f"  {step.command}")] if step.command else []
        return Group(*parts)

    def html(self) -> str:
        """Returns the summary as a piece of HTML, for a notebook."""
        return render_page(TEMPLATES / "summary.html", report=self)

    def write(self, path: Path) -> None:
        page = render_page(
            TEMPLATES / "report.html", report=self, glossary=GLOSSARY, title_of=figure_notes.title
        )
        write_file(path, page.encode(errors="replace"))
