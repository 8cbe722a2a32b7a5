"""Two settings side by side: their paired differences, and what those come to."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from veilbench.records.shares import Share, Span

from .points import Point
from .ranking import percent


class Side(NamedTuple):
    name: str
    point: Point
    within: bool = True
    setting: str = ""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.setting})" if self.setting else self.name


@dataclass(frozen=True)
class Comparison:
    title: str
    a: Side
    b: Side
    secrets: tuple[str, ...]
    # None where two records were named, and no setting was chosen.
    budget: float | None = None

    @property
    def kept(self) -> Span | None:
        return _minus(self.a.point.kept, self.b.point.kept)

    @property
    def leak(self) -> Span | None:
        """Each side's largest."""
        return _minus(self.a.point.leak(self.secrets), self.b.point.leak(self.secrets))

    @property
    def is_paired(self) -> bool:
        shares = (e for s in (self.a, self.b) for e in (s.point.kept, s.point.leak(self.secrets)))
        return all(each.noise for each in shares if each)

    def _verdict(self) -> str:
        a, b = self.a, self.b
        gain, harm = (each.sign if each else 0 for each in (self.kept, self.leak))
        if a.within != b.within:
            inside, outside = (a, b) if a.within else (b, a)
            if inside.point.is_useful:
                return f"{inside.title} is better than {outside.title}, which does not qualify"
            return f"{outside.title} does not qualify, and {inside.title} keeps no clear utility"
        neither = "" if a.within else "neither qualifies, and "
        if self.budget is not None and a.within and gain:
            # Both meet the budget, so utility decides, as it does on the board.
            harm = 0
        if gain and gain == harm:
            return f"{neither}{a.title} and {b.title} trade utility against leak"
        if gain or harm:
            better, worse = (a, b) if gain > harm else (b, a)
            return f"{neither}{better.title} is better than {worse.title}"
        return f"{neither}{a.title} and {b.title} cannot be told apart"

    def sentence(self) -> str:
        place = f"On {self.title}"
        if self.secrets != self.a.point.goals.secrets:
            place += f", for {self.secrets[0]} alone"
        if self.budget is not None:
            place += f", within a leak budget of {percent(self.budget)}"
        kept = _amount(self.kept, "keeps {} of the utility", "has no task that can be judged")
        leak = _amount(self.leak, "leaks {}", "has no leak that can be judged")
        sure = "95% intervals" + " that are unpaired and so wide" * (not self.is_paired)
        return f"{place}, {self._verdict()}: {self.a.name} {kept} and {leak}, by {sure}."

    def to_json(self) -> str:
        found = {"utility_kept": self.kept, "leak_share": self.leak}
        spans = {name: each and each._asdict() for name, each in found.items()}
        about = {"budget": self.budget, "paired": self.is_paired, "answer": self.sentence()}
        return json.dumps(spans | about, indent=1)


def _minus(first: Share | None, second: Share | None) -> Span | None:
    return first.minus(second) if first and second else None


def _amount(span: Span | None, words: str, otherwise: str) -> str:
    if span is None:
        return otherwise
    way, (value, low, high) = "more", span
    if value < 0:
        way, value, low, high = "less", -value, -high, -low
    value, low, high = (round(100 * end, 1) + 0 for end in (value, low, high))
    return f"{words.format(f'{value:g} points {way}')} ({low:g} to {high:g})"
