"""Ranks a board's defenses: by the utility kept within a leak budget, and by area.

Validation rows choose each defense's setting, and test rows score it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from veilbench.core.record import SCORING
from veilbench.core.shares import Z_95, Interval, resample_shares
from veilbench.core.spec import RunSpec, command_line
from veilbench.core.tracks import GENERAL
from veilbench.report.external import reliability_warning
from veilbench.stats.arrays import Floats
from veilbench.stats.rng import stream

from .boards import Board
from .points import Point

DEFAULT_BUDGET = 0.1
USUAL_BUDGETS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
AREA_DRAWS = 400

Entry = TypeVar("Entry")


class Rank(NamedTuple):
    number: int
    tied: bool
    # The best and the worst rank that the clear differences allow.
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.number}=" if self.tied else str(self.number)

    @property
    def with_range(self) -> str:
        return f"{self} ({self.low} to {self.high})" if self.low < self.high else str(self)


class Standing(NamedTuple):
    """One defense in a ranking, at the setting that was chosen for it."""

    point: Point
    # Whether the setting is within the budget on validation rows.
    qualifies: bool
    rank: Rank | None = None
    # Whether it qualifies, and yet leaks more than the budget on test rows.
    over_on_test: bool = False

    @property
    def contends(self) -> bool:
        """Whether it qualifies and is useful. It then has a rank, unless it has no rival."""
        return self.qualifies and self.point.is_useful


@dataclass(frozen=True)
class Ranking:
    """The defenses of one board at one budget, the best first."""

    board: Board
    budget: float
    # The secrets that the budget applies to: all of the board's, or one.
    secrets: tuple[str, ...]
    # The defenses that were asked for, or None for all of the board's.
    only: frozenset[str] | None
    standings: list[Standing]
    # Why nothing is ranked, if that is so.
    obstacle: str | None
    # If the budget is too narrow for the data, the ranking at the next usual one that is not.
    wider: "Ranking | None" = None
    # Whether the budget was chosen for the board, because the user gave none.
    has_own_budget: bool = False

    @property
    def secret(self) -> str | None:
        """The one secret that is judged, if the board has others too."""
        return None if self.secrets == self.board.targets.secrets else self.secrets[0]

    @property
    def conditions(self) -> str:
        """Its budget and secret, in words that can follow "within"."""
        budget = budget_in_words(self.budget, self.board.by_ceiling)
        return f"{budget}, for {self.secret} alone" if self.secret else budget

    @property
    def deciding(self) -> "Ranking":
        """The ranking that chose its settings, whose budget may be wider than was asked for."""
        return self.wider or self

    def at(self, budget: float) -> "Ranking":
        return _rank(self.board, budget, self.secrets, self.only)

    def next_with_winner(self) -> "Ranking | None":
        """Returns the ranking at the next usual budget that has a confirmed winner."""
        wider = (self.at(each) for each in USUAL_BUDGETS if each > self.budget)
        return next((each for each in wider if each.confirmed_winners), None)

    def of_vectors(self) -> "Ranking":
        """Ranks those of its defenses that release vectors."""
        names = [each.point.defense for each in self.standings]
        only = frozenset(name for name in names if self.board.releases[name] == "vectors")
        if len(only) == len(names):
            return self
        return _rank(self.board, self.budget, self.secrets, only)

    @property
    def not_judged(self) -> list[str]:
        return [name for name in self.board.first.leakage if name not in self.secrets]

    @property
    def contenders(self) -> list[Standing]:
        return [each for each in self.standings if each.contends]

    @property
    def winners(self) -> list[Standing]:
        return [each for each in self.standings if each.rank and each.rank.number == 1]

    @property
    def confirmed_winners(self) -> list[Standing]:
        """The winners that are within the budget on test rows too, and are not in doubt."""
        return [
            e
            for e in self.winners
            if not e.over_on_test and not reliability_warning(e.point.records)
        ]


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def budget_in_words(budget: float, by_ceiling: bool) -> str:
    kind = "proved leak budget" if by_ceiling else "leak budget"
    return f"a {kind} of {percent(budget)}"


def rank(
    board: Board,
    budget: float | None = None,
    secret: str | None = None,
    only: frozenset[str] | None = None,
) -> Ranking:
    """Ranks a board. The default budget is the narrowest usual one with a contender, or 10%."""
    if budget is not None:
        return _rank(board, budget, (secret,) if secret else board.targets.secrets, only)
    usual = (rank(board, each, secret, only) for each in USUAL_BUDGETS)
    narrowest = next((each for each in usual if each.contenders), None)
    return replace(narrowest or rank(board, DEFAULT_BUDGET, secret, only), has_own_budget=True)


@lru_cache(maxsize=64)
def _rank(
    board: Board, budget: float, secrets: tuple[str, ...], only: frozenset[str] | None
) -> Ranking:
    obstacle = _obstacle(board, budget, secrets)
    if obstacle:
        for usual in USUAL_BUDGETS:
            if usual > budget and not _obstacle(board, usual, secrets):
                wider = _rank(board, usual, secrets, only)
                unranked = [Standing(each.point, False) for each in wider.standings]
                return Ranking(board, budget, secrets, only, unranked, obstacle, wider)

    def bounds(point: Point) -> tuple[float, float]:
        return point.leak_bound(secrets), point.validation_bound(secrets)

    standings = []
    for name, points in board.curves.items():
        if only is not None and name not in only:
            continue
        allowed = [] if obstacle else [e for e in points if e.leak_bound(secrets) <= budget]
        if allowed:
            best = max(allowed, key=lambda point: point.validation_kept)
            is_over = best.worst_test_leak(secrets) > budget
            standings.append(Standing(best, True, over_on_test=is_over))
        else:
            standings.append(Standing(min(points, key=bounds), False))

    def order(standing: Standing) -> tuple[bool, bool, tuple[float, ...]]:
        point = standing.point
        score = (-point.kept.value,) if standing.qualifies and point.kept else bounds(point)
        return not point.is_useful, not standing.qualifies, score

    standings.sort(key=order)
    # A board with one defense has no winner.
    if len(standings) > 1:
        ranked = [each.point for each in standings if each.contends]
        for index, own in enumerate(_ranks(ranked, utility_sign)):
            standings[index] = standings[index]._replace(rank=own)
    return Ranking(board, budget, secrets, only, standings, obstacle)


@lru_cache(maxsize=4096)
def utility_sign(a: Point, b: Point) -> int:
    """Returns 1 if `a` clearly keeps more utility than `b`, -1 if clearly less, and else 0."""
    return a.kept.minus(b.kept).sign if a.kept and b.kept else 0


def _ranks(entries: Sequence[Entry], sign: Callable[[Entry, Entry], int]) -> list[Rank]:
    """Ranks entries that are sorted with the best first.

    `sign(a, b)` is 1 if entry `a` is clearly above entry `b`, -1 if clearly below, and else 0.
    """
    count = len(entries)
    signs = [[0] * count for _ in range(count)]
    for first in range(count):
        for second in range(first + 1, count):
            signs[first][second] = sign(entries[first], entries[second])
            signs[second][first] = -signs[first][second]
    numbers, tie_start = [], 0
    for index, own in enumerate(signs):
        # An entry joins the tie before it, unless it clearly differs from one of its members.
        if any(own[tie_start:index]):
            tie_start = index
        numbers.append(tie_start + 1)
    return [
        Rank(number, numbers.count(number) > 1, 1 + own.count(-1), count - own.count(1))
        for number, own in zip(numbers, signs, strict=True)
    ]


def why_unrankable(board: Board) -> str | None:
    """Returns the reason why no budget would rank a board, if there is one."""
    if board.first.protocol == "paper":
        return "Nothing is ranked: the papers' protocol understates leaks."
    if board.track is GENERAL and not GENERAL.tasks(board.first):
        return "Nothing is ranked: these records score no unseen task."
    if board.why_unfit:
        return f"Nothing is ranked: {board.why_unfit}."
    if not board.curves:
        return "There is no defense to rank yet, only the baselines."
    if not board.targets.secrets:
        return f"Nothing is ranked: even undefended, no leak is clear beyond {board.track.floor}."
    if not board.targets.tasks:
        return f"Nothing is ranked: even the undefended data has no clear {board.track.utility}."
    proved = {key for point in board.points for key in point.ceilings} if board.by_ceiling else ()
    if board.by_ceiling and board.bag_rows and not any(key.whole_person for key in proved):
        return "Nothing is ranked: no record has a ceiling on whole people. Try transport."
    if board.by_ceiling and not proved:
        return "Nothing is ranked: no record has a ceiling. Try channel or fare, which earn one."
    return None


def _how_to_renew(board: Board) -> str:
    """Returns a sentence on how to get today's records, if the board needs a later version."""
    first = board.first
    lacks_scores = board.why_unfit or not board.track.tasks(first)
    if not lacks_scores or first.scoring >= SCORING or not isinstance(first.spec, RunSpec):
        return ""
    flags = [("dataset", first.spec.dataset), ("encoder", first.spec.encoder), ("defense", "A,B")]
    return (
        f" The records are of scoring version {first.scoring}. To get a board, run two or more "
        f"defenses again: {command_line(['sweep'], flags)}"
    )


