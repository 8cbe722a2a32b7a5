"""The tables that set several boards side by side.

No figure is averaged over boards, because their data and secrets differ too much.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from veilbench.core.tracks import GENERAL, TASK
from veilbench.report.external import MADE_OUTSIDE, reliability_warning

from .answers import MAX_NAMED, headline, kept_by, whole_percent
from .boards import short_names
from .ranking import Ranking, area_ranks, areas, percent, why_unrankable
from .tables import AREA_NOTE, MARKS, TextTable, marked_name

SITUATIONS = {
    TASK: "The ranks are for one known task and single rows. For others, use --track general.",
    GENERAL: "The ranks are those of the general track, for unknown tasks and whole people.",
}


def judged_secrets(ranking: Ranking) -> str:
    judged, others = ", ".join(ranking.secrets), ", ".join(ranking.not_judged)
    return f"{judged} (not judged: {others})".strip() if others else judged


def _by_name(rankings: Sequence[Ranking]) -> dict[str, Ranking]:
    return dict(zip(short_names([each.board for each in rankings]), rankings, strict=True))


def area_table(rankings: Sequence[Ranking]) -> TextTable:
    """Shows the area of each defense on each board. The defenses with larger areas come first."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    values, in_doubt, notes = defaultdict(list), set(), []
    for name, ranking in _by_name(rankings).items():
        board, found = ranking.board, areas(ranking.board, ranking.secrets)
        ranks = area_ranks(board, ranking.secrets, ranking.only)
        for defense in (e.point.defense for e in ranking.standings if e.point.defense in found):
            values[defense].append(found[defense].interval.value)
            cell = whole_percent(values[defense][-1])
            if reason := reliability_warning(r for e in board.curves[defense] for r in e.records):
                cell += " ?"
                in_doubt.add(defense)
                notes.append(f"In doubt (?), on {name}: {reason}.")
            if rank := ranks.get(defense):
                cell += (
                    f" ({rank.low} to {rank.high})" if rank.low < rank.high else f" ({rank.low})"
                )
            columns[name][defense] = cell
        if name in columns and ranking.not_judged:
            notes.append(f"On {name}, the leak of {', '.join(ranking.not_judged)} is not judged.")
    if any(point.first.defense.made_outside for each in rankings for point in each.board.points):
        notes.append(MADE_OUTSIDE)
    if rankings[0].board.by_ceiling:
        notes.append("Each leak is taken at its ceiling.")
    order = sorted(values, key=lambda each: (each in in_doubt, -fmean(values[each]), each))
    rows = [[each, *(column.get(each, "") for column in columns.values())] for each in order]
    lead = f"{AREA_NOTE} In brackets are the ranks that it may have on that board."
    return TextTable(
        "Area, by board", lead, ["Defense", *columns], rows, notes=notes, name_column=0
    )


def winners_with_utility(ranking: Ranking) -> str:
    """Names the confirmed winners, as in "hsic 95%, channel † 91%"."""
    points = [each.point for each in ranking.confirmed_winners]
    named = [f"{marked_name(ranking.board, each)} {kept_by(each)}" for each in points[:MAX_NAMED]]
    return ", ".join(named) + (
        f" and {len(points) - len(named)} more" if points[MAX_NAMED:] else ""
    )


def _mark_notes(rows: list[list[str]]) -> list[str]:
    return [MARKS[" †"]] if any(" †" in row[-1] for row in rows) else []


def winners_table(rankings: Sequence[Ranking]) -> TextTable:
    """Lists the winners of each board that has any."""
    rows = [
        [name, judged_secrets(each), percent(each.budget), winners_with_utility(each)]
        for name, each in _by_name(rankings).items()
        if each.confirmed_winners
    ]
    board = rankings[0].board
    budget = "Proved budget" if board.by_ceiling else "Budget"
    lead = (
        "These defenses keep the most utility within a leak budget. Take the board whose data is "
        f"most like yours. {SITUATIONS[board.track]}"
    )
    headers = ["Board", "Secrets", budget, "First or tied, with utility kept"]
    return TextTable("The winners of each board", lead, headers, rows, notes=_mark_notes(rows))


def _why_undecided(ranking: Ranking) -> str:
    if ranking.obstacle:
        return f"Its intervals are wider than a budget of {percent(ranking.budget)}."
    return f"At a budget of {percent(ranking.budget)}, {headline(ranking)}"


def _winners_at_wider_budget(ranking: Ranking) -> str:
    """Names the next usual budget that has a confirmed winner, as in "20%: channel 93%"."""
    wider = ranking.next_with_winner()
    return f"{percent(wider.budget)}: {winners_with_utility(wider)}" if wider else "none"


def undecided_table(rankings: Sequence[Ranking]) -> TextTable:
    """Lists the boards that have no winner. Those that no budget can rank are in the notes."""
    rows, unrankable = [], defaultdict(list)
    for name, ranking in _by_name(rankings).items():
        if reason := why_unrankable(ranking.board):
            unrankable[reason].append(name)
        elif not ranking.confirmed_winners:
            rows.append([name, _why_undecided(ranking), _winners_at_wider_budget(ranking)])
    notes = [f"{'; '.join(names)}. {reason}" for reason, names in unrankable.items()]
    lead = "Some boards have no winner. That does not make a release private."
    headers = ["Board", "Why", "Next budget with a winner, and utility kept"]
    return TextTable("Without a winner", lead, headers, rows, notes=_mark_notes(rows) + notes)
