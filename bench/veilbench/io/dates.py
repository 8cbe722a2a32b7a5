"""A column of dates in one spelling other than ISO 8601's, such as 26/05/2024 or May 26, 2024."""

import re
import warnings
from collections.abc import Collection, Iterator

# With a year of four digits: 1.2.10 is as likely to be a version.
WRITTEN_DATE = re.compile(
    r"(\d{4}[./]\d\d?[./]\d\d?|(\d\d?|[^\W\d]{3,9})[-./ ]+(\d\d?|[^\W\d]{3,9})[-./, ]+\d{4})\b.*"
)
FORMAT_SAMPLES = 5


def readings(cells: Collection[str]) -> list[dict[str, float]]:
    """Seconds since 1970 for the cells that a format reads, under each format that reads most.

    There are two where nothing tells the day from the month.
    """
    found: list[dict[str, float]] = []
    for each in _by_format(sorted(filter(WRITTEN_DATE.fullmatch, cells))):
        if each and each not in found:
            found.append(each)
    return [each for each in found if len(each) == max(map(len, found))]


def _by_format(dates: list[str]) -> Iterator[dict[str, float]]:
    if not dates:
        return
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        formats = {
            guess_datetime_format(each, dayfirst=dayfirst and not each[:4].isdigit())
            for each in dates[:: 1 + len(dates) // FORMAT_SAMPLES]
            for dayfirst in (True, False)
        }
    for form in sorted(filter(None, formats)):
        # May is spelled alike in full and in short.
        for own in {form, form.replace("%B", "%b"), form.replace("%b", "%B")}:
            moments = pd.to_datetime(pd.Series(dates, dates), format=own, errors="coerce", utc=True)
            yield {text: moment.timestamp() for text, moment in moments.dropna().items()}
