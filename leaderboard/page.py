"""Builds the leaderboard as one HTML page, with both tracks.

Every ranking and every sentence about one is made here. The page's script only chooses among them
and draws them. A setting's figures are stored once, and each ranking refers to them by number.
"""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from veilbench.core.formatting import count
from veilbench.core.record import Record
from veilbench.core.shares import Interval, Share
from veilbench.core.tracks import GENERAL, TASK, Leak
from veilbench.report.html_report import render_page
from veilbench.report.terminal import metric_name
from veilbench.runner import catalog

from .answers import answer, drawback, explanation, format_bound, headline
from .boards import Board, credits_of, on_track, short_names
from .comparison import VERDICTS, ground_of, remarks
from .formats import as_latex
from .points import Point
from .published import command_of
from .ranking import DEFAULT_BUDGET, USUAL_BUDGETS, Ranking, why_unrankable
from .selection import BoardSelection
from .tables import (
    MARKS,
    SHORT_HEADERS,
    SHORT_NOTE,
    TextTable,
    format_share,
    pool_size,
    pooled_cell,
    score_cell,
    score_headers,
    short_cells,
    warnings_of,
)

TEMPLATE = Path(__file__).parent / "templates/leaderboard.html"
# A site that has the manual under manual/ sets this variable to the address of the repository.
REPOSITORY = "VEILBENCH_REPOSITORY"
# The keys are the starts of the encoders' names.
ENCODERS = {
    "lstm": "A small network, trained for the task, turns each row into a vector.",
    "hf:": "A pretrained model turns each row into a vector.",
}
# These attackers are not plug-ins, so they have no docstring to show.
OTHER_ATTACKERS = {
    "blend": "The best few attackers together.",
    "commonest": "Names the commonest words, whatever was released.",
    "kernel": "Kernel regression from a vector to its words.",
}

Data = dict[str, Any]


def as_html(boards: Sequence[Board], selection: BoardSelection, failed: Sequence[Record]) -> str:
    """Returns the page for boards of the task track. It opens on the selection's track."""
    rankings = selection.rankings(boards)
    budgets = sorted({*USUAL_BUDGETS, *(each.budget for each in rankings)})
    names = short_names([each.board for each in rankings])
    datasets = [
        _dataset(ranking.board, name, address)
        | {
            TASK.name: _board(ranking, budgets),
            GENERAL.name: _general_board(ranking.board, selection, budgets),
        }
        for ranking, name, address in zip(rankings, names, _addresses(names), strict=True)
    ]
    data = {
        "track": selection.track,
        "budgets": list(map(_budget_key, budgets)),
        "proved": selection.proved,
        "verdicts": VERDICTS,
        "datasets": datasets,
    }
    attackers = {name for each in rankings for name in each.board.first.general_attackers}
    return render_page(
        TEMPLATE,
        # Escaping "<" keeps a user's names from ending the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
        answers=[answer(each) for each in rankings] if selection.track == TASK.name else [],
        attackers={name: _attacker_description(name) for name in sorted(attackers)},
        failed=[(command_of(each), each.error) for each in failed],
        proved=selection.proved,
        repository=os.environ.get(REPOSITORY),
    )


def _dataset(board: Board, name: str, address: str) -> Data:
    first = board.first
    summary, origin = _about(first.dataset.name)
    encoder = (text for start, text in ENCODERS.items() if first.encoder.name.startswith(start))
    return {
        "name": name,
        "address": address,
        "flag": first.dataset.name,
        "summary": summary,
        "origin": " ".join([*encoder, origin]),
        "to_join": board.join_advice.commands if board.join_advice else [],
    }


@cache
def _about(dataset: str) -> tuple[str, str]:
    loader = catalog.built_in_datasets().get(dataset)
    return (loader.summary(), loader.origin) if loader else ("", "")


def _general_board(board: Board, selection: BoardSelection, budgets: Sequence[float]) -> Data:
    """Returns the same records' board on the general track, or says why there is none."""
    has_tasks = GENERAL.tasks(board.first)
    general = on_track(board, GENERAL) if has_tasks else replace(board, track=GENERAL)
    if not has_tasks or general.why_unfit:
        return {"missing": why_unrankable(general)}
    if selection.secret and selection.secret not in general.targets.secrets:
        return {"missing": f"Nothing is ranked: no leak of {selection.secret} is clear."}
    return _board(selection.ranking(general), budgets)


def _board(ranking: Ranking, budgets: Sequence[float]) -> Data:
    """Returns a board at every budget. It opens at the default, or at its own if that is wider."""
    board, secrets = ranking.board, ranking.secrets
    numbers: dict[Point, int] = {}
    views = {}
    view: Data
    for budget in budgets:
        own = ranking.at(budget)
        if own.wider:
            view = {"obstacle": own.obstacle, "wider": _budget_key(own.wider.budget)}
        else:
            view = {"any": _view(own, numbers)}
            if (of_vectors := own.of_vectors()) is not own:
                view["vectors"] = _view(of_vectors, numbers)
        views[_budget_key(budget)] = view
    opening = max(ranking.budget, DEFAULT_BUDGET) if ranking.has_own_budget else ranking.budget
    pools = {name: size for name in board.first.leakage if (size := pool_size(board, name)) > 1}
    pools = pools if board.track is TASK else {}
    names = (each.point.defense for each in ranking.standings)
    return {
        "opening": _budget_key(opening),
        "size": board.size,
        "method": board.method,
        "tasks": board.targets.tasks,
        "secrets": secrets,
        "not_judged": ranking.not_judged,
        "notes": board.notes + board.join_notes,
        "warnings": board.warnings,
        "scores": _score_rows(board, pools),
        "defenses": {name: _defense(board, name, secrets) for name in names},
        "points": [_point(board, each, secrets, pools) for each in numbers],
        "latex": _latex(ranking, list(numbers)),
        "views": views,
    }


