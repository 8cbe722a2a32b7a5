"""Streams log files of any format into a ledger, one line at a time."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

from veilbench.base.errors import InputError
from veilbench.base.progress import Progress
from veilbench.courses.logs import coursera, edx, tables, xapi
from veilbench.courses.logs.ledger import Ledger
from veilbench.courses.logs.values import Skip
from veilbench.files.archives import text_members
from veilbench.files.text import DAMAGE, limited_lines, whole

JSON_FORMATS = {"edx": edx, "coursera": coursera, "xapi": xapi}
FORMATS = ("events", *JSON_FORMATS)
MOST_LINE_CHARACTERS = 2**20
# A file of which none of this many first lines fits the format is refused.
TRIAL_LINES = 200
BROKEN = "a broken line"

_DOCUMENT = re.compile(r'\s*(\[\s*(\{|$)|\{\s*("(statements|more)"|$))')


def read_logs(
    paths: list[Path], log_format: str, ledger: Ledger, progress: Progress, encoding: str | None
) -> None:
    for done, path in enumerate(paths):
        progress(done / len(paths))
        # Rotated logs end in a date, so every file of a folder or an archive is read.
        for name, stream in text_members(path, ("",), encoding):
            ledger.open(name)
            try:
                if log_format == "events":
                    tables.read_events(_lines(stream, name), name, ledger)
                else:
                    _read_objects(_objects(stream, name), name, log_format, ledger)
            except DAMAGE:
                ledger.line += 1
                ledger.skip("the rest of a file that is cut off or damaged")


def _lines(stream: IO[str], name: str, first: int = 1) -> Iterator[str]:
    for number, line in enumerate(limited_lines(stream, MOST_LINE_CHARACTERS), first):
        if line is None:
            raise _too_long(name, number)
        yield line


def _too_long(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}, is longer than the limit of 1 MB a line.")


def _objects(stream: IO[str], name: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and its JSON, or None."""
    first = stream.readline(MOST_LINE_CHARACTERS + 1)
    if first.strip() and _DOCUMENT.match(first):
        yield from _statements(first + whole(stream, name), name)
        return
    if len(first) > MOST_LINE_CHARACTERS:
        raise _too_long(name, 1)
    for number, line in enumerate(itertools.chain([first], _lines(stream, name, 2)), 1):
        try:
            # A logger may put its own prefix first.
            yield number, from_json(line[line.index("{") :], cache_strings="keys")
        except ValueError:
            if line.strip():
                yield number, None


def _statements(text: str, name: str) -> Iterable[tuple[int, Any]]:
    """A record store exports one document. Its statements are numbered as if they were lines."""
    try:
        document = from_json(text)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
    found = document.get("statements", [document]) if isinstance(document, dict) else document
    return enumerate(found if isinstance(found, list) else [found], 1)


def _read_objects(
    objects: Iterable[tuple[int, Any]], name: str, log_format: str, ledger: Ledger
) -> None:
    fits, read = JSON_FORMATS[log_format].fits, JSON_FORMATS[log_format].read
    strangers: list[Any] = []
    fitted = False
    for ledger.line, line in objects:
        ledger.lines += 1
        if type(line) is dict and fits(line):
            fitted = True
            try:
                read(line, ledger)
            except Skip as reason:
                ledger.skip(str(reason))
            except (KeyError, TypeError, AttributeError, ValueError):
                ledger.skip(BROKEN)
            continue
        ledger.skip(BROKEN)
        if not fitted:
            strangers.append(line)
            if len(strangers) == TRIAL_LINES:
                break
    if strangers and not fitted:
        raise InputError(f"{name} is not in the {log_format} format. {_advice(strangers)}")


def _advice(lines: list[Any]) -> str:
    objects = [line for line in lines if isinstance(line, dict)]
    for other, module in JSON_FORMATS.items():
        if any(map(module.fits, objects)):
            return f"It looks like {other}: try --format {other}."
    if objects:
        return "Its lines are JSON, but lack that format's keys."
    return "Its lines are not JSON objects. For a table, try --format events."
