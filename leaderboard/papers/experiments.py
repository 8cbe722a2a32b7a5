"""A paper's experiments and claims, and the rule that gives a claim its verdict."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from veilbench.core.record import Protocol, Record
from veilbench.core.shares import Interval, Score, Share, seed_margin_in_metric
from veilbench.core.spec import ALL, RunSpec
from veilbench.runner import catalog
from veilbench.runner.resolve import loader_of, resolve

from ..published import command_of

PROTOCOLS: dict[Protocol, str] = {"paper": "The paper's protocol", "strict": "Our protocol"}


@dataclass(frozen=True)
class DefenseSetting:
    """One defense at one setting, which an experiment runs under each protocol."""

    defense: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    encoder: str | None = None


UNDEFENDED = DefenseSetting("none")


@dataclass(frozen=True)
class Experiment:
    """Several defense settings on one dataset."""

    title: str
    dataset: str
    defenses: tuple[DefenseSetting, ...]
    folds: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Describes the data if it is not the paper's. Its results are then no verdict on the paper.
    stand_in: str = ""

    def spec(self, setting: DefenseSetting, protocol: Protocol) -> RunSpec:
        return RunSpec(
            defense=setting.defense,
            attacks=["mlp" if protocol == "paper" else ALL],
            dataset=self.dataset,
            encoder=setting.encoder,
            settings={**self.settings, **setting.settings},
            folds=self.folds,
            protocol=protocol,
        )

    def specs(self) -> list[RunSpec]:
        return [self.spec(setting, protocol) for protocol in PROTOCOLS for setting in self.defenses]


class RecordIndex:
    """Finds the newest record of a specification, whichever of its defaults were written out."""

    def __init__(self, records: Iterable[Record]) -> None:
        newest_last = sorted(records, key=lambda record: record.created)
        self._records = {_key_of_record(record): record for record in newest_last}

    def find(self, spec: RunSpec) -> Record | None:
        return self._records.get(_key_of_spec(spec))

    def find_all(self, specs: Iterable[RunSpec]) -> list[Record]:
        """Returns the records of those specifications that have one."""
        return [record for record in map(self.find, specs) if record]

    def scored(
        self, experiment: Experiment, settings: Sequence[DefenseSetting]
    ) -> Iterator[tuple[str, DefenseSetting, Record]]:
        """Yields the protocol's title, the setting and the record of each run that has scores."""
        for protocol, title in PROTOCOLS.items():
            for setting in settings:
                record = self.find(experiment.spec(setting, protocol))
                if record and record.status == "ok":
                    yield title, setting, record


def _key_of_record(record: Record) -> Hashable:
    parts = [(part.name, part.settings) for part in (record.dataset, record.encoder)]
    # A record lacks the settings that were added after it was made. They were at their defaults.
    cls = catalog.defenses().get(record.defense.name)
    defaults = cls.model_construct().model_dump(mode="json") if cls else {}
    parts.append((record.defense.name, defaults | record.defense.settings))
    settings = json.dumps(parts, sort_keys=True)
    return settings, record.protocol, *record.attacks, record.folds, record.seed


def _key_of_spec(spec: RunSpec) -> Hashable:
    run, loader = resolve(spec), loader_of(spec)
    parts = [
        (loader.name, loader.changed_settings),
        (run.encoder.title, run.encoder.model_dump(mode="json")),
        (run.defense.name, run.defense.model_dump(mode="json")),
    ]
    attacks = (attacker.name for attacker in run.attackers)
    return json.dumps(parts, sort_keys=True), run.protocol, *attacks, run.folds, run.seed


class NoEvidenceError(Exception):
    """A claim cannot be judged, because a record or one of its scores is missing."""


@dataclass(frozen=True)
class ExperimentRecords:
    """The records of one experiment under one protocol."""

    index: RecordIndex
    experiment: Experiment
    protocol: Protocol

    def record(self, setting: DefenseSetting) -> Record:
        spec = self.experiment.spec(setting, self.protocol)
        record = self.index.find(spec)
        if record is None:
            raise NoEvidenceError(f"There is no record of {resolve(spec).spec.command}")
        if record.status != "ok":
            raise NoEvidenceError(f"A cell failed: {command_of(record)}")
        return record


