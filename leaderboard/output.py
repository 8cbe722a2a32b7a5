"""Does the work of `bench leaderboard`: ranks the records, and prints or writes the result."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from veilbench.cli.console import notice, show, width
from veilbench.core.errors import InputError, unknown
from veilbench.core.spec import command_line
from veilbench.core.tracks import TASK
from veilbench.io import store
from veilbench.io.writing import check_output, write_file
from veilbench.report.terminal import WIDTH, as_text, plain

from . import formats
from .figures import IMAGE_FORMATS, Figure, board_figures, drawn_standings
from .ranking import Ranking
from .selection import BoardSelection
from .summary import area_table, undecided_table, winners_table
from .tables import TextTable, board_table, short_table

TABLE_FORMATS = {"markdown": formats.as_markdown, "latex": formats.as_latex}
DATA_FORMATS = {"csv": formats.as_csv, "json": formats.as_json}
FORMATS = ("table", *TABLE_FORMATS, *DATA_FORMATS, "html", *IMAGE_FORMATS)
BY_SUFFIX = {"md": "markdown", "tex": "latex", "htm": "html"} | {each: each for each in FORMATS}
# In the terminal, a board gives up its last rows to fit this many lines, but keeps this many rows.
MAX_LINES, MIN_ROWS = 30, 5


def show_leaderboard(
    selection: BoardSelection,
    style: str | None,
    output: Path | None,
    figures_folder: Path | None,
    verbose: bool,
) -> None:
    style = style or BY_SUFFIX.get(output.suffix[1:].lower() if output else "", "table")
    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    if style in IMAGE_FORMATS and not output:
        raise InputError(f"--format {style} needs --output.")
    if output:
        # A record must not be overwritten, but an earlier report in the same folder may be.
        check_output(output, [output] if store.holds_a_record(output) else [])
    records = selection.records()
    boards = selection.boards(records)
    is_on_terminal = style == "table" and not output
    prints_notes = style in ("table", "markdown") and not output
    for board in boards:
        if not prints_notes:
            for line in (*board.warnings, *board.omissions):
                notice(f"{board.title}: {line}")
        if board.join_advice and not is_on_terminal:
            notice(str(board.join_advice))
    if not boards:
        notice("No scored records yet. Try `bench run --defense gan --attack mlp`.")
        if style not in TABLE_FORMATS | DATA_FORMATS:
            return
    rankings = selection.rankings(boards)
    if figures_folder:
        _save_figures(rankings, figures_folder)
    if is_on_terminal:
        return _print_tables(rankings, selection, verbose)
    if style in IMAGE_FORMATS and output:
        write_file(output, _trade_off(rankings, selection).render(style))
        return notice(f"Wrote {output}")

    if style == "html":
        # Imported late, because the page loads every dataset and attacker for its description.
        from .page import as_html

        if selection.track != TASK.name:
            boards = replace(selection, track=TASK.name).boards(records)
        text = as_html(boards, selection, [each for each, _ in records if each.status == "failed"])
    elif style in DATA_FORMATS:
        text = DATA_FORMATS[style](rankings)
    elif style in TABLE_FORMATS:
        tables = [(board_table if verbose else short_table)(each) for each in rankings]
        text = TABLE_FORMATS[style]([*_summaries(rankings, verbose), *tables])
    else:
        tables = [screen_table(each, verbose) for each in rankings]
        text = (
            as_text(formats.for_terminal([*_summaries(rankings, verbose), *tables], WIDTH)) + "\n"
        )
    if not output:
        return print(text.removesuffix("\n"))
    write_file(output, text.encode(errors="replace"))
    notice(f"Wrote {output}")


def _summaries(rankings: Sequence[Ranking], verbose: bool) -> list[TextTable]:
    """Returns the tables that set two or more boards side by side."""
    makers = [winners_table, undecided_table, *([area_table] if verbose else [])]
    tables = [make(rankings) for make in makers] if len(rankings) > 1 else []
    return [each for each in tables if each.rows or each.notes]


def screen_table(ranking: Ranking, verbose: bool) -> TextTable:
    """Returns a board's table for the terminal."""
    if verbose:
        return board_table(ranking)
    most = len(ranking.standings)
    while True:
        table = short_table(ranking, for_screen=True, most=most)
        lines = as_text(formats.for_terminal([table], WIDTH)).splitlines()
        if len(lines) <= MAX_LINES or most <= MIN_ROWS:
            return table
        most -= 1


def _print_tables(rankings: list[Ranking], selection: BoardSelection, verbose: bool) -> None:
    """Prints the winners of all boards, and each board that was asked for or is the user's."""
    is_asked_for = verbose or selection.dataset or selection.results or selection.only
    shown = [
        each
        for each in rankings
        if is_asked_for or len(rankings) == 1 or any(yours for _, yours in each.board.records)
    ]
    tables = [] if selection.dataset and not verbose else _summaries(rankings, verbose)
    tables += [screen_table(each, verbose) for each in shown]
    show(formats.for_terminal(tables, width()))
    if len(shown) < len(rankings):
        example = max(rankings, key=lambda each: bool(each.winners)).board.first.dataset.name
        track = None if selection.track == TASK.name else selection.track
        print(f"Next: {command_line(['leaderboard'], [('dataset', example), ('track', track)])}")
    # Commands are printed without wrapping, so that they can be copied and run.
    for advice in (each.board.join_advice for each in rankings):
        if advice and advice.commands:
            print(plain("\n  ".join(["To join the published board:", *advice.commands])).plain)


def _trade_off(rankings: list[Ranking], selection: BoardSelection) -> Figure:
    """Returns the trade-off figure of one board. A board with the user's defenses is preferred."""
    for ranking in sorted(rankings, key=lambda each: not selection.own_defenses(each.board)):
        if figure := board_figures(ranking).get("trade-off"):
            break
    else:
        raise InputError(f"There is no trade-off to draw. {rankings[0].obstacle}")
    board = ranking.board
    if len(rankings) > 1:
        notice(
            f"The figure is of one board of {len(rankings)}: {board.title}, {board.method}. "
            "--figures DIR draws them all."
        )
    if (drawn := len(drawn_standings(ranking))) < len(ranking.standings):
        notice(f"The figure has {drawn} of {len(ranking.standings)} defenses. --only chooses them.")
    for other in (each.board for each in rankings if each is not ranking):
        if own := selection.own_defenses(other):
            notice(f"Not in the figure: {', '.join(own)} on {other.title}, {other.method}.")
    return figure


def _save_figures(rankings: list[Ranking], folder: Path) -> None:
    for number, ranking in enumerate(rankings, 1):
        board, figures = ranking.board, board_figures(ranking)
        stem = re.sub(r"[^\w-]+", "-", f"{number}-{board.first.dataset.name}")[:60]
        if "trade-off" not in figures:
            notice(f"There is no trade-off to draw for {board.title}. {ranking.obstacle}")
        for name, figure in figures.items():
            for file, content in figure.files(f"{stem}-{name}"):
                write_file(folder / file, content)
    notice(f"Figures: {folder}")
