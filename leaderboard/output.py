"""The leaderboard in any format, from the folders that were asked for."""

import io
import re
from pathlib import Path

from rich.console import Console

from veilbench.base.errors import InputError, unknown
from veilbench.cli.console import REDIRECTED_WIDTH, notice, show, width
from veilbench.files.cells import number
from veilbench.files.writing import check_output, write_file
from veilbench.records import store
from veilbench.records.record import Record

from . import formats
from .boards import boards_of
from .figures import PICTURES, Figure, figures
from .published import BOARDS
from .ranking import Ranking, rank

OWN = Path("results")
WRITERS = {
    "markdown": formats.markdown,
    "csv": formats.as_csv,
    "json": formats.as_json,
    "latex": formats.latex,
}
FORMATS = ("table", *WRITERS, "html", *PICTURES)
BY_SUFFIX = {"md": "markdown", "tex": "latex", "htm": "html"} | {each: each for each in FORMATS}


def show_leaderboard(
    results: Path | None,
    published: bool,
    dataset: str | None,
    budget: str,
    style: str | None,
    output: Path | None,
    figures_folder: Path | None,
) -> None:
    share = _budget(budget)
    style = style or BY_SUFFIX.get(output.suffix[1:].lower() if output else "", "table")
    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    if style in PICTURES and not output:
        raise InputError(f"--format {style} needs --output.")
    if output:
        # The records are inputs. A report that was written beside them is not.
        check_output(output, [output] * store.holds_a_record(output))
    boards = boards_of(_records(results, published, dataset))
    if style not in ("table", "markdown") or output:
        for board in boards:
            for line in board.left_out:
                notice(f"{board.title}: {line}")
    if not boards:
        notice("No scored records yet. Try `bench run --defense gan --attack mlp`.")
        if style not in WRITERS:
            return
    rankings = [rank(board, share) for board in boards]
    if figures_folder:
        _save_figures(rankings, figures_folder)
    if style == "table" and not output:
        show(formats.terminal(rankings, width()))
    elif not output:
        print(_text(rankings, style).removesuffix("\n"))
    else:
        content = _picture(rankings[0], style) if style in PICTURES else None
        write_file(output, content or _text(rankings, style).encode(errors="replace"))
        notice(f"Wrote {output}")


def _budget(text: str) -> float:
    share = number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= share <= 1:
        raise InputError(f"--budget takes a share from 0 to 1, such as 0.1 or 10%; not {text!r}.")
    return share


def _records(
    results: Path | None, published: bool, dataset: str | None
) -> list[tuple[Record, bool]]:
    if results and published:
        raise InputError("--results and --published each show one set alone. Give one of them.")
    folders = {results: False} if results else {BOARDS: False}
    if not results and not published and OWN.is_dir() and not OWN.samefile(BOARDS):
        folders[OWN] = True
    found = []
    for folder, yours in folders.items():
        records, skipped = store.load_all(folder)
        found += [(record, yours) for record in records]
        for reason in skipped:
            notice(f"Skipped: {reason}")
    if dataset and dataset not in (names := {record.dataset.name for record, _ in found}):
        raise unknown("dataset in these records:", dataset, names)
    found = [pair for pair in found if dataset in (None, pair[0].dataset.name)]
    for record, _ in found:
        if record.status == "failed":
            notice(f"Not shown, since it failed: {record.command}\n  {record.error}")
    return found


def _text(rankings: list[Ranking], style: str) -> str:
    if style == "html":
        from .page import page

        return page([each.board for each in rankings], rankings[0].budget)
    if style in WRITERS:
        return WRITERS[style](rankings)
    console = Console(file=(text := io.StringIO()), width=REDIRECTED_WIDTH)
    console.print(formats.terminal(rankings, REDIRECTED_WIDTH))
    return text.getvalue()


def _picture(ranking: Ranking, style: str) -> bytes:
    spec = figures(ranking.board, [ranking], ranking.budget).get("trade-off")
    if spec is None:
        raise InputError(f"There is no trade-off to draw. {ranking.obstacle}")
    return Figure(ranking.board.title, spec).saved_as(style)


def _save_figures(rankings: list[Ranking], folder: Path) -> None:
    for place, ranking in enumerate(rankings, 1):
        board = ranking.board
        stem = re.sub(r"[^\w-]+", "-", f"{place}-{board.first.dataset.name}")[:60]
        for name, spec in figures(board, [ranking], ranking.budget).items():
            for file, content in Figure(board.title, spec).files(f"{stem}-{name}"):
                write_file(folder / file, content)
    notice(f"Figures: {folder}")
