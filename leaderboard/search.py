"""Searches for each defense's settings on a board, by one procedure and on validation rows alone.

A defense offers a few curves: lists of settings, from the least leaky to the most. The search first
tries the middle of each. It then bisects the most promising curve, to find where it crosses the
leak budget. It spends the last setting, and any that are left over, on the widest gap.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from veilbench.core.defense import Curve, Defense
from veilbench.core.record import Record
from veilbench.core.shares import MIN_USEFUL
from veilbench.core.tracks import TRACKS

from .boards import Board
from .points import Point

# A leak below this share of the budget counts as within it, however wide its interval is.
# Otherwise a board with few people would drive every search to its most useless setting.
NEGLIGIBLE_LEAK = 0.25

Settings = Mapping[str, Any]


class Outcome(NamedTuple):
    """How a setting did on the validation rows of one track, in shares of undefended scores."""

    kept: float
    leak: float
    # The upper end of the leak's interval, which must be within a budget.
    bound: float

    def is_over(self, budget: float) -> bool:
        return self.bound > budget and self.leak > NEGLIGIBLE_LEAK * budget

    @property
    def is_useless(self) -> bool:
        return self.kept < MIN_USEFUL


# These stand beyond the two ends of every curve. A setting that fails is taken to be too strong.
USELESS, UNDEFENDED = Outcome(0, 0, 0), Outcome(1, 1, 1)


def outcomes_of(record: Record) -> dict[str, Outcome]:
    """Returns a record's outcome on each track that can judge it."""
    outcomes = {}
    for name, track in TRACKS.items():
        board = Board([(record, False)], track=track)
        if record.status != "ok" or board.why_unfit:
            continue
        if board.targets.secrets and board.targets.tasks:
            point, secrets = Point([record], board.targets), board.targets.secrets
            leak = max(each.value for each in point.leak_shares(secrets, validation=True))
            outcomes[name] = Outcome(point.validation_kept, leak, point.validation_bound(secrets))
    return outcomes


class Place(NamedTuple):
    """The number of a curve, and the position of a setting on it."""

    curve: int
    position: int


@dataclass
class CurveSearch:
    """The state of one defense's search."""

    defense: type[Defense]
    curves: Sequence[Curve]
    budget: float
    # The number of settings to find.
    wanted: int
    # The outcomes of each setting that was tried, by track. One that failed has None.
    tried: dict[Place, Mapping[str, Outcome] | None] = field(default_factory=dict)

    def settings(self, place: Place) -> Settings:
        return self.curves[place.curve][place.position]

    @property
    def found(self) -> list[Place]:
        """The settings that gave a record."""
        return sorted(place for place, outcomes in self.tried.items() if outcomes is not None)

    @property
    def tracks(self) -> list[str]:
        return [name for name in TRACKS if any(name in (e or ()) for e in self.tried.values())]

    def next_places(self) -> list[Place]:
        """Returns the settings to try next. There are none when the search is over."""
        found, tracks = len(self.found), self.tracks
        if not self.tried:
            middles = [Place(at, len(curve) // 2) for at, curve in enumerate(self.curves)]
            return middles[: self.wanted]
        if found >= self.wanted:
            return []
        place = None
        if found < self.wanted - 1:
            # The tracks take turns, and one that has nothing left to bisect gives up its turn.
            turn = (len(self.tried) - len(self.curves)) % max(len(tracks), 1)
            place = next(filter(None, map(self._bisect, tracks[turn:] + tracks[:turn])), None)
        place = place or self._in_widest_gap(tracks[0] if tracks else "")
        return [place] if place else []

    def _along(self, curve: int, track: str) -> list[tuple[int, Outcome]]:
        """Lists the positions that were tried on a curve, and the two beyond its ends."""
        inner = [
            (place.position, (outcomes or {}).get(track, USELESS))
            for place, outcomes in sorted(self.tried.items())
            if place.curve == curve
        ]
        return [(-1, USELESS), *inner, (len(self.curves[curve]), UNDEFENDED)]

    def _bisect(self, track: str) -> Place | None:
        """Halves the stretch in which the most promising curve crosses the budget."""
        choices = []
        for curve in range(len(self.curves)):
            *tried, end = self._along(curve, track)
            # No stronger setting can improve on one that is already useless.
            low = max(at for at, e in tried if e.is_useless or not e.is_over(self.budget))
            high = min(at for at, _ in (*tried, end) if at > low)
            promise = max(each.kept - max(each.leak, 0) for _, each in tried[1:])
            if high - low > 1:
                choices.append((promise, Place(curve, (low + high) // 2)))
        return max(choices, key=lambda each: each[0])[1] if choices else None

    def _in_widest_gap(self, track: str) -> Place | None:
        """Picks an untried setting between the two neighbours whose outcomes differ most."""
        choices = []
        for curve, settings in enumerate(self.curves):
            for (low, first), (high, second) in pairwise(self._along(curve, track)):
                if high - low > 1:
                    # A gap beyond the last setting that was tried is closed at the curve's end.
                    ends = [0] * (low < 0) + [high - 1] * (high == len(settings))
                    position = ends[0] if ends else (low + high) // 2
                    choices.append((math.dist(first[:2], second[:2]), Place(curve, position)))
        return max(choices, key=lambda each: each[0])[1] if choices else None


def curves_by_variant(defense: type[Defense], task_width: int) -> dict[str | None, list[Curve]]:
    """Groups a defense's curves by what they add to its paper. Each group is searched apart."""
    groups = defaultdict(list)
    for curve in defense.curves(task_width):
        groups[defense.configured(curve[0]).our_change()].append(curve)
    return groups


def search(
    searches: Sequence[CurveSearch],
    evaluate: Callable[[list[tuple[type[Defense], Settings]]], Sequence[Record]],
) -> None:
    """Takes every search to its end. Each call of `evaluate` gets the next step of all of them."""
    while steps := [(each, place) for each in searches for place in each.next_places()]:
        records = evaluate([(each.defense, each.settings(place)) for each, place in steps])
        for (each, place), record in zip(steps, records, strict=True):
            each.tried[place] = outcomes_of(record) if record.status == "ok" else None


def grid_problems(
    records: Sequence[Record], curves: Sequence[Curve], budget: float
) -> Iterator[str]:
    """Checks that one defense's settings span the budget, or that no further one could.

    It is enough that they do so on one track.
    """

    def reaches(end: int) -> bool:
        wanted = (curve[end].items() for curve in curves)
        return any(each <= record.defense.settings.items() for each in wanted for record in records)

    by_track = defaultdict(list)
    for record in records:
        for track, outcome in outcomes_of(record).items():
            by_track[track].append(outcome)
    problems = []
    for outcomes in by_track.values():
        are_over = [each.is_over(budget) and not each.is_useless for each in outcomes]
        if all(each.is_useless for each in outcomes) and not reaches(-1):
            problems.append("every setting is useless, and a weaker one was not tried")
        elif not any(are_over) and not reaches(-1):
            problems.append("every setting is within the budget, and a weaker one was not tried")
        elif all(are_over) and not reaches(0):
            problems.append("every setting is over the budget, and a stronger one was not tried")
    if len(problems) == len(by_track):
        yield from dict.fromkeys(problems)