def paired_score(record: Record, score: Score) -> Share:
    """Returns a score in its own metric, ready for a paired comparison on the same rows."""
    own, undefended = score.pairing.get("test"), score.undefended.pairing.get("test")
    above_floor, undefended_above = score.value - score.floor, score.undefended.value - score.floor
    is_trained = record.defense.depends_on_luck
    seed_variance = seed_margin_in_metric(
        own, undefended, above_floor, undefended_above, is_trained
    )
    return Share.unscaled(score, own, seed_variance)


def paired_leak(record: Record, secret: str) -> Share:
    """Returns a leak. Under our protocol, the defense's adversary counts if it is clearly best."""
    leak = record.leakage[secret]
    if record.protocol != "strict" or not leak.outdone_by_own_adversary:
        return paired_score(record, leak)
    shift = (leak.own_adversary or 0) - leak.value
    return Share(Interval(leak.value + shift, leak.low + shift, leak.high + shift))


class ClaimVerdict(StrEnum):
    HOLDS = "holds"
    IN_DIRECTION = "holds in direction"
    FAILS = "does not hold"
    UNTESTED = "cannot be tested here"


@dataclass(frozen=True)
class ClaimResult:
    """The verdict on a claim under one protocol, and what was measured for it."""

    verdict: ClaimVerdict
    reason: str
    measured: str = ""
    estimate: Interval | None = None


@dataclass(frozen=True)
class Claim:
    """A statement of a paper, its place in the paper, its published figure, and its test."""

    text: str
    where: str
    published: str
    experiments: Sequence[Experiment]
    # It is called with the `ExperimentRecords` of each experiment.
    test: Callable[..., ClaimResult]
    # The data that is reported as missing when there are no experiments.
    needs: str = "the paper"

    @property
    def stand_in(self) -> str:
        return "".join(each.stand_in for each in self.experiments)

    def result(self, index: RecordIndex, protocol: Protocol) -> ClaimResult:
        if not self.experiments:
            return ClaimResult(ClaimVerdict.UNTESTED, f"The data of {self.needs} is not here")
        records = [ExperimentRecords(index, each, protocol) for each in self.experiments]
        try:
            result = self.test(*records)
        except NoEvidenceError as error:
            return ClaimResult(ClaimVerdict.UNTESTED, str(error))
        if self.stand_in:
            reason = f"Measured on {self.stand_in}, which is no verdict on the paper"
            return replace(result, verdict=ClaimVerdict.UNTESTED, reason=reason)
        return result


def judge(
    estimate: Interval, measured: str, published: float | None, null: float | None = 0
) -> ClaimResult:
    """Gives a verdict by comparing our interval with the published figure.

    `null` is the figure if there is no effect. Without `published`, the claim is only that our
    figure lies above `null`. Without `null`, it is only that ours reaches the published one.
    """
    sign = -1 if published is not None and null is not None and published < null else 1
    worst, best = sorted((sign * estimate.low, sign * estimate.high))

    def result(verdict: ClaimVerdict, reason: str) -> ClaimResult:
        return ClaimResult(verdict, reason, measured, estimate)

    has_effect = null is None or worst > sign * null
    if published is None:
        if has_effect:
            return result(ClaimVerdict.HOLDS, "The whole interval lies on the claimed side")
        if null is not None and best <= null:
            return result(ClaimVerdict.FAILS, "The whole interval lies on the other side")
        return result(ClaimVerdict.UNTESTED, "Too little data: the interval lies on both sides")
    is_reached = best >= sign * published
    if is_reached and has_effect:
        reason = "The interval reaches the published figure"
        if sign * estimate.value < sign * published:
            reason += ", though the estimate does not"
        return result(ClaimVerdict.HOLDS, reason)
    if is_reached:
        # If this counted as holding, less data would make more claims hold.
        reason = "Too little data: the interval covers both the published figure and no effect"
        return result(ClaimVerdict.UNTESTED, reason)
    if has_effect and null is not None:
        return result(ClaimVerdict.IN_DIRECTION, "There is an effect, but less than was published")
    return result(ClaimVerdict.FAILS, "The interval falls short of the published figure")


def format_span(span: Interval, style: str) -> str:
    value, low, high = (format(end, style) for end in span)
    return f"{value} ({low} to {high})"
