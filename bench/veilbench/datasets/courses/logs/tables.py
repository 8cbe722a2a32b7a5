"""The plain table of events, and the extra tables of answers, problems and videos."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from veilbench.core.errors import InputError
from veilbench.datasets.courses.clicks import ACTIONS
from veilbench.datasets.courses.course import UNANSWERED
from veilbench.datasets.courses.ids import plain_id
from veilbench.datasets.courses.logs import values
from veilbench.datasets.courses.logs.ledger import RATE, SEEK, Ledger
from veilbench.datasets.courses.logs.values import Skip
from veilbench.io.delimited import NamedColumns, read_columns
from veilbench.io.parsing import MISSING, number

COLUMNS = ("learner", "video", "time", "action", "position")
OPTIONAL_COLUMNS = ("previous_position", "rate", "length", "correct", "attempt")
ANSWER = "answer"
KINDS: dict[str, int] = {action: kind for kind, action in enumerate(ACTIONS)}
YES_OR_NO = {"true": 1, "yes": 1, "correct": 1, "false": 0, "no": 0, "incorrect": 0}
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")


def read_events(lines: Iterable[str], name: str, ledger: Ledger) -> None:
    table = NamedColumns(lines, name, COLUMNS, OPTIONAL_COLUMNS)
    for ledger.line, row in table:
        ledger.lines += 1
        try:
            if row is None:
                raise Skip("values that do not fit the columns")
            if table.separator == "," and any("," in cell for cell in row[4:]):
                raise Skip("a number with a comma that may group thousands")
            _read_row(row, ledger)
        except Skip as reason:
            ledger.skip(str(reason))


def _read_row(row: list[str], ledger: Ledger) -> None:
    name, video, when, action = row[:4]
    cells = ("" if cell.casefold() in MISSING else cell for cell in row[4:])
    at, before, speed, length, correct, attempt = cells
    action = plain_id(action).casefold().rstrip(".")
    if (kind := KINDS.get(action)) is None and action != ANSWER:
        raise Skip(f"an action other than {', '.join(KINDS)} or {ANSWER}")
    ledger.logged[action] += 1
    learner, time = ledger.meet(name), values.time(when)
    if kind is None:
        marks = _correct(correct) if correct else UNANSWERED
        ledger.answer(learner, video, time, values.attempt(attempt), marks)
        return
    position = (values.position if kind == SEEK else values.position_if_any)(at)
    previous = values.position_if_any(before) if kind == SEEK else values.UNKNOWN
    rate = values.rate(speed) if speed or kind == RATE else values.UNKNOWN
    ledger.event(learner, video, time, kind, position, previous, rate, _length(length))


def _correct(cell: str) -> bool:
    """A share of the marks will do too."""
    if not 0 <= (share := YES_OR_NO.get(cell.casefold(), number(cell))) <= 1:
        raise Skip("an answer whose `correct` is not from 0 to 1, true or false")
    return share == 1


def _length(cell: str) -> float:
    if clock := _CLOCK.fullmatch(cell):
        return values.length_if_any(
            3600 * int(clock[1] or 0) + 60 * int(clock[2]) + number(clock[3])
        )
    return values.length_if_any(cell)


def read_answers(path: Path, ledger: Ledger, encoding: str | None = None) -> None:
    optional = ("video", "problem", "time", "attempt", "correct", "grade", "max_grade")
    table = read_columns(path, ("learner",), optional, encoding)
    for either in (("video", "problem"), ("correct", "max_grade")):
        if not any(any(table.cells[column]) for column in either):
            raise InputError(f"{path} needs a column named {' or '.join(either)}.")
    ledger.open(str(path))
    timed = any(table.cells["time"])
    for ledger.line, *row in zip(table.lines, *table.cells.values(), strict=True):
        name, video, problem, when, attempt, correct, grade, most = row
        try:
            marks = _correct(correct) if correct else values.full_marks(grade, most)
            time = values.time(when) if timed else math.inf
            ledger.answer(name, video or problem, time, values.attempt(attempt), marks)
        except Skip as reason:
            ledger.skip(str(reason))


def read_problems(path: Path, encoding: str | None = None) -> dict[str, str]:
    table = read_columns(path, ("problem", "video"), encoding=encoding)
    videos: dict[str, str] = {}
    for row, pair in enumerate(zip(table.text("problem"), table.text("video"), strict=True)):
        problem, video = map(values.item, pair)
        if videos.setdefault(problem, video) != video:
            raise table.error(row, "problem", "already belongs to another video")
    return videos


def read_lengths(path: Path, encoding: str | None = None) -> dict[str, float]:
    table = read_columns(path, ("video", "length"), encoding=encoding)
    if not any(":" in cell for cell in table.text("length")):
        # For its check of commas.
        table.numbers("length")
    lengths: dict[str, float] = {}
    for row, (video, cell) in enumerate(zip(*map(table.text, table.cells), strict=True)):
        if (length := _length(cell)) == values.UNKNOWN:
            raise table.error(row, "length", "is not up to a day, in seconds or as 1:02:30")
        if lengths.setdefault(values.item(video), length) != length:
            raise table.error(row, "video", "already has another length")
    return lengths
