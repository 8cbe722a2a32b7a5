"""Submitted records: those on a published board whose defense the board's grid does not name."""

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence

from veilbench.core.record import Record
from veilbench.runner import catalog
from veilbench.runner.commands import Command
from veilbench.runner.resolve import Request

from .credits import credits_of
from .record_validation import changes_to_defense, flaws, mismatches


class Grids:
    """What the boards' grid files ask for."""

    def __init__(self, requests: Iterable[Request]) -> None:
        cells = ((each.loader().name, each.cell()) for each in requests)
        self._asked = {(data, cell.encoder.title, cell.defense.name) for data, cell in cells}
        self.datasets = {data for data, _, _ in self._asked}

    def name_its_defense(self, record: Record) -> bool:
        return (record.dataset.name, record.encoder.name, record.defense.name) in self._asked


def objections(record: Record, boards: Sequence[Record]) -> Iterator[str]:
    """To publishing it as a submission. `boards` has a record of each."""
    if found := list(flaws(record)):
        yield from found
        return
    own = record.defense
    yield from (*changes_to_defense(record), *mismatches(record, boards))
    if not (own.made_outside or own.name in catalog.defenses()):
        yield f"No file in defenses/ has the name {own.name}."
    elif lacking := sorted({"description", "paper"} - credits_of(own).keys()):
        how = "--description and --paper" if own.made_outside else "a docstring and a `paper`"
        yield f"It has no {' and no '.join(lacking)}. Give it {how}, and run it again."


def clashes(record: Record, published: Iterable[Record]) -> Iterator[str]:
    """A name is all that tells methods from outside apart."""
    own = record.defense
    namesakes = (e.defense for e in published if e.defense.name == own.name)
    if any(
        e.made_outside and credits_of(e).get("paper") != credits_of(own).get("paper")
        for e in namesakes
    ):
        yield f"The name {own.name} is published with another paper. Choose another."


def as_published(record: Record) -> Record:
    """With a command that anyone can run, and no path of the submitter's machine."""
    own, command = record.defense, Command.parse(record.command)
    if own.made_outside:
        flags = {key: value for key, value in command.flags.items() if key != "dataset"}
        command = Command(("bench", "score", f"{record.dataset.name}-export"), flags)
    else:
        settings = {k: v for k, v in command.settings.items() if not k.endswith("source")}
        command = Command(command.start, command.flags | {"defense": own.name}, settings)
    return record.model_copy(update={"command": str(command)})


def standing(records: Iterable[Record]) -> list[Record]:
    """Of each defense on each board: its last run's code, and each setting's last run with it."""
    by_age = sorted(records, key=lambda each: each.created)

    def entry(record: Record) -> Hashable:
        return record.conditions, record.defense.name

    def code(record: Record) -> Hashable:
        return record.scoring, record.defense.version, record.defense.source_sha256

    latest = {entry(each): code(each) for each in by_age}
    newest = {
        (entry(each), json.dumps(each.defense.settings, sort_keys=True), each.seed): each
        for each in by_age
        if code(each) == latest[entry(each)]
    }
    return list(newest.values())
