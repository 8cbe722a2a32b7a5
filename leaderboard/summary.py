"""Several boards side by side. No figure is averaged over them, since they differ too much."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from veilbench.records.shares import Span

from .about import names
from .areas import area_ranks, areas
from .outlook import at_one_budget, recommendation, sound_winners, why_undecided, would_take
from .ranking import Rank, Ranking, percent
from .tables import AREA, TextTable


class Entry(NamedTuple):
    area: Span
    rank: Rank | None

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

    @classmethod
    def of(cls, rankings: Sequence[Ranking]) -> "Grid":
        columns = {
            name: {
                defense: Entry(area.span, area_ranks(each.board, each.secrets).get(defense))
                for defense, area in under.items()
            }
            for name, each in zip(names([e.board for e in rankings]), rankings, strict=True)
            if (under := areas(each.board, each.secrets))
        }

        def order(defense: str) -> tuple[float, str]:
            own = (each[defense] for each in columns.values() if defense in each)
            return -fmean(each.area.value for each in own), defense

        defenses = sorted(set[str]().union(*columns.values()), key=order)
        return cls([*columns], {n: [each.get(n) for each in columns.values()] for n in defenses})

    def table(self) -> TextTable:
        def cell(entry: Entry | None) -> str:
            if entry is None:
                return ""
            return f"{entry.area.value:.0%}" + f" ({entry.ranks})" * bool(entry.rank)

        rows = [[name, *map(cell, entries)] for name, entries in self.rows.items()]
        lead = f"{AREA} In brackets are the ranks that it may have on that board."
        return TextTable("Area, by board", lead, ["Defense", *self.boards], rows, name_column=0)


def winners_table(rankings: Sequence[Ranking]) -> TextTable:
    """The rankings are at one budget."""
    rows = [
        [
            name,
            ", ".join(f"{e.point.defense} {e.point.kept.value:.0%}" for e in first if e.point.kept),
        ]
        for name, each in zip(names([e.board for e in rankings]), rankings, strict=True)
        if (first := sound_winners(each))
    ]
    headers, lead = ["Board", "First, with its utility kept"], " ".join(recommendation(rankings))
    return TextTable("Which defense", lead, headers, rows, name_column=0)


def undecided_table(rankings: Sequence[Ranking]) -> TextTable:
    rows = [
        [name, f"{why_undecided(each)} {would_take(each)}"]
        for name, each in zip(names([e.board for e in rankings]), rankings, strict=True)
        if not sound_winners(each)
    ]
    title = f"Boards that cannot decide at {percent(rankings[0].budget)}"
    lead = "Having no winner does not make a release private."
    return TextTable(title, lead, ["Board", "Why"], rows, name_column=0)


def summary_tables(rankings: Sequence[Ranking]) -> list[TextTable]:
    if len(rankings) < 2:
        return []
    alike = at_one_budget(rankings)
    found = Grid.of(rankings).table(), undecided_table(alike), winners_table(alike)
    return [each for each in found if each.rows]
