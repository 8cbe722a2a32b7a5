"""Several boards side by side. No figure is averaged over them, since they differ too much."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from veilbench.core.shares import Span
from veilbench.report.external import MADE_OUTSIDE, doubt

from .areas import area_ranks, areas
from .naming import names, secrets_of
from .outlook import at_one_budget, conditions, recommendation, sound_winners, undecided
from .ranking import Place, Rank, Ranking
from .tables import AREA, TextTable


class Entry(NamedTuple):
    area: Span
    rank: Rank | None
    is_in_doubt: bool

    @property
    def value(self) -> str:
        return f"{self.area.value:.0%}{' ?' * self.is_in_doubt}"

    @property
    def may_be_first(self) -> bool:
        return self.rank is not None and self.rank.low == 1 and not self.is_in_doubt

    @property
    def ranks(self) -> str:
        """From the best to the worst that the clear differences allow."""
        ends = (self.rank.low, self.rank.high) if self.rank else ()
        return " to ".join(map(str, dict.fromkeys(ends)))


@dataclass(frozen=True)
class Grid:
    """By defense, an entry for each board that it is on. The larger areas come first."""

    boards: list[str]
    rows: dict[str, list[Entry | None]]
    notes: list[str]

    @classmethod
    def of(cls, rankings: Sequence[Ranking]) -> "Grid":
        columns, notes = dict[str, dict[str, Entry]](), []
        for name, each in zip(names([e.board for e in rankings]), rankings, strict=True):
            board, ranks = each.board, area_ranks(each.board, each.secrets)
            for defense, area in areas(board, each.secrets).items():
                reason = doubt(r for point in board.curves[defense] for r in point.records)
                entry = Entry(area.span, ranks.get(defense), bool(reason))
                columns.setdefault(name, {})[defense] = entry
                notes += [f"In doubt (?), on {name}: {reason}."] * bool(reason)
            if name in columns and each.not_judged:
                notes.append(f"On {name}, the leak of {', '.join(each.not_judged)} is not judged.")
        points = (point for each in rankings for point in each.board.points)
        notes += [MADE_OUTSIDE] * any(each.first.defense.made_outside for each in points)
        notes += ["Each leak is taken at its ceiling."] * rankings[0].board.by_ceiling

        def order(defense: str) -> tuple[bool, float, str]:
            own = [each[defense] for each in columns.values() if defense in each]
            return any(e.is_in_doubt for e in own), -fmean(e.area.value for e in own), defense

        defenses = sorted(set[str]().union(*columns.values()), key=order)
        rows = {name: [each.get(name) for each in columns.values()] for name in defenses}
        return cls([*columns], rows, notes)

    def table(self) -> TextTable:
        def cell(entry: Entry | None) -> str:
            if entry is None:
                return ""
            return entry.value + f" ({entry.ranks})" * bool(entry.rank)

        rows = [[name, *map(cell, entries)] for name, entries in self.rows.items()]
        lead = f"{AREA} In brackets are the ranks that it may have on that board."
        headers = ["Defense", *self.boards]
        return TextTable("Area, by board", lead, headers, rows, notes=self.notes, name_column=0)


def winners_table(rankings: Sequence[Ranking]) -> TextTable:
    """The rankings are at one budget."""

    def kept(places: Sequence[Place]) -> str:
        points = (each.point for each in places)
        return ", ".join(f"{each.defense} {each.kept.value:.0%}" for each in points if each.kept)

    rows = [
        [name, secrets_of(each), kept(first)]
        for name, each in zip(names([e.board for e in rankings]), rankings, strict=True)
        if (first := sound_winners(each))
    ]
    headers = ["Board", "Secrets", "First or tied, with utility kept"]
    lead = " ".join(recommendation(rankings))
    return TextTable("Which defense", lead, headers, rows, name_column=0)


def undecided_table(rankings: Sequence[Ranking]) -> TextTable:
    rows = [
        [name, undecided(each)]
        for name, each in zip(names([e.board for e in rankings]), rankings, strict=True)
        if not sound_winners(each)
    ]
    title = f"Boards that cannot decide within {conditions(rankings)}"
    lead = "Having no winner does not make a release private."
    return TextTable(title, lead, ["Board", "Why"], rows, name_column=0)


def summary_tables(rankings: Sequence[Ranking], grid: Grid | None = None) -> list[TextTable]:
    """The grid is the same at every budget, so a caller with several makes it once."""
    if len(rankings) < 2:
        return []
    alike = at_one_budget(rankings)
    found = (grid or Grid.of(rankings)).table(), undecided_table(alike), winners_table(alike)
    return [each for each in found if each.rows]
