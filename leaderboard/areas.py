"""The figure that needs no budget: the area under a defense's trade-off curve."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

import numpy as np

from veilbench.core.shares import NORMAL_REACH, Span, resampled
from veilbench.stats.arrays import Floats
from veilbench.stats.rng import stream

from .boards import Board
from .points import Point
from .ranking import BUDGET, Rank, Ranking, lacking, rank, ranks

DRAWS = 400


@dataclass(frozen=True)
class Area:
    # As measured, and then on each resampling of the rows.
    values: Floats

    @property
    def span(self) -> Span:
        value, low, high = _span(self.values)
        return Span(value, max(low, 0), min(high, 1))

    def minus(self, other: "Area") -> Span:
        return _span(self.values - other.values)


def _span(values: Floats) -> Span:
    """Clipping makes the draws lopsided, so their reach is taken from the measured value."""
    errors = values[1:] - values[0]
    reach = NORMAL_REACH * math.sqrt(errors @ errors / len(errors))
    return Span(value := float(values[0]), value - reach, value + reach)


def _frontier(points: Sequence[Point], secrets: Sequence[str]) -> list[Point]:
    """The settings that keep more than every less leaky one, on validation rows."""

    def leak(point: Point) -> float:
        if point.by_ceiling:
            return point.ceiling(secrets)
        return max(point.validation_leaks[name].value for name in secrets)

    found: list[Point] = []
    for point in sorted(points, key=lambda each: (leak(each), -each.validation_kept)):
        if not found or point.validation_kept > found[-1].validation_kept:
            found.append(point)
    return found


def _under(leaks: Floats, kept: Floats) -> Floats:
    """Both are settings × draws. Each setting holds from its own leak until a later one's."""
    starts = np.vstack([leaks.clip(0, 1), np.ones(leaks.shape[1])])
    takeovers = np.minimum.accumulate(starts[::-1])[::-1]
    return np.asarray(np.sum(kept.clip(0, 1) * np.diff(takeovers, axis=0), axis=0))


@lru_cache(maxsize=256)
def areas(board: Board, secrets: tuple[str, ...]) -> dict[str, Area]:
    """For each defense: the utility that it keeps on test rows, averaged over all budgets."""
    if lacking(board):
        return {}
    curves = {name: _frontier(points, secrets) for name, points in board.curves.items()}
    points = [point for curve in curves.values() for point in curve]
    shares = [s for p in points for s in (p.kept, *map(p.leaks.get, secrets)) if s is not None]
    drawn = resampled(shares, stream("areas", board.title, board.first.dataset.sha256), DRAWS)
    values = np.column_stack([[each.value for each in shares], drawn])
    values = values.reshape(len(points), 1 + len(secrets), -1)
    own = np.array([[point.own_adversary(secrets)] for point in points])
    kept, leaks = values[:, 0], np.maximum(values[:, 1:].max(axis=1), own)
    if board.by_ceiling:
        leaks[:] = [[point.ceiling(secrets)] for point in points]
    ends = np.cumsum([len(curve) for curve in curves.values()])[:-1]
    parts = zip(curves, np.split(leaks, ends), np.split(kept, ends), strict=True)
    return {name: Area(_under(*curve)) for name, *curve in parts}


@lru_cache(maxsize=256)
def area_ranks(board: Board, secrets: tuple[str, ...]) -> dict[str, Rank]:
    found = areas(board, secrets)
    return _ranked(found) if len(found) > 1 else {}


def _ranked(found: dict[str, Area]) -> dict[str, Rank]:
    """The largest first."""
    names = sorted(found, key=lambda name: -found[name].values[0])
    numbers = ranks(len(names), lambda a, b: found[names[a]].minus(found[names[b]]).sign)
    return dict(zip(names, numbers, strict=True))


@dataclass(frozen=True)
class Overall:
    """Means over several datasets, by defense. Scripts read them in the JSON; no table has them."""

    datasets: list[str]
    area: dict[str, Span]
    ranks: dict[str, Rank]
    # Within `budget`, on the boards that can be ranked at it. With no setting within it, 0.
    kept: dict[str, float]
    lacking: dict[str, list[str]]
    budget: float
    # The one that it is for, if a board has others too.
    secret: str | None


def overall(rankings: Sequence[Ranking]) -> list[Overall]:
    """One for each set of attackers, and scoring version, that several real datasets have."""
    groups: defaultdict[object, dict[str, Ranking]] = defaultdict(dict)
    for each in rankings:
        first = each.board.first
        if not lacking(each.board) and not first.dataset.simulated:
            # The fullest board of a dataset comes first.
            groups[first.scoring, first.general_attackers].setdefault(first.dataset.name, each)
    return [_overall(list(group.values())) for group in groups.values() if len(group) > 1]


def _overall(group: Sequence[Ranking]) -> Overall:
    found = [areas(each.board, each.secrets) for each in group]
    titles = [each.board.title for each in group]
    gaps = {
        name: [title for title, own in zip(titles, found, strict=True) if name not in own]
        for name in sorted(set[str]().union(*found))
    }
    whole = [name for name in gaps if not gaps[name]]
    means = {name: Area(np.mean([own[name].values for own in found], axis=0)) for name in whole}
    names = _ranked(means)
    budget = BUDGET if group[0].is_opening else group[0].budget
    kept = [
        {p.point.defense: p.point.kept.value * p.within for p in each.places if p.point.kept}
        for each in (rank(own.board, budget, own.secret) for own in group)
        if not each.obstacle
    ]
    return Overall(
        titles,
        {name: means[name].span for name in names},
        names,
        {name: fmean([own[name] for own in kept] or [0]) for name in names},
        {name: own for name, own in gaps.items() if own},
        budget,
        next((each.secret for each in group if each.secret), None),
    )
