"""One setting of one defense, as shares of the undefended scores and averaged over its seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, mode

from veilbench.core.record import Record
from veilbench.core.shares import Score, Share, Span, as_share
from veilbench.report.external import defense_title
from veilbench.stats.ceilings import rounded_up

# With many rows, even a trace of utility is clearly above chance.
LEAST_USEFUL = 0.05


@dataclass(frozen=True)
class RankedGoals:
    """Those of a board that have something to defend, or to keep."""

    secrets: tuple[str, ...]
    tasks: tuple[str, ...]
    unseen: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Point:
    """Where `secrets` are asked for, they are all of a board's or one of them."""

    records: Sequence[Record]
    goals: RankedGoals
    yours: bool = False
    # The records with a ceiling that it might be picked from, and whether ceilings alone count.
    tries: int = 1
    by_ceiling: bool = False

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def defense(self) -> str:
        return defense_title(self.first.defense) + " *" * self.yours

    def _share(self, seeds: Sequence[Score], validation: bool) -> Share:
        return Share.of(seeds, validation, self.first.defense.depends_on_luck)

    def _leaks(self, validation: bool) -> dict[str, Share]:
        return {
            name: self._share([record.leakage[name] for record in self.records], validation)
            for name in self.goals.secrets
        }

    @cached_property
    def leaks(self) -> dict[str, Share]:
        return self._leaks(validation=False)

    @cached_property
    def validation_leaks(self) -> dict[str, Share]:
        return self._leaks(validation=True)

    def worst_secret(self, secrets: Sequence[str]) -> str:
        default = next(iter(self.first.leakage))
        return max(secrets, key=lambda name: self.leaks[name].value, default=default)

    def strongest(self, secret: str) -> str:
        """The attacker that validation rows chose most often."""
        return mode(record.leakage[secret].attack for record in self.records)

    def leak(self, secrets: Sequence[str]) -> Span | None:
        """The largest. A faint secret may hold its upper end, though another has its estimate."""
        return Span.largest(self.leaks[name].span for name in secrets) if secrets else None

    def own_adversaries(self, secrets: Sequence[str]) -> list[Share]:
        """The leak shares of the defense's own adversary, where it clearly finds more."""
        found = []
        for leak in (record.leakage[name] for record in self.records for name in secrets):
            if leak.outdone_by_own_adversary:
                own = leak.own_adversary_estimate
                ends = (own.value, own.low, own.high) if own else (leak.own_adversary,) * 3
                found.append(Share(Span(*(as_share([leak], end) for end in ends))))
        return found

    def own_adversary(self, secrets: Sequence[str]) -> float:
        return max((each.value for each in self.own_adversaries(secrets)), default=-math.inf)

    def worst_on_test(self, secrets: Sequence[str]) -> float:
        leak = self.leak(secrets)
        return max(leak.value if leak else 0, self.own_adversary(secrets))

    def margin(self, secret: str) -> float:
        """How far its leak share may lie above the estimate.

        Validation rows that miss the likeliest people give a narrow interval by luck, and the
        test rows, twice as many, then show how little is known.
        """
        leaks = self.validation_leaks[secret], self.leaks[secret]
        return max(leak.high - leak.value for leak in leaks)

    @cached_property
    def ceilings(self) -> dict[str, float]:
        """Of the secrets that have one under every seed, in their own metrics."""
        found = {
            name: [record.leakage[name].ceiling_among(self.tries) or 1 for record in self.records]
            for name in self.first.leakage
        }
        return {name: rounded_up(fmean(own)) for name, own in found.items() if max(own) < 1}

    def ceiling(self, secrets: Sequence[str]) -> float:
        """The largest, as a leak share. It is infinite unless every secret has one."""
        if not secrets or not self.ceilings.keys() >= set(secrets):
            return math.inf
        return max(
            as_share([record.leakage[name] for record in self.records], self.ceilings[name])
            for name in secrets
        )

    def leak_bound(self, secrets: Sequence[str]) -> float:
        """What must be within a budget."""
        return self.ceiling(secrets) if self.by_ceiling else self.attack_bound(secrets)

    def attack_bound(self, secrets: Sequence[str]) -> float:
        """An interval wider than the whole undefended leak bounds nothing, wherever it lies."""
        leaks = (self.validation_leaks[name] for name in secrets)
        return max((e.high if e.high - e.value <= 1 else math.inf for e in leaks), default=0)

    def _kept(self, tasks: Sequence[str], validation: bool = False) -> Share | None:
        found = [self._share([r.utility[task] for r in self.records], validation) for task in tasks]
        return Share.mean(found) if found else None

    @cached_property
    def kept(self) -> Share | None:
        return self._kept(self.goals.tasks)

    @property
    def is_useful(self) -> bool:
        return self.kept is not None and self.kept.span.sign > 0 and self.kept.value >= LEAST_USEFUL

    @cached_property
    def validation_kept(self) -> float:
        tasks = [[record.utility[name] for record in self.records] for name in self.goals.tasks]
        return sum(as_share(each, validation=True) for each in tasks) / max(len(tasks), 1)

    @cached_property
    def unseen_kept(self) -> Share | None:
        return self._kept(self.goals.unseen)
