"""One setting of one defense, as shares of the undefended scores and averaged over its seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from veilbench.bench.records.record import Estimate, Leakage, Record, Utility

Score = Leakage | Utility


class Span(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def mean(cls, spans: Iterable["Span | Estimate"]) -> "Span":
        """Seeds reuse the same rows, so their mean is taken to be no surer than one of them."""
        return cls(*map(fmean, zip(*((s.value, s.low, s.high) for s in spans), strict=True)))


def share(score: Score, validation: bool = False, of: Estimate | Span | None = None) -> Span:
    """0 at the floor and 1 undefended: a secret's leak share, or a task's utility kept."""

    def part(measured: Estimate | Span) -> Estimate | Span:
        return (validation and getattr(measured, "validation", None)) or measured

    floors = (score.baselines.get(key) for key in ("chance", "context", "label_only"))
    floor = max((part(each).value for each in floors if each), default=score.floor)
    floor = floor if validation else score.floor
    own, room = part(of or score), max(part(score.undefended).value - floor, 1e-9)
    return Span(*((end - floor) / room for end in (own.value, own.low, own.high)))


@dataclass(frozen=True)
class Labels:
    """Those of a board that have something to defend, or to keep."""

    secrets: tuple[str, ...]
    tasks: tuple[str, ...]
    unseen: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Point:
    records: Sequence[Record]
    labels: Labels
    yours: bool = False

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def defense(self) -> str:
        return self.first.defense.name + " *" * self.yours

    def mean(self, read: Callable[[Record], Span | Estimate]) -> Span:
        return Span.mean(map(read, self.records))

    def _leaks(self, validation: bool) -> dict[str, Span]:
        return {
            name: Span.mean(share(record.leakage[name], validation) for record in self.records)
            for name in self.labels.secrets
        }

    @cached_property
    def secret(self) -> str:
        """The one that leaks most."""
        leaks = self._leaks(validation=False)
        return max(leaks, key=leaks.__getitem__, default=next(iter(self.first.leakage)))

    @cached_property
    def leak(self) -> Span | None:
        return self._leaks(validation=False).get(self.secret)

    @cached_property
    def validation_leaks(self) -> dict[str, Span]:
        return self._leaks(validation=True)

    @cached_property
    def leak_bound(self) -> float:
        return max((leak.high for leak in self.validation_leaks.values()), default=0)

    def _kept(self, tasks: Sequence[str], validation: bool = False) -> Span | None:
        shares = [share(r.utility[task], validation) for r in self.records for task in tasks]
        return Span.mean(shares) if shares else None

    @cached_property
    def kept(self) -> Span | None:
        return self._kept(self.labels.tasks)

    @cached_property
    def validation_kept(self) -> float:
        kept = self._kept(self.labels.tasks, validation=True)
        return kept.value if kept else 0

    @cached_property
    def unseen_kept(self) -> Span | None:
        return self._kept(self.labels.unseen)
