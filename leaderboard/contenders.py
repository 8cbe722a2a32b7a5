"""Finding the two settings that `bench compare` was asked about."""

import shlex
from pathlib import Path

from veilbench.cli.console import notice
from veilbench.core.errors import InputError, unknown
from veilbench.core.record import Record
from veilbench.io import store
from veilbench.report.external import defense_title

from .boards import UNDEFENDED, Board, boards_of
from .comparison import Comparison, Side
from .points import Point
from .ranking import Ranking
from .selection import Selection


def contenders(a: str, b: str, selection: Selection) -> Comparison:
    are_paths = [each.lower().endswith(".json") or Path(each).is_file() for each in (a, b)]
    if all(are_paths):
        return _records(a, b, selection)
    if any(are_paths):
        raise InputError("Give two defenses or the paths of two records, not one of each.")
    return _defenses(a, b, selection)


def _conditions(record: Record) -> dict[str, object]:
    return {"scoring version": record.scoring, **record.conditions_by_name}


def _records(a: str, b: str, selection: Selection) -> Comparison:
    if selection != Selection(secret=selection.secret):
        raise InputError("Two records are compared as they are. Only --secret and --json apply.")
    records = [store.load(Path(each)) for each in (a, b)]
    for path, record in zip((a, b), records, strict=True):
        if record.status != "ok":
            raise InputError(f"{path} is of a run that failed: {record.error}")
        if record.protocol == "paper":
            raise InputError(f"{path} is of the papers' protocol, which understates leaks.")
    first, second = map(_conditions, records)
    if differing := [name for name in first if first[name] != second[name]]:
        raise InputError(f"These cannot be compared: they differ in {', '.join(differing)}.")
    (ranking,) = selection.rankings([board := Board([(each, False) for each in records])])
    names = [defense_title(each.defense) for each in records]
    sides = (
        Side(name if len(set(names)) > 1 else f"{name} ({letter})", Point([record], board.goals))
        for name, letter, record in zip(names, "AB", records, strict=True)
    )
    return Comparison(board.title, next(sides), next(sides), ranking.secrets)


def _defenses(a: str, b: str, selection: Selection) -> Comparison:
    records = selection.records()
    # The user's own runs come first, even those that cannot join a published board.
    own = boards_of((record, False) for record, yours in records if yours)
    boards = selection.boards(records)
    every = selection.rankings([*own, *boards])
    sides = [(each, sides_of(each)) for each in every if each.board.first.protocol != "paper"]
    having = [(each, found) for each, found in sides if a in found and b in found]
    chosen = having[0][0].board if having else None
    for board in boards:
        _tell_what_is_passed_over(board, chosen, (a, b))
    if not having:
        names = {name for _, found in sides for name in found}
        if missing := [name for name in (a, b) if name not in names]:
            raise unknown("defense in these records:", missing[0], names)
        raise InputError(
            f"No board has both {a} and {b}. Run them with the same data, folds and attackers."
        )
    ranking, found = having[0]
    board = ranking.board
    if others := {each.board.first.dataset.name for each, _ in having} - {board.first.dataset.name}:
        notice(f"--dataset compares them on {', '.join(sorted(others))}.")
    if ranking.obstacle:
        notice(ranking.obstacle)
    for name in (a, b):
        if not found[name].point.yours and f"{name} *" in found:
            notice(f"This is the published {name}. Yours is {shlex.quote(f'{name} *')}.")
    return compared(ranking, found[a], found[b])


def compared(ranking: Ranking, a: Side, b: Side) -> Comparison:
    return Comparison(ranking.board.title, a, b, ranking.secrets, ranking.deciding_budget)


def _tell_what_is_passed_over(board: Board, chosen: Board | None, names: tuple[str, str]) -> None:
    """The user's runs of these defenses, where they might have been compared."""
    records = [each for each, yours in board.records if yours and each.defense.name in names]
    if not records or (chosen and chosen.first.dataset.name != board.first.dataset.name):
        return
    if board.apart and not (chosen and chosen.first.conditions == board.first.conditions):
        notice(str(board.apart))
    for line in board.left_out:
        notice(line)


def sides_of(ranking: Ranking) -> dict[str, Side]:
    """By every name that the user may give. With no budget, each is at its least leaky setting."""
    board, shown, found = ranking.board, ranking.wider or ranking, {}
    undefended = {r.seed: r for r, _ in board.records if r.defense.name == UNDEFENDED}
    if undefended:
        point = Point(list(undefended.values()), board.goals, by_ceiling=board.by_ceiling)
        found[UNDEFENDED] = Side(
            "the undefended data", point, bool(shown.obstacle) or shown.budget >= 1
        )
    for place in shown.places:
        point = place.point
        setting = board.setting(point)
        within = (place.within and not place.flagged) or bool(shown.obstacle)
        side = Side(point.defense, point, within, "" if setting == "default" else setting)
        found[point.defense] = side
        found.setdefault(defense_title(point.first.defense), side)
        found.setdefault(point.first.defense.name, side)
    return found
