"""Prints tables for the terminal and as Markdown and LaTeX, and rankings as JSON and CSV.

Names come from users, so each format escapes them.
"""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table

from veilbench.core.shares import Interval, Share
from veilbench.core.tracks import Leak
from veilbench.io.parsing import escape_formula
from veilbench.report.external import reliability_warning
from veilbench.report.terminal import plain, table

from .answers import answer
from .published import command_of
from .ranking import Ranking, Standing, area_ranks, areas, by_secret
from .tables import BASELINES, TextTable, board_table, pool_size

# These three are counts of characters in the terminal.
WIDE_TERMINAL = 125
MAX_UNWRAPPED_CELL = 20
COLUMN_GAP = 2
# Besides markup, this matches what would turn an address into a link, or a line into a list.
MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&#~$]|@(?!\d)|:(?=\S)|(?<=www)\.|^[-+](?!\d)")
# The characters in \footnotesize that fit the text of LaTeX's `article` class, and the fewest to
# which a column is wrapped.
LATEX_WIDTH, MIN_WRAPPED_COLUMN = 84, 12
LATEX_START = r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{4pt}"
LATEX_END = r"\end{table*}"
LATEX_ESCAPES = str.maketrans(
    {
        **{char: rf"\{char}" for char in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "–": "--",
        "†": r"\dag{}",
        "ε": r"$\varepsilon$",
    }
)

# A header, and then its cells.
Column = Sequence[str]


def _one_line(text: str) -> str:
    return text if text.isprintable() else plain(text.replace("\n", " ")).plain


def for_terminal(tables: Sequence[TextTable], width: int) -> Group:
    parts: list[RenderableType] = []
    for each in tables:
        parts += ["", plain(each.lead, "bold"), ""]
        if each.rows or each.baselines:
            parts.append(plain(each.title))
            for columns in _column_groups(each, width):
                parts += [_fitted_table(columns, width), ""]
        parts += [plain(note, "dim") for note in each.notes]
        if parts[-1] == "":
            parts.pop()
    return Group(*parts[1:])


def _column_groups(text: TextTable, width: int) -> list[list[Column]]:
    """Splits a table's columns into groups that fit. Each group names the defenses again."""
    columns: list[Column] = list(zip(text.headers, *text.rows, *text.baselines, strict=True))
    if text.name_column is None:
        return [columns]
    dropped = text.repeated_columns if width < WIDE_TERMINAL else []
    groups = [columns[: text.name_column + 1]]
    for index in range(text.name_column + 1, len(columns)):
        if index in dropped:
            continue
        if _spare_width([*groups[-1], columns[index]], width) < 0:
            groups.append([columns[text.name_column]])
        groups[-1].append(columns[index])
    return groups


def _min_width(column: Column) -> int:
    """Returns the width at which short cells stay on one line, and no word is split."""
    header, *cells = (_one_line(text) for text in column)
    short = [cell for cell in cells if len(cell) <= MAX_UNWRAPPED_CELL]
    return max(map(cell_len, [*short, *" ".join([header, *cells]).split()]), default=0)


def _spare_width(columns: Sequence[Column], width: int) -> int:
    return width - sum(map(_min_width, columns)) - COLUMN_GAP * (len(columns) - 1)


def _fitted_table(columns: Sequence[Column], width: int) -> Table:
    """Sets each column's width. Otherwise rich narrows them evenly, and wraps short cells."""
    headers, *rows = zip(*columns, strict=True)
    widths = [max(cell_len(_one_line(text)) for text in column) for column in columns]
    narrowest = [min(_min_width(column), MAX_UNWRAPPED_CELL) for column in columns]
    for _ in range(sum(widths) + COLUMN_GAP * (len(columns) - 1) - width):
        # The widest column that can wrap gives way, and failing that the widest of all.
        at = max(range(len(widths)), key=lambda e: (widths[e] > narrowest[e], widths[e]))
        widths[at] = max(widths[at] - 1, 1)
    fitted = table(headers, rows)
    for shown, own in zip(fitted.columns, widths, strict=True):
        shown.max_width = own
    return fitted


def _markdown_text(text: str) -> str:
    return MARKDOWN_MARKS.sub(r"\\\g<0>", _one_line(text))


def markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_markdown_text, row))} |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def as_markdown(tables: Sequence[TextTable]) -> str:
    parts = []
    for each in tables:
        parts += [f"## {_markdown_text(each.title)}", _markdown_text(each.lead)]
        if rows := [*each.rows, *each.baselines]:
            parts.append(markdown_table(each.headers, rows))
        parts += map(_markdown_text, each.notes)
    return "\n\n".join(parts) + "\n"


