"""A user's own rows, through the same protocol as any dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.parallel import cores, cores_limited
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Exposure, NoCeiling, Record, SideChannelKind
from veilbench.core.target import FOLDS
from veilbench.core.warnings import WarningKind
from veilbench.evaluation.recording import blank_record
from veilbench.evaluation.run import Origin, Run
from veilbench.io.formats import Source
from veilbench.io.frame import Frame
from veilbench.io.groups import Grouped
from veilbench.io.roles import Roles, assign_roles
from veilbench.io.shared_file import SharedFile, as_audited
from veilbench.models.device import check_device
from veilbench.release.explain import check_explainable, explain
from veilbench.release.risks import Risks
from veilbench.release.side_channels import Probe, add_side_channels
from veilbench.report import gate
from veilbench.report.limits import Limits
from veilbench.runner import catalog
from veilbench.runner.evaluate import run_cell
from veilbench.runner.resolve import ALL, Attack, Request

# A large table's test fold is large too, so fewer folds give as narrow an interval.
VALUES_PER_AUDIT = 12_000_000
# What a text is taken to weigh, in values.
TEXT_VALUES = 384
# These attack the side channels whatever --attack says. They find trends, runs, cycles and codes.
SIDE_ATTACKERS = ("digits", "knn", "linear", "trees")
SMALL_GROUPS = (
    SideChannelKind.UNLABELLED_ROWS,
    SideChannelKind.RARE_CLASSES,
    SideChannelKind.WHICH_RARE_CLASS,
    SideChannelKind.MISSING_SECRET,
)
WITHOUT_CEILING = Origin(no_ceiling=NoCeiling.NO_METHOD)


def folds_for(dataset: Dataset) -> int:
    width = dataset.inputs.values.shape[1] if isinstance(dataset.inputs, Table) else TEXT_VALUES
    return int(np.clip(VALUES_PER_AUDIT // max(len(dataset) * width, 1), 1, FOLDS))


@dataclass(frozen=True)
class Audit:
    """How hard to look, and how much may be found."""

    attacks: Sequence[Attack] = (ALL,)
    folds: int | None = None
    seed: int = 0
    device: str = "auto"
    fail_above: Limits | float | None = None
    command: str = ""
    origin: Origin = field(default_factory=Origin)
    # Whether to rank the columns, and to write each row's risk.
    explains: bool = False
    writes_risks: bool = False

    def __post_init__(self) -> None:
        check_device(self.device)
        Limits.of(self.fail_above)

    @property
    def general(self) -> list[Attack]:
        """For rows alone, where an attacker that is aimed at a defense has none to be shown."""
        return [each for each in self.attacks if not catalog.is_aimed(each)] or [ALL]

    def request(self, defense: str | type[Defense], **more: Any) -> Request:
        """Checked at once, so that a mistake shows before any file is read."""
        folds = FOLDS if self.folds is None else self.folds
        request = Request(defense, self.attacks, folds=folds, seed=self.seed, is_real=True, **more)
        request.cell()
        return request

    def undefended(self, kind: str = "table", encoder: str | None = None) -> Request:
        encoder = encoder or ("words" if kind == "text" else None)
        return self.request("none", kind=kind, encoder=encoder)

    def check(self, dataset: Dataset, has_groups: bool, has_link: bool = False) -> None:
        """That all which is asked for can be had, before any work."""
        secrets = [each.name for each in dataset.secrets]
        Limits.of(self.fail_above).check_names(secrets, has_link, has_groups)
        if self.explains:
            check_explainable(dataset)
        if self.writes_risks and not (dataset.labelled.secrets or has_groups):
            raise InputError("--risks needs a --secret, or --known.")

    def explain(self, record: Record, dataset: Dataset, stages: Stages) -> None:
        """Adds what is known of the columns to the record."""
        record.features = list(dict.fromkeys(getattr(dataset.inputs, "sources", ())))
        how = Audit(self.general, 1, self.seed, self.device)
        if self.explains and record.status == "ok":
            explain(record, dataset, lambda rows: how.of_rows(how.undefended(), rows), stages)

    def _cell(self, request: Request, dataset: Dataset, folds: int) -> Run:
        cell = replace(request, folds=folds).cell()
        # Such rows may have come out of any defense, fitted on these very rows.
        whole_file = cell.defense.changes_nothing and isinstance(dataset.inputs, Table)
        return replace(cell, command=self.command, whole_file=whole_file, origin=self.origin)

    def run(self, request: Request, dataset: Dataset, stages: Stages = quietly) -> Record:
        folds = self.folds or (FOLDS if self.writes_risks else folds_for(dataset))
        cell = self._cell(request, dataset, folds)
        if cell.encoder.shares_the_text and len(dataset.labelled.secrets) < len(dataset.secrets):
            raise InputError(
                "--recover reads words back from vectors. Beside --text, name the model that makes "
                "them, as in --encoder hf:sentence-transformers/all-MiniLM-L6-v2."
            )
        cell = replace(cell, finds_risks=cell.defense.changes_nothing)
        if not (dataset.secrets or dataset.tasks):
            return blank_record(cell, dataset, dataset.sha256())
        return run_cell(cell, dataset, self.device, stages)

    def of_rows(self, request: Request, dataset: Dataset, stages: Stages = quietly) -> Record:
        """No defense is on trial here, so rows with nothing to defend are no cause for doubt."""
        record = self.run(request, dataset, stages)
        record.set_cautions([c for c in record.cautions if c.kind != WarningKind.NOTHING_TO_DEFEND])
        return record

    def of_file(self, request: Request, file: SharedFile, stages: Stages = quietly) -> Record:
        """Attacks the features of a file, and then each of its side channels."""
        record = self.of_rows(request, file.dataset, stages)
        record.not_examined = list(file.not_examined)

        def attack(probe: Probe) -> Record:
            data = probe.dataset
            # A small group needs every fold, so that each of its people is tested.
            folds = folds_for(data) if probe.kind in SMALL_GROUPS else record.folds
            own = (
                request if probe.reads_features else Request("none", SIDE_ATTACKERS, seed=self.seed)
            )
            cell = replace(self._cell(own, data, folds), blend=True, summarises_bags=probe.has_bags)
            # The few columns of a side channel are not worth starting another process for.
            with cores_limited(cores() if probe.reads_features else 1):
                return run_cell(replace(cell, origin=WITHOUT_CEILING), data, self.device)

        if record.status == "ok":
            add_side_channels(record, file, attack, stages)
        return record


def audit_file(
    source: Source, roles: Roles, encoder: str | None, audit: Audit, stages: Stages = quietly
) -> tuple[Record, Risks | None]:
    if encoder and encoder != "mlp" and not roles.text:
        raise InputError("--encoder needs --text, to name the column that it reads.")
    # A mistake in the flags shows before the file is read.
    audit.undefended("text" if roles.text else "table", encoder)
    stages(f"Reading {source.name}")(0)
    return audit_frame(source.read(roles.named), roles, encoder, audit, stages, has_order=True)


def audit_frame(
    frame: Frame,
    roles: Roles,
    encoder: str | None,
    audit: Audit,
    stages: Stages = quietly,
    has_order: bool = False,
) -> tuple[Record, Risks | None]:
    """Audits a table and judges it. Rows that are passed in Python have no order to attack."""
    known = frame.find_all(roles.known)
    assigned = assign_roles(frame, roles, "audit")
    audit.check(data := assigned.dataset, has_groups=bool(known))
    request = audit.undefended(data.inputs.kind, encoder if data.secrets or data.tasks else None)
    record = audit.of_file(request, as_audited(frame, roles, assigned, has_order), stages)
    grouped = Grouped(frame, known, roles.person) if known else None
    if grouped:
        record.exposure = Exposure(**dict(grouped.summary(data.secrets, assigned.rows)))
    audit.explain(record, data, stages)
    record.verdict = gate.judge(record, Limits.of(audit.fail_above))
    if not audit.writes_risks or record.status != "ok":
        return record, None
    return record, Risks.of(record, data, assigned.rows, frame, roles.person, grouped)