def _view(ranking: Ranking, numbers: dict[Point, int]) -> Data:
    """Returns one ranking. Each setting that is new gets the next number in `numbers`."""
    contenders = ranking.contenders
    rows = [
        (
            numbers.setdefault(each.point, len(numbers)),
            str(each.rank or ""),
            drawback(ranking, each),
            " ".join(remarks(ranking, each)),
        )
        for each in ranking.standings
    ]
    return {
        "obstacle": ranking.obstacle,
        "headline": headline(ranking),
        "explanation": " ".join(explanation(ranking)),
        "winners": [numbers[each.point] for each in ranking.confirmed_winners],
        "rows": rows,
        # For each contender, the ground on which each earlier one is compared with it.
        "grounds": [
            [ground_of(ranking, a, b) for a in contenders[:at]] for at, b in enumerate(contenders)
        ],
    }


def _numbers(share: Interval | Share | None) -> list[float] | None:
    return [round(each, 4) for each in (share.value, share.low, share.high)] if share else None


def _defense(board: Board, name: str, secrets: Sequence[str]) -> Data:
    curve = [
        (round(leak.value, 3), round(point.kept.value, 3))
        for point in board.curves[name]
        if point.kept and (leak := point.leak(secrets))
    ]
    credits = credits_of(board.curves[name][0].first.defense)
    return credits | {"releases": board.releases[name], "curve": curve}


def _score_rows(board: Board, pools: dict[str, int]) -> list[list[str]]:
    """Returns the title of each score, with its value when undefended and by chance."""
    keys, rows = ("undefended", "chance"), []
    for title, target in zip(score_headers(board), board.scores, strict=True):
        values = (board.baseline(target, key) for key in keys)
        rows.append([title, *("" if each is None else f"{each:.3f}" for each in values)])
    for name, size in pools.items():
        leak = board.leaks[Leak(name)]
        title = f"{name} {metric_name(leak.metric)}, from {count(size, 'row')} of one person"
        cells = (
            pooled_cell([leak.baselines[e]], size) if e in leak.baselines else "" for e in keys
        )
        rows.append([title, *cells])
    return rows


def _point(board: Board, point: Point, secrets: Sequence[str], pools: dict[str, int]) -> Data:
    worst, attacker = point.strongest_attack(secrets)
    ceiling = point.ceiling(secrets)
    leaks = point.scores[worst]
    by_attack = (
        f"{name} {fmean([each.by_attack[name] for each in leaks if name in each.by_attack]):.3f}"
        for name in leaks[0].by_attack
    )
    scores = [score_cell(point, each) for each in board.scores]
    scores += [pooled_cell(point.scores[Leak(name)], size) for name, size in pools.items()]
    return {
        "name": point.defense,
        "setting": board.setting(point),
        "kept": _numbers(point.kept),
        "leak": _numbers(point.leak(secrets)),
        "shares": [format_share(point.kept), format_share(point.leak(secrets))],
        "bound": format_bound(point.validation_bound(secrets)) if secrets else "",
        # A ceiling above the undefended leak says nothing.
        "ceiling": format_bound(ceiling) if ceiling <= 1 else "",
        "attacker": f"{attacker}, on {worst}",
        "attackers": ", ".join(by_attack),
        "scores": scores,
        "warnings": warnings_of(point),
        "command": "\n".join(map(command_of, point.records)),
    }


def _latex(ranking: Ranking, points: Sequence[Point]) -> list[str]:
    """Returns the lines of a table of all these settings, with no ranks.

    The script keeps the rows of one ranking, adds their ranks, and replaces the word BUDGET.
    """
    board = ranking.board
    rows = [["", *short_cells(board, each, ranking.secrets)] for each in points]
    alone = f", for {ranking.secret} alone" if ranking.secret else ""
    notes = [SHORT_NOTE, *MARKS.values(), *board.notes]
    lead = f"The ranks are within BUDGET{alone}."
    table = TextTable(f"{board.name}: {board.size}", lead, list(SHORT_HEADERS), rows, notes=notes)
    return as_latex([table]).splitlines()


def _attacker_description(name: str) -> str:
    attacker = catalog.attackers().get(name)
    return attacker.summary() if attacker else OTHER_ATTACKERS.get(name, "")


def _budget_key(budget: float) -> str:
    """Returns a budget as it is written in the page's address."""
    return f"{100 * budget:.10g}"


def _addresses(names: Sequence[str]) -> list[str]:
    """Returns a distinct form of each board's name that is safe in the page's address."""
    addresses: list[str] = []
    for number, name in enumerate(names, 1):
        address = re.sub(r"[^\w-]+", "-", name).strip("-")
        addresses.append(address if address and address not in addresses else f"{address}~{number}")
    return addresses
