"""The cells behind a paper's claims, and the records that answer them."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from veilbench.records.record import Protocol, Record
from veilbench.running import catalog
from veilbench.running.requests import ALL, Request

from ..points import Span

PROTOCOLS: tuple[Protocol, ...] = tuple(sorted(get_args(Protocol)))
PROTOCOL_TITLES = {"paper": "The paper's protocol", "strict": "Our protocol"}


@dataclass(frozen=True)
class Trial:
    defense: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    encoder: str | None = None


UNDEFENDED = Trial("none")


@dataclass(frozen=True)
class Experiment:
    title: str
    dataset: str
    trials: tuple[Trial, ...]
    folds: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)
    # What it is, if it is not the paper's data. Its results are then no verdict on the paper.
    stand_in: str = ""

    def request(self, trial: Trial, protocol: Protocol) -> Request:
        attacks = ["mlp" if protocol == "paper" else ALL]
        settings = {**self.settings, **trial.settings}
        names = trial.defense, attacks, self.dataset, trial.encoder
        return Request(*names, settings, self.folds, protocol=protocol)

    def requests(self) -> list[Request]:
        return [self.request(trial, protocol) for protocol in PROTOCOLS for trial in self.trials]


def is_present(dataset: str) -> bool:
    return catalog.dataset(dataset).is_present()


class NoEvidenceError(Exception):
    """Says why a claim has no record to be judged by."""


class Evidence:
    """Records by what was run, however the command was spelled."""

    def __init__(self, records: Iterable[Record]) -> None:
        newest_last = sorted(records, key=lambda record: record.created)
        self._records = {_of_record(record): record for record in newest_last}

    def find(self, request: Request) -> Record | None:
        return self._records.get(_of_request(request))

    def scored(self, experiment: Experiment, trial: Trial, protocol: Protocol) -> Record:
        request = experiment.request(trial, protocol)
        if (record := self.find(request)) is None:
            raise NoEvidenceError(f"There is no record of {request.cell().command}")
        if record.status != "ok":
            raise NoEvidenceError(f"A cell failed: {record.command}")
        return record

    def warnings(self, experiments: Iterable[Experiment]) -> dict[str, list[str]]:
        """Each warning on the paper's own data, with the commands of the records that carry it."""
        found: dict[str, list[str]] = {}
        requests = (r for each in experiments if not each.stand_in for r in each.requests())
        for record in filter(None, map(self.find, requests)):
            for warning in record.warnings:
                found.setdefault(warning, []).append(record.command)
        return found


def leak_of(record: Record, secret: str) -> Span:
    """Under our protocol the defense's own adversary counts, if it clearly finds more."""
    leak = record.leakage[secret]
    outdone = record.protocol == "strict" and leak.outdone_by_own_adversary
    shift = (leak.own_adversary or 0) - leak.value if outdone else 0
    return Span(leak.value + shift, leak.low + shift, leak.high + shift)


def _of_record(record: Record) -> Hashable:
    parts = (record.dataset, record.encoder, record.defense)
    settings = json.dumps([(part.name, part.settings) for part in parts], sort_keys=True)
    return settings, record.protocol, *record.attacks, record.folds, record.seed


def _of_request(request: Request) -> Hashable:
    cell, loader = request.cell(), request.loader()
    parts = [
        (loader.name, loader.changed_settings),
        (cell.encoder.title, cell.encoder.model_dump(mode="json")),
        (cell.defense.name, cell.defense.model_dump(mode="json")),
    ]
    attacks = (attacker.name for attacker in cell.attackers)
    return json.dumps(parts, sort_keys=True), cell.protocol, *attacks, cell.folds, cell.seed
