"""The leaderboard as text. Names come from users, and each format keeps them from being markup."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table

from veilbench.core.shares import Share, Span
from veilbench.io.parsing import inert
from veilbench.report.external import doubt
from veilbench.report.terminal import plain, table

from .areas import Overall, area_ranks, areas, overall
from .outlook import sound_winners, would_take
from .ranking import Place, Ranking, answer, by_secret
from .summary import summary_tables
from .tables import BASELINES, TextTable, board_table, pool_of

WIDE_COLUMNS, MOST_UNWRAPPED, COLUMN_GAP = 125, 20, 2
_LATEX = {char: rf"\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "ε": r"$\varepsilon$",
}
_LATEX_ESCAPES = str.maketrans(_LATEX)


def all_tables(rankings: Sequence[Ranking]) -> list[TextTable]:
    return [*map(board_table, rankings), *summary_tables(rankings)]


def _one_line(text: str) -> str:
    return text if text.isprintable() else plain(text.replace("\n", " ")).plain


@lru_cache(maxsize=64)
def _least_width(column: Sequence[str]) -> int:
    """Short cells stay on one line. The header and long cells may wrap, but only between words."""
    header, *cells = (_one_line(text) for text in column)
    short = [cell for cell in cells if len(cell) <= MOST_UNWRAPPED]
    return max(map(cell_len, [*short, *" ".join([header, *cells]).split()]), default=0)


def _spare_width(columns: Sequence[Sequence[str]], width: int) -> int:
    return width - sum(map(_least_width, columns)) - COLUMN_GAP * (len(columns) - 1)


def _fitted(columns: Sequence[Sequence[str]], width: int) -> Table:
    """Left alone, rich would narrow the columns evenly, and fold the longer words."""
    headers, *rows = zip(*columns, strict=True)
    grid, spare = table(headers, rows), max(_spare_width(columns, width), 0)
    for shown, column in zip(grid.columns, columns, strict=True):
        least, most = _least_width(column), max(cell_len(_one_line(text)) for text in column)
        shown.max_width = min(most, least + spare)
        spare -= shown.max_width - least
    return grid


def _grids(text: TextTable, width: int) -> list[Table]:
    """Columns that do not fit continue in another table, which names the defenses again."""
    columns = list(zip(text.headers, *text.rows, *text.baselines, strict=True))
    # In a narrow terminal, the scores behind the two shares give way.
    dropped = text.repeated_columns if width < WIDE_COLUMNS else []
    groups = [columns[: text.name_column + 1]]
    for at in range(text.name_column + 1, len(columns)):
        if at in dropped:
            continue
        if _spare_width([*groups[-1], columns[at]], width) < 0:
            groups.append([columns[text.name_column]])
        groups[-1].append(columns[at])
    return [_fitted(group, width) for group in groups]


def terminal(rankings: Sequence[Ranking], width: int) -> Group:
    parts: list[RenderableType] = []
    for each in all_tables(rankings):
        parts += [plain(each.title, "bold"), plain(each.lead), ""]
        for grid in _grids(each, width):
            parts += [grid, ""]
        parts += [*(plain(note, "dim") for note in each.notes), *[""] * bool(each.notes)]
    return Group(*parts)


def _markdown_text(text: str) -> str:
    # Also what would make a link of an address, and a list or a heading of a line's start.
    marks = r"[\\`*_\[\]<>|&#~$]|@(?!\d)|:(?=\S)|(?<=www)\.|^[-+](?!\d)"
    return re.sub(marks, r"\\\g<0>", _one_line(text))


def markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_markdown_text, row))} |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def markdown(rankings: Sequence[Ranking]) -> str:
    parts = []
    for each in all_tables(rankings):
        parts += [f"## {_markdown_text(each.title)}", _markdown_text(each.lead)]
        parts.append(markdown_table(each.headers, [*each.rows, *each.baselines]))
        parts += map(_markdown_text, each.notes)
    return "\n\n".join(parts) + "\n"


def latex(rankings: Sequence[Ranking]) -> str:
    return latex_of(all_tables(rankings))


def latex_of(tables: Sequence[TextTable]) -> str:
    def escaped(text: str) -> str:
        return _one_line(text).translate(_LATEX_ESCAPES)

    def lines(rows: Sequence[Sequence[str]]) -> list[str]:
        return [" & ".join(map(escaped, row)) + r" \\" for row in rows]

    parts = [r"% Needs \usepackage{booktabs,graphicx}"]
    for each in tables:
        parts += [
            r"\begin{table*}\centering",
            rf"\caption{{{escaped(' '.join([f'{each.title}.', each.lead, *each.notes]))}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(each.headers)}}}",
            *(r"\toprule", *lines([each.headers]), r"\midrule", *lines(each.rows)),
            *((r"\midrule", *lines(each.baselines)) if each.baselines else ()),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table*}"),
        ]
    return "\n".join(parts) + "\n"


def _about(ranking: Ranking) -> dict[str, Any]:
    first = ranking.board.first
    return {
        "dataset": first.dataset.name,
        "dataset_sha256": first.dataset.sha256,
        "simulated": first.dataset.simulated,
        "encoder": first.encoder.name,
        "protocol": first.protocol,
        "folds": first.folds,
        "attackers": " ".join(first.general_attackers),
        "budget": ranking.budget,
        "proved": ranking.board.by_ceiling,
    }


def _row(ranking: Ranking, place: Place) -> dict[str, Any]:
    """One row, for CSV and JSON."""
    point, board = place.point, ranking.board
    secret, under = point.worst_secret(ranking.secrets), areas(board, ranking.secrets)
    rows, rank = pool_of(board, secret), place.rank
    by_area = area_ranks(board, ranking.secrets).get(point.defense)

    def finite(share: float) -> float | None:
        return share if share < math.inf else None

    def ends(name: str, span: Span | Share | None) -> dict[str, float | None]:
        values = (span.value, span.low, span.high) if span else (None, None, None)
        return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))

    pools = [own[rows] for each in point.records if rows in (own := each.leakage[secret].pooled)]
    pooled = Span.mean(pools) if pools else None
    return {
        "rank": rank and rank.number,
        "tied": bool(rank and rank.tied),
        "defense": point.first.defense.name,
        "setting": board.setting(point),
        "yours": point.yours,
        "baseline": False,
        "within_budget": place.within,
        "over_budget_on_test": place.flagged,
        **ends("utility_kept", point.kept),
        **ends("leak_share", point.leak(ranking.secrets)),
        "secret": secret,
        **ends("leakage", Span.mean(record.leakage[secret] for record in point.records)),
        "pooled_rows": rows,
        "pooled_leakage": pooled and pooled.value,
        **ends("unseen_utility_kept", point.unseen_kept),
        "command": point.first.command,
        "rank_low": rank and rank.low,
        "rank_high": rank and rank.high,
        "useful": point.is_useful,
        **ends("area", under[point.defense].span if under else None),
        "ceiling": point.ceilings.get(secret),
        "ceiling_share": finite(point.ceiling(ranking.secrets)),
        "made_outside": point.first.defense.made_outside,
        "doubt": doubt(point.records),
        "validation_bound": finite(
            point.attack_bound(ranking.secrets) if ranking.secrets else math.inf
        ),
        "strongest_attacker": point.strongest(secret),
        "area_rank_low": by_area and by_area.low,
        "area_rank_high": by_area and by_area.high,
        "pooled_leakage_low": pooled and pooled.low,
        "pooled_leakage_high": pooled and pooled.high,
    }


def _rows(ranking: Ranking) -> Iterator[dict[str, Any]]:
    yield from (_row(ranking, place) for place in ranking.places)
    for secret in ranking.board.first.leakage:
        for key in BASELINES:
            if (value := ranking.board.baseline(secret, key)) is not None:
                yield {"defense": key, "baseline": True, "secret": secret, "leakage": value}


def _alone(ranking: Ranking) -> dict[str, Any]:
    rows = [_row(ranking, place) for place in ranking.places]
    return {"budget": ranking.budget, "answer": answer(ranking), "rows": rows}


def _overall(found: Overall) -> dict[str, Any]:
    area = {name: each._asdict() for name, each in found.area.items()}
    return vars(found) | {"area": area, "ranks": {n: e._asdict() for n, e in found.ranks.items()}}


def as_json(rankings: Sequence[Ranking]) -> str:
    boards = [
        _about(each)
        | {
            "scoring": each.board.first.scoring,
            "answer": answer(each),
            "would_take": None if sound_winners(each) else would_take(each),
            "notes": board_table(each).notes,
            "to_join": each.board.apart.commands if each.board.apart else [],
            "rows": [*_rows(each)],
            "by_secret": {own.secrets[0]: _alone(own) for own in by_secret(each)},
        }
        for each in rankings
    ]
    return json.dumps({"boards": boards, "overall": [*map(_overall, overall(rankings))]}, indent=1)


def as_csv(rankings: Sequence[Ranking]) -> str:
    rows = [_about(each) | row for each in rankings for row in _rows(each)]
    text = io.StringIO()
    writer = csv.DictWriter(text, max(rows, key=len, default={}), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: inert(_one_line(v)) if isinstance(v, str) else v for k, v in row.items()}
        )
    return text.getvalue()
