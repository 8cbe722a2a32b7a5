"""The leaderboard in any format, from the folders that were asked for."""

import io
import re
from pathlib import Path

from rich.console import Console

from veilbench.cli.console import REDIRECTED_WIDTH, notice, show, width
from veilbench.core.errors import InputError, unknown
from veilbench.io import store
from veilbench.io.writing import check_output, write_file
from veilbench.report.terminal import plain

from . import formats
from .boards import Board
from .figures import PICTURES, Figure, captions, figures
from .ranking import Ranking
from .selection import Selection

WRITERS = {
    "markdown": formats.markdown,
    "csv": formats.as_csv,
    "json": formats.as_json,
    "latex": formats.latex,
}
FORMATS = ("table", *WRITERS, "html", *PICTURES)
BY_SUFFIX = {"md": "markdown", "tex": "latex", "htm": "html"} | {each: each for each in FORMATS}


def show_leaderboard(
    selection: Selection, style: str | None, output: Path | None, figures_folder: Path | None
) -> None:
    style = style or BY_SUFFIX.get(output.suffix[1:].lower() if output else "", "table")
    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    if style in PICTURES and not output:
        raise InputError(f"--format {style} needs --output.")
    if output:
        # The records are inputs. A report that was written beside them is not.
        check_output(output, [output] * store.holds_a_record(output))
    boards = selection.boards(selection.records())
    is_on_terminal = style == "table" and not output
    if not is_on_terminal:
        for board in boards:
            _tell_notes(board, has_notes=style == "markdown" and not output)
    if not boards:
        notice("No scored records yet. Try `bench run --defense gan --attack mlp`.")
        if style not in WRITERS:
            return
    rankings = selection.rankings(boards)
    if figures_folder:
        _save_figures(rankings, figures_folder)
    if is_on_terminal:
        show(formats.terminal(rankings, width()))
        # Printed apart, since a command that is wrapped cannot be run.
        for board in (each.board for each in rankings):
            if board.apart and board.apart.commands:
                lines = ["To join the published board:", *board.apart.commands]
                print(plain("\n  ".join(lines)).plain)
    elif not output:
        print(_text(rankings, style).removesuffix("\n"))
    else:
        content = _picture(rankings, selection, style) if style in PICTURES else None
        write_file(output, content or _text(rankings, style).encode(errors="replace"))
        notice(f"Wrote {output}")


def _tell_notes(board: Board, has_notes: bool) -> None:
    for line in () if has_notes else (*board.doubts, *board.omissions):
        notice(f"{board.title}: {line}")
    if board.apart:
        notice(str(board.apart))


def _text(rankings: list[Ranking], style: str) -> str:
    if style == "html":
        from .page import page

        return page(rankings)
    if style in WRITERS:
        return WRITERS[style](rankings)
    console = Console(file=(text := io.StringIO()), width=REDIRECTED_WIDTH)
    console.print(formats.terminal(rankings, REDIRECTED_WIDTH))
    return text.getvalue()


def _picture(rankings: list[Ranking], selection: Selection, style: str) -> bytes:
    """Of one board: the first that has a defense of the user's, if any can be drawn."""
    for ranking in sorted(rankings, key=lambda each: not selection.own_defenses(each.board)):
        if spec := figures(ranking.board, [ranking], ranking.budget).get("trade-off"):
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
    return Figure(board.title, spec, captions(ranking)).saved_as(style)


def _save_figures(rankings: list[Ranking], folder: Path) -> None:
    for place, ranking in enumerate(rankings, 1):
        board = ranking.board
        stem = re.sub(r"[^\w-]+", "-", f"{place}-{board.first.dataset.name}")[:60]
        if "trade-off" not in (drawn := figures(board, [ranking], ranking.budget)):
            notice(f"There is no trade-off to draw for {board.title}. {ranking.obstacle}")
        for name, spec in drawn.items():
            for file, content in Figure(board.title, spec, captions(ranking)).files(
                f"{stem}-{name}"
            ):
                write_file(folder / file, content)
    notice(f"Figures: {folder}")
