"""Prints results to standard output, and progress and notices to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console, RenderableType

from veilbench.core.progress import Stages
from veilbench.report.terminal import plain

# Output to a file or a pipe is wide, because a figure split over two lines is hard to search for.
REDIRECTED_WIDTH = 132


def width() -> int:
    return Console().width if sys.stdout.isatty() else REDIRECTED_WIDTH


def show(*parts: RenderableType) -> None:
    console = Console(width=width())
    for part in parts:
        console.print(part, crop=False)


def notice(text: str) -> None:
    Console(stderr=True).print(plain(text), soft_wrap=True)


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
