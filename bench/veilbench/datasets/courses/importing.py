"""Imports a course from log files, and accounts for every line that is skipped.

The files are streamed one line at a time.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic_core import from_json

from veilbench.core.errors import InputError, unknown
from veilbench.core.progress import Progress, Stages, quietly
from veilbench.datasets.courses.course import ACTIONS, UNANSWERED, Course, Features
from veilbench.datasets.courses.event_log import EventLog, UnusableLineError
from veilbench.datasets.courses.log_formats import (
    FORMATS,
    JSON_FORMATS,
    JsonFormat,
    read_answers,
    read_event_table,
    read_lengths,
    read_problems,
)
from veilbench.datasets.courses.viewings import ViewingBuilder
from veilbench.io.parsing import escape_formula
from veilbench.io.readers.text import (
    DAMAGED_FILE_ERRORS,
    MAX_TEXT_BYTES,
    decode_stream,
    explain_read_errors,
    files_in,
    limited_lines,
    members,
)

MAX_LINE_CHARACTERS = 2**20
# When a file is not in the stated format, this many of its lines are used to guess the right one.
SAMPLE_LINES = 200
MAX_FILES_IN_MESSAGE = 5
BROKEN_LINE = "a broken line"

# This matches the start of a file that is one JSON document, and not one object per line.
_JSON_DOCUMENT_START = re.compile(r'\s*(\[\s*(\{|$)|\{\s*("(statements|more)"|$))')


@dataclass(frozen=True)
class ImportResult:
    """An imported course, with a report of what was read and what was skipped."""

    course: Course
    # The videos' ids, in the order in which the course numbers them.
    videos: list[str]
    lines: int
    learners: int
    # The number of events of each type, under the log's own names.
    event_counts: dict[str, int]
    # For each reason to skip lines, how many were skipped and where the first one is.
    skipped: dict[str, tuple[int, str]]
    warnings: list[str]

    def summary(self) -> str:
        def listed(counts: Iterable[tuple[str, int]]) -> str:
            return ", ".join(f"{kind} {count:,}" for kind, count in counts if count)

        course = self.course
        answered = np.sum(course.correct != UNANSWERED)
        kept = np.bincount(course.clicks.tokens if course.clicks else [], minlength=len(ACTIONS))
        return (
            f"Learners: {self.learners:,} ({len(np.unique(course.student)):,} with a sequence)\n"
            f"Videos: {len(self.videos):,}\n"
            f"Sequences: {len(course):,} ({answered:,} with an answer)\n"
            f"Events in the log: {listed(self.event_counts.items())}\n"
            f"Events in the sequences: {listed(zip(ACTIONS, kept.tolist(), strict=True))}"
        )

    def write_features(self, path: Path) -> None:
        """Writes a CSV file with the published table's columns, where `s` is the quiz result."""
        course = self.course
        with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
            writer = csv.writer(file)
            writer.writerow(("userID", "VidID", *Features._fields, "s"))
            rows = zip(course.student, course.video, course.features, course.correct, strict=True)
            for student, video, features, correct in rows:
                result = "" if correct == UNANSWERED else correct
                writer.writerow(
                    (student, escape_formula(self.videos[video]), *features.tolist(), result)
                )


