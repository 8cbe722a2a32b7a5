"""Streams log files of any format into a ledger, one line at a time."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

from veilbench.core.errors import InputError
from veilbench.core.progress import Progress
from veilbench.datasets.courses.logs import coursera, edx, tables, xapi
from veilbench.datasets.courses.logs.ledger import Ledger
from veilbench.datasets.courses.logs.values import Skip
from veilbench.io.archives import files_in, members
from veilbench.io.text import DAMAGE, MOST_BYTES, decoded, explained, limited_lines

JSON_FORMATS = {"edx": edx, "coursera": coursera, "xapi": xapi}
FORMATS = ("events", *JSON_FORMATS)
MOST_LINE_CHARACTERS = 2**20
# So many lines of a file that does not fit the format are kept, to tell what it is instead.
SAMPLE_LINES = 200
MOST_NAMED_FILES = 5
BROKEN = "a broken line"

_DOCUMENT = re.compile(r'\s*(\[\s*(\{|$)|\{\s*("(statements|more)"|$))')


def read_logs(
    paths: list[Path], log_format: str, ledger: Ledger, progress: Progress, encoding: str | None
) -> list[str]:
    """Gives warnings for the files that were passed over. It refuses only if all of them were."""
    files: list[Path] = []
    for path in paths:
        with explained(path):
            path.stat()
            # Rotated logs end in a date, so every file of a folder or an archive is read.
            files += files_in(path)
    problems: list[str] = []
    fitted = False
    for done, file in enumerate(files):
        progress(done / len(files))
        with _passed_over(str(file), ledger, problems):
            for name, stream in members(file):
                with _passed_over(name, ledger, problems):
                    # One stray byte must not cost a whole log.
                    text = decoded(stream, name, encoding, errors="replace")
                    fitted |= _read_file(text, name, log_format, ledger)
    named = problems[:MOST_NAMED_FILES]
    if more := len(problems) - len(named):
        named.append(f"The same goes for {more:,} more.")
    if problems and not fitted:
        raise InputError("\n".join(named))
    return [f"Not everything was read. {problem}" for problem in named]


@contextmanager
def _passed_over(name: str, ledger: Ledger, problems: list[str]) -> Iterator[None]:
    ledger.open(name)
    lines = ledger.lines
    try:
        with explained(name):
            yield
    except InputError as error:
        problems.append(str(error))
        if ledger.lines == lines:
            ledger.skip("a file that cannot be read in this format", place=(-1, 1))


def _read_file(stream: IO[str], name: str, log_format: str, ledger: Ledger) -> bool:
    """Whether it held anything in the format."""
    try:
        start = stream.readline(MOST_LINE_CHARACTERS)
        if start.isspace():
            start += stream.read(2**12)
        if not start:
            ledger.skip("an empty file", place=(-1, 1))
            return False
        if log_format == "events":
            tables.read_events(_lines(start, stream, ledger), name, ledger)
        else:
            _read_json(start, stream, name, log_format, ledger)
    except DAMAGE:
        ledger.line += 1
        ledger.skip("the rest of a file that is cut off or damaged")
    return True


def _lines(start: str, stream: IO[str], ledger: Ledger) -> Iterator[str]:
    """The lines of `start` and the rest of the stream. One that is too long is left blank."""
    *whole, cut = start.split("\n")
    rest = limited_lines(stream, MOST_LINE_CHARACTERS)
    joined = (None if end is None else cut + end for end in itertools.chain(rest, [""]))
    lines = itertools.chain((f"{line}\n" for line in whole), itertools.islice(joined, 1), rest)
    for number, line in enumerate(lines, 1):
        if line is None or len(line) > MOST_LINE_CHARACTERS:
            ledger.lines += 1
            ledger.skip("a line of over 1 MB", place=(-1, number))
            line = "\n"
        # DOS ends a text file with this control character.
        yield line.rstrip("\x1a")


def _read_json(start: str, stream: IO[str], name: str, log_format: str, ledger: Ledger) -> None:
    """A record store exports one document. Its statements are numbered as if they were lines."""
    problem = ""
    objects: Iterable[tuple[int, Any]] | None = None
    if _DOCUMENT.match(start):
        start += stream.read(MOST_BYTES)
        try:
            objects = enumerate(_statements(from_json(start.rstrip("\x1a"))), 1)
        except ValueError as error:
            # It may yet be a log whose first line is broken.
            problem = f"It is not valid JSON of up to {MOST_BYTES // 2**20} MB: {error}."
    strangers = _read_objects(
        objects or _objects(_lines(start, stream, ledger)), log_format, ledger
    )
    if strangers is not None:
        advice = problem or _advice(strangers)
        raise InputError(f"{name} is not in the {log_format} format. {advice}")


def _statements(document: Any) -> list[Any]:
    found = document.get("statements", [document]) if isinstance(document, dict) else document
    return found if isinstance(found, list) else [found]


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Each line's number and its JSON, or None."""
    for number, line in enumerate(lines, 1):
        try:
            # A logger may put its own prefix first, and the lines of a list end in commas.
            yield number, from_json(line[line.index("{") :].rstrip(",\n"), cache_strings="keys")
        except ValueError:
            if line.strip():
                yield number, None


def _read_objects(
    objects: Iterable[tuple[int, Any]], log_format: str, ledger: Ledger
) -> list[Any] | None:
    """Where none fits the format, it gives a sample of them."""
    fits, read = JSON_FORMATS[log_format].fits, JSON_FORMATS[log_format].read
    strangers: list[Any] | None = []
    for ledger.line, line in objects:
        ledger.lines += 1
        if type(line) is dict and fits(line):
            strangers = None
            try:
                read(line, ledger)
            except Skip as reason:
                ledger.skip(str(reason))
            except (KeyError, TypeError, AttributeError, ValueError):
                ledger.skip(BROKEN)
            continue
        ledger.skip(BROKEN)
        if strangers is not None and len(strangers) < SAMPLE_LINES:
            strangers.append(line)
    return strangers


def _advice(lines: list[Any]) -> str:
    objects = [line for line in lines if isinstance(line, dict)]
    for other, module in JSON_FORMATS.items():
        if any(map(module.fits, objects)):
            return f"It looks like {other}: try --format {other}."
    if objects:
        return "Its lines are JSON, but lack that format's keys."
    return "Its lines are not JSON objects of up to 1 MB. For a table, try --format events."