def _obstacle(board: Board, budget: float, secrets: tuple[str, ...]) -> str | None:
    """Returns the reason why a board cannot be ranked at this budget, if there is one."""
    if reason := why_unrankable(board):
        return reason + _how_to_renew(board)
    if board.by_ceiling:
        return None
    smallest = _smallest_budget(board, secrets)
    if budget >= smallest:
        return None
    data = "data"
    if len(board.targets.leaks) > 1:
        widest = max(board.targets.leaks_of(secrets), key=board.min_margins.__getitem__)
        data += f" on {widest.secret}" + (" from whole people" if widest.whole_person else "")
    remedy = "no budget can be ranked"
    if smallest <= 1:
        remedy = f"the smallest that can be ranked is {percent(smallest)}"
    return f"There is too little {data} to rank at a budget of {percent(budget)}; {remedy}."


@lru_cache(maxsize=64)
def _smallest_budget(board: Board, secrets: tuple[str, ...]) -> float:
    """Returns the smallest budget that the intervals allow, rounded up to a whole percent.

    A release with no leak at all could not qualify for less than the narrowest interval. A useful
    setting that lies below the floor can, so its bound counts if it is smaller.
    """
    smallest = max(board.min_margins[key] for key in board.targets.leaks_of(secrets))
    for point in board.points:
        bound = max(
            0, point.leak_bound(secrets), *(each.high for each in point.leak_shares(secrets))
        )
        if bound < smallest and point.is_useful:
            smallest = bound
    return math.ceil(100 * smallest - 1e-9) / 100


