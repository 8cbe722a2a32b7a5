"""Prints results to standard output, and progress and notices to standard error."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console, Group, RenderableType

from veilbench.core.progress import Stages
from veilbench.report.terminal import WIDTH, plain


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
    _console(stderr=True).print(Group(plain(text)), crop=False)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        notice(f"Warning: {warning}")


@contextmanager
def progress() -> Iterator[Stages]:
    """Shows a bar for each stage on a terminal, and a line for each stage elsewhere."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def stage(title: str) -> Callable[[float], None]:
        task = None

        def report(share: float) -> None:
            nonlocal task
            if task is None:
                task = bars.add_task(plain(title).plain, total=1)
                if not console.is_terminal:
                    notice(f"{title}...")
            bars.update(task, completed=share)

        return report

    # A plug-in's stray print must not end up in the JSON.
    with redirect_stdout(sys.stderr), bars:
        yield stage
