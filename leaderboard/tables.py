"""Lays out the ranking of one board as a short or a full table, which every format then prints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

from veilbench.core.formatting import count
from veilbench.core.record import Estimate, Leakage, Measured
from veilbench.core.shares import Interval, Share
from veilbench.core.tracks import GENERAL, Leak
from veilbench.core.warnings import WarningKind
from veilbench.report.terminal import metric_name

from .answers import answer, drawback, format_bound
from .boards import Board
from .points import Point
from .ranking import Ranking, Standing, areas, by_secret, percent

BASELINES = {
    "undefended": "undefended",
    "words": "the words",
    "label_only": "label only",
    "context": "context only",
    "chance": "chance",
}
# The board's own columns and notes already show what these warnings say.
WARNINGS_SHOWN_ELSEWHERE = (WarningKind.NO_UTILITY, WarningKind.NOTHING_TO_DEFEND)
SHORT_HEADERS = ("Rank", "Defense", "Setting", "Utility kept", "Leak share")
SHORT_NOTE = (
    "Both shares are 100% for the undefended data, and in brackets are 95% intervals. = marks a "
    "tie. A defense without a rank may leak more than the budget, or keeps no clear utility."
)
MARKS = {
    " †": "† marks a defense that releases predictions or groups, and no vectors.",
    " !": "! marks a setting that is within the budget on validation rows, but not on test rows.",
}
TIES_NOTE = "= marks a tie: the difference may be zero. In brackets are the ranks that it may have."
AREA_NOTE = "Area is the utility that a defense keeps, averaged over all budgets from 0% to 100%."
CEILINGS_NOTE = (
    "A ceiling is what no attacker can exceed on one unseen row, and says nothing of pooled rows. "
    "This board's are raised a little, so that all hold together with 95% confidence. As a "
    "share, each is set against the scores at 0% and 100%, which are only measured."
)


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are ready to print."""

    title: str
    # The sentences between the title and the table.
    lead: str
    headers: list[str]
    rows: list[list[str]]
    baselines: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The scores that another column already gives as a share. A narrow terminal drops them.
    repeated_columns: list[int] = field(default_factory=list)
    # A table that may be too wide to wrap is split, and each part repeats this column.
    name_column: int | None = None


@lru_cache(maxsize=64)
def pool_size(board: Board, secret: str) -> int:
    """Returns the most rows of one person that every record of a board has pooled."""
    return min(max(record.leakage[secret].pooled, default=1) for record, _ in board.records)


def format_share(share: Interval | Share | None) -> str:
    """Formats a share with its interval, as in "97% (80 to 120)"."""
    if share is None:
        return ""
    value, low, high = (round(100 * end) for end in (share.value, share.low, share.high))
    return f"{value}% ({low} to {high})"


def marked_name(board: Board, point: Point) -> str:
    return point.defense if board.releases[point.defense] == "vectors" else f"{point.defense} †"


def short_cells(board: Board, point: Point, secrets: Sequence[str]) -> list[str]:
    """Returns the cells of the short table that follow the rank."""
    shares = map(format_share, (point.kept, point.leak(secrets)))
    return [marked_name(board, point), board.setting(point), *shares]


def short_table(ranking: Ranking, for_screen: bool = False, most: int | None = None) -> TextTable:
    """Shows the rank, setting, utility and leak of each defense.

    On a screen, the intervals give way to a note on each row. With `most`, the rows after that many
    are left out, except for the user's own.
    """
    shown, board = ranking.deciding, ranking.board
    standings = [
        each
        for at, each in enumerate(shown.standings)
        if at < (most or math.inf) or each.point.yours
    ]
    rows = []
    for standing in standings:
        point = standing.point
        row = [str(standing.rank or "–"), *short_cells(board, point, shown.secrets)]
        if for_screen:
            row[3:] = (cell.partition(" ")[0] for cell in row[3:])
            row.append(drawback(shown, standing).removeprefix("keeps "))
        elif standing.over_on_test:
            row[0] += " !"
        rows.append(row)

    if for_screen:
        headers = ["Rank", "Defense", "Setting", "Utility", "Leak", ""]
        notes = [f"Undefended, both are 100%. A leak of 0% is {_floor(board)}."]
        if board.track is not GENERAL and board.first.dataset.people < board.first.dataset.rows:
            notes.append("The leak is that of one row. --track general attacks whole people too.")
        hidden = len(shown.standings) - len(standings)
        rest = count(hidden, "more defense") if hidden else "every score"
        notes.append(f"= marks a tie. --verbose shows the intervals, and {rest}.")
    else:
        headers, notes = list(SHORT_HEADERS), [SHORT_NOTE]
    notes += [text for mark, text in MARKS.items() if any(mark in e[0] + e[1] for e in rows)]
    for point in (each.point for each in standings):
        if point.yours or point.first.defense.made_outside:
            notes += [f"{point.defense}: {text}" for text in warnings_of(point)]
    title = f"{board.name}: {board.size}"
    notes = [*(notes if rows else ()), *board.notes, *(board.join_notes if for_screen else ())]
    return TextTable(title, answer(ranking), headers, rows, notes=notes)


