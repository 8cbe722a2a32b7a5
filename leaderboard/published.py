"""The records that ship with Veilbench, and how other records can join their boards."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from veilbench.core.formatting import count, first_few, format_settings
from veilbench.core.record import SCORING, Record
from veilbench.core.spec import FOLDS, RunSpec, ScoreSpec, command_line, set_flags
from veilbench.io import store
from veilbench.report.external import defense_title
from veilbench.report.terminal import dataset_title

BOARDS = Path(__file__).parent / "results"
# The papers' records are kept apart, because they hold more settings than may enter a board, and
# half of them use the papers' weaker attacker.
REPRODUCTION = Path(__file__).parent / "papers/results"
MAX_COMMANDS, MAX_NAMES = 16, 3
# Each condition on the left follows from the one on the right. If both differ, one is reported.
FOLLOWS_FROM = {"tasks or secrets": "data", "attackers": "protocol"}


def published_records() -> list[Record]:
    """Loads both folders. A paper's run that is also on a board is stored only with the board."""
    return [record for folder in (BOARDS, REPRODUCTION) for record in store.load_all(folder)[0]]


def for_the_papers(records: Sequence[Record]) -> list[Record]:
    """Keeps the records of the newest scoring version under which a paper was reproduced.

    Boards and papers may be renewed separately, and no claim may rest on two versions.
    """
    newest = max((each.scoring for each in records if each.protocol == "paper"), default=SCORING)
    return [each for each in records if each.scoring == newest]


def command_of(record: Record) -> str:
    """Returns the command that repeats a record, printed from its specification."""
    return record.spec.command if record.spec else record.command


def reference_records(published: Iterable[Record]) -> list[Record]:
    """Returns one record of each board, of its highest scoring version, to compare others with."""

    def preference(record: Record) -> tuple[int, bool, bool]:
        return record.scoring, record.defense.name == "none", not record.defense.made_outside

    scored = sorted((each for each in published if each.status == "ok"), key=preference)
    return list({each.conditions: each for each in scored}.values())


def nearest_reference(record: Record, references: Sequence[Record]) -> Record | None:
    """Returns the reference on the record's dataset that it differs from least."""

    def distance(reference: Record) -> tuple[bool, int]:
        return reference.encoder.name != record.encoder.name, len(_differences(record, reference))

    same_dataset = (each for each in references if each.dataset.name == record.dataset.name)
    return min(same_dataset, key=distance, default=None)


def conditions_with_version(record: Record) -> dict[str, object]:
    """Returns everything that must be equal for two records to be compared, by its name."""
    return {"scoring version": record.scoring, **record.conditions_by_name}


def _differences(record: Record, reference: Record) -> list[str]:
    """Describes each condition in which a record differs from a board."""
    own, wanted = conditions_with_version(record), conditions_with_version(reference)
    differing = [key for key in own if own[key] != wanted[key]]
    own_words, wanted_words = _conditions_in_words(record), _conditions_in_words(reference)
    if own_words["data"] == wanted_words["data"] and "tasks or secrets" in differing:
        # Other labels give the same rows another hash, so they need not be another copy.
        differing = [key for key in differing if key != "data"]
    found = []
    for key in differing:
        if FOLLOWS_FROM.get(key) in differing:
            continue
        if own_words[key] == wanted_words[key]:
            found.append(f"another copy of the {key}")
        else:
            found.append(f"{own_words[key]} where the board has {wanted_words[key]}")
    return found


def _conditions_in_words(record: Record) -> dict[str, str]:
    data, encoder = record.dataset, record.encoder
    return {
        "scoring version": f"scoring version {record.scoring}",
        "data": f"{data.rows:,} rows of {data.name} {format_settings(data.settings)}".rstrip(),
        "encoder": f"the encoder {encoder.name} {format_settings(encoder.settings)}".rstrip(),
        "protocol": f"the {record.protocol} protocol",
        "folds": count(record.folds, "fold"),
        "attackers": f"attacks by {', '.join(record.general_attackers)}",
        "tasks or secrets": f"scores on {', '.join(record.utility | record.leakage)}",
    }


