"""A point of a defense's trade-off curve: one setting, with its scores averaged over its seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from statistics import fmean, mode
from typing import Any, NamedTuple, TypeVar, cast

from veilbench.core.record import Leakage, Record
from veilbench.core.shares import MIN_USEFUL, Interval, Share, as_share, mean_kept, pooled_shares
from veilbench.core.tracks import Leak, Track
from veilbench.report.external import defense_title
from veilbench.stats.ceilings import rounded_up


@dataclass(frozen=True)
class RankedTargets:
    """The leaks of a track that a board has when undefended, and the tasks that it can predict."""

    track: Track
    leaks: tuple[Leak, ...]
    tasks: tuple[str, ...]
    # The unseen tasks that can be predicted, whether or not the track ranks by them.
    unseen: tuple[str, ...]

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.secret for key in self.leaks))

    def leaks_of(self, secrets: Sequence[str]) -> list[Leak]:
        return [key for key in self.leaks if key.secret in secrets]


class Attack(NamedTuple):
    """An attacker, by the name that a board shows, and the leak that it looks for."""

    leak: Leak
    attacker: str


def entry_name(record: Record, yours: bool) -> str:
    """Returns a defense's name on a board. A star marks the user's own among published ones."""
    title = defense_title(record.defense)
    return f"{title} *" if yours else title


Method = TypeVar("Method", bound=Callable[..., Any])


def _remembered(method: Method) -> Method:
    """Keeps a point's answer for each choice of secrets, since a page asks for it many times."""

    @wraps(method)
    def remembering(point: "Point", secrets: Sequence[str]) -> Any:
        key = method, *secrets
        if key not in point.answers:
            point.answers[key] = method(point, secrets)
        return point.answers[key]

    return cast("Method", remembering)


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
    answers: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def first(self) -> Record:
        return self.records[0]

    @cached_property
    def defense(self) -> str:
        return entry_name(self.first, self.yours)

    @cached_property
    def scores(self) -> dict[Leak, list[Leakage]]:
        """The score of each leak of the board's track, under each seed."""
        by_seed = [self.targets.track.leaks(record) for record in self.records]
        return {key: [leaks[key] for leaks in by_seed] for key in by_seed[0]}

    def _leaks(self, validation: bool) -> dict[Leak, Share]:
        random_fit = self.first.defense.depends_on_luck
        keys = self.targets.leaks
        return {key: Share.of(self.scores[key], validation, random_fit) for key in keys}

    @cached_property
    def leaks(self) -> dict[Leak, Share]:
        """The share of each leak on test rows."""
        return self._leaks(validation=False)

    @cached_property
    def validation_leaks(self) -> dict[Leak, Share]:
        return self._leaks(validation=True)

    def leak_shares(self, secrets: Sequence[str], validation: bool = False) -> list[Share]:
        shares = self.validation_leaks if validation else self.leaks
        return [shares[key] for key in self.targets.leaks_of(secrets)]

    def largest_leak_share(self, secrets: Sequence[str], validation: bool = False) -> float:
        """Returns the largest estimate among the attackers that validation rows chose."""
        return max(each.value for each in self.leak_shares(secrets, validation))

    def _chosen_attacker(self, key: Leak) -> Attack:
        """Returns the attacker that validation rows chose most often."""
        return Attack(key, mode(leak.attack for leak in self.scores[key]))

    @_remembered
    def strongest_attack(self, secrets: Sequence[str]) -> Attack:
        """Returns the attack that sets the leak share on test rows."""
        keys = self.targets.leaks_of(secrets)
        if not keys:
            return self._chosen_attacker(next(iter(self.scores)))
        found = [(self._chosen_attacker(key), self.leaks[key]) for key in keys]
        return max(found + self.test_only_leaks(secrets), key=lambda each: each[1].value)[0]

    @_remembered
    def test_only_leaks(self, secrets: Sequence[str]) -> list[tuple[Attack, Share]]:
        """Returns the attacks with no validation score that clearly find more, and their shares.

        Those are the defense's own adversary and, on a track that counts them, pooled rows.
        """
        found = []
        for key in self.targets.leaks_of(secrets):
            for leak in self.scores[key]:
                estimate = leak.own_adversary_estimate
                if estimate and leak.outdone_by_own_adversary:
                    ends = estimate.value, estimate.low, estimate.high
                    share = Share(Interval(*(as_share([leak], end) for end in ends)))
                    found.append((Attack(key, "its own adversary"), share))
        judged = [secret for secret in secrets if secret in self.targets.secrets]
        for secret in judged if self.targets.track.counts_pooled_rows else ():
            for rows, share in pooled_shares(self.scores[Leak(secret)]).items():
                if share.low > self.largest_leak_share([secret]):
                    found.append((Attack(Leak(secret), f"{rows} rows pooled"), share))
        return found

    @_remembered
    def every_leak(self, secrets: Sequence[str]) -> list[Share]:
        """Returns every leak share on test rows that counts against it."""
        return self.leak_shares(secrets) + [share for _, share in self.test_only_leaks(secrets)]

    @_remembered
    def leak(self, secrets: Sequence[str]) -> Interval | None:
        """Returns the largest leak share. Its value and its ends may be of different leaks."""
        shares = self.every_leak(secrets)
        return Interval.largest(share.interval for share in shares) if shares else None

    def worst_test_leak(self, secrets: Sequence[str]) -> float:
        leak = self.leak(secrets)
        return leak.value if leak else 0

    def margin(self, key: Leak) -> float:
        """Returns how far a leak share may lie above its estimate.

        Validation rows that miss the most exposed people give a narrow interval by chance. There
        are twice as many test rows, so the wider of the two intervals counts.
        """
        leaks = self.validation_leaks[key], self.leaks[key]
        return max(leak.high - leak.value for leak in leaks)

    @cached_property
    def ceilings(self) -> dict[Leak, float]:
        """The ceiling of each leak that has one under every seed, in the secret's own metric."""
        ceilings = {}
        for key, leaks in self.scores.items():
            by_seed = [leak.ceiling_among(self.ceilings_tried) or 1 for leak in leaks]
            if max(by_seed) < 1:
                ceilings[key] = rounded_up(fmean(by_seed))
        return ceilings

    @_remembered
    def ceiling(self, secrets: Sequence[str]) -> float:
        """Returns the largest ceiling as a leak share, or infinity unless every leak has one."""
        keys = self.targets.leaks_of(secrets)
        if not keys or not self.ceilings.keys() >= set(keys):
            return math.inf
        return max(as_share(self.scores[key], self.ceilings[key]) for key in keys)

    def leak_bound(self, secrets: Sequence[str]) -> float:
        """Returns the figure that must be within a budget."""
        return self.ceiling(secrets) if self.by_ceiling else self.validation_bound(secrets)

    @_remembered
    def validation_bound(self, secrets: Sequence[str]) -> float:
        """Returns the largest upper end of a leak share's interval on validation rows.

        An interval that is wider than the whole undefended leak gives no bound, wherever it lies.
        """
        leaks = self.leak_shares(secrets, validation=True)
        bounds = (leak.high if leak.high - leak.value <= 1 else math.inf for leak in leaks)
        return max(bounds, default=0)

    @cached_property
    def kept(self) -> Share | None:
        """The utility kept on test rows, averaged over the track's tasks."""
        return mean_kept(self.records, self.targets.tasks)

    @cached_property
    def unseen_kept(self) -> Share | None:
        return mean_kept(self.records, self.targets.unseen)

    @cached_property
    def validation_kept(self) -> float:
        tasks = [[record.utility[name] for record in self.records] for name in self.targets.tasks]
        return sum(as_share(each, validation=True) for each in tasks) / max(len(tasks), 1)

    @cached_property
    def is_useful(self) -> bool:
        return (
            self.kept is not None and self.kept.interval.sign > 0 and self.kept.value >= MIN_USEFUL
        )
