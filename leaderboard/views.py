"""What the page shows of one board at one budget."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import NamedTuple

from veilbench.core.shares import as_share
from veilbench.report.terminal import metric_name

from .boards import UNDEFENDED
from .comparison import Comparison, Side
from .contenders import compared, sides_of
from .outlook import sound_winners, undecided, would_take
from .points import Point
from .ranking import Place, Ranking
from .tables import TextTable, board_table, bound, with_reach


class Attacked(NamedTuple):
    """Each attacker's score on one secret, and that as a leak share."""

    secret: str
    strongest: str
    scores: dict[str, float]
    shares: dict[str, float]


@lru_cache(maxsize=256)
def _attacked(point: Point, secret: str) -> Attacked:
    leaks = [record.leakage[secret] for record in point.records]
    scores = {
        name: fmean(leak.by_attack[name] for leak in leaks if name in leak.by_attack)
        for name in leaks[0].by_attack
    }
    shares = {name: as_share(leaks, value) for name, value in scores.items()}
    return Attacked(secret, point.strongest(secret), scores, shares)


@lru_cache(maxsize=4096)
def _finding(a: Side, b: Side, secrets: tuple[str, ...], has_budget: bool) -> str:
    """Most pairs are at the same settings under several budgets."""
    return Comparison("", a, b, secrets, 0 if has_budget else None).finding()


@dataclass(frozen=True)
class View:
    ranking: Ranking

    @cached_property
    def table(self) -> TextTable:
        return board_table(self.ranking)

    @cached_property
    def winners(self) -> list[Place]:
        return sound_winners(self.ranking)

    @cached_property
    def would_take(self) -> str:
        return would_take(self.ranking)

    @property
    def undecided(self) -> str:
        return undecided(self.ranking)

    @property
    def leak_metrics(self) -> list[str]:
        return [metric_name(each.metric) for each in self.ranking.board.first.leakage.values()]

    def reason(self, place: Place) -> str:
        """Why it has no rank, or why its rank is not to be trusted."""
        ranking, point = self.ranking, place.point
        if place.flagged:
            return "It qualified on validation rows, but is over the budget on test rows."
        if ranking.obstacle or (place.within and point.is_useful):
            return ""
        if place.within:
            return "Within the budget, but it keeps no clear utility."
        what = "ceiling" if point.by_ceiling else "upper bound on validation rows"
        if math.isinf(limit := point.leak_bound(ranking.secrets)):
            return f"Not within the budget: its leak has no {what}."
        return f"Not within the budget: its leak's {what} is {bound(limit)}."

    def leak(self, point: Point) -> str:
        return with_reach(point.leak(self.ranking.secrets))

    def ceiling(self, point: Point) -> str:
        found = point.ceiling(self.ranking.secrets)
        return f"Proved: at most {bound(found)}" if found <= 1 else "Not proved"

    def leak_in_scores(self, point: Point) -> str:
        """A share of 0% can be a leak well above chance, and this shows it."""
        name = point.worst_secret(self.ranking.secrets)
        leak, board = point.first.leakage[name], self.ranking.board
        own = fmean(record.leakage[name].value for record in point.records)
        before, chance = board.baseline(name, "undefended"), leak.chance
        scores = f"{own:.2f} (undefended {before:.2f}, guessing {chance:.2f})"
        return f"{name}: {metric_name(leak.metric)} {scores}"

    @cached_property
    def attacked(self) -> dict[str, Attacked]:
        points, secrets = (place.point for place in self.ranking.places), self.ranking.secrets
        return {each.defense: _attacked(each, each.worst_secret(secrets)) for each in points}

    @property
    def attackers(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.attacked.values() for name in each.scores))

    @cached_property
    def sides(self) -> dict[str, Side]:
        """In the table's order. The papers' protocol understates leaks, so it compares nothing."""
        if self.ranking.board.first.protocol == "paper":
            return {}
        found = sides_of(self.ranking)
        return {name: found[name] for name in (*self.attacked, UNDEFENDED) if name in found}

    @property
    def comparison_place(self) -> str:
        side = next(iter(self.sides.values()), None)
        return compared(self.ranking, side, side).place() if side else ""

    def findings(self) -> Iterator[tuple[str, str, str]]:
        has_budget = self.ranking.deciding_budget is not None
        for (a, first), (b, second) in itertools.combinations(self.sides.items(), 2):
            yield a, b, _finding(first, second, self.ranking.secrets, has_budget)
