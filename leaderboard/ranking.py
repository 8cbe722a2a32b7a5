"""The rules: the utility kept within a leak budget, at the setting that validation rows choose."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from veilbench.report.external import doubt

from .boards import Board
from .points import Point

BUDGET = 0.1
USUAL_BUDGETS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


class Rank(NamedTuple):
    number: int
    tied: bool
    # The best and the worst rank that the clear differences allow.
    low: int
    high: int

    def __str__(self) -> str:
        reach = f" ({self.low} to {self.high})" * (self.low < self.high)
        return f"{self.number}{'=' * self.tied}{reach}"


@dataclass(frozen=True)
class Place:
    point: Point
    within: bool
    rank: Rank | None = None
    # It qualified on validation rows, and leaks more than the budget on test rows.
    flagged: bool = False


@dataclass(frozen=True)
class Ranking:
    board: Board
    budget: float
    # Those that the budget is for: all of the board's, or one.
    secrets: tuple[str, ...]
    places: list[Place]
    # Why nothing is ranked, if so.
    obstacle: str | None
    # When the budget is too narrow: the ranking at the next usual one that is not.
    wider: "Ranking | None" = None
    # Whether no budget was asked for.
    is_opening: bool = False

    @property
    def secret(self) -> str | None:
        """The one that it is for, if the board has others too."""
        return None if self.secrets == self.board.goals.secrets else self.secrets[0]

    @property
    def conditions(self) -> str:
        """Its budget, in words that can follow "within"."""
        alone = f", for {self.secret} alone" * bool(self.secret)
        return budget_in_words(self.budget, self.board.by_ceiling) + alone

    @property
    def deciding_budget(self) -> float | None:
        """The one that chose its settings, which may be wider than was asked for."""
        shown = self.wider or self
        return None if shown.obstacle else shown.budget

    @property
    def not_judged(self) -> list[str]:
        return [name for name in self.board.first.leakage if name not in self.secrets]

    @property
    def contenders(self) -> list[Place]:
        """Within the budget, and useful. They have ranks, unless the board has one defense."""
        return [place for place in self.places if place.within and place.point.is_useful]

    @property
    def winners(self) -> list[Place]:
        return [place for place in self.places if place.rank and place.rank.number == 1]


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def budget_in_words(budget: float, by_ceiling: bool) -> str:
    return f"a {'proved ' * by_ceiling}leak budget of {percent(budget)}"


def ranks(count: int, sign: Callable[[int, int], int]) -> list[Rank]:
    """Of entries in order, the best first. `sign` says whether one is clearly above another."""
    signs = [[0] * count for _ in range(count)]
    for first in range(count):
        for second in range(first + 1, count):
            signs[first][second] = sign(first, second)
            signs[second][first] = -signs[first][second]
    numbers, start = [], 0
    for at, own in enumerate(signs):
        # It joins the tie before it unless it clearly differs from one of them.
        start = at if any(own[start:at]) else start
        numbers.append(start + 1)
    return [
        Rank(number, numbers.count(number) > 1, 1 + own.count(-1), count - own.count(1))
        for number, own in zip(numbers, signs, strict=True)
    ]


@lru_cache(maxsize=64)
def smallest_budget(board: Board, secrets: tuple[str, ...]) -> float:
    """A release with no leak at all could not qualify for less than the narrowest interval.

    Below the floor, though, even a wide interval can fit within a budget.
    """
    least = max(board.least_margins[name] for name in secrets)
    for point in board.points:
        bound = max(0, point.leak_bound(secrets), *(point.leaks[name].high for name in secrets))
        least = bound if bound < least and point.is_useful else least
    return math.ceil(100 * least - 1e-9) / 100


def lacking(board: Board) -> str | None:
    """Why no budget would rank it."""
    if board.first.protocol == "paper":
        return "Nothing is ranked: the papers' protocol understates leaks."
    if not board.curves:
        return "There is no defense to rank yet, only the baselines."
    if not board.goals.secrets:
        return "Nothing is ranked: even undefended, no leak is clear beyond the task's label."
    if not board.goals.tasks:
        return "Nothing is ranked: no task is predicted clearly even from the undefended data."
    if board.by_ceiling and not any(point.ceilings for point in board.points):
        return "Nothing is ranked: no record has a ceiling. Try channel or fare, which earn one."
    return None


def _obstacle(board: Board, budget: float, secrets: tuple[str, ...]) -> str | None:
    if reason := lacking(board):
        return reason
    if not board.by_ceiling and budget < (least := smallest_budget(board, secrets)):
        faintest = max(secrets, key=board.least_margins.__getitem__)
        smallest = f"the smallest that can be ranked is {percent(least)}"
        about = f" on {faintest}" * (len(board.goals.secrets) > 1)
        return (
            f"There is too little data{about} to rank at a budget of {percent(budget)}; "
            f"{smallest if least <= 1 else 'no budget can be ranked'}."
        )
    return None


def rank(board: Board, budget: float | None = None, secret: str | None = None) -> Ranking:
    """With no budget, at the narrowest usual one that has a winner, or else at 10%."""
    if budget is None:
        usual = (rank(board, each, secret) for each in USUAL_BUDGETS)
        found = next((each for each in usual if each.contenders), None)
        return replace(found or rank(board, BUDGET, secret), is_opening=True)
    return _rank(board, budget, (secret,) if secret else board.goals.secrets)


@lru_cache(maxsize=64)
def _rank(board: Board, budget: float, secrets: tuple[str, ...]) -> Ranking:
    obstacle, places = _obstacle(board, budget, secrets), []
    for usual in (each for each in USUAL_BUDGETS if obstacle and each > budget):
        if not _obstacle(board, usual, secrets):
            wider = _rank(board, usual, secrets)
            unranked = [Place(place.point, False) for place in wider.places]
            return Ranking(board, budget, secrets, unranked, obstacle, wider)

    def bounds(point: Point) -> tuple[float, float]:
        return point.leak_bound(secrets), point.attack_bound(secrets)

    for points in board.curves.values():
        if not obstacle and (allowed := [p for p in points if p.leak_bound(secrets) <= budget]):
            best = max(allowed, key=lambda point: point.validation_kept)
            places.append(Place(best, True, flagged=best.worst_on_test(secrets) > budget))
        else:
            places.append(Place(min(points, key=bounds), False))

    def order(place: Place) -> tuple[bool, bool, tuple[float, ...]]:
        point = place.point
        by = (-point.kept.value,) if place.within and point.kept else bounds(point)
        return not point.is_useful, not place.within, by

    places.sort(key=order)
    kept = [e.point.kept for e in places if e.within and e.point.is_useful and e.point.kept]
    # A field of one has no winner.
    kept = kept if len(places) > 1 else []
    for at, own in enumerate(ranks(len(kept), lambda a, b: kept[a].minus(kept[b]).sign)):
        places[at] = replace(places[at], rank=own)
    return Ranking(board, budget, secrets, places, obstacle)


def answer(ranking: Ranking) -> str:
    about = f"For {ranking.secret} alone" if ranking.secret else f"On {ranking.board.title}"
    opening = f"{about}, within {budget_in_words(ranking.budget, ranking.board.by_ceiling)},"
    if ranking.obstacle:
        return f"{ranking.obstacle} {answer(ranking.wider)}" if ranking.wider else ranking.obstacle
    if not (first := ranking.winners or ranking.contenders):
        if any(place.within for place in ranking.places):
            return f"{opening} no setting that qualifies keeps any clear utility."
        return f"{opening} no defense has a setting that qualifies."
    best = first[0].point
    kept = best.kept.value if best.kept else 0
    text = f"{opening} {best.defense} keeps the most utility: {kept:.0%}"
    if not ranking.winners:
        text = f"{opening} {best.defense} is the only defense, so there is no winner. It keeps "
        text += f"{kept:.0%} of the utility"
    if len(first) > 1:
        text += f", in a tie with {', '.join(place.point.defense for place in first[1:])}"
    if flagged := [place.point.defense for place in first if place.flagged]:
        whose = "its leak" if len(first) == 1 else f"the leak of {', '.join(flagged)}"
        text += f"; but on the test rows {whose} is over the budget"
    if reason := doubt(record for place in first for record in place.point.records):
        text += f"; but {reason}"
    return f"{text}."


def by_secret(ranking: Ranking) -> list[Ranking]:
    """Each secret on its own, where the ranking is for several."""
    several = ranking.secrets if len(ranking.secrets) > 1 and not lacking(ranking.board) else ()
    return [
        rank(ranking.board, None if ranking.is_opening else ranking.budget, name)
        for name in several
    ]
