"""The audits of `bench protect`, and what they say of the file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Group, RenderableType

from veilbench.core.record import GateFinding, NoCeiling, ProtectRecord, Record, Verdict
from veilbench.report import choice, gate
from veilbench.report.audit import audit_details, audit_summary, first_lines, opening, who_and_why
from veilbench.report.embeddings import linking, neighbours_kept
from veilbench.report.html_report import HtmlReport
from veilbench.report.limits import Limits
from veilbench.report.next_steps import Step, after_protect
from veilbench.report.proof import file_verdict
from veilbench.report.summary import summary
from veilbench.report.terminal import plain, table
from veilbench.report.verdict import use

FOR_A_PROVED_FILE = (
    "For a file that is proved, add --unseen-only, which writes just the rows kept out; or --save "
    "the release, and --load it on new rows."
)


@dataclass(frozen=True)
class Audits:
    """The three audits in a record of `bench protect`."""

    # Its own scores are of other fits of the defense, on rows that they have not seen.
    trial: ProtectRecord
    # Whether no defense was found, so that `trial` is of the file as it is.
    is_unprotected: bool = False

    @property
    def as_written(self) -> Record | None:
        """The audit of the whole written file."""
        return self.trial.fitted_rows

    @property
    def holdout(self) -> Record | None:
        """The audit of the rows that were held out of the fit."""
        return self.trial.unseen_rows

    def judge(self, limits: Limits) -> Verdict | None:
        """Returns the verdict on all three audits, or None where no limit was set."""
        return gate.verdict_of([*self._findings(limits)]) if limits else None

    @property
    def by_place(self) -> dict[str, Record]:
        first = "The file as it is" if self.is_unprotected else "New rows"
        places = (first, "The rows as written", "The rows kept out of the fit")
        records = self.trial, self.as_written, self.holdout
        return {place: each for place, each in zip(places, records, strict=True) if each}

    def _findings(self, limits: Limits) -> Iterator[GateFinding]:
        yield from gate.on_unique(self.trial.exposure, limits)
        for place, record in self.by_place.items():
            yield from (
                e.model_copy(update={"audit": place}) for e in gate.on_scores(record, limits)
            )
        if self.holdout:
            yield from gate.on_ceilings(self.holdout, limits)

    @property
    def reasons(self) -> list[str]:
        """Why the file must not be written. An audit without scores stops it even with no gate."""
        failed = (each for each in self.by_place.values() if each.status == "failed")
        errors = [f"The audit failed, and has no scores. {each.error}" for each in failed]
        return gate.reasons(self.trial.verdict) or errors

    @property
    def can_be_proved(self) -> bool:
        """Whether a file of unseen rows alone would get ceilings that are worth having."""
        leaks = self.trial.leakage.values()
        low = ((each.ceiling or 1) < (1 + each.chance) / 2 for each in leaks)
        return bool(leaks and self.as_written) and all(low)

    @property
    def opening(self) -> list[str]:
        places = ["on new rows", *["in the rows as written"] * (len(self.by_place) - 1)]
        places = ["in the file as it is"] if self.is_unprotected else places
        return opening(self.trial, *self.by_place.values(), places=places)

    @property
    def costs(self) -> list[str]:
        uses = [use(name, each) for name, each in self.trial.utility.items()]
        told = [f"With {self.trial.defense.name}, {' and '.join(uses)}."] * bool(uses)
        return [] if self.is_unprotected else [*told, *linking(self.trial)]

    @property
    def all_scored(self) -> bool:
        return all(each.status == "ok" for each in self.by_place.values())

    def steps(self) -> list[Step]:
        written = self.as_written or self.holdout
        return after_protect(self.trial, written, self.can_be_proved) if self.all_scored else []

    def filing(self, limits: Limits, inputs: Sequence[str], output: Path | None) -> HtmlReport:
        said = self.opening, self.proof_lines(), self.steps()
        judged = limits, self.trial.verdict
        return HtmlReport(
            self.trial, self.by_place, *said, *judged, inputs, True, output, self.costs
        )

    @property
    def _gaps(self) -> list[str]:
        holds = f"It holds the rows that the release was fitted on. {FOR_A_PROVED_FILE}"
        return [holds] * bool(self.as_written)

    def closing_lines(self) -> list[str]:
        return [*linking(self.trial), *neighbours_kept(self.trial), *self.proof_lines()]

    def proof_lines(self) -> list[str]:
        if self.is_unprotected:
            return []
        if self.holdout and self.holdout.status == "ok":
            return file_verdict(self.holdout, self._gaps)
        if self.holdout or all(leak.ceiling is None for leak in self.trial.leakage.values()):
            return []
        return [
            "Nothing is proved about this file. The ceilings on new rows are of trial fits; "
            "--prove gives the release its own."
        ]

    def summary(self) -> Group:
        tried = self.trial.tried
        chosen: list[RenderableType] = [table(*choice.runners_up(tried)), ""] if tried else []
        if self.is_unprotected:
            return Group(audit_summary(self.trial), "", *chosen)
        chosen = [plain(choice.outcome(tried)), *chosen] if tried else []
        trial = self.trial
        if self.holdout:
            # The release's own ceilings are shown with the audit that they come from.
            leakage = {
                k: e.without_ceiling(NoCeiling.NOT_KEPT_OUT) for k, e in trial.leakage.items()
            }
            trial = trial.model_copy(update={"leakage": leakage})
        parts: list[RenderableType] = [
            plain("On rows that the defense has not seen:"),
            summary(trial, with_proof=False),
        ]
        if not self.all_scored:
            return Group(*parts)
        fitted = "60% of which" if self.holdout else "which"
        titled = (
            (self.as_written, f"The rows as written, {fitted} the defense was fitted on"),
            (self.holdout, "The rows kept out of the fit, as written"),
        )
        for record, title in titled:
            parts += ["", audit_details(record, title)] if record and record.leakage else []
        said = first_lines([*self.opening, *self.closing_lines()])
        return Group(said, *chosen, *parts, "", *who_and_why(self.trial))
