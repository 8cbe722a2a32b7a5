"""The job of `bench protect`: from a file to a protected file, by a new release."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import Failure, attempt
from veilbench.core.formatting import format_settings
from veilbench.core.inputs import Table
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Exposure, GateFinding, NoCeiling, Record, Tried
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.evaluation.run import Origin
from veilbench.io.formats import Source
from veilbench.io.frame import Frame
from veilbench.io.groups import Grouped
from veilbench.io.order import secrets_in_order
from veilbench.io.roles import AssignedTable, Roles
from veilbench.models.device import choose_device
from veilbench.release import saving
from veilbench.release.audit import Audit
from veilbench.release.auto import choose
from veilbench.release.fitting import fit_protection
from veilbench.release.holdout import Holdout
from veilbench.release.output import Output
from veilbench.release.preparing import for_trial, prepared, with_public_categories
from veilbench.release.risks import Risks
from veilbench.release.singling_out import WrittenRows
from veilbench.release.text_embedding import TextEmbedding
from veilbench.release.warnings import limits_on_fitted_rows, release_warnings, small_groups
from veilbench.release.written_file import as_written, origin_of
from veilbench.report import choice, gate
from veilbench.report.limits import Limits
from veilbench.report.protection import Audits
from veilbench.runner.resolve import Request
from veilbench.stats.arrays import Ints


@dataclass(frozen=True)
class Protected:
    # None if the job stopped before the release was audited.
    audits: Audits | None
    # Why nothing was written, if so.
    reasons: Sequence[str] = ()
    released: Table | None = None
    risks: Risks | None = None


class Saving(NamedTuple):
    """Where --save puts the release, and whether it may replace one."""

    folder: Path
    overwrite: bool = False


def protect_file(
    source: Source,
    roles: Roles,
    request: Request | None,
    audit: Audit,
    output: Output,
    save: Saving | None = None,
    stages: Stages = quietly,
    prove: bool = False,
    encoder: str | None = None,
) -> Protected:
    """Fits a defense, audits its release, and writes it. With no `request`, it chooses the defense.

    Nothing is written unless every audit gives scores and the gate, if there is one, passes.
    """
    defense, roles = request and request.cell().defense, replace(roles, kept=output.kept)
    # A setting may name a file, such as declared bounds.
    settings = (each for _, each in defense or () if isinstance(each, str) and "." in each)
    output.check(*(inputs := [*source.paths, *settings]))
    if save:
        saving.check_folder(save.folder, inputs, output.path, save.overwrite)
    frame, assigned, text = prepared(source, roles, encoder, audit.device, stages)
    has_groups = [*map(frame.find, (*roles.known, *roles.kept))] or (
        defense and defense.forms_groups
    )
    audit.check(assigned.dataset, bool(has_groups), not (defense and defense.changes_nothing))
    if output.needs_harmless_order:
        output.refuse_order(secrets_in_order(assigned))
    holdout = Holdout.of(assigned.dataset, audit.seed) if prove or output.unseen_only else None
    job = _Job(frame, assigned, text, roles, audit, output, save, holdout, stages)
    return job.suited_to(request).protected(request) if request else job.by_choice()


@dataclass(frozen=True)
class _Job:
    frame: Frame
    assigned: AssignedTable
    text: TextEmbedding | None
    roles: Roles
    audit: Audit
    output: Output
    save: Saving | None
    holdout: Holdout | None
    stages: Stages

    @property
    def limits(self) -> Limits:
        return Limits.of(self.audit.fail_above)

    @property
    def for_trial(self) -> Dataset:
        return for_trial(self.assigned, self.output.kept_columns(self.frame))

    def suited_to(self, request: Request) -> "_Job":
        defense = request.cell().defense
        return replace(self, assigned=with_public_categories(self.frame, self.assigned, defense))

    def by_choice(self) -> Protected:
        """Confirmed once: to try the next after a failure would be to choose by test rows."""
        roles, holdout = self.roles, self.holdout
        if kept := self.output.kept_columns(self.frame):
            shown = Grouped(self.frame, kept, roles.person, exact=True).summary()
            verdict = gate.verdict_of([*gate.on_unique(Exposure(**dict(shown)), self.limits)])
            if verdict.reasons:
                why = gate.failure("choice", "No defense changes the kept columns. Keep fewer.")
                return self._without_release([*verdict.reasons, why], [])

        def singled_out(request: Request) -> float:
            if isinstance(fit := self.suited_to(request)._fit(request.cell().defense), Failure):
                return 1
            made = fit[0].take(self.assigned.rows[holdout.fitted]) if holdout else fit[0]
            return found.singled_out if (found := made.exposure(roles.person, roles.known)) else 0

        # The rows that will prove the release must have no part in choosing it.
        data = self.for_trial.narrowed(holdout.fitted) if holdout else self.for_trial
        request, tried = choose(data, self.audit, singled_out, self.stages, bool(holdout))
        if request is None:
            return self._without_release([gate.failure("choice", choice.outcome(tried))], tried)
        return self.suited_to(request).protected(request, tried)

    def _without_release(self, reasons: Sequence[GateFinding], tried: Sequence[Tried]) -> Protected:
        """The file as it is, so that there is still a record of what was found."""
        audit, data, roles = self.audit, self.assigned.dataset, self.roles
        record = audit.of_rows(audit.undefended(), data, self.stages)
        known, kept = (
            Grouped(self.frame, self.frame.find_all(names), roles.person, exact)
            for names, exact in ((roles.known, False), (roles.kept, True))
        )
        grouped = next((each for each in (known, kept) if each.columns), None)
        if grouped:
            record.exposure = Exposure(**dict(grouped.summary(data.secrets, self.assigned.rows)))
        if record.exposure and kept.columns:
            record.exposure.written, record.exposure.has_other_values = kept.summary(), True
        record.tried, record.verdict = list(tried), gate.verdict_of(reasons)
        audit.explain(record, data, self.stages)
        risks = None
        if audit.writes_risks and record.status == "ok":
            risks = Risks.of(record, data, self.assigned.rows, self.frame, roles.person, grouped)
        audits = Audits(record, None, None, is_unprotected=True)
        return Protected(audits, gate.reasons(record.verdict), risks=risks)

    def _fit(self, defense: Defense) -> tuple[WrittenRows, list[str]] | Failure:
        """The release of every row, in the input's order, and the warnings about its fit."""
        assigned, holdout = self.assigned, self.holdout
        data = assigned.dataset.narrowed(holdout.fitted).labelled if holdout else assigned.every_row
        report = self.stages(f"Fitting {defense.name} on {'60% of the' if holdout else 'all'} rows")

        def fit() -> tuple[WrittenRows, list[str]]:
            own, warnings = fit_protection(defense, data, choose_device(self.audit.device), report)
            table = assigned.table or Table(np.zeros((0, 0)))
            return WrittenRows(
                self.frame, table, own(table), own, assigned.features, self.roles.kept
            ), warnings

        return attempt(fit)

    def _cautions(
        self, defense: Defense, whole: WrittenRows, of_fit: list[str]
    ) -> Iterator[RunWarning]:
        # Under --prove, the verdict says which rows are covered.
        if not self.output.unseen_only and (not self.holdout or defense.guarantee()):
            yield from limits_on_fitted_rows(defense, self.assigned.dataset, self.roles)
        yield from release_warnings(defense, self.assigned, self.roles, self.frame)
        yield from map(WarningKind.NO_UTILITY, of_fit)
        if self.holdout:
            yield from small_groups(whole.readable)

    def _saved(self, defense: Defense, whole: WrittenRows) -> saving.Saved:
        frame, person = self.frame, self.roles.person
        return saving.Saved(
            defense.name,
            format_settings(dict(defense)),
            defense.guarantee(),
            saving.sha256_of(whole.table),
            self.assigned.features,
            len(frame.columns),
            whole.protection,
            text=self.text,
            secrets=tuple(each.name for each in frame.find_all(self.roles.secrets)),
            person=person and frame.find(person).name,
            names_privately=defense.names_privately,
        )

    def _audit_release(
        self, whole: WrittenRows, folds: int
    ) -> tuple[Record | None, Record | None, Dataset]:
        """The audits of all the rows and of those kept out, and the scored rows of the file."""
        assigned, holdout, output = self.assigned, self.holdout, self.output
        file = as_written(whole, assigned, self.roles, has_order=not output.is_shuffled)
        how = replace(self.audit, attacks=self.audit.general, folds=folds)
        of_fitted = of_unseen = None
        if not output.unseen_only:
            own = replace(how, origin=Origin(no_ceiling=NoCeiling.FITTED_ROWS))
            of_fitted = own.of_file(how.undefended(), file, self.stages)
        if holdout:
            own = replace(how, origin=origin_of(whole.protection, whole.table, bool(output.kept)))
            unseen = file.narrowed(holdout.unseen, assigned.rows[holdout.unseen])
            if output.unseen_only:
                return None, own.of_file(how.undefended(), unseen, self.stages), unseen.dataset
            of_unseen = own.of_rows(how.undefended(), unseen.dataset, self.stages)
        return of_fitted, of_unseen, file.dataset

    def protected(self, request: Request, tried: Sequence[Tried] = ()) -> Protected:
        frame, assigned, roles, holdout = self.frame, self.assigned, self.roles, self.holdout
        defense = request.cell().defense
        if (trial := self.audit.run(request, self.for_trial, self.stages)).status == "failed":
            return Protected(None, [f"The audit failed, and has no scores. {trial.error}"])
        if isinstance(fit := self._fit(defense), Failure):
            return Protected(None, [fit.reason])
        whole, of_fit = fit
        saved = self._saved(defense, whole)
        if self.save:
            # One that cannot be saved should not wait for the audits.
            saving.packed(saved, type(defense))
        of_fitted, of_unseen, data = self._audit_release(whole, trial.folds)
        rows: Ints = np.arange(len(frame))
        scored = assigned.rows
        if holdout and of_unseen:
            proof = holdout.saved(of_unseen, frame, assigned, whole.table, roles)
            saved = replace(saved, proof=proof)
            if self.output.unseen_only:
                scored = rows = assigned.rows[holdout.unseen]
        rows = self.output.in_order(rows)
        written = whole.take(rows) if self.output.is_shuffled else whole
        # Where each scored row stands in the written file.
        places = np.argsort(rows)[np.searchsorted(np.sort(rows), scored)]

        if roles.known:
            self.stages("Linking the rows back by the known columns")(0)
        trial.exposure = written.exposure(roles.person, roles.known, data.secrets, places)
        trial.tried = list(tried)
        trial.set_cautions([*trial.cautions, *self._cautions(defense, whole, of_fit)])
        self.audit.explain(trial, assigned.dataset, self.stages)
        audits = Audits.of(trial, of_fitted, of_unseen, bool(self.output.kept), self.limits)
        risks = None
        if self.audit.writes_risks and (own := of_fitted or of_unseen) and own.status == "ok":
            known = Grouped(written.frame, written.frame.find_all(roles.known), roles.person)
            grouped = written.shown(roles.person, roles.known) or (known if roles.known else None)
            risks = Risks.of(own, data, places, written.frame, roles.person, grouped)
        if reasons := audits.reasons:
            return Protected(audits, reasons, risks=risks)
        self._write(written, saved, type(defense))
        return Protected(audits, (), written.released, risks)

    def _write(self, written: WrittenRows, saved: saving.Saved, defense: type[Defense]) -> None:
        """The output and the saved release land together, or neither does."""
        if self.save is None:
            return self.output.write(written.frame, written.released, written.readable)
        # Another run may have saved a release there during the audits.
        saving.check_folder(self.save.folder, (), self.output.path, self.save.overwrite)
        with saving.placing(saving.packed(saved, defense), self.save.folder) as files:
            self.output.write(written.frame, written.released, written.readable, files)
