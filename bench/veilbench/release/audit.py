"""Audits a user's own rows, by the same evaluation as any dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.parallel import cores, cores_limited
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import (
    Exposure,
    NoCeiling,
    Record,
    SideChannelKind,
    Verdict,
    warning_keys,
)
from veilbench.core.spec import ALL, FOLDS, FileSpec, Name, RunSpec
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.tables.groups import EquivalenceClasses
from veilbench.datasets.tables.recipient_view import SharedFile, audited_file, secrets_in_order
from veilbench.datasets.tables.roles import Roles, assign_roles
from veilbench.datasets.tables.signal_columns import SignalOptions
from veilbench.evaluation.recording import Recorder
from veilbench.evaluation.run import Run
from veilbench.models.device import check_device
from veilbench.release.diagnostics import Risks, check_explainable, explain
from veilbench.release.side_channels import Probe, attack_side_channels
from veilbench.release.sources import InMemory, RowSource
from veilbench.report import gate
from veilbench.report.gate import Limits
from veilbench.runner import catalog
from veilbench.runner.evaluate import evaluate_one
from veilbench.runner.resolve import resolve

# A large table's test fold is large too, so fewer folds give as narrow an interval.
VALUES_PER_AUDIT = 12_000_000
# The number of values that a row counts as, if it is not a row of a table.
VALUES_PER_TEXT = 384
# These attack the side channels whatever --attack says. They find trends, runs, cycles and codes.
SIDE_ATTACKERS = ("digits", "knn", "linear", "trees")
# These side channels concern only a few rows.
SMALL_GROUPS = (
    SideChannelKind.UNLABELLED_ROWS,
    SideChannelKind.RARE_CLASSES,
    SideChannelKind.WHICH_RARE_CLASS,
    SideChannelKind.SPELLING,
    SideChannelKind.MISSING_SECRET,
)

R = TypeVar("R", bound=Record)


def default_folds(dataset: Dataset) -> int:
    """Returns the number of folds for an audit, which is smaller for a large dataset."""
    inputs = dataset.inputs
    width = inputs.values.shape[1] if isinstance(inputs, Table) else VALUES_PER_TEXT
    return int(np.clip(VALUES_PER_AUDIT // max(len(dataset) * width, 1), 1, FOLDS))


def roles_of(spec: FileSpec, stages: Stages = quietly) -> Roles:
    """Returns the roles that a specification gives the columns, and checks that they are enough."""
    if not (spec.secrets or spec.recover or spec.known):
        raise InputError(
            "Name what must not leak, with --secret COLUMN. With no labels, --recover COLUMN "
            "tries to read a text's words back from its vector, and --known A,B counts who can be "
            "picked out."
        )
    signal_encoder = None if spec.text or spec.encoder == "mlp" else spec.encoder
    return Roles(
        secrets=spec.secrets,
        tasks=spec.tasks,
        unseen_tasks=spec.unseen_tasks,
        person=spec.person,
        features=spec.features or None,
        text=spec.text,
        recover=spec.recover,
        known=spec.known,
        kept=spec.keep,
        bins=spec.bins,
        signals=SignalOptions(signal_encoder, spec.device, stages),
    )


def file_record(
    cls: type[R],
    scores: Record,
    keys: Mapping[str, Any],
    warnings: Sequence[RunWarning] = (),
    judge: Callable[[R], Verdict | None] = lambda record: None,
) -> R:
    """Builds the record of a user's file from the scores of its rows and the further `keys`.

    `judge` gets the record without a verdict, and returns the verdict.
    """
    content = dict(scores) | dict(keys) | warning_keys([*scores.coded_warnings, *warnings])
    return cls(**content | {"verdict": judge(cls(**content))})


@dataclass(frozen=True)
class Auditor:
    """Evaluates a user's rows with the attackers, folds and seed of a specification."""

    spec: FileSpec
    stages: Stages = quietly

    def __post_init__(self) -> None:
        check_device(self.spec.device)
        Limits.of_spec(self.spec)

    @property
    def limits(self) -> Limits:
        return Limits.of_spec(self.spec)

    @property
    def general_attacks(self) -> list[Name]:
        """The attackers that are not aimed at a defense, for rows that are already released."""
        return [each for each in self.spec.attacks if not catalog.is_aimed(each)] or [ALL]

    def run_of(
        self,
        defense: Name = "none",
        settings: Mapping[str, Any] | None = None,
        *,
        kind: str = "table",
        encoder: str | None = None,
        attacks: Sequence[Name] | None = None,
    ) -> Run:
        """Resolves a defense for these rows. It needs no data, so mistakes show early."""
        spec = self.spec
        if kind == "text":
            encoder = encoder or "words"
        folds = FOLDS if spec.folds is None else spec.folds
        run_spec = RunSpec(
            defense, attacks or spec.attacks, None, encoder, settings or {}, folds, spec.seed
        )
        run = resolve(run_spec, kind, for_real_release=True)
        is_audit = run.defense.changes_nothing
        # An audited table may have come out of any defense, fitted on these very rows.
        whole_file = is_audit and kind == "table"
        return replace(run, spec=spec.as_data(), is_audit=is_audit, whole_file=whole_file)

    def check(self, dataset: Dataset, has_groups: bool, has_link: bool = False) -> None:
        """Refuses, before any work, a flag that this data cannot serve."""
        self.limits.check_names([each.name for each in dataset.secrets], has_link, has_groups)
        if self.spec.explain:
            check_explainable(dataset)
        if self.spec.risks and not (dataset.labelled.secrets or has_groups):
            raise InputError("--risks needs a --secret, or --known.")

    def score_rows(self, run: Run, dataset: Dataset, folds: int | None = None) -> Record:
        """Evaluates a run on the features alone, without the side channels of their file."""
        folds = folds or self.spec.folds or (FOLDS if self.spec.risks else default_folds(dataset))
        run = replace(run, folds=folds)
        if run.encoder.shares_the_text and len(dataset.labelled.secrets) < len(dataset.secrets):
            raise InputError(
                "--recover reads words back from vectors. Beside --text, name the model that makes "
                "them, as in --encoder hf:sentence-transformers/all-MiniLM-L6-v2."
            )
        if not (dataset.secrets or dataset.tasks):
            return Recorder(run, dataset, dataset.sha256()).without_scores()
        return evaluate_one(run, dataset, self.spec.device, self.stages)

    def score_file(self, run: Run, file: SharedFile, folds: int | None = None) -> Record:
        """Evaluates a run on the features of a file, and then attacks each of its side channels."""
        scores = self.score_rows(run, file.dataset, folds)
        keys: dict[str, Any] = {"not_examined": list(file.not_examined)}
        if scores.status != "ok":
            return file_record(Record, scores, keys)
        found = attack_side_channels(
            file, lambda probe: self._score_probe(run, probe, scores.folds), self.stages
        )
        keys["leakage"] = {
            name: leak.model_copy(update={"side_channels": found.scores.get(name, {})})
            for name, leak in scores.leakage.items()
        }
        return file_record(Record, scores, keys, found.warnings)

    def _score_probe(self, run: Run, probe: Probe, folds: int) -> Record:
        """Evaluates one side channel, with no ceiling."""
        run = replace(
            run if probe.reads_features else self.run_of(attacks=SIDE_ATTACKERS),
            # A small group needs every fold, so that each of its people is tested.
            folds=default_folds(probe.dataset) if probe.kind in SMALL_GROUPS else folds,
            blend=True,
            summarises_bags=probe.has_bags,
            is_audit=False,
            epsilon=None,
            no_ceiling=NoCeiling.NO_METHOD,
        )
        # The few columns of a side channel are not worth starting another process for.
        with cores_limited(cores() if probe.reads_features else 1):
            return evaluate_one(run, probe.dataset, self.spec.device)

    def column_keys(self, scores: Record, dataset: Dataset) -> dict[str, Any]:
        """Returns the record's keys about columns: their names, and what `--explain` finds."""
        keys: dict[str, Any] = {
            "features": list(dict.fromkeys(getattr(dataset.inputs, "sources", ())))
        }
        if self.spec.explain and scores.status == "ok":
            run = replace(self.run_of(attacks=self.general_attacks), folds=1)
            keys["columns"], keys["dropping"] = explain(
                dataset,
                run.seed,
                lambda rows: evaluate_one(run, rows, self.spec.device),
                self.stages,
            )
        return keys