def board_table(ranking: Ranking) -> TextTable:
    """Shows everything that is known of each defense, with the baselines."""
    board, first = ranking.board, ranking.board.first
    pools = {name: pool_size(board, name) for name in first.leakage}
    pools = {name: size for name, size in pools.items() if size > 1}
    has_ceilings = board.by_ceiling or any(each.point.ceilings for each in ranking.standings)
    # With several leaks, each also gets a column for its own share.
    has_several = len(board.targets.leaks) > 1 and ranking.standings
    single_leaks = board.targets.leaks if has_several else ()

    headers = ["Rank", "Defense", "Utility kept", "Leak share", "Setting", "Area"]
    if has_ceilings:
        headers.append("Attack to ceiling")
    headers += ["Validation bound", "Strongest attacker"]
    first_detail = len(headers)
    headers += [f"{key} leak share" for key in single_leaks]
    first_score = len(headers)
    scores = board.scores
    headers += score_headers(board)
    headers += [f"{name}, {size} rows pooled" for name, size in pools.items()]

    rows = []
    for standing in ranking.standings:
        point = standing.point
        row = _ranking_cells(ranking, standing, has_ceilings)
        row += [format_share(point.leaks[key]) for key in single_leaks]
        row += [score_cell(point, name) for name in scores]
        for name, size in pools.items():
            row.append(pooled_cell([record.leakage[name] for record in point.records], size))
        rows.append(row)

    baselines = []
    for key, title in BASELINES.items():
        cells = _baseline_cells(board, key, pools)
        if any(cells):
            share = "100%" if key == "undefended" else ""
            row = ["", f"({title})", share, share, "baseline"]
            row += [""] * (first_detail - len(row))
            baselines.append([*row, *[share] * len(single_leaks), *cells])

    notes = _ranking_notes(ranking)
    if has_ceilings:
        notes.append(CEILINGS_NOTE)
        if board.bag_rows:
            notes.append("On this track, a leak is proved only if whole people have a ceiling too.")
    in_shares = (*board.targets.tasks, *board.targets.leaks) if rows else ()
    return TextTable(
        title=f"{board.title}: {board.method}",
        lead=answer(ranking),
        headers=headers,
        rows=rows,
        baselines=baselines,
        notes=notes + _pooling_notes(board, pools),
        name_column=1,
        repeated_columns=[i for i, name in enumerate(scores, first_score) if name in in_shares],
    )


def _ranking_cells(ranking: Ranking, standing: Standing, has_ceilings: bool) -> list[str]:
    point, secrets = standing.point, ranking.secrets
    leak = format_share(point.leak(secrets))
    area = areas(ranking.board, secrets).get(point.defense)
    cells = [
        standing.rank.with_range if standing.rank else "–",
        point.defense,
        format_share(point.kept),
        f"{leak} !" if standing.over_on_test else leak,
        ranking.board.setting(point),
        format_share(area.interval) if area else "",
    ]
    if has_ceilings:
        cells.append(_attack_to_ceiling_cell(point, secrets))
    cells.append(format_bound(point.validation_bound(secrets)) if secrets else "")
    cells.append(point.strongest_attack(secrets).attacker)
    return cells


def score_headers(board: Board) -> list[str]:
    return [
        f"{'Unseen ' if score.unseen else ''}{name} {metric_name(score.metric)}"
        for name, score in board.scores.items()
    ]


def score_cell(point: Point, target: str | Leak) -> str:
    if isinstance(target, str):
        return f"{fmean(record.utility[target].value for record in point.records):.3f}"
    value, ceiling = fmean(leak.value for leak in point.scores[target]), point.ceilings.get(target)
    if ceiling is None:
        return f"{value:.3f}"
    # An attack on few rows can score above the ceiling by chance.
    return f"{min(value, ceiling):.3f} to {ceiling:.3f}"


