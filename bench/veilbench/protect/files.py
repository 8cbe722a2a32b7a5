"""The job of `bench protect`: from a file to a protected file, by a new release or a saved one."""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from veilbench.base.cautions import Caution
from veilbench.base.errors import Failure, InputError, attempt
from veilbench.base.progress import Stages, quietly
from veilbench.base.spelling import spell_settings
from veilbench.data.dataset import Dataset, Table
from veilbench.files.cells import number
from veilbench.files.writing import check_output, replacing, writing
from veilbench.plugins.defense import Defense
from veilbench.plugins.plugin import find
from veilbench.plugins.versions import is_built_in
from veilbench.protect import saving
from veilbench.protect.cautions import garbled, release_cautions, uncovered
from veilbench.protect.protection import Protection
from veilbench.records.record import Record
from veilbench.report import gate
from veilbench.running import catalog
from veilbench.running.auditing import Audit
from veilbench.running.requests import ALL, Request
from veilbench.tables.as_written import Labelled, beyond_tidying, telling_spellings
from veilbench.tables.features import encode_features, learn_features
from veilbench.tables.formats import Source
from veilbench.tables.frame import Column, Frame
from veilbench.tables.output import check_format, write_rows
from veilbench.tables.roles import AssignedTable, Roles, assign_roles
from veilbench.training.device import choose_device


@dataclass(frozen=True)
class Output:
    path: Path
    # Columns that are copied as they are.
    kept: Sequence[str] = ()

    def check(self, *inputs: str | Path) -> None:
        check_format(self.path, bool(self.kept))
        check_output(self.path, inputs)

    def kept_columns(self, frame: Frame) -> list[Column]:
        return [frame.find(name) for name in dict.fromkeys(self.kept)]

    def write(self, frame: Frame, released: Table) -> None:
        with writing(self.path), replacing(self.path) as partial:
            write_rows(partial, self.path.suffix.lower(), self.kept_columns(frame), released)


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
    about = defense.name, spell_settings(dict(defense)), defense.guarantee(), _sha256(table)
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


def _sha256(table: Table) -> str:
    return hashlib.sha256(table.content()).hexdigest()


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


@dataclass(frozen=True)
class Applied:
    saved: saving.Saved
    released: Table
    guarantee: str
    warnings: list[str]


def apply_saved(
    source: Source, folder: Path, output: Output, defense: str | type[Defense] | None = None
) -> Applied:
    """`defense` is needed for a plug-in's release alone."""
    output.check(*source.paths, folder)
    own = [find(defense, catalog.defenses(), Defense)] if defense else []
    saved = saving.load(folder, {**catalog.defenses(), **{each.name: each for each in own}})
    if own and own[0].name != saved.defense:
        raise InputError(f"The release in {folder} was made by {saved.defense}, not {defense}.")
    proved = _guarantee(saved, folder)
    frame = source.read([*(feature.column for feature in saved.features), *output.kept])
    table = encode_features(_lined_up(frame, saved), saved.features)
    released = attempt(lambda: saved.protection(table))
    if isinstance(released, Failure):
        raise InputError(f"The release in {folder} cannot be applied. {released.reason}")
    output.write(frame, released)
    fitted_rows = _sha256(table) == saved.fitted_on_sha256
    beside = uncovered(saved.protection.keeps_columns, saved.features, output.kept, bool(proved))
    found = [each.text for each in (*frame.warnings, *beside, *garbled(output.kept_columns(frame)))]
    found += ["These are the very rows that the release was fitted on."] * fitted_rows
    if proved and output.kept:
        proved = f"None for the file, which has kept columns. For the other columns alone: {proved}"
    return Applied(
        saved, released, proved or "None. `bench audit` measures what still leaks.", found
    )


def _guarantee(saved: saving.Saved, folder: Path) -> str | None:
    """Anyone can edit the stored sentence, so ε is read from the noise that is really added."""
    if (epsilon := getattr(saved.protection.release, "proved_epsilon", None)) is None:
        built_in = is_built_in(catalog.defenses().get(saved.defense, object))
        unchecked = (
            f"The plug-in stated this when it was saved, and it is not checked: {saved.guarantee}"
        )
        return unchecked if saved.guarantee and not built_in else None
    if not isinstance(epsilon, int | float) or not 0 < epsilon < math.inf:
        raise InputError(f"{folder / saving.DESCRIPTION} is damaged: ε is not a positive number.")
    stated = re.findall(r"(?:ε = |\bepsilon=)([-+.\de]*\d)", f"{saved.guarantee} {saved.settings}")
    if not all(math.isclose(number(each), epsilon, rel_tol=1e-5) for each in stated):
        raise InputError(
            f"{folder / saving.DESCRIPTION} was edited: the ε that it states is not that of its "
            "noise. Fit and save the release again."
        )
    # Nothing in the release shows where its bounds came from.
    covered = "each row that the defense was not fitted on"
    if ".json" in str(saved.settings).lower():
        covered += ", and for those too if the bounds were declared as its settings say"
    return (
        f"Local differential privacy with ε = {epsilon:g} for {covered}. A person with n rows "
        "spends n × ε, and each new release of a row spends it again."
    )


def _lined_up(frame: Frame, saved: saving.Saved) -> Frame:
    """Without a header, columns go by number, and leaving out the labels shifts them."""
    if any(column.named for column in frame.columns) or len(frame.columns) == saved.columns:
        return frame
    numbers = [feature.column for feature in saved.features]
    if len(frame.columns) != len(numbers) or not all(map(str.isdecimal, numbers)):
        raise InputError(
            f"{frame.title} has no header, and not the {saved.columns} columns that it was "
            "fitted on. Give it those, or a header."
        )
    pairs = zip(sorted(numbers, key=int), frame.columns, strict=True)
    return replace(frame, columns=[replace(column, name=name) for name, column in pairs])