def audit_rows(
    spec: FileSpec, source: RowSource, stages: Stages = quietly
) -> tuple[Record, Risks | None]:
    """Audits a table and judges it. It also returns each row's risk, if that was asked for."""
    auditor, roles = Auditor(spec, stages), roles_of(spec, stages)
    # Resolving the run reports a mistake in the flags before the file is read.
    encoder = spec.encoder if spec.text else None
    auditor.run_of(kind="text" if spec.text else "table", encoder=encoder)
    stages(f"Reading {source.name}")(0)
    frame = source.read(roles.named)
    known = frame.find_all(roles.known)
    assigned = assign_roles(frame, roles, "audit")
    data = assigned.dataset
    auditor.check(data, has_groups=bool(known))
    encoder = encoder if data.secrets or data.tasks else None
    run = auditor.run_of(kind=data.inputs.kind, encoder=encoder)
    has_order = not (isinstance(source, InMemory) and source.is_array)
    scores = auditor.score_file(run, audited_file(frame, roles, assigned, has_order))
    keys = auditor.column_keys(scores, data)
    grouped = EquivalenceClasses(frame, known, roles.person) if known else None
    if grouped:
        keys["exposure"] = Exposure(**dict(grouped.summary(data.secrets, assigned.rows)))
    warnings = [
        WarningKind.DISCLOSED(
            f"The order of the rows tells of {name}, and an array's order is not judged. Shuffle "
            "the rows if you share them together."
        )
        for name in (() if has_order else secrets_in_order(assigned))
    ]
    record = file_record(Record, scores, keys, warnings, partial(gate.judge, limits=auditor.limits))
    if not spec.risks or record.status != "ok":
        return record, None
    return record, Risks.of(record, data, assigned.rows, frame, roles.person, grouped)
