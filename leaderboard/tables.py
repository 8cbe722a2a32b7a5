"""A ranking as the cells that every format shows."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from veilbench.base.cautions import CautionKind
from veilbench.report.terminal import metric_name

from .boards import Board
from .points import Span
from .ranking import Overall, Place, Ranking, answer, percent

BASELINES = {
    "undefended": "undefended",
    "words": "the words",
    "label_only": "label only",
    "context": "context only",
    "chance": "chance",
}
FIRST_HEADERS = ("Rank", "Defense", "Utility kept", "Leak share", "Setting")
# The board's own columns and notes show these.
SAID_ELSEWHERE = (CautionKind.NO_UTILITY, CautionKind.WEAK_PROTOCOL, CautionKind.NOTHING_TO_DEFEND)
OVER_BUDGET = "no setting within the budget"


@dataclass(frozen=True)
class TextTable:
    title: str
    lead: str
    headers: list[str]
    rows: list[list[str]]
    baselines: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    repeated_columns: list[int] = field(default_factory=list)


def pool_of(board: Board, name: str) -> int:
    """The most rows that every record pooled."""
    return min(max(record.leakage[name].pooled, default=1) for record, _ in board.records)


def _share(span: Span | None) -> str:
    if span is None:
        return ""
    value, low, high = (round(100 * end) for end in span)
    return f"{value}% ({low} to {high})"


def board_table(ranking: Ranking) -> TextTable:
    board, first = ranking.board, ranking.board.first
    scores = first.utility | first.leakage
    pools = {name: size for name in first.leakage if (size := pool_of(board, name)) > 1}
    headers = list(FIRST_HEADERS)
    headers += [f"{'Unseen ' * s.unseen}{n} {metric_name(s.metric)}" for n, s in scores.items()]
    headers += [f"{name}, {rows} rows pooled" for name, rows in pools.items()]
    rows = []
    for place in ranking.places:
        point = place.point
        each = [record.utility | record.leakage for record in point.records]
        values = [fmean(own[name].value for own in each) for name in scores]
        values += [fmean(_pooled(own[n], size) for own in each) for n, size in pools.items()]
        number = f"{place.rank}{'=' * place.tied}" if place.rank else "–"
        shares = _share(point.kept), _share(point.leak) + " !" * place.flagged
        rows.append(
            [number, point.defense, *shares, board.setting(point), *(f"{v:.3f}" for v in values)]
        )
    baselines = []
    for key, title in BASELINES.items():
        found = [board.baseline(name, key) for name in scores]
        shown = [first.leakage[name].baselines.get(key) for name in pools]
        found += [
            _pooled(own, size) if own else None
            for own, size in zip(shown, pools.values(), strict=True)
        ]
        if any(value is not None for value in found):
            cells = ["" if value is None else f"{value:.3f}" for value in found]
            whole = "100%" * (key == "undefended")
            baselines.append(["", f"({title})", whole, whole, "baseline", *cells])
    commands = [place.point.first.command for place in ranking.places]
    title = f"{board.title}: {board.method}"
    in_shares = (*board.goals.tasks, *board.goals.secrets) if rows else ()
    repeated = [at for at, name in enumerate(scores, len(FIRST_HEADERS)) if name in in_shares]
    notes = _notes(ranking) + _pooling_notes(board, pools)
    return TextTable(title, answer(ranking), headers, rows, baselines, notes, commands, repeated)


def _pooled(measured: Any, rows: int) -> float:
    return float(measured.pooled.get(rows, measured).value)


def _pooling_notes(board: Board, pools: dict[str, int]) -> list[str]:
    undefended = {name: board.first.leakage[name].undefended for name in pools}
    if not (lower := [n for n, own in undefended.items() if _pooled(own, pools[n]) < own.value]):
        return []
    return [
        f"Pooling covers only the people with that many rows. Even undefended, it scores below "
        f"one row for {', '.join(lower)}, so a low pooled score says little there."
    ]


def _within_on_test_alone(place: Place, budget: float) -> bool:
    return not place.within and place.point.worst_on_test <= budget


def _notes(ranking: Ranking) -> list[str]:
    places, notes = ranking.places, []
    if any(place.tied for place in places):
        notes.append("= marks a tie: the 95% interval overlaps that of the best in its group.")
    if any(place.flagged for place in places):
        notes.append("! marks a setting that qualified on validation rows, but not on test rows.")
    if ranking.wider:
        wider = percent(ranking.wider.budget)
        notes.append(f"Not ranked. The settings and their order are those of a budget of {wider}.")
    elif beyond := [place.point.defense for place in places if not place.within]:
        reason = "Not ranked" if ranking.obstacle else OVER_BUDGET.capitalize()
        notes.append(f"{reason}: {', '.join(beyond)}. Each shows its least leaky setting.")
        if not ranking.obstacle and any(_within_on_test_alone(p, ranking.budget) for p in places):
            notes.append("A setting qualifies by its leak's upper bound on validation rows.")
    for place in places:
        doubts = (
            each.text for each in place.point.first.cautions if each.kind not in SAID_ELSEWHERE
        )
        notes += [f"{place.point.defense}: {doubt}" for doubt in doubts]
    return notes + ranking.board.notes


def overall_table(found: Overall, budget: float) -> TextTable:
    rows = [[str(n), name, f"{kept:.0%}"] for n, (name, kept) in enumerate(found.kept.items(), 1)]
    rows += [["–", name, f"lacks {', '.join(gaps)}"] for name, gaps in found.lacking.items()]
    lead = f"The mean within a budget of {percent(budget)}; {OVER_BUDGET} counts as 0%."
    title = f"Overall: {', '.join(found.datasets)}"
    return TextTable(title, lead, ["Rank", "Defense", "Utility kept"], rows)
