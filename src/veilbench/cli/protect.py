"""`bench protect`."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from veilbench import catalog, saving
from veilbench.auditing import audit_dataset, folds_for
from veilbench.bench.data.dataset import Dataset, Table
from veilbench.bench.defense import Defense
from veilbench.bench.errors import InputError
from veilbench.bench.files import check_output, replacing, writing
from veilbench.bench.plugins import find
from veilbench.bench.protection import Protection
from veilbench.bench.protocol.outcomes import Failure, attempt
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.single import run_one
from veilbench.bench.tables.features import encode_features, learn_features
from veilbench.bench.tables.formats import read_frame
from veilbench.bench.tables.frame import Column, Frame
from veilbench.bench.tables.output import check_format, write_rows
from veilbench.bench.tables.roles import Cast, Roles, cast
from veilbench.bench.training.device import choose_device
from veilbench.cli.audit import Scrutiny, typed_command
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import parse_settings
from veilbench.leaderboard.audit_report import audit_summary
from veilbench.leaderboard.summary import summary
from veilbench.leaderboard.terminal import count, plain, spell_settings
from veilbench.planning import Request

FITTED_ROWS = "The rows as written, which the defense was fitted on"


@dataclass(frozen=True)
class Files:
    source: str
    labels: str | None
    output: Path
    kept: Sequence[str]

    def check(self) -> None:
        check_format(self.output, bool(self.kept))
        check_output(self.output, [self.source, self.labels])

    def write(self, kept: Sequence[Column], released: Table) -> None:
        with writing(self.output), replacing(self.output) as partial:
            write_rows(partial, self.output.suffix.lower(), kept, released)
        rows, values = count(len(released), "row"), count(len(released.columns), "value")
        notice(f"Wrote {rows} of {values} to {self.output}.")


def fit_and_protect(
    files: Files,
    defense: str,
    settings: Sequence[str],
    roles: Roles,
    how: Scrutiny,
    save: Path | None,
    as_json: bool,
) -> bool:
    """Nothing is written unless both audits give scores and pass any limit."""
    how.check()
    files.check()
    if save:
        saving.check_folder(save)
    request = Request(defense, how.attacks, None, None, parse_settings(settings), seed=how.seed)
    chosen = request.cell().defense
    with progress() as stages:
        stages(f"Reading {files.source}")(0)
        frame = read_frame(files.source, roles.named, files.labels)
        parts, kept = cast(frame, roles), [frame.find(name) for name in dict.fromkeys(files.kept)]
        data, table = parts.dataset, parts.table or Table(np.zeros((0, 0)))
        folds = folds_for(data) if how.folds is None else how.folds
        cell = replace(replace(request, folds=folds).cell(), command=typed_command())
        unseen = run_one(cell, data, how.device, stages)
        if unseen.status == "failed":
            return how.passes(unseen)
        device, report = choose_device(how.device), stages(f"Fitting {chosen.name} on all rows")
        made = attempt(lambda: (p := Protection.fit(chosen, data, device, report), p(table)))
        if isinstance(made, Failure):
            notice(f"Nothing was written. {made.reason}")
            return False
        protection, released = made
        saved = saving.Saved(
            chosen.name,
            spell_settings(dict(chosen)),
            chosen.guarantee(),
            _sha256(table),
            parts.features,
            len(frame.columns),
            protection,
        )
        to_save = saving.packed(saved, type(chosen)) if save else {}
        written = _as_written(frame, parts, released, kept)
        # An attacker that is aimed at the defense has no defense to be shown here.
        general = [name for name in how.attacks if not catalog.is_aimed(name)] or ["all"]
        fitted = audit_dataset(
            written, general, None, folds, how.seed, how.device, stages, cell.command
        )
    unseen.warnings += _cautions(chosen, parts, kept, roles, frame)
    _report(unseen, fitted, as_json)
    if not all([how.passes(unseen), how.passes(fitted)]):
        notice("Nothing was written.")
        return False
    files.write(kept, released)
    if save:
        with writing(save):
            saving.write(to_save, save)
        notice(
            f"Saved the release in {save}. It holds traces of the rows: guard it as you do them."
        )
    return True


def _sha256(table: Table) -> str:
    return hashlib.sha256(table.content()).hexdigest()


def _as_written(frame: Frame, parts: Cast, released: Table, kept: Sequence[Column]) -> Dataset:
    """Kept columns are released too, so attackers get them."""
    values = released.values
    if kept:
        values = np.hstack([values, learn_features(frame, kept)[1].values])
    notes = tuple(f"The attackers also see the kept column {column.name}." for column in kept)
    inputs = Table(values[parts.rows])
    return replace(parts.dataset, inputs=inputs, notes=notes, warnings=(), dropped={})


def _cautions(
    defense: Defense, parts: Cast, kept: Sequence[Column], roles: Roles, frame: Frame
) -> Iterator[str]:
    data = parts.dataset
    rows = max(Counter(data.person.tolist()).values()) if roles.person else None
    yield from defense.limits_of_guarantee(rows)
    if defense.keeps_columns and any(each.kind == "category" for each in parts.features):
        yield "The names of the written columns list the common categories, with no protection."
    revealing = [frame.find(name) for name in filter(None, (*roles.secrets, roles.person))]
    for column in kept:
        if any(column is each for each in revealing):
            yield f"--keep writes {column.name} as it is, for anyone to read."
    for secret in data.secrets:
        shares = np.bincount(secret.values) / len(data)
        if np.mean(np.diff(secret.values) != 0) < (1 - np.sum(shares**2)) / 2:
            yield (
                f"The rows are grouped by {secret.name}, and the output keeps their order. Shuffle "
                "it before you share it."
            )


def _report(unseen: Record, fitted: Record, as_json: bool) -> None:
    if as_json:
        print(unseen.model_copy(update={"fitted_rows": fitted.model_dump(mode="json")}).to_json())
        for warning in (*unseen.warnings, *fitted.warnings):
            notice(f"Warning: {warning}")
        return
    show(plain("On rows that the defense has not seen:"), summary(unseen))
    if fitted.status == "ok":
        show("", audit_summary(fitted, FITTED_ROWS, advise=False))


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


def load_and_protect(files: Files, folder: Path, defense: str | None) -> None:
    files.check()
    own = [find(defense, catalog.defenses(), Defense)] if defense else []
    saved = saving.load(folder, {**catalog.defenses(), **{each.name: each for each in own}})
    if own and own[0].name != saved.defense:
        raise InputError(f"The release in {folder} was made by {saved.defense}, not {defense}.")
    wanted = [*(feature.column for feature in saved.features), *files.kept]
    frame = read_frame(files.source, wanted, files.labels)
    kept = [frame.find(name) for name in dict.fromkeys(files.kept)]
    table = encode_features(_lined_up(frame, saved), saved.features)
    with progress():
        released = attempt(lambda: saved.protection(table))
    if isinstance(released, Failure):
        raise InputError(f"The release in {folder} cannot be applied. {released.reason}")
    files.write(kept, released)
    for warning in frame.warnings:
        notice(f"Warning: {warning}")
    notice(f"Defense: {saved.defense} {saved.settings}".rstrip())
    notice(f"Guarantee: {saved.guarantee or 'None. `bench audit` measures what still leaks.'}")
    if saved.guarantee and "ε" in saved.guarantee:
        notice("A person with n rows spends n × ε, and each new release of a row spends it again.")
    if _sha256(table) == saved.fitted_on_sha256:
        notice("Warning: these are the very rows that the release was fitted on.")
