"""Names, numbers and dates as people spell them in a file."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

MISSING = frozenset(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "?", "-", "--", ".", "\\n")
)

_PLAIN_MARKS = str.maketrans(",\uff0e−", "..-")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def folded(name: str) -> str:
    """`Birth Year`, `birth-year` and `birth_year` are one column."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def ambiguous_comma(cells: Sequence[str]) -> int | None:
    """The first cell whose comma may group thousands, unless the column shows it to be decimal."""
    with_comma = [cell for cell in cells if "," in cell]
    if with_comma and (
        any("." in cell and cell != "." for cell in cells)
        or all(map(_COULD_BE_THOUSANDS.fullmatch, with_comma))
    ):
        return cells.index(with_comma[0])
    return None


def number(cell: str) -> float:
    """NaN for anything else. A comma is a decimal mark."""
    try:
        return math.nan if "_" in cell else float(cell.translate(_PLAIN_MARKS))
    except ValueError:
        return math.nan


def inert(text: str) -> str:
    """For a cell that is written: a spreadsheet would run one that opens like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def iso_time(cell: str) -> float:
    """Seconds since 1970, in UTC unless it says otherwise. NaN for anything but ISO 8601."""
    try:
        moment = datetime.fromisoformat(cell)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return math.nan
