"""The page that a steward files: the finding, then who, why, and what is proved or untested."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from veilbench.core.formatting import count, format_settings
from veilbench.core.record import Record, Verdict
from veilbench.core.secret_kinds import kind_of
from veilbench.core.spec import FOLDS
from veilbench.core.warnings import WarningKind
from veilbench.io.hashes import content_sha256
from veilbench.io.writing import write_file
from veilbench.report import choice, gate, people
from veilbench.report.audit_verdict import explanation, leaks
from veilbench.report.columns import explained
from veilbench.report.findings import SIDE_CHANNELS
from veilbench.report.limits import LINK, UNIQUE, Limits
from veilbench.report.next_steps import Step
from veilbench.report.pages import TEMPLATES, rendered
from veilbench.report.summary import about_the_data, size_of
from veilbench.report.terminal import metric_name

FEW_ATTACKERS = 3


@dataclass(frozen=True)
class HtmlReport:
    """`record` is the main one. `audits` holds each record with scores, by where it looked."""

    record: Record
    audits: Mapping[str, Record]
    headlines: Sequence[str]
    proof: Sequence[str]
    steps: Sequence[Step]
    limits: Limits
    verdict: Verdict | None
    inputs: Sequence[str]
    is_protect: bool = False
    output: Path | None = None
    notes: Sequence[str] = field(default=())

    def write(self, path: Path) -> None:
        values = {"people": people, "choice": choice, "explanation": explanation}
        page = rendered(
            TEMPLATES / "report.html",
            it=self,
            record=self.record,
            size=size_of(self.record),
            about=about_the_data(self.record),
            explained=list(explained(self.record)),
            settings=format_settings(self.record.defense.settings),
            reasons=gate.reasons(self.verdict),
            side_channels=SIDE_CHANNELS,
            **values,
        )
        write_file(path, page.encode(errors="replace"))

    @property
    def result(self) -> tuple[str, str]:
        """A word, and a sentence."""
        if self.verdict is None:
            return "No limit set", "Without a limit (--fail-above), it neither passes nor fails."
        unwritten = " Nothing was written." if self.is_protect else ""
        if self.verdict.result == "fail":
            return "Fail", f"It is not within the limit.{unwritten}"
        if self.verdict.result == "inconclusive":
            return "Inconclusive", f"It has not been shown to be within the limit.{unwritten}"
        if unlimited := ", ".join(self._found_without_a_limit):
            return "Pass, in part", f"No limit was set on something that was found: {unlimited}."
        if self.record.exposure and people.unsettled(self.record.exposure):
            return "Pass, in part", "Not every way to pick people out was held to a limit."
        if self.verdict.not_examined:
            return "Pass, in part", "Only the columns that were examined are within the limit."
        return "Pass", "It is within the limit, as far as it was tested."

    @property
    def _found_without_a_limit(self) -> Iterator[str]:
        exposure = self.record.exposure
        if exposure and exposure.singled_out and UNIQUE not in self.limits.named:
            yield "people who can be picked out"
        for name in self.record.leakage:
            found = (leaks(each, name) for each in self.audits.values() if name in each.leakage)
            if self.limits.of_secret(name) is None and any(found):
                yield f"a leak of {name}"

    @property
    def limits_in_words(self) -> Iterator[str]:
        for name, leak in self.record.leakage.items():
            limit, metric = self.limits.of_secret(name), metric_name(leak.metric)
            if limit is None:
                yield f"{name} has no limit"
            else:
                yield f"{name} may score {limit:g} ({metric}; guessing scores {leak.chance:.2g})"
        for key, what in (
            (UNIQUE, "people may be picked out"),
            (LINK, "rows or people may be linked"),
        ):
            if key in self.limits.named:
                yield f"{100 * self.limits.named[key]:g} of 100 {what}"
            elif key == UNIQUE and self.record.exposure:
                yield "there is no limit on how many can be picked out"

    def worst(self, name: str) -> Record:
        """The audit in which this secret scores highest."""
        having = (each for each in self.audits.values() if name in each.leakage)
        return max(having, key=lambda each: each.leakage[name].value)

    def most_at_risk(self, name: str) -> str:
        """Of the file, which only the audits of rows look at."""
        found = (e for e in self.audits.values() if name in e.leakage and e.leakage[name].at_risk)
        told = {
            getattr(e.leakage[name].at_risk, "share", 0): people.most_at_risk(e, name)
            for e in found
        }
        return told[max(told)] if told else ""

    @property
    def everyday(self) -> Iterator[str]:
        for name in self.record.leakage:
            leak = self.worst(name).leakage[name]
            yield kind_of(leak).everyday(name, leak)
            risks = (e.leakage[name].at_risk for e in self.audits.values() if name in e.leakage)
            if any(each and each.people for each in risks):
                yield self.most_at_risk(name)

    @property
    def warnings(self) -> list[str]:
        every = (each for record in self.audits.values() for each in record.coded_warnings)
        return list(dict.fromkeys(e.text for e in every if e.kind != WarningKind.TELLING_SPELLING))

    @property
    def untested(self) -> Iterator[str]:
        record, data = self.record, self.record.dataset
        secrets = ", ".join(record.leakage)
        yield (
            f"Any secret other than {secrets}." if secrets else "Whether any secret can be guessed."
        )
        if not (record.exposure and (record.exposure.linked or not self.is_protect)):
            yield "Whether someone who knows a few facts of a person can find their row (--known)."
        if data.people == data.rows:
            yield "Several rows of one person together: each row counted as a person (--person)."
        if dropped := sum(data.dropped.values()):
            yield f"The secrets of the {count(dropped, 'row')} that could not be scored."
        if record.leakage and record.folds < FOLDS:
            yield f"Most rows as test rows: {record.folds} of the {FOLDS} folds were run."
        if record.leakage and len(record.attacks) < FEW_ATTACKERS:
            yield f"Attackers other than {', '.join(record.attacks)}."
        yield "An attacker with more data, better methods, or other files about these people."
        yield "Whether someone is in the file at all."

    @property
    def files(self) -> Iterator[tuple[str, str, str]]:
        """Each one's role, name and hash."""
        for name in self.inputs:
            yield "Input", name, _sha256(Path(name).expanduser()) or self._of_rows
        if self.output:
            yield "Output", str(self.output), _sha256(self.output)

    @property
    def _of_rows(self) -> str:
        return f"{self.record.dataset.sha256} (of the rows as read)"


def _sha256(path: Path) -> str:
    """A file's is the one that sha256sum prints."""
    if not path.is_file():
        return f"{content_sha256(path)} (of the folder)" if path.is_dir() else ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
