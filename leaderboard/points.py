"""One setting of one defense, as shares of the undefended scores and averaged over its seeds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from veilbench.records.record import Estimate, Leakage, Measured, Record, Utility

Score = Leakage | Utility


class Span(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def mean(cls, spans: Iterable["Span | Estimate"]) -> "Span":
        """Seeds reuse the same rows, so their mean is taken to be no surer than one of them."""
        return cls(*map(fmean, zip(*((s.value, s.low, s.high) for s in spans), strict=True)))


def share(seeds: Sequence[Score], validation: bool = False, of: float | None = None) -> Span:
    """0 at the floor and 1 undefended: a secret's leak share, or a task's utility kept."""

    def part(measured: Measured | Score) -> Estimate:
        return (validation and measured.validation) or measured

    def validation_floor(score: Score) -> float:
        floors = (score.baselines.get(key) for key in ("chance", "context", "label_only"))
        return max((part(each).value for each in floors if each), default=score.floor)

    floor = fmean([validation_floor(score) if validation else score.floor for score in seeds])
    room = max(fmean(part(score.undefended).value for score in seeds) - floor, 1e-9)
    own = Span.mean(map(part, seeds)) if of is None else Span(of, of, of)
    return Span(*((end - floor) / room for end in own))


@dataclass(frozen=True)
class RankedGoals:
    """Those of a board that have something to defend, or to keep."""

    secrets: tuple[str, ...]
    tasks: tuple[str, ...]
    unseen: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Point:
    records: Sequence[Record]
    goals: RankedGoals
    yours: bool = False

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def defense(self) -> str:
        return self.first.defense.name + " *" * self.yours

    def _leaks(self, validation: bool) -> dict[str, Span]:
        return {
            name: share([record.leakage[name] for record in self.records], validation)
            for name in self.goals.secrets
        }

    @cached_property
    def _test_leaks(self) -> dict[str, Span]:
        return self._leaks(validation=False)

    @cached_property
    def secret(self) -> str:
        """The one that leaks most."""
        leaks = self._test_leaks
        return max(leaks, key=leaks.__getitem__, default=next(iter(self.first.leakage)))

    @cached_property
    def leak(self) -> Span | None:
        return self._test_leaks.get(self.secret)

    @cached_property
    def worst_on_test(self) -> float:
        """The leak share, or that of the defense's own adversary if it clearly finds more."""
        leaks = (record.leakage[name] for record in self.records for name in self.goals.secrets)
        own = [share([e], of=e.own_adversary).value for e in leaks if e.outdone_by_own_adversary]
        return max([self.leak.value if self.leak else 0, *own])

    def margin(self, secret: str) -> float:
        """How far its leak share may lie above the estimate.

        Validation rows that miss the likeliest people give a narrow interval by luck, and the
        test rows, twice as many, then show how little is known.
        """
        leaks = self.validation_leaks[secret], self._test_leaks[secret]
        return max(leak.high - leak.value for leak in leaks)

    @cached_property
    def validation_leaks(self) -> dict[str, Span]:
        return self._leaks(validation=True)

    @cached_property
    def leak_bound(self) -> float:
        """An interval wider than the whole undefended leak bounds nothing, wherever it lies."""
        leaks = self.validation_leaks.values()
        return max((e.high if e.high - e.value <= 1 else math.inf for e in leaks), default=0)

    def _kept(self, tasks: Sequence[str], validation: bool = False) -> Span | None:
        shares = [share([r.utility[task] for r in self.records], validation) for task in tasks]
        return Span.mean(shares) if shares else None

    @cached_property
    def kept(self) -> Span | None:
        return self._kept(self.goals.tasks)

    @cached_property
    def validation_kept(self) -> float:
        kept = self._kept(self.goals.tasks, validation=True)
        return kept.value if kept else 0

    @cached_property
    def unseen_kept(self) -> Span | None:
        return self._kept(self.goals.unseen)
