"""Why some records cannot join the published boards, and the commands that would."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from veilbench.core.errors import InputError
from veilbench.core.formatting import count, format_settings
from veilbench.core.record import SCORING, Record
from veilbench.report.external import defense_title
from veilbench.report.terminal import dataset_title
from veilbench.runner.commands import Command

MOST_COMMANDS = 16


class Advice(NamedTuple):
    reason: str
    commands: Sequence[str] = ()


def told(advice: Advice) -> str:
    """With each command on a line of its own."""
    return "\n  ".join([advice.reason + " To join it:" * bool(advice.commands), *advice.commands])


def standards(published: Iterable[Record]) -> list[Record]:
    """A record of each published board, of its highest scoring version."""
    by_age = sorted(published, key=lambda each: (each.scoring, each.defense.name == "none"))
    return list({each.conditions: each for each in by_age if each.status == "ok"}.values())


def nearest(record: Record, boards: Sequence[Record]) -> Record | None:
    """Of the boards on its dataset, the one that it differs from least."""
    alike = (each for each in boards if each.dataset.name == record.dataset.name)
    return min(
        alike,
        key=lambda each: (each.encoder.name != record.encoder.name, len(differences(record, each))),
        default=None,
    )


def differences(record: Record, board: Record) -> list[str]:
    """What it has in place of what the board has."""
    ours, theirs = _described(record), _described(board)
    own, wanted = ({"scoring": e.scoring, **e.conditions_by_name} for e in (record, board))
    differing = [key for key in own if own[key] != wanted[key]]
    # These follow from the data, and from the protocol.
    follows = {"tasks or secrets": "data", "attackers": "protocol"}
    return [
        f"{ours[key]} where the board has {theirs[key]}"
        if ours[key] != theirs[key]
        else f"another copy of the {key}"
        for key in differing
        if follows.get(key) not in differing
    ]


def _described(record: Record) -> dict[str, str]:
    data, encoder = record.dataset, record.encoder
    rows = f"{data.rows:,} rows of {data.name} {format_settings(data.settings)}"
    return {
        "scoring": f"scoring version {record.scoring}",
        "data": rows.rstrip(),
        "encoder": f"the encoder {encoder.name} {format_settings(encoder.settings)}".rstrip(),
        "protocol": f"the {record.protocol} protocol",
        "folds": count(record.folds, "fold"),
        "attackers": f"attacks by {', '.join(record.general_attackers)}",
        "tasks or secrets": f"scores on {', '.join(record.utility | record.leakage)}",
    }


def advice(records: Sequence[Record], boards: Sequence[Record]) -> Advice | None:
    """For records that can be compared with each other. None if they join a board."""
    first, names = records[0], ", ".join(sorted({defense_title(e.defense) for e in records}))
    if (board := nearest(first, boards)) is None:
        others = ", ".join(sorted({each.dataset.name for each in boards})) or "none"
        return Advice(
            f"There is no published board of {first.dataset.name} for {names} to join. "
            f"Those with one: {others}."
        )
    if not (found := differences(first, board)):
        return None
    reason = (
        f"{names} cannot join the published board of {dataset_title(board)}: it has "
        f"{'; and '.join(found)}."
    )
    if board.scoring != SCORING:
        return Advice(f"{reason} No run of today, of scoring version {SCORING}, can join it.")
    same_settings = first.dataset.settings == board.dataset.settings
    if same_settings and first.dataset.sha256 != board.dataset.sha256:
        return Advice(f"{reason} Only a run on the published copy can: see `bench data list`.")
    commands = list(dict.fromkeys(line for each in records for line in _commands(each, board)))
    if len(commands) > MOST_COMMANDS:
        reason += f" These are the first {MOST_COMMANDS} of the {len(commands)} runs that would."
    return Advice(reason, commands[:MOST_COMMANDS])


def _commands(record: Record, board: Record) -> Iterator[str]:
    """Its own defense and seed, under the board's conditions."""
    # A record from Python may hold no command that can be typed.
    with suppress(InputError):
        own, wanted = Command.parse(record.command), Command.parse(board.command)
        flags = {key: value for key, value in wanted.flags.items() if key != "seed"}
        flags |= {"seed": str(record.seed)} if record.seed else {}
        shared = {k: v for k, v in wanted.settings.items() if not _is_the_defenses(k, board)}
        shared |= {key: value for key, value in own.settings.items() if key.endswith("source")}
        if record.defense.made_outside:
            yield from _outside_commands(record, board, own, Command(wanted.start, flags, shared))
        elif "defense" in own.flags:
            mine = {k: v for k, v in own.settings.items() if _is_the_defenses(k, record)}
            flags["defense"] = own.flags["defense"]
            yield str(Command(wanted.start, flags, shared | mine))


def _is_the_defenses(key: str, record: Record) -> bool:
    return key.startswith("defense.") or key in record.defense.settings


def _outside_commands(record: Record, board: Record, own: Command, run: Command) -> Iterator[str]:
    ours, theirs, folder = record.conditions_by_name, board.conditions_by_name, own.start[-1]
    kept = {key: value for key, value in own.flags.items() if key not in ("folds", "dataset")}
    # With --folds, the export may hold more folds than were scored, or fewer than the board has.
    if any(ours[key] != theirs[key] for key in ("data", "encoder", "folds")):
        folder = _unused(f"{record.dataset.name}-export")
        flags = {key: value for key, value in run.flags.items() if key not in ("defense", "attack")}
        yield str(Command(("bench", "export"), flags | {"output": folder}, run.settings))
        yield f"# Write your method's released.npy into each fold of {shlex.quote(folder)}."
    elif "folds" in own.flags:
        kept["folds"] = own.flags["folds"]
    yield str(Command(("bench", "score", folder), kept | {"attack": run.flags["attack"]}))


def _unused(name: str) -> str:
    while Path(name).exists():
        name += "-new"
    return name
