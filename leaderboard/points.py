"""A point of a defense's trade-off curve: one setting, with its scores averaged over its seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, mode

from veilbench.core.record import Record
from veilbench.core.shares import Interval, Score, Share, as_share
from veilbench.report.external import defense_title
from veilbench.stats.ceilings import rounded_up

# The least share of the utility that counts as useful. With many rows, even a trace of utility is
# clearly above chance.
MIN_USEFUL = 0.05


@dataclass(frozen=True)
class RankedTargets:
    """The secrets that leak on a board when undefended, and the tasks that can be predicted."""

    secrets: tuple[str, ...]
    tasks: tuple[str, ...]
    unseen: tuple[str, ...]


def entry_name(record: Record, yours: bool) -> str:
    """Returns a defense's name on a board. A star marks the user's own among published ones."""
    title = defense_title(record.defense)
    return f"{title} *" if yours else title


@dataclass(frozen=True, eq=False)
class Point:
    """The records of one setting, one for each seed, as shares of the undefended scores.

    An argument named `secrets` holds either all the ranked secrets of the board, or one of them.
    """

    records: Sequence[Record]
    targets: RankedTargets
    yours: bool = False
    # The number of the board's records whose ceiling has a chance of being wrong. Each ceiling is
    # raised, so that it holds for whichever of them is picked.
    ceilings_tried: int = 1
    # Whether a leak is judged by its ceiling, and not by the attack.
    by_ceiling: bool = False

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def defense(self) -> str:
        return entry_name(self.first, self.yours)

    def _share(self, seeds: Sequence[Score], validation: bool = False) -> Share:
        return Share.of(seeds, validation, self.first.defense.depends_on_luck)

    def _leaks(self, validation: bool) -> dict[str, Share]:
        return {
            name: self._share([record.leakage[name] for record in self.records], validation)
            for name in self.targets.secrets
        }

    @cached_property
    def leaks(self) -> dict[str, Share]:
        """The leak share of each secret on test rows."""
        return self._leaks(validation=False)

    @cached_property
    def validation_leaks(self) -> dict[str, Share]:
        return self._leaks(validation=True)

    def worst_secret(self, secrets: Sequence[str]) -> str:
        default = next(iter(self.first.leakage))
        return max(secrets, key=lambda name: self.leaks[name].value, default=default)

    def strongest_attacker(self, secret: str) -> str:
        """Returns the attacker that validation rows chose most often."""
        return mode(record.leakage[secret].attack for record in self.records)

    def leak(self, secrets: Sequence[str]) -> Interval | None:
        """Returns the largest leak share. Its value and its ends may be of different secrets."""
        return Interval.largest(self.leaks[name].interval for name in secrets) if secrets else None

    def own_adversary_leaks(self, secrets: Sequence[str]) -> list[Share]:
        """Returns the leak shares of the defense's own adversary, where it clearly finds more."""
        shares = []
        for leak in (record.leakage[name] for record in self.records for name in secrets):
            estimate = leak.own_adversary_estimate
            if estimate and leak.outdone_by_own_adversary:
                ends = estimate.value, estimate.low, estimate.high
                shares.append(Share(Interval(*(as_share([leak], end) for end in ends))))
        return shares

    def own_adversary_leak(self, secrets: Sequence[str]) -> float:
        return max((each.value for each in self.own_adversary_leaks(secrets)), default=-math.inf)

    def worst_test_leak(self, secrets: Sequence[str]) -> float:
        """Returns the largest leak share that fresh attackers or the own adversary found."""
        leak = self.leak(secrets)
        return max(leak.value if leak else 0, self.own_adversary_leak(secrets))

    def margin(self, secret: str) -> float:
        """Returns how far a leak share may lie above its estimate.

        Validation rows that miss the most exposed people give a narrow interval by chance. There
        are twice as many test rows, so the wider of the two intervals counts.
        """
        leaks = self.validation_leaks[secret], self.leaks[secret]
        return max(leak.high - leak.value for leak in leaks)

    @cached_property
    def ceilings(self) -> dict[str, float]:
        """The ceiling of each secret that has one under every seed, in the secret's own metric."""
        ceilings = {}
        for name in self.first.leakage:
            leaks = (record.leakage[name] for record in self.records)
            by_seed = [leak.ceiling_among(self.ceilings_tried) or 1 for leak in leaks]
            if max(by_seed) < 1:
                ceilings[name] = rounded_up(fmean(by_seed))
        return ceilings

    def ceiling(self, secrets: Sequence[str]) -> float:
        """Returns the largest ceiling as a leak share, or infinity unless every secret has one."""
        if not secrets or not self.ceilings.keys() >= set(secrets):
            return math.inf
        return max(
            as_share([record.leakage[name] for record in self.records], self.ceilings[name])
            for name in secrets
        )

    def leak_bound(self, secrets: Sequence[str]) -> float:
        """Returns the figure that must be within a budget."""
        return self.ceiling(secrets) if self.by_ceiling else self.validation_bound(secrets)

    def validation_bound(self, secrets: Sequence[str]) -> float:
        """Returns the largest upper end of a leak share's interval on validation rows.

        An interval that is wider than the whole undefended leak gives no bound, wherever it lies.
        """
        leaks = (self.validation_leaks[name] for name in secrets)
        bounds = (leak.high if leak.high - leak.value <= 1 else math.inf for leak in leaks)
        return max(bounds, default=0)

    def _kept(self, tasks: Sequence[str]) -> Share | None:
        shares = [self._share([record.utility[task] for record in self.records]) for task in tasks]
        return Share.mean(shares) if shares else None

    @cached_property
    def kept(self) -> Share | None:
        """The utility kept on test rows, averaged over the tasks."""
        return self._kept(self.targets.tasks)

    @cached_property
    def unseen_kept(self) -> Share | None:
        return self._kept(self.targets.unseen)

    @cached_property
    def validation_kept(self) -> float:
        tasks = [[record.utility[name] for record in self.records] for name in self.targets.tasks]
        return sum(as_share(each, validation=True) for each in tasks) / max(len(tasks), 1)

    @property
    def is_useful(self) -> bool:
        return (
            self.kept is not None and self.kept.interval.sign > 0 and self.kept.value >= MIN_USEFUL
        )
