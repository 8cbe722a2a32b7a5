"""Tables for the terminal. Names come from users, so nothing in them is read as markup."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from veilbench.core.formatting import format_settings

# Left out at run time, since `bench --help` loads this module.
if TYPE_CHECKING:
    from veilbench.core.record import Estimate, Record


def plain(text: str, style: str = "") -> Text:
    """Control characters are spelled out, so that they cannot steer the terminal."""
    if text.isprintable():
        return Text(text, style=style)
    safe = (
        c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text
    )
    return Text("".join(safe), style=style)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        grid.add_column(plain(header), overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid


def with_interval(estimate: "Estimate") -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f}–{estimate.high:.3f})"


def metric_name(metric: str) -> str:
    spelled = {"word-f1": "word F1", "ndcg@10": "nDCG@10"}
    return metric.upper() if metric in ("auc", "map@5") else spelled.get(metric, metric)


def dataset_title(record: "Record") -> str:
    data = record.dataset
    title = f"{data.name} {format_settings(data.settings)}".rstrip()
    title += " (SIMULATED data)" if data.simulated else ""
    return title if record.encoder.name == "mlp" else f"{title} with {record.encoder.name}"
