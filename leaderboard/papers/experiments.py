"""The cells behind a paper's claims, and the records that answer them."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from veilbench.core.record import Protocol, Record
from veilbench.core.shares import Score, Share, Span, luck_in_metric
from veilbench.core.spec import ALL
from veilbench.runner import catalog
from veilbench.runner.resolve import Request

PROTOCOLS: dict[Protocol, str] = {"paper": "The paper's protocol", "strict": "Our protocol"}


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

    def scored(
        self, experiment: Experiment, trials: Sequence[Trial]
    ) -> Iterator[tuple[str, Trial, Record]]:
        """The trials that have a result, under the title of each protocol."""
        for protocol, title in PROTOCOLS.items():
            for trial in trials:
                record = self.find(experiment.request(trial, protocol))
                if record and record.status == "ok":
                    yield title, trial, record


@dataclass(frozen=True)
class Results:
    """One experiment's records under one protocol."""

    evidence: Evidence
    experiment: Experiment
    protocol: Protocol

    def record(self, trial: Trial) -> Record:
        request = self.experiment.request(trial, self.protocol)
        if (record := self.evidence.find(request)) is None:
            raise NoEvidenceError(f"There is no record of {request.cell().command}")
        if record.status != "ok":
            raise NoEvidenceError(f"A cell failed: {record.command}")
        return record


def paired(record: Record, score: Score) -> Share:
    """In its own metric."""
    own, undefended = (each.pairing.get("test") for each in (score, score.undefended))
    above, room = score.value - score.floor, score.undefended.value - score.floor
    luck = luck_in_metric(own, undefended, above, room, record.defense.depends_on_luck)
    return Share.unscaled(score, own, luck)


def leak_of(record: Record, secret: str) -> Share:
    """Under our protocol the defense's own adversary counts, if it clearly finds more."""
    leak = record.leakage[secret]
    if record.protocol != "strict" or not leak.outdone_by_own_adversary:
        return paired(record, leak)
    shift = (leak.own_adversary or 0) - leak.value
    return Share(Span(leak.value + shift, leak.low + shift, leak.high + shift))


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
