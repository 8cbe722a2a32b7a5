"""The rules: the utility kept within a leak budget, at the setting that validation rows choose."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from .boards import Board
from .points import Point

BUDGET = 0.1
USUAL_BUDGETS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


@dataclass(frozen=True)
class Place:
    point: Point
    within: bool
    rank: int | None = None
    tied: bool = False
    # It qualified on validation rows, and leaks more than the budget on test rows.
    flagged: bool = False


@dataclass(frozen=True)
class Ranking:
    board: Board
    budget: float
    places: list[Place]
    # Why nothing is ranked, if so.
    obstacle: str | None
    # When the budget is too narrow: the ranking at the next usual one that is not.
    wider: "Ranking | None" = None


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def smallest_budget(board: Board) -> float:
    """A release with no leak at all could not qualify for less than the narrowest interval."""
    margins = (min(point.margin(name) for point in board.points) for name in board.goals.secrets)
    return math.ceil(100 * max(margins) - 1e-9) / 100


def _obstacle(board: Board, budget: float) -> str | None:
    if board.first.protocol == "paper":
        return "Nothing is ranked: the papers' protocol understates leaks."
    if not board.curves:
        return "There is no defense to rank yet, only the baselines."
    if not board.goals.secrets:
        return "Nothing is ranked: even undefended, no leak is clear beyond the task's label."
    if not board.goals.tasks:
        return "Nothing is ranked: no task is predicted clearly even from the undefended data."
    if budget < (least := smallest_budget(board)):
        smallest = f"the smallest that can be ranked is {percent(least)}"
        return (
            f"There is too little data to rank at a budget of {percent(budget)}; "
            f"{smallest if least <= 1 else 'no budget can be ranked'}."
        )
    return None


def rank(board: Board, budget: float) -> Ranking:
    obstacle, within, beyond = _obstacle(board, budget), [], []
    for usual in (each for each in USUAL_BUDGETS if obstacle and each > budget):
        if not _obstacle(board, usual):
            wider = rank(board, usual)
            unranked = [Place(place.point, False) for place in wider.places]
            return Ranking(board, budget, unranked, obstacle, wider)
    for points in board.curves.values():
        if not obstacle and (allowed := [p for p in points if p.leak_bound <= budget]):
            within.append(max(allowed, key=lambda point: point.validation_kept))
        else:
            beyond.append(min(points, key=lambda point: point.leak_bound))
    places: list[Place] = []
    within.sort(key=lambda point: -point.kept.value if point.kept else 0)
    while within:
        # Tied with the best that is left: all that follow it until one lies clearly below.
        low = within[0].kept.low if within[0].kept else 0
        apart = (at for at, point in enumerate(within) if point.kept and point.kept.high < low)
        size = max(next(apart, len(within)), 1)
        group, within, number = within[:size], within[size:], len(places) + 1
        places += [
            Place(point, True, number, size > 1, point.worst_on_test > budget) for point in group
        ]
    places += [Place(point, False) for point in sorted(beyond, key=lambda p: p.leak_bound)]
    return Ranking(board, budget, places, obstacle)


def answer(ranking: Ranking) -> str:
    opening = f"On {ranking.board.title}, within a leak budget of {percent(ranking.budget)},"
    if ranking.obstacle:
        return f"{ranking.obstacle} {answer(ranking.wider)}" if ranking.wider else ranking.obstacle
    if not (first := [place for place in ranking.places if place.rank == 1]):
        return f"{opening} no defense has a setting that qualifies."
    best = first[0].point
    kept = best.kept.value if best.kept else 0
    text = f"{opening} {best.defense} keeps the most utility: {kept:.0%}"
    if len(first) > 1:
        text += f", in a tie with {', '.join(place.point.defense for place in first[1:])}"
    if best.kept and best.kept.low <= 0:
        text += "; but that cannot be told from no utility at all"
    if first[0].flagged:
        text += "; but on the test rows its leak is over the budget"
    return f"{text}."


@dataclass(frozen=True)
class Overall:
    """The mean utility kept. With no setting within the budget, a defense keeps nothing."""

    datasets: list[str]
    kept: dict[str, float]
    lacking: dict[str, list[str]]


def overall(rankings: Sequence[Ranking]) -> list[Overall]:
    """One for each way of measuring under which several real datasets are ranked."""
    groups: defaultdict[object, dict[str, Ranking]] = defaultdict(dict)
    for each in rankings:
        first = each.board.first
        if not each.obstacle and not first.dataset.simulated:
            # The fullest board of a dataset comes first.
            how = first.scoring, first.folds, first.general_attackers
            groups[how].setdefault(first.dataset.name, each)
    found = []
    for group in (list(each.values()) for each in groups.values() if len(each) > 1):
        kept = [
            {p.point.defense: p.point.kept.value * p.within for p in each.places if p.point.kept}
            for each in group
        ]
        titles, names = [each.board.title for each in group], sorted(set[str]().union(*kept))
        lacking = {
            n: [t for t, own in zip(titles, kept, strict=True) if n not in own] for n in names
        }
        means = {n: fmean(own[n] for own in kept) for n in names if not lacking[n]}
        ordered = dict(sorted(means.items(), key=lambda pair: -pair[1]))
        found.append(Overall(titles, ordered, {n: gaps for n, gaps in lacking.items() if gaps}))
    return found