def by_secret(ranking: Ranking) -> list[Ranking]:
    """Returns a ranking for each secret alone, if the ranking is for several."""
    if len(ranking.secrets) < 2 or why_unrankable(ranking.board):
        return []
    budget = None if ranking.has_own_budget else ranking.budget
    return [rank(ranking.board, budget, name, ranking.only) for name in ranking.secrets]


@dataclass(frozen=True)
class Area:
    """The area under a defense's trade-off curve: its utility kept, averaged over all budgets."""

    # The area as measured, and then on each resampling of the rows.
    values: Floats

    @cached_property
    def interval(self) -> Interval:
        value, low, high = _span_of(self.values)
        return Interval(value, max(low, 0), min(high, 1))

    def minus(self, other: "Area") -> Interval:
        return _span_of(self.values - other.values)


def _span_of(values: Floats) -> Interval:
    """Centres the interval on the measured value, because clipping skews the resampled ones."""
    value, errors = float(values[0]), values[1:] - values[0]
    half_width = Z_95 * math.sqrt(errors @ errors / len(errors))
    return Interval(value, value - half_width, value + half_width)


@lru_cache(maxsize=256)
def areas(board: Board, secrets: tuple[str, ...]) -> dict[str, Area]:
    """Returns the area of each defense on test rows."""
    if why_unrankable(board):
        return {}
    frontiers = {name: _frontier(points, secrets) for name, points in board.curves.items()}
    points = [point for frontier in frontiers.values() for point in frontier]
    shares = []
    for point in points:
        assert point.kept is not None
        shares += [point.kept, *point.leak_shares(secrets)]
    rng = stream("areas", board.title, board.first.dataset.sha256)
    values = np.column_stack(
        [[each.value for each in shares], resample_shares(shares, rng, AREA_DRAWS)]
    )
    values = values.reshape(len(points), -1, 1 + AREA_DRAWS)
    kept, leaks = values[:, 0], values[:, 1:].max(axis=1)
    for draws, point in zip(leaks, points, strict=True):
        for _, share in point.test_only_leaks(secrets):
            np.maximum(draws, share.value, out=draws)
    if board.by_ceiling:
        leaks[:] = [[point.ceiling(secrets)] for point in points]
    found, start = {}, 0
    for name, frontier in frontiers.items():
        own = slice(start, start + len(frontier))
        found[name] = Area(_area_under_steps(leaks[own], kept[own]))
        start = own.stop
    return found


def _frontier(points: Sequence[Point], secrets: Sequence[str]) -> list[Point]:
    """Returns the settings that keep more than every less leaky one, on validation rows."""

    def leak(point: Point) -> float:
        if point.by_ceiling:
            return point.ceiling(secrets)
        return point.largest_leak_share(secrets, validation=True)

    frontier: list[Point] = []
    for point in sorted(points, key=lambda each: (leak(each), -each.validation_kept)):
        if not frontier or point.validation_kept > frontier[-1].validation_kept:
            frontier.append(point)
    return frontier


def _area_under_steps(leaks: Floats, kept: Floats) -> Floats:
    """Returns the area for each draw. Both arrays are settings × draws.

    Each setting counts from its own leak up to the smallest leak of any later setting.
    """
    starts = np.vstack([leaks.clip(0, 1), np.ones(leaks.shape[1])])
    edges = np.minimum.accumulate(starts[::-1])[::-1]
    return np.asarray(np.sum(kept.clip(0, 1) * np.diff(edges, axis=0), axis=0))


@lru_cache(maxsize=256)
def area_ranks(
    board: Board, secrets: tuple[str, ...], only: frozenset[str] | None
) -> dict[str, Rank]:
    """Ranks the defenses by area, the largest first. One defense alone has no rank."""
    found = areas(board, secrets)
    names = [name for name in found if only is None or name in only]
    if len(names) < 2:
        return {}
    names.sort(key=lambda name: -found[name].values[0])
    return dict(zip(names, _ranks(names, lambda a, b: found[a].minus(found[b]).sign), strict=True))
