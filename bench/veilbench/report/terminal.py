"""Formats text, tables and scores. Names come from users, so none is ever read as markup."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from veilbench.core.formatting import format_settings

# `bench --help` loads this module, and must not wait for pydantic.
if TYPE_CHECKING:
    from veilbench.core.record import Estimate, Record
    from veilbench.core.shares import Interval

# The width of output that goes to a file, a pipe or a Python prompt.
WIDTH = 80

# A line of a message is a command if one of these programs follows an indent or "Next:".
COMMAND_LINE = re.compile(r"(Next:)? +(bench|python|pip) ")
# A command breaks only between these: quoted text stays whole, and a flag stays with its value.
ARGUMENT = re.compile(r"""(?:--[\w-]+ (?!-))?(?:'[^']*'|"[^"]*"|[^ ])+""")
# A word of a sentence, with the spaces before it. Code in backticks counts as one word, and
# so does --set with its value.
WORD = re.compile(r" *(?:--set )?(?:`[^`]*`|[^ ])+")
# A figure or an interval in a cell of a table.
FIGURE = re.compile(r"(?<!\S)[-+−(\[]*\d[-\d.,–%e)\]]*(?!\S)")

METRIC_NAMES = {
    "r2": "R²",
    "token-f1": "token F1",
    "auc": "AUC",
    "map@5": "MAP@5",
    "word-f1": "word F1",
    "ndcg@10": "nDCG@10",
}


def wrapped(text: str, width: int = WIDTH) -> Iterator[str]:
    """Yields the lines of a text, wrapped so that its paths and commands can still be copied.

    A long command continues after a backslash. A path that is wider than a line is left whole.
    """
    for line in text.split("\n"):
        indent = line[: len(line) - len(line.lstrip(" "))]
        if cell_len(line) <= width:
            yield line
        elif COMMAND_LINE.match(line):
            yield from _continued(line, indent, width)
        else:
            for part in _filled(WORD.findall(line), indent, indent, width):
                if cell_len(part) > width and "`" in part:
                    yield from _continued(part, indent, width)
                elif cell_len(part) > width and not re.search(r"[/\\]", part):
                    yield from chop_cells(part, width)
                else:
                    yield part


def _continued(command: str, indent: str, width: int) -> list[str]:
    arguments = [f" {each}" for each in ARGUMENT.findall(command)]
    *lines, last = _filled(arguments, indent, indent + "  ", width - 2)
    return [*(f"{line} \\" for line in lines), last]


def _filled(words: Sequence[str], first_indent: str, indent: str, width: int) -> list[str]:
    lines = [first_indent + "".join(words[:1]).lstrip()]
    for word in words[1:]:
        if cell_len(lines[-1] + word) <= width:
            lines[-1] += word
        else:
            lines.append(indent + word.lstrip())
    return lines


class _Paragraph(Text):
    """Text that breaks as `wrapped` does. Rich would break it inside a path or a command."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterable[Segment]:
        is_in_table = options.justify not in (None, "default")
        if is_in_table or self.spans or self.no_wrap:
            yield from super().__rich_console__(console, options)
            return
        for line in wrapped(self.plain, options.max_width):
            yield from (Segment(line, console.get_style(self.style or "none")), Segment.line())


def plain(text: str, style: str = "") -> Text:
    """Returns literal text. Control characters are escaped, so they cannot affect the terminal."""
    return _Paragraph(text if text.isprintable() else "".join(map(_escaped, text)), style=style)


def _escaped(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return character.encode("unicode_escape").decode()


@dataclass(frozen=True)
class Labelled:
    """A text beside a label, such as a status. The text wraps in the space that is left."""

    label: str
    text: str
    style: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterable[Segment]:
        label = plain(self.label).plain
        indent = cell_len(label)
        for line in wrapped(plain(self.text).plain, options.max_width - indent):
            yield Segment(label, console.get_style(self.style or "none"))
            yield from (Segment(line), Segment.line())
            label = " " * indent


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], ruled: bool = True) -> Table:
    """Returns a table in which names wrap to fit, and no figure is ever broken."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    if not ruled:
        grid.box, grid.collapse_padding = None, False
    for header in headers:
        grid.add_column(plain(header), overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
        for column, cell in zip(grid.columns, row, strict=False):
            column.min_width = max([column.min_width or 0, *map(len, FIGURE.findall(cell))])
    return grid


def as_text(*parts: RenderableType, width: int = WIDTH) -> str:
    """Returns what a terminal would show, without its colours and trailing spaces."""
    console = Console(width=width, color_system=None, force_jupyter=False, legacy_windows=False)
    with console.capture() as capture:
        console.print(Group(*parts), crop=False)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def warning_lines(warnings: Iterable[str]) -> list[Text]:
    return [plain(f"Warning: {warning}", "yellow") for warning in warnings]


def join_present(separator: str, *parts: str) -> str:
    """Joins the parts that are not empty."""
    return separator.join(part for part in parts if part)


def with_interval(estimate: "Estimate | Interval") -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f}–{estimate.high:.3f})"


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def dataset_title(record: "Record") -> str:
    """Names a record's dataset, with any settings and encoder that are not the default."""
    data = record.dataset
    title = join_present(" ", data.name, format_settings(data.settings))
    if data.simulated:
        title += " (SIMULATED data)"
    if record.encoder.name != "mlp":
        title += f" with {record.encoder.name}"
    return title
