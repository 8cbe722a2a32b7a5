"""Does the work of `bench leaderboard`: ranks the records, and prints or writes the result."""

import re
from pathlib import Path

from veilbench.cli.console import notice, show, width
from veilbench.core.errors import InputError, unknown
from veilbench.io import store
from veilbench.io.writing import check_output, write_file
from veilbench.report.terminal import WIDTH, as_text, plain

from . import formats
from .figures import IMAGE_FORMATS, Figure, board_figures
from .ranking import Ranking
from .selection import BoardSelection

TEXT_FORMATS = {
    "markdown": formats.as_markdown,
    "csv": formats.as_csv,
    "json": formats.as_json,
    "latex": formats.as_latex,
}
FORMATS = ("table", *TEXT_FORMATS, "html", *IMAGE_FORMATS)
BY_SUFFIX = {"md": "markdown", "tex": "latex", "htm": "html"} | {each: each for each in FORMATS}


def show_leaderboard(
    selection: BoardSelection, style: str | None, output: Path | None, figures_folder: Path | None
) -> None:
    style = style or BY_SUFFIX.get(output.suffix[1:].lower() if output else "", "table")
    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    if style in IMAGE_FORMATS and not output:
        raise InputError(f"--format {style} needs --output.")
    if output:
        # A record must not be overwritten, but an earlier report in the same folder may be.
        check_output(output, [output] if store.holds_a_record(output) else [])
    boards = selection.boards(selection.records())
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
        if style not in TEXT_FORMATS:
            return
    rankings = selection.rankings(boards)
    if figures_folder:
        _save_figures(rankings, figures_folder)
    if is_on_terminal:
        _print_tables(rankings)
    elif not output:
        print(_text(rankings, style).removesuffix("\n"))
    else:
        if style in IMAGE_FORMATS:
            content = _trade_off(rankings, selection).render(style)
        else:
            content = _text(rankings, style).encode(errors="replace")
        write_file(output, content)
        notice(f"Wrote {output}")


def _print_tables(rankings: list[Ranking]) -> None:
    show(formats.for_terminal(rankings, width()))
    # Commands are printed without wrapping, so that they can be copied and run.
    for advice in (each.board.join_advice for each in rankings):
        if advice and advice.commands:
            print(plain("\n  ".join(["To join the published board:", *advice.commands])).plain)


def _text(rankings: list[Ranking], style: str) -> str:
    if style == "html":
        # Imported late, because the page loads every plug-in for its description.
        from .page import as_html

        return as_html(rankings)
    if style in TEXT_FORMATS:
        return TEXT_FORMATS[style](rankings)
    return as_text(formats.for_terminal(rankings, WIDTH)) + "\n"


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
