"""What the boards come to: the defense to start with, and what an undecided board would take."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from veilbench.goals.goal import FOLDS
from veilbench.records.shares import ONE_FIT, SEVERAL_FITS
from veilbench.report.outside import doubt

from .points import Point
from .ranking import (
    BUDGET,
    USUAL_BUDGETS,
    Place,
    Ranking,
    lacking,
    percent,
    rank,
    smallest_budget,
)

MOST_RUNNERS_UP = 3


def at_one_budget(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Boards that opened at budgets of their own are set side by side at the usual one."""
    return [rank(e.board, BUDGET, e.secret) if e.is_opening else e for e in rankings]


def sound_winners(ranking: Ranking) -> list[Place]:
    """Those that the test rows bear out, and that nothing casts doubt on."""
    return [e for e in ranking.winners if not e.flagged and not doubt(e.point.records)]


def why_undecided(ranking: Ranking) -> str:
    if reason := lacking(ranking.board):
        return reason
    if ranking.obstacle:
        return "Its intervals are wider than the budget."
    if ranking.winners:
        return "The best setting is over the budget on test rows, or in doubt."
    if ranking.contenders:
        return "It has one defense only."
    return "No setting is both within the budget and clearly useful."


def would_take(ranking: Ranking) -> str:
    """For a ranking that has no sound winner."""
    board = ranking.board
    if board.first.protocol == "paper":
        return "It would take runs under the strict protocol."
    if not (board.goals.secrets and board.goals.tasks):
        return "It would take more people, or vectors that carry more of the task and the secret."
    if len(board.curves) < 2:
        return "It would take two defenses or more."
    if lacking(board):
        return "It would take a defense that earns a ceiling."
    need = _more_data(ranking) if ranking.obstacle else "a defense that leaks less"
    wider = (rank(board, each, ranking.secret) for each in USUAL_BUDGETS if each > ranking.budget)
    for each in wider:
        if (first := sound_winners(each)) and (kept := first[0].point.kept):
            there = f"{first[0].point.defense} keeps {kept.value:.0%}"
            return f"It would take {need}, or a budget of {percent(each.budget)}, where {there}."
    return f"It would take {need}."


def _more_data(ranking: Ranking) -> str:
    """An interval narrows with the root of the test rows."""
    folds, least = ranking.board.first.folds, smallest_budget(ranking.board, ranking.secrets)
    if ranking.board.first.scoring == 1:
        return "new runs, whose intervals are paired and so narrower"
    if not (ranking.budget and least <= 1):
        return "far more people"
    times = (least / ranking.budget) ** 2
    if folds == FOLDS:
        return f"about {math.ceil(times)} times as many rows"
    times *= folds / FOLDS * (SEVERAL_FITS / ONE_FIT if folds == 1 else 1)
    return "all five folds" + f" and about {math.ceil(times)} times as many rows" * (times > 1)


def _between(shares: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:z.0%}" for end in (min(shares), max(shares))))


def recommendation(rankings: Sequence[Ranking]) -> list[str]:
    """The answer, and then what qualifies it. The rankings are at one budget."""
    real = [each for each in rankings if not each.board.first.dataset.simulated] or rankings
    decided = [first for each in real if (first := sound_winners(each))]
    proved = "proved " * rankings[0].board.by_ceiling
    opening = f"Within a {proved}leak budget of {percent(rankings[0].budget)},"
    if not decided:
        return [f"{opening} no board has a winner."]
    wins = defaultdict[str, list[Point]](list)
    for place in (place for first in decided for place in first):
        wins[place.point.defense].append(place.point)
    kept = {name: [each.kept.value for each in own if each.kept] for name, own in wins.items()}
    best, *rest = sorted(wins, key=lambda name: (-len(wins[name]), -fmean(kept[name])))
    boards = f"{len(wins[best])} of the {len(decided)} boards that have a winner"
    boards = boards if len(wins[best]) < len(decided) else "every board that has a winner"
    found = [
        f"{opening} start with {best}. It ranks first, alone or in a tie, on "
        f"{boards}, and keeps {_between(kept[best])} of the utility there."
    ]
    if unseen := [each.unseen_kept.value for each in wins[best] if each.unseen_kept]:
        found.append(f"Of a task that it was not told about, it keeps {_between(unseen)}.")
    if rest:
        others = ", ".join(f"{name} on {len(wins[name])}" for name in rest[:MOST_RUNNERS_UP])
        found.append(f"Also first: {others}{', and more' * (len(rest) > MOST_RUNNERS_UP)}.")
    return found