def import_logs(
    paths: list[Path],
    log_format: str,
    answers: Path | None = None,
    problems: Path | None = None,
    videos: Path | None = None,
    stages: Stages = quietly,
    encoding: str | None = None,
) -> ImportResult:
    """Builds a course from log files, or from folders or archives of them.

    Three optional tables supply what a log lacks: `answers` has quiz results, `problems` maps each
    problem to its video, and `videos` has each video's length.
    """
    if log_format not in FORMATS:
        raise unknown("format", log_format, FORMATS)
    log = EventLog()
    # The small tables are read first, so that a mistake in one is reported at once.
    lengths = read_lengths(videos, encoding) if videos else {}
    video_of_problem = read_problems(problems, encoding) if problems else {}
    if answers:
        read_answers(answers, log, encoding)
    warnings = _read_logs(paths, log_format, log, stages("Reading the logs"), encoding)
    if not log.videos:
        raise _no_events_error(log)
    builder = ViewingBuilder(log, lengths, video_of_problem)
    course = Course.from_viewings(builder.viewings(stages("Replaying the viewings")))
    if not len(course):
        raise _no_events_error(log)
    warnings += builder.warnings
    if np.all(course.correct == UNANSWERED):
        warnings.append(_no_answers_warning(log))
    return ImportResult(
        course=course,
        videos=builder.videos,
        lines=log.lines_read,
        learners=len(builder.learners),
        event_counts=dict(log.event_counts.most_common()),
        skipped={
            reason: (count, log.first_skipped[reason])
            for reason, count in log.skipped.most_common()
        },
        warnings=warnings,
    )


def _no_events_error(log: EventLog) -> InputError:
    reasons = "".join(
        f"\n  {count:,}: {reason} (first at {log.first_skipped[reason]})"
        for reason, count in log.skipped.most_common()
    )
    return InputError(f"No usable video event is in the {log.lines_read:,} lines.{reasons}")


def _no_answers_warning(log: EventLog) -> str:
    if log.answers:
        cause = "No answer could be matched to a viewing; --problems gives each problem's video"
    else:
        cause = "The log has no answers; --answers takes a table of them"
    return f"{cause}. Without a quiz result to learn, this serves for re-identification alone."


def _read_logs(
    paths: list[Path], log_format: str, log: EventLog, progress: Progress, encoding: str | None
) -> list[str]:
    """Reads every file into the log, and returns warnings about the files that it could not read.

    Those files are an error only if no file at all could be read.
    """
    files: list[Path] = []
    for path in paths:
        with explain_read_errors(path):
            # This raises if the path does not exist.
            path.stat()
            # Files are not chosen by suffix, because the names of rotated logs end in a date.
            files += files_in(path)
    errors: list[str] = []
    any_read = False
    for done, file in enumerate(files):
        progress(done / len(files))
        with _collecting_errors(str(file), log, errors):
            for name, stream in members(file):
                with _collecting_errors(name, log, errors):
                    # Invalid bytes are replaced, so that one of them does not lose a whole log.
                    text = decode_stream(stream, name, encoding, errors="replace")
                    if _read_file(text, name, log_format, log):
                        any_read = True
    messages = errors[:MAX_FILES_IN_MESSAGE]
    if len(errors) > MAX_FILES_IN_MESSAGE:
        messages.append(f"The same goes for {len(errors) - MAX_FILES_IN_MESSAGE:,} more.")
    if errors and not any_read:
        raise InputError("\n".join(messages))
    return [f"Not everything was read. {message}" for message in messages]


@contextmanager
def _collecting_errors(name: str, log: EventLog, errors: list[str]) -> Iterator[None]:
    """Starts a file in the log. If reading it fails, the message is added to `errors`."""
    log.start_file(name)
    lines_before = log.lines_read
    try:
        with explain_read_errors(name):
            yield
    except InputError as error:
        errors.append(str(error))
        if log.lines_read == lines_before:
            log.skip("a file that cannot be read in this format", location=log.location(line=1))


def _read_file(stream: IO[str], name: str, log_format: str, log: EventLog) -> bool:
    """Reads one file into the log. Returns False if it is empty, and raises for another format."""
    try:
        start = stream.readline(MAX_LINE_CHARACTERS)
        if start.isspace():
            start += stream.read(2**12)
        if not start:
            log.skip("an empty file", location=log.location(line=1))
            return False
        if log_format == "events":
            read_event_table(_checked_lines(start, stream, log), name, log)
        else:
            _read_json(start, stream, name, log_format, log)
    except DAMAGED_FILE_ERRORS:
        log.line += 1
        log.skip("the rest of a file that is cut off or damaged")
    return True