class JoinAdvice(NamedTuple):
    """Why some records cannot join a published board, and the commands whose records could."""

    reason: str
    commands: Sequence[str] = ()

    def __str__(self) -> str:
        if not self.commands:
            return self.reason
        return "\n  ".join([f"{self.reason} To join it:", *self.commands])


def join_advice(records: Sequence[Record], references: Sequence[Record]) -> JoinAdvice | None:
    """Returns advice for records that share their conditions, or None if they join a board."""
    first = records[0]
    names = first_few(sorted({defense_title(each.defense) for each in records}), MAX_NAMES)
    reference = nearest_reference(first, references)
    if reference is None:
        others = ", ".join(sorted({each.dataset.name for each in references})) or "none"
        return JoinAdvice(
            f"There is no published board of {first.dataset.name} for {names} to join. "
            f"Those with one: {others}."
        )
    differences = _differences(first, reference)
    if not differences:
        return None
    reason = (
        f"{names} cannot join the published board of {dataset_title(reference)}: it has "
        f"{'; and '.join(differences)}."
    )
    if reference.scoring != SCORING:
        return JoinAdvice(f"{reason} No run of today, of scoring version {SCORING}, can join it.")
    has_same_settings = first.dataset.settings == reference.dataset.settings
    if has_same_settings and first.dataset.sha256 != reference.dataset.sha256:
        return JoinAdvice(f"{reason} Only a run on the published copy can: see `bench data list`.")
    lines = (line for each in records for line in _commands_to_join(each, reference))
    commands = list(dict.fromkeys(lines))
    if len(commands) > MAX_COMMANDS:
        reason += f" These are the first {MAX_COMMANDS} of the {len(commands)} runs that would."
    return JoinAdvice(reason, commands[:MAX_COMMANDS])


def _commands_to_join(record: Record, reference: Record) -> list[str]:
    """Returns the commands that run a record's defense and seed under a board's conditions."""
    own, board = record.spec, reference.spec
    if not isinstance(board, RunSpec):
        return []
    of_defense = _defense_settings(board, reference)
    shared = {key: value for key, value in board.settings.items() if key not in of_defense}
    if isinstance(own, ScoreSpec):
        export = replace(board, settings=shared, seed=record.seed)
        return _commands_to_score(own, export, _needs_new_export(record, reference), record)
    if not isinstance(own, RunSpec):
        return []
    settings = shared | source_settings(own) | _defense_settings(own, record)
    return [replace(board, defense=own.defense, settings=settings, seed=record.seed).command]


def source_settings(spec: RunSpec) -> dict[str, Any]:
    """Returns the settings that say where the data is on the user's machine."""
    return {key: value for key, value in spec.settings.items() if key.endswith("source")}


def _defense_settings(spec: RunSpec, record: Record) -> dict[str, Any]:
    return {
        key: value
        for key, value in spec.settings.items()
        if key.startswith("defense.") or key in record.defense.settings
    }


def _needs_new_export(record: Record, reference: Record) -> bool:
    own, wanted = record.conditions_by_name, reference.conditions_by_name
    return any(own[key] != wanted[key] for key in ("data", "encoder", "folds"))


def _commands_to_score(
    score: ScoreSpec, export: RunSpec, needs_export: bool, record: Record
) -> list[str]:
    """Returns the commands that score external vectors with a board's attackers."""
    score = replace(score, attacks=export.attacks, dataset=None)
    if not needs_export:
        return [score.command]
    folder = f"{record.dataset.name}-export"
    while Path(folder).exists():
        folder += "-new"
    flags = [
        ("dataset", export.dataset),
        ("encoder", export.encoder),
        *set_flags(export.settings),
        ("folds", None if export.folds == FOLDS else export.folds),
        ("seed", export.seed or None),
        ("output", folder),
    ]
    return [
        command_line(["export"], flags),
        f"# Write your method's released.npy into each fold of {shlex.quote(folder)}.",
        replace(score, folder=folder, folds=None).command,
    ]
