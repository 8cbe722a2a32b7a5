"""A ranking as the cells that every format shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from veilbench.core.shares import Share, Span
from veilbench.core.warnings import WarningKind
from veilbench.report.terminal import metric_name

from .areas import areas
from .boards import Board
from .points import Point
from .ranking import Ranking, answer, by_secret, percent

BASELINES = {
    "undefended": "undefended",
    "words": "the words",
    "label_only": "label only",
    "context": "context only",
    "chance": "chance",
}
FIRST_HEADERS = ("Rank", "Defense", "Utility kept", "Leak share", "Setting", "Area")
JUDGED_BY = ("Validation bound", "Strongest attacker")
# The board's own columns and notes show these.
SAID_ELSEWHERE = (WarningKind.NO_UTILITY, WarningKind.NOTHING_TO_DEFEND)
OVER_BUDGET = "no setting within the budget"
BY_VALIDATION = "its leak's upper bound on validation rows: the validation bound"
TIES = "= marks a tie: the difference may be zero. In brackets are the ranks that it may have."
AREA = "Area is the utility that a defense keeps, averaged over all budgets from 0% to 100%."
CEILINGS = (
    "A ceiling is what no attacker can exceed on one unseen row, and says nothing of pooled rows. "
    "This board's are raised a little, so that all hold together with 95% confidence. As a "
    "share, each is set against the scores at 0% and 100%, which are only measured."
)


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
    name_column: int = 1
    # Those before it are the ranking, and the rest are the scores behind it.
    first_detail: int = 0


def pool_of(board: Board, name: str) -> int:
    """The most rows that every record pooled."""
    return min(max(record.leakage[name].pooled, default=1) for record, _ in board.records)


def with_reach(span: Span | Share | None) -> str:
    if span is None:
        return ""
    value, low, high = (round(100 * end) for end in (span.value, span.low, span.high))
    return f"{value}% ({low} to {high})"


def bound(share: float) -> str:
    """Rounded up, so that one over a budget never looks to be within it."""
    return "unbounded" if math.isinf(share) else f"{math.ceil(100 * share - 1e-9)}%"


def board_table(ranking: Ranking) -> TextTable:
    board, first = ranking.board, ranking.board.first
    scores = first.utility | first.leakage
    pools = {name: size for name in first.leakage if (size := pool_of(board, name)) > 1}
    apart = board.goals.secrets if len(board.goals.secrets) > 1 and ranking.places else ()
    under = areas(board, ranking.secrets)
    has_ceilings = board.by_ceiling or any(place.point.ceilings for place in ranking.places)
    headers = [*FIRST_HEADERS, *["Attack to ceiling"] * has_ceilings, *JUDGED_BY]
    first_detail = len(headers)
    headers += [f"{name} leak share" for name in apart]
    start = len(headers)
    headers += [f"{'Unseen ' * s.unseen}{n} {metric_name(s.metric)}" for n, s in scores.items()]
    headers += [f"{name}, {rows} rows pooled" for name, rows in pools.items()]
    rows = []
    for place in ranking.places:
        point = place.point
        each = [record.utility | record.leakage for record in point.records]
        cells = [_score(point, name, fmean(own[name].value for own in each)) for name in scores]
        pooled = [_pooled_score([own[n] for own in each], size) for n, size in pools.items()]
        leak = with_reach(point.leak(ranking.secrets)) + " !" * place.flagged
        row = [str(place.rank or "–"), point.defense, with_reach(point.kept), leak]
        row += [board.setting(point), with_reach(under[point.defense].span) if under else ""]
        row += [_attack_to_ceiling(point, ranking.secrets)] * has_ceilings
        row += [bound(point.attack_bound(ranking.secrets)) if ranking.secrets else ""]
        row += [point.strongest(point.worst_secret(ranking.secrets))]
        row += [with_reach(point.leaks[name]) for name in apart]
        rows.append([*row, *cells, *pooled])
    baselines = []
    for key, title in BASELINES.items():
        found = [board.baseline(name, key) for name in scores]
        cells = ["" if value is None else f"{value:.3f}" for value in found]
        for name, size in pools.items():
            own = first.leakage[name].baselines.get(key)
            cells.append(_pooled_score([own], size) if own else "")
        if any(cells):
            whole = "100%" * (key == "undefended")
            named = ["", f"({title})", whole, whole, "baseline"]
            gap = [""] * (first_detail - len(named))
            baselines.append([*named, *gap, *[whole] * len(apart), *cells])
    commands = ["\n".join(each.command for each in p.point.records) for p in ranking.places]
    title = f"{board.title}: {board.method}"
    in_shares = (*board.goals.tasks, *board.goals.secrets) if rows else ()
    repeated = [at for at, name in enumerate(scores, start) if name in in_shares]
    notes = _notes(ranking) + [CEILINGS] * has_ceilings + _pooling_notes(board, pools)
    parts = title, answer(ranking), headers, rows, baselines, notes, commands, repeated
    return TextTable(*parts, first_detail=first_detail)


def _score(point: Point, name: str, value: float) -> str:
    """An attack on few rows can score above the ceiling by luck."""
    if (ceiling := point.ceilings.get(name)) is None:
        return f"{value:.3f}"
    return f"{min(value, ceiling):.3f} to {ceiling:.3f}"


def _attack_to_ceiling(point: Point, secrets: Sequence[str]) -> str:
    if (leak := point.leak(secrets)) is None or math.isinf(ceiling := point.ceiling(secrets)):
        return "no ceiling"
    return f"{round(100 * min(leak.value, ceiling))}% to {bound(ceiling)}"


def _pooled(measured: Any, rows: int) -> Any:
    return measured.pooled.get(rows, measured)


def _pooled_score(seeds: Sequence[Any], rows: int) -> str:
    """With its interval: few people may have so many rows, and a low score is then luck."""
    value, low, high = Span.mean(_pooled(each, rows) for each in seeds)
    return f"{value:.3f} ({low:.2f} to {high:.2f})"


def _pooling_notes(board: Board, pools: dict[str, int]) -> list[str]:
    undefended = {name: board.first.leakage[name].undefended for name in pools}
    lower = [n for n, own in undefended.items() if _pooled(own, pools[n]).value < own.value]
    if not lower:
        return []
    return [
        f"Pooling covers only the people with that many rows. Even undefended, it scores below "
        f"one row for {', '.join(lower)}, so a low pooled score says little there."
    ]


def _notes(ranking: Ranking) -> list[str]:
    places, notes = ranking.places, []
    if any(place.rank and place.rank.low < place.rank.high for place in places):
        notes.append(TIES)
    if any(place.flagged for place in places):
        notes.append("! marks a setting that qualified on validation rows, but not on test rows.")
    if ranking.wider:
        wider = percent(ranking.wider.budget)
        notes.append(f"Not ranked. The settings and their order are those of a budget of {wider}.")
    elif beyond := [place.point.defense for place in places if not place.within]:
        reason = "Not ranked" if ranking.obstacle else OVER_BUDGET.capitalize()
        notes.append(f"{reason}: {', '.join(beyond)}. Each shows its least leaky setting.")
        if not ranking.obstacle:
            judge = "its ceiling" if ranking.board.by_ceiling else BY_VALIDATION
            notes.append(f"A setting qualifies by {judge}.")
    if useless := [
        each.point.defense for each in places if each.within and not each.point.is_useful
    ]:
        notes.append(f"Within the budget, but with no clear utility: {', '.join(useless)}.")
    if areas(ranking.board, ranking.secrets):
        notes.append(AREA)
    notes += [answer(each) for each in by_secret(ranking)]
    for place in places:
        notes += [f"{place.point.defense}: {doubt}" for doubt in _doubts(place.point)]
    return notes + ranking.board.notes


def _doubts(point: Point) -> list[str]:
    said = (*SAID_ELSEWHERE, *[WarningKind.WEAK_PROTOCOL] * (point.first.protocol == "paper"))
    # Each seed of an outside method is another set of files.
    records = point.records if point.first.defense.made_outside else [point.first]
    found = (
        each.text for record in records for each in record.coded_warnings if each.kind not in said
    )
    return list(dict.fromkeys(found))