def _latex_text(text: str) -> str:
    return _one_line(text).translate(LATEX_ESCAPES)


def as_latex(tables: Sequence[TextTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for each in tables:
        caption = _latex_text(" ".join([f"{each.title}.", each.lead, *each.notes]))
        if each.rows or each.baselines:
            lines += [LATEX_START, rf"\caption{{{caption}}}\smallskip", *_tabular(each), LATEX_END]
        else:
            lines.append(f"% {caption}")
    return "\n".join(lines) + "\n"


def _tabular(text: TextTable) -> list[str]:
    """Fits a table to the page by wrapping its long columns. Only a full table must be scaled."""
    columns = list(zip(text.headers, *text.rows, *text.baselines, strict=True))
    widths = [max(map(len, column)) for column in columns]
    long = [width for width in widths if width > MAX_UNWRAPPED_CELL]
    room = LATEX_WIDTH - sum(widths) + sum(long) - COLUMN_GAP * (len(widths) - 1)
    is_scaled = room < MIN_WRAPPED_COLUMN * len(long)
    wraps = not is_scaled and sum(long) > room
    # The gaps between columns are a little wider than they are counted, hence the factor.
    kinds = [
        rf"p{{{0.94 * room / len(long) / LATEX_WIDTH:.2f}\linewidth}}"
        if wraps and width > MAX_UNWRAPPED_CELL
        else "l"
        for width in widths
    ]

    def line(row: Sequence[str]) -> str:
        cells = (
            _latex_text(cell) if kind == "l" else rf"\raggedright {_latex_text(cell)}"
            for kind, cell in zip(kinds, row, strict=True)
        )
        # \raggedright redefines the usual end of a row.
        return " & ".join(cells) + (r" \\" if kinds[-1] == "l" else r" \tabularnewline")

    lines = [rf"\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}", r"\toprule", line(text.headers)]
    for rows in filter(None, (text.rows, text.baselines)):
        lines += [r"\midrule", *map(line, rows)]
    lines += [r"\bottomrule", r"\end{tabular}%"]
    return [r"\resizebox{\linewidth}{!}{%", *lines, "}"] if is_scaled else lines


def as_json(rankings: Sequence[Ranking]) -> str:
    boards = []
    for ranking in rankings:
        advice = ranking.board.join_advice
        single_secrets = {
            each.secrets[0]: {
                "budget": each.budget,
                "answer": answer(each),
                "rows": [_row(each, standing) for standing in each.standings],
            }
            for each in by_secret(ranking)
        }
        boards.append(
            {
                **_board_keys(ranking),
                "track": ranking.board.track.name,
                "scoring": ranking.board.first.scoring,
                "answer": answer(ranking),
                "notes": board_table(ranking).notes,
                "to_join": advice.commands if advice else [],
                "rows": list(_rows(ranking)),
                "by_secret": single_secrets,
            }
        )
    return json.dumps({"boards": boards}, indent=1)


def flat_rows(rankings: Sequence[Ranking]) -> list[dict[str, Any]]:
    """Returns the rows of all the boards, each with the keys of its board."""
    rows = []
    for each in rankings:
        keys, track = _board_keys(each), {"track": each.board.track.name}
        rows += [keys | row | track for row in _rows(each)]
    return rows


def as_csv(rankings: Sequence[Ranking]) -> str:
    rows = flat_rows(rankings)
    text = io.StringIO()
    writer, keys = csv.writer(text, lineterminator="\n"), max(rows, key=len, default={})
    writer.writerow(keys)
    writer.writerows(map(_csv_cell, map(row.get, keys)) for row in rows)
    return text.getvalue()


def _csv_cell(value: object) -> str:
    if isinstance(value, str):
        return escape_formula(_one_line(value))
    return "" if value is None else str(value)


def _board_keys(ranking: Ranking) -> dict[str, Any]:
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


def _rows(ranking: Ranking) -> Iterator[dict[str, Any]]:
    """Yields a row for each defense, and then for each baseline of each secret."""
    for standing in ranking.standings:
        yield _row(ranking, standing)
    board = ranking.board
    for secret in board.first.leakage:
        for key in BASELINES:
            if (value := board.baseline(Leak(secret), key)) is not None:
                yield {
                    "defense": key,
                    "baseline": True,
                    "secret": secret,
                    "leakage": value,
                    "whole_person_leakage": board.baseline(Leak(secret, True), key),
                }


def _with_interval(name: str, span: Interval | Share | None) -> dict[str, float | None]:
    values = (span.value, span.low, span.high) if span else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _finite(share: float) -> float | None:
    return share if share < math.inf else None


def _row(ranking: Ranking, standing: Standing) -> dict[str, Any]:
    """Returns one defense's row of the CSV and the JSON. New keys go last, so no column moves."""
    point, rank, board, secrets = standing.point, standing.rank, ranking.board, ranking.secrets
    worst, attacker = point.strongest_attack(secrets)
    secret = worst.secret
    row, whole = Leak(secret), Leak(secret, whole_person=True)
    leaks, of_people = point.scores[row], point.scores.get(whole)
    area = areas(board, secrets).get(point.defense)
    area_rank = area_ranks(board, secrets, ranking.only).get(point.defense)
    pooled_rows = pool_size(board, secret)
    pooled_by_seed = [leak.pooled[pooled_rows] for leak in leaks if pooled_rows in leak.pooled]
    pooled = Interval.mean(pooled_by_seed) if pooled_by_seed else None
    return {
        "rank": rank and rank.number,
        "tied": bool(rank and rank.tied),
        "defense": point.first.defense.name,
        "setting": board.setting(point),
        "yours": point.yours,
        "baseline": False,
        "within_budget": standing.qualifies,
        "over_budget_on_test": standing.over_on_test,
        **_with_interval("utility_kept", point.kept),
        **_with_interval("leak_share", point.leak(secrets)),
        "secret": secret,
        **_with_interval("leakage", Interval.mean(leaks)),
        "pooled_rows": pooled_rows,
        "pooled_leakage": pooled and pooled.value,
        **_with_interval("unseen_utility_kept", point.unseen_kept),
        "command": command_of(point.first),
        "rank_low": rank and rank.low,
        "rank_high": rank and rank.high,
        "useful": point.is_useful,
        **_with_interval("area", area.interval if area else None),
        "ceiling": point.ceilings.get(row),
        "ceiling_share": _finite(point.ceiling(secrets)),
        "made_outside": point.first.defense.made_outside,
        "doubt": reliability_warning(point.records),
        "validation_bound": _finite(point.validation_bound(secrets)) if secrets else None,
        "strongest_attacker": attacker,
        "area_rank_low": area_rank and area_rank.low,
        "area_rank_high": area_rank and area_rank.high,
        "pooled_leakage_low": pooled and pooled.low,
        "pooled_leakage_high": pooled and pooled.high,
        **_with_interval("row_leak_share", point.leaks.get(row)),
        **_with_interval("whole_person_leak_share", point.leaks.get(whole)),
        **_with_interval("whole_person_leakage", Interval.mean(of_people) if of_people else None),
        "whole_person_rows": board.bag_rows,
        "whole_person_ceiling": point.ceilings.get(whole),
        "releases": board.releases[point.defense],
    }
