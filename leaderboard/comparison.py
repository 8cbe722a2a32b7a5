"""Two settings side by side: their paired differences, and what those come to."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from veilbench.core.shares import Share, Span
from veilbench.report.external import doubt

from .points import Point
from .ranking import budget_in_words


class Side(NamedTuple):
    name: str
    point: Point
    # Whether it qualifies on validation rows, and nothing on test rows is over the budget.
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

    @cached_property
    def kept(self) -> Span | None:
        ours, theirs = self.a.point.kept, self.b.point.kept
        return ours.minus(theirs) if ours and theirs else None

    def _leaks(self, side: Side) -> list[Share]:
        fresh = [side.point.leaks[name] for name in self.secrets]
        return fresh + side.point.own_adversaries(self.secrets)

    @cached_property
    def leak(self) -> Span | None:
        """Each side's largest."""
        if not self.secrets:
            return None
        ours, theirs = self._leaks(self.a), self._leaks(self.b)
        return Span.largest(Span.smallest(map(each.minus, theirs)) for each in ours)

    @property
    def is_paired(self) -> bool:
        shares = (e for side in (self.a, self.b) for e in (side.point.kept, *self._leaks(side)))
        return all(each.noise for each in shares if each)

    @property
    def _differ_only_in_seed(self) -> bool:
        ours, theirs = (
            side.point.first.defense.model_dump(exclude={"found", "description", "paper"})
            for side in (self.a, self.b)
        )
        return ours == theirs

    def _verdict(self) -> str:
        a, b = self.a, self.b
        gain, harm = (each.sign if each else 0 for each in (self.kept, self.leak))
        about = "" if a.within else "neither is shown to meet it, and "
        if a.within != b.within:
            inside, outside, lower = (a, b, harm < 0) if a.within else (b, a, harm > 0)
            if not inside.point.is_useful:
                return f"only {inside.title} is shown to meet it, but keeps no clear utility"
            if lower:
                return f"{inside.title} is better than {outside.title}, which does not meet it"
            about = f"only {inside.name} is shown to meet it, and otherwise "
        elif self.budget is not None and a.within and gain:
            # Both meet the budget, so utility decides, as it does on the board.
            harm = 0
        if not (gain or harm):
            return f"{about}{a.title} and {b.title} cannot be told apart"
        if self._differ_only_in_seed:
            return f"{about}{a.title} and {b.title} are one setting, and differ only by luck"
        if gain == harm:
            return f"{about}{a.title} and {b.title} trade utility against leak"
        better, worse = (a, b) if gain > harm else (b, a)
        return f"{about}{better.title} is better than {worse.title}"

    def place(self) -> str:
        place = f"On {self.title}"
        if self.secrets != self.a.point.goals.secrets:
            place += f", for {self.secrets[0]} alone"
        if self.budget is not None:
            place += f", with {budget_in_words(self.budget, self.a.point.by_ceiling)}"
        return place

    def finding(self) -> str:
        kept = _amount(self.kept, "keeps {} of the utility", "has no task that can be judged")
        leak = _amount(self.leak, "leaks {}", "has a leak that cannot be judged")
        if any(side.point.own_adversaries(self.secrets) for side in (self.a, self.b)):
            leak += ", counting what a defense's own adversary finds"
        sure = "95% intervals" + " that are unpaired and so wide" * (not self.is_paired)
        if reason := doubt([*self.a.point.records, *self.b.point.records]):
            sure += f"; but {reason}"
        return f"{self._verdict()}: {self.a.name} {kept} and {leak}, by {sure}."

    def sentence(self) -> str:
        return f"{self.place()}, {self.finding()}"

    def to_json(self) -> str:
        found = {"utility_kept": self.kept, "leak_share": self.leak}
        spans = {name: each and each._asdict() for name, each in found.items()}
        about = {"budget": self.budget, "paired": self.is_paired, "answer": self.sentence()}
        return json.dumps(spans | about, indent=1)


def _amount(span: Span | None, words: str, otherwise: str) -> str:
    if span is None:
        return otherwise
    way, (value, low, high) = "more", span
    if value < 0:
        way, value, low, high = "less", -value, -high, -low
    value, low, high = (round(100 * end, 1) + 0 for end in (value, low, high))
    return f"{words.format(f'{value:g} points {way}')} ({low:g} to {high:g})"
