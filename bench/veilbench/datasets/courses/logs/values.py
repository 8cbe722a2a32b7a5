"""The times, positions, rates and ids in a log, as platforms spell them."""

import functools
import math
import re

from veilbench.datasets.courses.ids import plain_id
from veilbench.io.parsing import iso_time, number

# No real time, position, rate or length is negative.
UNKNOWN = -1.0
MOST_VIDEO_SECONDS = 24 * 3600
LEAST_RATE, MOST_RATE = 0.05, 16
# As seconds this would be the year 5138, so larger times are milliseconds.
FIRST_MILLISECONDS = 1e11
# The year 2128. Past it lie stamps such as 20240131120000.
LAST_MILLISECONDS = 5e12
# An attempt without a number sorts after those with one.
UNNUMBERED = 10**6
IMPOSSIBLE_POSITION = "an impossible position"

_EDX_ID = re.compile(r"block@([^/?]+)$|^i4x[-:].*?[-/](?:video|problem)[-/](.+)$")


class Skip(Exception):
    """A line that cannot be used. The message is the reason, and never quotes the line."""


def _number(value: object) -> float:
    if type(value) is float:
        return value
    # Through text, since a huge integer would overflow and `true` is no number.
    return number(str(value)) if type(value) in (int, str) else float("nan")


def position(value: object) -> float:
    if not 0 <= (seconds := _number(value)) <= MOST_VIDEO_SECONDS:
        raise Skip(IMPOSSIBLE_POSITION)
    return seconds


def position_if_any(value: object) -> float:
    return UNKNOWN if value is None or value == "" else position(value)


def length_if_any(value: object) -> float:
    return seconds if 0 < (seconds := _number(value)) <= MOST_VIDEO_SECONDS else UNKNOWN


def rate_if_any(value: object) -> float:
    times = _number(value.strip().rstrip("xX×") if isinstance(value, str) else value)
    return times if LEAST_RATE <= times <= MOST_RATE else UNKNOWN


def rate(value: object) -> float:
    if (times := rate_if_any(value)) == UNKNOWN:
        raise Skip("an impossible rate")
    return times


def time(value: object) -> float:
    """ISO 8601, in UTC unless it says otherwise; or seconds or milliseconds since 1970."""
    # A date alone would be midnight, before that day's events.
    if isinstance(value, str) and value[4:5] == "-" and len(value) > len("2024-01-31"):
        if not math.isnan(seconds := iso_time(value)):
            return seconds
    elif 0 <= (count := _number(value)) < LAST_MILLISECONDS:
        return count / 1000 if count >= FIRST_MILLISECONDS else count
    raise Skip("a time that is neither ISO 8601 nor a Unix time")


def full_marks(grade: object, most: object) -> bool:
    got, possible = _number(grade), _number(most)
    if not (0 < possible < math.inf and math.isfinite(got)):
        raise Skip("an answer without a grade")
    return got >= possible


def attempt(value: object) -> int:
    return int(count) if 0 <= (count := _number(value)) < UNNUMBERED else UNNUMBERED


@functools.lru_cache(maxsize=2**16)
def item(name: str) -> str:
    """Open edX spells one video's or problem's id in several ways, which share their ending."""
    found = _EDX_ID.search(name := plain_id(name))
    return found[1] or found[2] if found else name
