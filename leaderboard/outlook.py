"""What the boards come to: the defense to start with, and what an undecided board would take."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from veilbench.core.formatting import count
from veilbench.core.record import DefenseInfo
from veilbench.core.shares import ONE_FIT, SEVERAL_FITS
from veilbench.core.spec import FOLDS
from veilbench.report.external import doubt

from .naming import names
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

# Passed in, since finding a built-in's loads every plug-in.
Credits = Callable[[DefenseInfo], dict[str, str]]


def at_one_budget(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Boards that opened at budgets of their own are set side by side at the usual one."""
    return [rank(e.board, BUDGET, e.secret) if e.is_opening else e for e in rankings]


def _sound(places: Sequence[Place]) -> list[Place]:
    """Those that the test rows bear out, and that nothing casts doubt on."""
    return [each for each in places if not each.flagged and not doubt(each.point.records)]


def sound_winners(ranking: Ranking) -> list[Place]:
    return _sound(ranking.winners)


def undecided(ranking: Ranking) -> str:
    return f"{_why_undecided(ranking)} {would_take(ranking)}"


def _why_undecided(ranking: Ranking) -> str:
    if reason := lacking(ranking.board):
        return reason
    if ranking.obstacle:
        return "Its intervals are wider than the budget."
    if ranking.winners:
        best = ranking.winners[0]
        reason = doubt(best.point.records) or "its leak on test rows is over the budget"
        return f"{best.point.defense} ranks first, but {reason}."
    if ranking.contenders:
        return "It has one defense only."
    return "No setting is both within the budget and clearly useful."


def would_take(ranking: Ranking) -> str:
    """For a ranking that has no sound winner."""
    board = ranking.board
    if board.first.protocol == "paper":
        return "It would take runs without --protocol paper."
    if not (board.goals.secrets and board.goals.tasks):
        return "It would take more people, or vectors that carry more of the task and the secret."
    if len(board.curves) < 2:
        return "It would take two defenses or more."
    if lacking(board):
        return "It would take a defense that earns a ceiling."
    if (sound := _sound(ranking.contenders)) and (kept := sound[0].point.kept):
        next_best = f"{sound[0].point.defense} is the best of the rest, and keeps {kept.value:.0%}"
        return f"It would take another run of the first, or its withdrawal: {next_best}."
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


def conditions(rankings: Sequence[Ranking]) -> str:
    """Of rankings at one budget. A board with one secret does not say that one was asked for."""
    return next((each for each in rankings if each.secret), rankings[0]).conditions


def recommendation(rankings: Sequence[Ranking], credits_of: Credits | None = None) -> list[str]:
    """The answer, and then what qualifies it. The rankings are at one budget."""
    real = [each for each in rankings if not each.board.first.dataset.simulated]
    opening = f"Within {conditions(rankings)}{'' if real else ', on SIMULATED data'},"
    voters = real or rankings
    wins = defaultdict[str, dict[str, Point]](dict)
    for board, each in zip(names([each.board for each in voters]), voters, strict=True):
        for place in sound_winners(each):
            wins[place.point.defense][board] = place.point
    if not wins:
        return [
            f"{opening} no board{' of real data' * (len(voters) < len(rankings))} has a winner."
        ]
    kept = {name: [e.kept.value for e in own.values() if e.kept] for name, own in wins.items()}
    best, *rest = sorted(wins, key=lambda name: (-len(wins[name]), -fmean(kept[name])))
    points = list(wins[best].values())
    found = [
        f"{opening} start with {best}. It keeps {_between(kept[best])} of the utility on the "
        f"{count(len(points), 'board')} where it ranks first, alone or in a tie.",
        f"It does so on {', '.join(wins[best])}.",
    ]
    if unseen := {name: e.unseen_kept.value for name, e in wins[best].items() if e.unseen_kept}:
        share, where = _between(list(unseen.values())), ", ".join(unseen)
        found.append(f"Of a task that it was not told about, it keeps {share} on {where}.")
    credit = credits_of(points[0].first.defense) if credits_of else {}
    if credit.keys() >= {"description", "paper"}:
        found.append(f"The method ({credit['paper']}): {credit['description']}")
    if rest:
        most = len(wins[rest[0]])
        level = ", ".join(name for name in rest if len(wins[name]) == most)
        found.append(f"Also first, on {count(most, 'board')}: {level}.")
    if without := sum(not sound_winners(each) for each in voters):
        found.append(f"Of the {len(voters)} boards, {without} cannot decide.")
    return found
