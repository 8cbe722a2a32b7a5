"""Parses column names, numbers and dates in the ways that people write them."""

import math
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime

# The texts that mean a missing value, in lower case.
MISSING = frozenset(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "?", "-", "--", ".", "\\n")
)
# The format of a column of dates is guessed from about this many of its cells.
DATE_FORMAT_SAMPLES = 5

_TO_ASCII_MARKS = str.maketrans(",\uff0e−", "..-")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# The year must have four digits, because 1.2.10 is as likely to be a version as a date.
_DATE = re.compile(
    r"(\d{4}[./]\d\d?[./]\d\d?|(\d\d?|[^\W\d]{3,9})[-./ ]+(\d\d?|[^\W\d]{3,9})[-./, ]+\d{4})\b.*"
)


def normalise_name(name: str) -> str:
    """Normalises a name, so that `Birth Year`, `birth-year` and `birth_year` are equal."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def number(cell: str) -> float:
    """Parses a number, taking a comma as a decimal mark. Returns NaN for any other text."""
    if "_" in cell:
        return math.nan
    try:
        return float(cell.translate(_TO_ASCII_MARKS))
    except ValueError:
        return math.nan


def find_ambiguous_comma(cells: Sequence[str]) -> int | None:
    """Returns the index of the first cell whose comma may group thousands.

    Returns None if there is no comma, or if the column shows that its commas are decimal marks.
    """
    with_comma = [cell for cell in cells if "," in cell]
    if not with_comma:
        return None
    has_point = any("." in cell and cell != "." for cell in cells)
    if has_point or all(map(_COULD_BE_THOUSANDS.fullmatch, with_comma)):
        return cells.index(with_comma[0])
    return None


def escape_formula(text: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def iso_time(cell: str) -> float:
    """Parses an ISO 8601 time as seconds since 1970. Returns NaN for any other text.

    A time without a zone is taken to be in UTC.
    """
    try:
        moment = datetime.fromisoformat(cell)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def parse_dates(cells: Collection[str]) -> list[dict[str, float]]:
    """Parses dates in one format other than ISO 8601, such as 26/05/2024 or May 26, 2024.

    Returns a mapping from text to seconds since 1970 for each format that parses the most cells.
    There are two such formats if no cell tells the day from the month.
    """
    candidates: list[dict[str, float]] = []
    for parsed in _parse_in_each_format(sorted(filter(_DATE.fullmatch, cells))):
        if parsed and parsed not in candidates:
            candidates.append(parsed)
    max_parsed = max(map(len, candidates), default=0)
    return [parsed for parsed in candidates if len(parsed) == max_parsed]


def _parse_in_each_format(dates: list[str]) -> Iterator[dict[str, float]]:
    if not dates:
        return
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        guesses = {
            guess_datetime_format(date, dayfirst=dayfirst and not date[:4].isdigit())
            for date in dates[:: 1 + len(dates) // DATE_FORMAT_SAMPLES]
            for dayfirst in (True, False)
        }
    for guess in sorted(filter(None, guesses)):
        # A sample in May does not show whether the names of months are abbreviated.
        for form in {guess, guess.replace("%B", "%b"), guess.replace("%b", "%B")}:
            times = pd.to_datetime(pd.Series(dates, dates), format=form, errors="coerce", utc=True)
            yield {text: time.timestamp() for text, time in times.dropna().items()}
