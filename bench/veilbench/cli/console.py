"""Prints results to standard output, and progress and notices to standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial

from rich.console import Console, Group, RenderableType
from rich.table import Column

from veilbench.core.progress import Stages
from veilbench.report.terminal import WIDTH, plain, wrapped

FIRST_GAP_SECONDS, MAX_GAP_SECONDS = 15, 900


def _console(stderr: bool = False) -> Console:
    """Returns a console as wide as its terminal. A file or a pipe gets $COLUMNS, or else 80."""
    console = Console(stderr=stderr)
    if not console.file.isatty() and not os.environ.get("COLUMNS"):
        console.width = WIDTH
    return console


def width() -> int:
    return _console().width


def show(*parts: RenderableType) -> None:
    _console().print(Group(*parts), crop=False)


def notice(text: str) -> None:
    # While a bar is live, rich replaces `sys.stderr` by a file that prints above the bar.
    print(*wrapped(plain(text).plain, _console(stderr=True).width), sep="\n", file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        notice(f"Warning: {warning}")


@contextmanager
def progress() -> Iterator[Stages]:
    """Shows the current stage: as one live bar on a terminal, and as a few lines elsewhere."""
    console = _console(stderr=True)
    display = _live_bar(console) if console.is_interactive else nullcontext(_ProgressLines())
    # A plug-in's stray print must not end up in the JSON.
    with redirect_stdout(sys.stderr), display as report:
        yield lambda title: partial(report, title)


@contextmanager
def _live_bar(console: Console) -> Iterator[Callable[[str, float], None]]:
    from rich import progress as bars

    # The title gives way on a narrow terminal, so that the bar stays on one line.
    title = Column(no_wrap=True, overflow="ellipsis", max_width=max(console.width - 32, 10))
    columns = (
        bars.SpinnerColumn("line"),
        bars.BarColumn(16),
        bars.TextColumn("{task.completed:>4.0%}"),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False, table_column=title),
    )
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Starting", total=1)

        def report(title: str, share: float) -> None:
            # A task that is complete would stop its clock, which must run through every stage.
            bar.update(task, description=plain(title).plain, completed=min(share, 0.999))

        yield report


class _ProgressLines:
    """Prints the first stage, and then the current one at ever longer intervals."""

    def __init__(self) -> None:
        self._due, self._gap = time.monotonic(), FIRST_GAP_SECONDS

    def __call__(self, title: str, share: float) -> None:
        if (now := time.monotonic()) >= self._due:
            notice(f"{title}: {share:.0%}" if share else f"{title}...")
            self._due, self._gap = now + self._gap, min(2 * self._gap, MAX_GAP_SECONDS)