def _attack_to_ceiling_cell(point: Point, secrets: Sequence[str]) -> str:
    ceiling = point.ceiling(secrets)
    # A ceiling above the undefended leak says nothing.
    if ceiling > 1:
        return ""
    leak = point.largest_leak_share(secrets)
    return f"{round(100 * min(leak, ceiling))}% to {format_bound(ceiling)}"


def _baseline_cells(board: Board, key: str, pools: dict[str, int]) -> list[str]:
    values = [board.baseline(name, key) for name in board.scores]
    cells = ["" if value is None else f"{value:.3f}" for value in values]
    for name, size in pools.items():
        baseline = board.leaks[Leak(name)].baselines.get(key)
        cells.append(pooled_cell([baseline], size) if baseline else "")
    return cells


def _pooled(score: Leakage | Measured, size: int) -> Estimate:
    return score.pooled.get(size, score)


def pooled_cell(seeds: Sequence[Leakage | Measured], size: int) -> str:
    """Formats a pooled score with its interval, which is wide if few people have so many rows."""
    value, low, high = Interval.mean(_pooled(each, size) for each in seeds)
    return f"{value:.3f} ({low:.2f} to {high:.2f})"


def _pooling_notes(board: Board, pools: dict[str, int]) -> list[str]:
    lower = []
    for name, size in pools.items():
        undefended = board.first.leakage[name].undefended
        if _pooled(undefended, size).value < undefended.value:
            lower.append(name)
    if not lower:
        return []
    return [
        "Pooling covers only the people with that many rows. Even undefended, it scores below "
        f"one row for {', '.join(lower)}, so a low pooled score says little there."
    ]


def _floor(board: Board) -> str:
    """Says what a leak share of 0% stands for."""
    context = board.first.dataset.context
    return f"what the {context} tells" if context and board.track is GENERAL else board.track.floor


def _general_track_note(board: Board) -> str:
    leak = "that of one row, since there is no attack on whole people here"
    if board.bag_rows:
        bag = count(board.bag_rows, "row")
        leak = f"the larger of one row's and a whole person's, from a bag of {bag}"
        leak += ", or that of pooled rows where it is clearly higher"
    return (
        f"Utility kept is the mean over {', '.join(board.targets.tasks)}, which no defense was "
        f"told about. The leak share is {leak}; 0% is {_floor(board)}."
    )


def _ranking_notes(ranking: Ranking) -> list[str]:
    standings, notes = ranking.standings, []
    if ranking.board.track is GENERAL and ranking.board.targets.tasks and standings:
        notes.append(_general_track_note(ranking.board))
    if any(each.rank and each.rank.low < each.rank.high for each in standings):
        notes.append(TIES_NOTE)
    if any(each.over_on_test for each in standings):
        notes.append(MARKS[" !"])
    over_budget = ", ".join(each.point.defense for each in standings if not each.qualifies)
    if ranking.wider:
        wider = percent(ranking.wider.budget)
        notes.append(f"Not ranked. The settings and their order are those of a budget of {wider}.")
    elif over_budget:
        reason = "Not ranked" if ranking.obstacle else "No setting within the budget"
        notes.append(f"{reason}: {over_budget}. Each shows its least leaky setting.")
        if not ranking.obstacle:
            bound = "its leak's upper bound on validation rows: the validation bound"
            criterion = "its ceiling" if ranking.board.by_ceiling else bound
            notes.append(f"A setting qualifies by {criterion}.")
    if useless := [e.point.defense for e in standings if e.qualifies and not e.point.is_useful]:
        notes.append(f"Within the budget, but with no clear utility: {', '.join(useless)}.")
    if areas(ranking.board, ranking.secrets):
        notes.append(AREA_NOTE)
    notes += [answer(each) for each in by_secret(ranking)]
    for standing in standings:
        notes += [f"{standing.point.defense}: {text}" for text in warnings_of(standing.point)]
    return notes + ranking.board.notes + ranking.board.join_notes


def warnings_of(point: Point) -> list[str]:
    """Returns the warnings of a setting's records that the table does not show otherwise."""
    hidden = set(WARNINGS_SHOWN_ELSEWHERE)
    if point.first.protocol == "paper":
        hidden.add(WarningKind.WEAK_PROTOCOL)
    # Each seed of an external method is another set of files, with warnings of its own.
    records = point.records if point.first.defense.made_outside else [point.first]
    warnings = (each for record in records for each in record.coded_warnings)
    return list(dict.fromkeys(each.text for each in warnings if each.kind not in hidden))