def _checked_lines(start: str, stream: IO[str], log: EventLog) -> Iterator[str]:
    """Yields a file's lines. One that is too long is counted as skipped, and yielded as blank."""
    for number, line in enumerate(_all_lines(start, stream), 1):
        if line is None or len(line) > MAX_LINE_CHARACTERS:
            log.lines_read += 1
            log.skip("a line of over 1 MB", location=log.location(line=number))
            yield "\n"
        else:
            # DOS ends a text file with this control character.
            yield line.rstrip("\x1a")


def _all_lines(start: str, stream: IO[str]) -> Iterator[str | None]:
    """Yields the lines of `start`, which was read from the stream, and then the remaining lines.

    A remaining line that is too long is yielded as None.
    """
    *complete_lines, partial_line = start.split("\n")
    for line in complete_lines:
        yield f"{line}\n"
    remaining = limited_lines(stream, MAX_LINE_CHARACTERS)
    ending = next(remaining, "")
    yield None if ending is None else partial_line + ending
    yield from remaining


def _read_json(start: str, stream: IO[str], name: str, log_format: str, log: EventLog) -> None:
    """Reads JSON lines, or a single JSON document such as an xAPI record store exports.

    A document's statements are numbered as if they were lines.
    """
    syntax_error = ""
    objects: Iterable[tuple[int, Any]] | None = None
    if _JSON_DOCUMENT_START.match(start):
        start += stream.read(MAX_TEXT_BYTES)
        try:
            objects = enumerate(_statements(from_json(start.rstrip("\x1a"))), 1)
        except ValueError as error:
            # The file may still be JSON lines whose first line is broken, so that is tried next.
            syntax_error = f"It is not valid JSON of up to {MAX_TEXT_BYTES // 2**20} MB: {error}."
    if objects is None:
        objects = _parse_json_lines(_checked_lines(start, stream, log))
    any_matched, unmatched = _read_objects(objects, JSON_FORMATS[log_format], log)
    if not any_matched:
        advice = syntax_error or _suggest_format(unmatched)
        raise InputError(f"{name} is not in the {log_format} format. {advice}")


def _statements(document: Any) -> list[Any]:
    """Returns the statements of a document: a list, an object that holds one, or one statement."""
    if isinstance(document, dict):
        document = document.get("statements", [document])
    return document if isinstance(document, list) else [document]


def _parse_json_lines(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Yields the number of each line that is not blank, with its object or None if it is broken."""
    for number, line in enumerate(lines, 1):
        try:
            # A logger may put its own prefix first, and the lines of a list end in commas.
            yield number, from_json(line[line.index("{") :].rstrip(",\n"), cache_strings="keys")
        except ValueError:
            if line.strip():
                yield number, None


def _read_objects(
    objects: Iterable[tuple[int, Any]], json_format: JsonFormat, log: EventLog
) -> tuple[bool, list[Any]]:
    """Adds objects to the log. Returns whether any was in the format, and a sample of the rest."""
    any_matched = False
    unmatched: list[Any] = []
    for number, line in objects:
        log.line = number
        log.lines_read += 1
        if type(line) is dict and json_format.matches(line):
            any_matched = True
            try:
                json_format.read(line, log)
            except UnusableLineError as reason:
                log.skip(str(reason))
            except (KeyError, TypeError, AttributeError, ValueError):
                log.skip(BROKEN_LINE)
        else:
            log.skip(BROKEN_LINE)
            if not any_matched and len(unmatched) < SAMPLE_LINES:
                unmatched.append(line)
    return any_matched, unmatched


def _suggest_format(lines: list[Any]) -> str:
    """Returns a sentence that says which format these parsed lines seem to be in."""
    objects = [line for line in lines if isinstance(line, dict)]
    for name, json_format in JSON_FORMATS.items():
        if any(map(json_format.matches, objects)):
            return f"It looks like {name}: try --format {name}."
    if objects:
        return "Its lines are JSON, but lack that format's keys."
    return "Its lines are not JSON objects of up to 1 MB. For a table, try --format events."
