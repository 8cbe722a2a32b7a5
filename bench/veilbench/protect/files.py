"""The job of `bench protect`: from a file to a protected file, by a new release."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from veilbench.base.cautions import Caution
from veilbench.base.errors import Failure, attempt
from veilbench.base.progress import Stages, quietly
from veilbench.base.spelling import spell_settings
from veilbench.data.dataset import Dataset, Table
from veilbench.protect import saving
from veilbench.protect.cautions import release_cautions
from veilbench.protect.output import Output
from veilbench.protect.protection import Protection
from veilbench.records.record import Record
from veilbench.report import gate
from veilbench.running import catalog
from veilbench.running.auditing import Audit
from veilbench.running.requests import ALL, Request
from veilbench.tables.as_written import Labelled, beyond_tidying, telling_spellings
from veilbench.tables.features import learn_features
from veilbench.tables.formats import Source
from veilbench.tables.frame import Column, Frame
from veilbench.tables.roles import AssignedTable, Roles, assign_roles
from veilbench.training.device import choose_device


@dataclass(frozen=True)
class Protected:
    """The audits on unseen rows and on the rows as written, as far as the job got."""

    unseen: Record
    as_written: Record | None = None
    # If there are any, nothing was written.
    objections: Sequence[str] = ()
    released: Table | None = None
    doubts: Sequence[str] = ()


def protect_file(
    source: Source,
    roles: Roles,
    request: Request,
    audit: Audit,
    output: Output,
    save: Path | None = None,
    stages: Stages = quietly,
) -> Protected:
    """Nothing is written unless both audits give scores and pass any limit."""
    defense, roles = request.cell().defense, replace(roles, kept=output.kept)
    # A setting may name a file, such as declared bounds.
    inputs = [
        *source.paths,
        *(each for _, each in defense if isinstance(each, str) and "." in each),
    ]
    output.check(*inputs)
    if save:
        saving.check_folder(save, inputs, output.path)
    stages(f"Reading {source.name}")(0)
    frame = source.read(roles.named)
    assigned, kept = assign_roles(frame, roles), output.kept_columns(frame)
    data, table = assigned.dataset, assigned.table or Table(np.zeros((0, 0)))
    unseen = audit.run(request, data, stages)
    if unseen.status == "failed":
        return Protected(unseen, None, gate.objections(unseen, audit.fail_above))
    unseen.set_cautions([*unseen.cautions, *release_cautions(defense, assigned, roles, frame)])

    device, report = choose_device(audit.device), stages(f"Fitting {defense.name} on all rows")
    made = attempt(lambda: (fitted := Protection.fit(defense, data, device, report), fitted(table)))
    if isinstance(made, Failure):
        return Protected(unseen, None, [made.reason])
    protection, released = made
    about = (
        defense.name,
        spell_settings(dict(defense)),
        defense.guarantee(),
        saving.sha256_of(table),
    )
    saved = saving.Saved(*about, assigned.features, len(frame.columns), protection)
    to_save = saving.packed(saved, type(defense)) if save else {}

    # An attacker that is aimed at the defense has no defense to be shown here.
    general = [each for each in audit.attacks if not catalog.is_aimed(each)] or [ALL]
    second = replace(audit, attacks=general, folds=unseen.folds)
    written = _as_written(frame, assigned, released, kept)
    as_written = second.of_rows(second.undefended(), written, stages)
    objections, doubts = [], []
    for place, record in (("New rows", unseen), ("The rows as written", as_written)):
        objections += [f"{place}. {each}" for each in gate.objections(record, audit.fail_above)]
        doubts += [f"{place}. {each}" for each in gate.doubts(record, audit.fail_above)]
    if objections:
        return Protected(unseen, as_written, objections)
    output.write(frame, released)
    if save:
        saving.write(to_save, save)
    return Protected(unseen, as_written, released=released, doubts=doubts)


def _as_written(
    frame: Frame, assigned: AssignedTable, released: Table, kept: Sequence[Column]
) -> Dataset:
    """Kept columns are released too, so attackers get them."""
    data, values, found = assigned.dataset, released.values, list[Caution]()
    if kept:
        features, table, found = learn_features(frame, kept)
        extras = beyond_tidying(frame, dict(zip(kept, features, strict=True)), table)
        values = np.hstack([values, table.values, *(each.values for each in extras)])
        found += telling_spellings(extras, Labelled(data.secrets, assigned.rows, data.person))
    notes = tuple(f"The attackers also see the kept column {column.name}." for column in kept)
    inputs = Table(values[assigned.rows])
    return replace(data, inputs=inputs, notes=notes, warnings=tuple(found), dropped={})
