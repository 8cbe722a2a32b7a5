"""The leaderboard as one page. Every budget on offer is ranked here, and the page shows one."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from veilbench.io.folders import cache_folder
from veilbench.io.writing import write_atomically
from veilbench.report.pages import rendered

from . import about
from .credits import Credit, board_credits, credits_of
from .figures import LEGEND, captions, figures
from .formats import as_csv, latex_of
from .naming import names
from .outlook import at_one_budget, recommendation
from .plot_styles import looks
from .ranking import USUAL_BUDGETS, Ranking, percent, rank
from .summary import Grid, summary_tables
from .tables import with_reach
from .terms import TERMS, terms_in
from .views import View


def page(opening: Sequence[Ranking]) -> str:
    """It opens at the usual budget. A board with no answer there opens at that of its ranking."""
    boards, usual = [each.board for each in opening], at_one_budget(opening)
    budgets = sorted({*USUAL_BUDGETS, *(each.budget for each in opening)})
    views = [{_key(b): View(rank(e.board, b, e.secret)) for b in budgets} for e in opening]
    titles, grid = names(boards), Grid.of(opening)
    addresses = _addresses(titles)
    openings = [_key(max(a.budget, b.budget)) for a, b in zip(opening, usual, strict=True)]
    alike = {at: [own[at].ranking for own in views] for at in views[0]}
    findings: dict[str, int] = {}
    data = {
        "budget": _key(usual[0].budget),
        "legend": LEGEND,
        "overviews": {at: latex_of(summary_tables(own, grid)) for at, own in alike.items()},
        "boards": {
            address: {"opening": at, **_data(own, findings)}
            for address, own, at in zip(addresses, views, openings, strict=True)
        },
    }
    credits = [{each.defense: each for each in board_credits(board)} for board in boards]
    return rendered(
        Path(__file__).parent / "templates/leaderboard.html",
        boards=[
            {"board": board, "name": name, "address": address, "views": own, "credits": credit}
            for board, name, address, own, credit in zip(
                boards, titles, addresses, views, credits, strict=True
            )
        ],
        budgets={_key(each): percent(each) for each in budgets},
        advice={at: recommendation(own, credits_of) for at, own in alike.items()},
        credits=_merged(each for own in credits for each in own.values()),
        attacker_names=sorted({n for own in views for e in own.values() for n in e.attackers}),
        grid=grid,
        data=data | {"findings": [*findings]},
        vega=_vega(),
        about=about,
        looks=looks,
        terms=TERMS,
        terms_in=terms_in,
        with_reach=with_reach,
    )


def _merged(credits: Iterable[Credit]) -> dict[str, list[Credit]]:
    """Two plug-ins of one name may be on different boards."""
    found: dict[str, list[Credit]] = {}
    for each in dict.fromkeys(credits):
        found.setdefault(each.defense, []).append(each)
    return dict(sorted(found.items()))


def _key(budget: float) -> str:
    """As the page's address spells it."""
    return f"{100 * budget:.10g}"


def _addresses(titles: Sequence[str]) -> list[str]:
    found: list[str] = []
    for at, name in enumerate(titles, 1):
        address = re.sub(r"[^\w-]+", "-", name).strip("-")
        found.append(address if address and address not in found else f"{address}~{at}")
    return found


def _data(views: dict[str, View], findings: dict[str, int]) -> dict[str, Any]:
    """What the script needs of a board. Each finding is stored once, and named by its number."""
    rankings = [each.ranking for each in views.values()]
    board = rankings[0].board

    def of(view: View) -> dict[str, Any]:
        places = {name: at for at, name in enumerate(view.sides)}
        return {
            "sides": [*places],
            "place": view.comparison_place,
            "pairs": {
                f"{places[a]} {places[b]}": findings.setdefault(text, len(findings))
                for a, b, text in view.findings()
            },
            "csv": as_csv([view.ranking]),
            "captions": captions(view.ranking),
            "tex": latex_of([view.table]),
        }

    return {
        "title": board.title,
        "defenses": [*board.curves],
        "specs": figures(board, rankings, rankings[0].budget),
        "views": {at: of(view) for at, view in views.items()},
    }


def _vega() -> str:
    """The drawing library, which takes seconds to bundle."""
    path = cache_folder() / f"vega-{metadata.version('vl-convert-python')}.js"
    with suppress(OSError, UnicodeError):
        return path.read_text(encoding="utf-8")
    import vl_convert

    # Its type stub lacks the default.
    bundle: Any = vl_convert.javascript_bundle
    script: str = bundle().replace("</script", r"<\/script")
    with suppress(OSError):
        write_atomically(path, script.encode())
    return script
