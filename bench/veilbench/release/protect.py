"""Does the work of `bench protect`: fits a release on a file, audits it, and writes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import Failure, InputError, attempt
from veilbench.core.inputs import Table
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import (
    Contents,
    Exposure,
    GateFinding,
    Leakage,
    NoCeiling,
    ProtectRecord,
    Record,
    Tried,
)
from veilbench.core.spec import AUTO, FileSpec
from veilbench.core.splits import by_split_rule, check_scorable
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.tables.groups import EquivalenceClasses
from veilbench.datasets.tables.recipient_view import secrets_in_order
from veilbench.datasets.tables.roles import AssignedTable, Roles
from veilbench.evaluation.run import Run
from veilbench.io.dataframe import Frame
from veilbench.models.device import choose_device
from veilbench.release import saving
from veilbench.release.audit import Auditor, file_record, roles_of
from veilbench.release.auto import choose
from veilbench.release.diagnostics import Risks
from veilbench.release.fitting import fit_real_release, people_needed
from veilbench.release.generalisation import any_share
from veilbench.release.holdout import Holdout
from veilbench.release.loading import LoadedRelease
from veilbench.release.output import (
    Output,
    ProtectedRows,
    bag_warnings,
    fitted_row_warnings,
    group_size_warnings,
    release_warnings,
)
from veilbench.release.preparing import (
    as_written,
    read_features,
    trial_dataset,
    with_public_categories,
)
from veilbench.release.pseudonyms import released_rows
from veilbench.release.singling_out import WrittenRows
from veilbench.release.sources import RowSource
from veilbench.release.text_embedding import TextEmbedding
from veilbench.report import gate, searches
from veilbench.report.proof import covers
from veilbench.stats.arrays import Ints


@dataclass(frozen=True)
class ProtectResult:
    """What `bench protect` found and wrote."""

    # None if it stopped before the release was audited.
    record: ProtectRecord | None
    # Why nothing was written, if so.
    reasons: Sequence[str] = ()
    # Both are None unless the rows may be shared.
    rows: ProtectedRows | None = None
    release: LoadedRelease | None = None
    risks: Risks | None = None


class _ReleaseAudits(NamedTuple):
    """The audits of the whole file and of the held-out rows, and the rows that are scored."""

    fitted_rows: Record | None
    unseen_rows: Record | None
    dataset: Dataset


def protect_rows(spec: FileSpec, source: RowSource, stages: Stages = quietly) -> ProtectResult:
    """Fits a defense, or chooses one, audits its release, and writes it.

    Nothing is written unless every audit gives scores and the gate, if there is one, passes.
    """
    auditor, roles = Auditor(spec, stages), roles_of(spec, stages)
    if spec.defense == AUTO and (spec.settings or not auditor.limits):
        raise InputError(
            "--defense auto chooses the settings, so takes no --set. It needs a limit to stay "
            "within, such as --fail-above 0.6."
        )
    run = None if spec.defense == AUTO else auditor.run_of(spec.defense, spec.settings)
    defense = run.defense if run else None
    if defense and defense.per_bag and not spec.person:
        raise people_needed(defense.name, "Name the column of people with --person.")
    output = Output.of(spec)
    if output.pseudonyms and not spec.person:
        raise InputError("--pseudonyms needs the column of people. Name it with --person.")
    if defense:
        output = output.suited_to(defense)
    inputs = [*source.paths, *_files_in_settings(defense)]
    output.check(*inputs)
    if spec.save:
        saving.check_folder(Path(spec.save), inputs, output.path, spec.overwrite)
    frame, assigned, text = read_features(source, roles, spec.encoder, spec.device, stages)
    shown = frame.find_all([*roles.known, *roles.kept])
    has_groups = bool(shown or (defense and defense.forms_groups))
    has_link = not (defense and defense.changes_nothing)
    auditor.check(assigned.dataset, has_groups, has_link)
    if output.needs_harmless_order:
        output.refuse_order(secrets_in_order(assigned))
    holdout = Holdout.of(assigned.dataset, spec.seed) if spec.prove or spec.unseen_only else None
    job = _ProtectJob(frame, assigned, text, roles, auditor, output, holdout)
    return job.with_categories_of(run.defense).protect(run) if run else job.choose_and_protect()


def _files_in_settings(defense: Defense | None) -> list[str]:
    """Returns the settings that may name a file, such as one of declared bounds."""
    values = dict(defense).values() if defense else ()
    return [each for each in values if isinstance(each, str) and "." in each]


@dataclass(frozen=True)
class _ProtectJob:
    """One run of `bench protect`, once its file has been read and its flags checked."""

    frame: Frame
    assigned: AssignedTable
    text: TextEmbedding | None
    roles: Roles
    auditor: Auditor
    output: Output
    holdout: Holdout | None

    @property
    def trial_data(self) -> Dataset:
        return trial_dataset(self.assigned, self.output.kept_columns(self.frame))

    def with_categories_of(self, defense: Defense) -> "_ProtectJob":
        """Returns the job with only those categories that the defense lets name a column."""
        return replace(self, assigned=with_public_categories(self.frame, self.assigned, defense))

    def protect(self, run: Run, tried: Sequence[Tried] = ()) -> ProtectResult:
        """Fits the real release, cross-validates the defense, audits the release, and writes it."""
        auditor, roles, defense, data = self.auditor, self.roles, run.defense, self.trial_data
        for part in by_split_rule(data):
            check_scorable(part)
        # The fit comes first, so that a release that cannot be saved is refused before any audit.
        whole = attempt(lambda: self._fit(defense))
        if isinstance(whole, Failure):
            if whole.bad_input:
                raise InputError(whole.reason)
            return ProtectResult(None, [whole.reason])
        saved = self._saved(defense, whole)
        if auditor.spec.save:
            saving.packed(saved, type(defense))
        trial = auditor.score_rows(run, data)
        if trial.status == "failed":
            return ProtectResult(None, gate.errors(trial))
        found = self._audit_release(whole, trial.folds)
        if self.holdout and found.unseen_rows:
            proof = self.holdout.saved(
                found.unseen_rows, self.frame, self.assigned, whole.table, roles
            )
            saved = replace(saved, proof=proof)

        rows: Ints = np.arange(len(self.frame))
        scored = self.assigned.rows
        if self.holdout and self.output.unseen_only:
            scored = rows = self.assigned.rows[self.holdout.unseen]
        order = self.output.in_order(rows)
        written = whole.take(order) if self.output.is_shuffled else whole
        # Where each scored row stands in the written file.
        places = np.argsort(order)[np.searchsorted(np.sort(order), scored)]

        if roles.known:
            auditor.stages("Linking the rows back by the known columns")(0)
        exposure = written.exposure(roles.person, roles.known, found.dataset.secrets, places)
        keys = {
            "exposure": exposure,
            "tried": list(tried),
            "contents": self._contents(defense, written),
        }
        record = self._record(trial, found, keys, [*self._warnings(defense, whole)])
        risks = self._risks(found, written, places) if auditor.spec.risks else None
        if reasons := gate.reasons(record.verdict) or gate.errors(record):
            return ProtectResult(record, reasons, risks=risks)
        release = LoadedRelease(saved, type(defense), defense.guarantee(), written.released.columns)
        protected = written.protected(self.output.pseudonyms)
        self._write(protected, saved, type(defense))
        return ProtectResult(record, (), protected, release, risks)

    def choose_and_protect(self) -> ProtectResult:
        """Chooses a defense on validation rows, and then tests that one alone.

        To try the next one after a failure would be to choose by the test rows.
        """
        roles, holdout = self.roles, self.holdout
        if kept := self.output.kept_columns(self.frame):
            shown = Exposure(
                **dict(EquivalenceClasses(self.frame, kept, roles.person, exact=True).summary())
            )
            verdict = gate.verdict_of([*gate.on_unique(shown, self.auditor.limits)])
            if verdict.reasons:
                why = gate.failure("choice", "No defense changes the kept columns. Keep fewer.")
                return self._without_release([*verdict.reasons, why], [])

        def singled_out(run: Run) -> float:
            job = self.with_categories_of(run.defense)
            made = attempt(lambda: job._fit(run.defense))
            if isinstance(made, Failure):
                return 1
            if holdout:
                made = made.take(self.assigned.rows[holdout.fitted])
            exposure = made.exposure(roles.person, roles.known)
            return exposure.singled_out if exposure else 0

        # The rows that will prove the release must have no part in choosing it.
        data = self.trial_data.narrowed(holdout.fitted) if holdout else self.trial_data
        run, tried = choose(data, self.auditor, singled_out, needs_proof=holdout is not None)
        if run is None:
            return self._without_release(
                [gate.failure("choice", searches.describe_choice(tried))], tried
            )
        job = self.with_categories_of(run.defense)
        return replace(job, output=self.output.suited_to(run.defense)).protect(run, tried)

    def _without_release(
        self, reasons: Sequence[GateFinding], tried: Sequence[Tried]
    ) -> ProtectResult:
        """Audits the file as it is, so that there is still a record of what was found."""
        auditor, data, roles = self.auditor, self.assigned.dataset, self.roles
        scores = auditor.score_rows(auditor.run_of(), data)
        known = EquivalenceClasses(self.frame, self.frame.find_all(roles.known), roles.person)
        kept = EquivalenceClasses(
            self.frame, self.frame.find_all(roles.kept), roles.person, exact=True
        )
        grouped = next((each for each in (known, kept) if each.columns), None)
        keys: dict[str, Any] = auditor.column_keys(scores, data) | {"tried": list(tried)}
        if grouped:
            keys["exposure"] = Exposure(
                **dict(grouped.summary(data.secrets, self.assigned.rows)),
                written=kept.summary() if kept.columns else None,
                has_other_values=bool(kept.columns),
            )
        record = file_record(ProtectRecord, scores, keys, judge=lambda _: gate.verdict_of(reasons))
        risks = None
        if auditor.spec.risks and record.status == "ok":
            risks = Risks.of(record, data, self.assigned.rows, self.frame, roles.person, grouped)
        return ProtectResult(record, gate.reasons(record.verdict), risks=risks)

    def _fit(self, defense: Defense) -> WrittenRows:
        """Fits the real release, and applies it to every row in the input's order."""
        assigned, data, share = self.assigned, self.assigned.every_row, "all"
        if self.holdout:
            data, share = assigned.dataset.narrowed(self.holdout.fitted).labelled, "60% of the"
        progress = self.auditor.stages(f"Fitting {defense.name} on {share} rows")
        release = fit_real_release(defense, data, choose_device(self.auditor.spec.device), progress)
        table = assigned.table or Table(np.zeros((0, 0)))
        frame, person, grouping = self.frame, self.roles.person, None
        if person:
            is_secret = frame.find(person) in frame.find_all(self.roles.secrets)
            grouping = self.output.grouping(frame, person, release, is_secret)
        released = released_rows(release, table, grouping)
        kept = self.roles.kept
        return WrittenRows(frame, table, released, release, assigned.features, kept, grouping)

    def _audit_release(self, whole: WrittenRows, folds: int) -> _ReleaseAudits:
        """Attacks the exact cells that will be written. Only held-out rows can get a ceiling."""
        auditor, holdout, output = self.auditor, self.holdout, self.output
        file = as_written(whole, self.assigned, self.roles, has_order=not output.is_shuffled)
        run, of_fitted = auditor.run_of(attacks=auditor.general_attacks), None
        if not output.unseen_only:
            fitted = replace(run, no_ceiling=NoCeiling.FITTED_ROWS)
            of_fitted = auditor.score_file(fitted, file, folds)
        if holdout is None:
            return _ReleaseAudits(of_fitted, None, file.dataset)
        release = whole.release
        mixes_rows = release.may_mix_rows(release.vectors(whole.table))
        run = replace(
            run,
            # No ε covers a kept column.
            epsilon=None if output.kept else release.epsilon,
            no_ceiling=NoCeiling.MIXES_ROWS if mixes_rows else None,
        )
        unseen = file.narrowed(holdout.unseen, self.assigned.rows[holdout.unseen])
        if output.unseen_only:
            return _ReleaseAudits(None, auditor.score_file(run, unseen, folds), unseen.dataset)
        return _ReleaseAudits(
            of_fitted, auditor.score_rows(run, unseen.dataset, folds), file.dataset
        )

    def _risks(self, found: _ReleaseAudits, written: WrittenRows, places: Ints) -> Risks | None:
        """Returns the risk of each written row. `places` are those of the scored rows."""
        record = found.fitted_rows or found.unseen_rows
        if record is None or record.status != "ok":
            return None
        frame, person, known = written.frame, self.roles.person, self.roles.known
        grouped = written.shown(person, known)
        if grouped is None and known:
            grouped = EquivalenceClasses(frame, frame.find_all(known), person)
        return Risks.of(record, found.dataset, places, frame, person, grouped)

    def _record(
        self,
        trial: Record,
        found: _ReleaseAudits,
        more: Mapping[str, Any],
        warnings: Sequence[RunWarning],
    ) -> ProtectRecord:
        """Builds the one record of the trial and the release's own audits, with their verdict."""
        unseen = found.unseen_rows
        keys = self.auditor.column_keys(trial, self.assigned.dataset) | {
            "leakage": {
                name: self._with_own_ceiling(leak, unseen.leakage.get(name) if unseen else None)
                for name, leak in trial.leakage.items()
            },
            **more,
            "fitted_rows": found.fitted_rows,
            "unseen_rows": unseen,
            "file_is_proved": bool(unseen and not found.fitted_rows and covers(unseen, ())),
        }
        judge = partial(gate.judge, limits=self.auditor.limits)
        return file_record(ProtectRecord, trial, keys, warnings, judge)

    def _contents(self, defense: Defense, written: WrittenRows) -> Contents:
        output = self.output
        ranges = written.readable if output.holds_text else []
        return Contents(
            description=defense.credits().get("description", ""),
            rows=len(written.frame),
            input_rows=len(self.frame),
            released_columns=len(ranges) or written.released.values.shape[1],
            kept=[each.name for each in output.kept_columns(self.frame)],
            pseudonyms=output.pseudonyms,
            shuffled=output.is_shuffled,
            any_share=any_share(ranges) if ranges else None,
        )

    def _with_own_ceiling(self, trial: Leakage, held_out: Leakage | None) -> Leakage:
        """Replaces a trial's ceiling, which is of other fits and never saw the kept columns."""
        if trial.whole_person and not self.output.is_shuffled:
            unproved = trial.whole_person.model_copy(update={"ceiling": None})
            trial = trial.model_copy(update={"whole_person": unproved})
        # A ceiling on identity among fewer people is on another scale.
        if held_out and len(held_out.top_k) == len(trial.top_k):
            return trial.with_ceiling_of(held_out)
        if self.output.kept or self.holdout:
            return trial.without_ceiling(NoCeiling.NOT_KEPT_OUT)
        return trial

    def _warnings(self, defense: Defense, whole: WrittenRows) -> Iterator[RunWarning]:
        # Under --prove, the verdict says which rows are covered.
        if not self.output.unseen_only and (not self.holdout or defense.guarantee()):
            yield from fitted_row_warnings(defense, self.assigned.dataset, self.roles)
        yield from release_warnings(defense, self.assigned, self.roles, self.frame)
        yield from bag_warnings(whole.release, self.output, whole.grouping)
        yield from map(WarningKind.NO_UTILITY, whole.release.warnings)
        if self.holdout:
            yield from group_size_warnings(whole.readable)

    def _saved(self, defense: Defense, whole: WrittenRows) -> saving.SavedRelease:
        frame, person = self.frame, self.roles.person
        return saving.SavedRelease.of(
            defense,
            whole.release,
            whole.table,
            features=self.assigned.features,
            columns=len(frame.columns),
            text=self.text,
            secrets=tuple(each.name for each in frame.find_all(self.roles.secrets)),
            person=person and frame.find(person).name,
        )

    def _write(self, rows: ProtectedRows, saved: saving.SavedRelease, cls: type[Defense]) -> None:
        """Writes the output and the saved release together, or neither of them."""
        spec = self.auditor.spec
        if spec.save is None:
            self.output.write(rows)
            return
        folder, files = Path(spec.save), saving.packed(saved, cls)
        # Another run may have saved a release there during the audits.
        saving.check_folder(folder, (), self.output.path, spec.overwrite)
        if self.output.path is None:
            saving.write(files, folder)
            return
        with saving.placing(files, folder) as placed:
            self.output.write(rows, placed)
