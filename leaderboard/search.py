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
from veilbench.report.external import defense_title
from veilbench.runner import catalog

from .boards import UNDEFENDED, Board
from .points import Point
from .ranking import DEFAULT_BUDGET

# A leak below this share of the budget counts as within it, however wide its interval is.
# Otherwise a board with few people would drive every search to its most useless setting.
NEGLIGIBLE_LEAK = 0.25


class SearchTrial(NamedTuple):
    """A run that a search asks for."""

    defense: str
    settings: Mapping[str, Any]


class Outcome(NamedTuple):
    """How a setting did on the validation rows of one track, in shares of undefended scores."""

    kept: float
    leak: float
    # The upper end of the leak's interval, which must be within a budget.
    bound: float

    @property
    def is_useless(self) -> bool:
        return self.kept < MIN_USEFUL

    @property
    def kept_at_budget(self) -> float:
        """The utility that would be left at the budget, if it fell in proportion to the leak."""
        return self.kept * DEFAULT_BUDGET / max(self.bound, DEFAULT_BUDGET)

    @property
    def is_too_weak(self) -> bool:
        """Whether it is over the budget, and has some utility that a stronger setting may keep."""
        is_over = self.bound > DEFAULT_BUDGET and self.leak > NEGLIGIBLE_LEAK * DEFAULT_BUDGET
        return is_over and not self.is_useless


# These stand beyond the two ends of every curve. A setting that fails is taken to be too strong.
USELESS, UNPROTECTED = Outcome(0, 0, 0), Outcome(1, 1, 1)


def outcomes_of(record: Record) -> dict[str, Outcome]:
    """Returns a record's outcome on each track that can judge it."""
    outcomes = {}
    for name, track in TRACKS.items() if record.status == "ok" else ():
        board = Board([(record, False)], track=track)
        if not board.why_unfit and board.targets.secrets and board.targets.tasks:
            point, secrets = Point([record], board.targets), board.targets.secrets
            leak = point.largest_leak_share(secrets, validation=True)
            outcomes[name] = Outcome(point.validation_kept, leak, point.validation_bound(secrets))
    return outcomes


class Place(NamedTuple):
    """The number of a curve, and the position of a setting on it."""

    curve: int
    position: int


@dataclass
class CurveSearch:
    """The state of one defense's search."""

    defense: str
    curves: Sequence[Curve]
    # The number of settings to find.
    wanted: int
    # What the curves add to the method of the defense's paper.
    our_change: str | None = None
    # The record of each setting that was tried, and its outcomes by track.
    records: dict[Place, Record] = field(default_factory=dict)
    tried: dict[Place, Mapping[str, Outcome]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.defense} ({self.our_change})" if self.our_change else self.defense

    def trial(self, place: Place) -> SearchTrial:
        return SearchTrial(self.defense, self.curves[place.curve][place.position])

    def add(self, place: Place, record: Record) -> None:
        self.records[place], self.tried[place] = record, outcomes_of(record)

    @property
    def found(self) -> list[Place]:
        """The settings that were scored. One that failed does not count."""
        return sorted(place for place, record in self.records.items() if record.status == "ok")

    @property
    def tracks(self) -> list[str]:
        return [name for name in TRACKS if any(name in each for each in self.tried.values())]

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
            (place.position, outcomes.get(track, USELESS))
            for place, outcomes in sorted(self.tried.items())
            if place.curve == curve
        ]
        return [(-1, USELESS), *inner, (len(self.curves[curve]), UNPROTECTED)]

    def _bisect(self, track: str) -> Place | None:
        """Halves the stretch in which the most promising curve crosses the budget.

        A curve with nothing left to halve may still have its best setting over the budget, because
        scores are noisy. It then offers the next stronger setting.
        """
        choices = []
        for curve in range(len(self.curves)):
            outcomes = dict(self._along(curve, track))
            *tried, _ = outcomes.items()
            low = max(at for at, each in tried if not each.is_too_weak)
            high = min(at for at in outcomes if at > low)
            best_at, best = max(tried, key=lambda each: each[1].kept_at_budget)
            if high - low > 1:
                # Past a setting that is within the budget, the next one should keep more.
                halfway = (outcomes[low].kept + outcomes[high].kept) / 2 if low >= 0 else 0
                promise = max(best.kept_at_budget, halfway)
                choices.append((promise, Place(curve, (low + high) // 2)))
            elif best.bound > DEFAULT_BUDGET and best_at - 1 not in outcomes:
                choices.append((best.kept_at_budget, Place(curve, best_at - 1)))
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


def run_searches(
    searches: Sequence[CurveSearch], evaluate: Callable[[list[SearchTrial]], Sequence[Record]]
) -> None:
    """Takes every search to its end. Each call of `evaluate` gets the next step of all of them."""
    while steps := [(each, place) for each in searches for place in each.next_places()]:
        records = evaluate([each.trial(place) for each, place in steps])
        for (each, place), record in zip(steps, records, strict=True):
            each.add(place, record)


def grid_problems(records: Sequence[Record]) -> Iterator[str]:
    """Names each defense of one board whose settings all collapse, or never bracket the budget."""
    entries = defaultdict(list)
    for record in records:
        if record.defense.name != UNDEFENDED:
            entries[defense_title(record.defense)].append(record)
    for title, own in entries.items():
        first = own[0].defense
        variants = curves_by_variant(catalog.defenses()[first.name], task_width=1)
        for problem in _span_problems(own, variants[first.our_change]):
            yield f"For {title}, {problem}."


def _span_problems(records: Sequence[Record], curves: Sequence[Curve]) -> Iterator[str]:
    """Checks that settings lie on both sides of the budget on some track, or that none could."""

    def reaches(end: int) -> bool:
        """Checks for a setting at this end of a curve, in the settings that the curve varies."""
        for curve in curves:
            varied = {
                key: value for key, value in curve[end].items() if curve[~end].get(key) != value
            }
            if any(varied.items() <= record.defense.settings.items() for record in records):
                return True
        return False

    by_track = defaultdict(list)
    for record in records:
        for track, outcome in outcomes_of(record).items():
            by_track[track].append(outcome)
    problems = []
    for outcomes in by_track.values():
        are_over = [each.is_too_weak for each in outcomes]
        if all(each.is_useless for each in outcomes) and not reaches(-1):
            problems.append("every setting is useless, and a weaker one was not tried")
        elif not any(are_over) and not reaches(-1):
            problems.append("every setting is within the budget, and a weaker one was not tried")
        elif all(are_over) and not reaches(0):
            problems.append("every setting is over the budget, and a stronger one was not tried")
    if len(problems) == len(by_track):
        yield from dict.fromkeys(problems)
