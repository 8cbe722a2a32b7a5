"""Educational Process Mining: real event sequences from an electronics lab."""

import io
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePath

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Events, Steps, Table
from veilbench.core.secrets import Identity
from veilbench.core.target import Task
from veilbench.datasets.bundle import TEXT_SUFFIXES, Bundle, text_columns
from veilbench.datasets.courses.ids import plain_id
from veilbench.datasets.loader import FromFiles, LoadOptions
from veilbench.datasets.viewings import EventsOrFeatures
from veilbench.io.delimited import TextColumns, likely_separator, records
from veilbench.stats.arrays import Floats, Ints, number_by_appearance

# Lab session 1 has no grades, and in 5 the median is the top grade.
GRADED_SESSIONS = (2, 3, 4, 6)
KEYS = ("session", "student_id", "exercise", "activity", "start_time", "end_time")
# idle_time is left out: it is corrupt.
COUNTS = (
    *("mouse_wheel", "mouse_wheel_click", "mouse_click_left", "mouse_click_right"),
    *("mouse_movement", "keystroke"),
)
LOG_COLUMNS = (*KEYS, "idle_time", *COUNTS)


class Epm(FromFiles):
    """What students did in each exercise of an electronics lab, with grades."""

    name = "epm"
    origin = "Vahdat, Oneto, Anguita, Funk and Rauterberg 2015; UCI data set 346."
    terms = "Reported to be CC BY 4.0."
    # The last three are the names that the publisher gives to its two zips and its folder.
    patterns = (
        "epm",
        "epm.zip",
        "educational?process?mining*.zip",
        "EPMDataset*.zip",
        "EPM Dataset 2",
    )

    inputs: EventsOrFeatures = "events"

    @property
    def kind(self) -> str:
        return "events" if self.inputs == "events" else "table"

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        files = Bundle(path)
        logs = _logs(files)
        session, student = (
            np.concatenate([_whole(log, column) for log in logs]) for column in KEYS[:2]
        )
        exercises, exercise = np.unique(_folded(logs, "exercise"), return_inverse=True)
        # The exercise's number is cut off the activity, or it would name the lab session.
        kinds = [re.sub(r"_?\d.*", "", each) for each in _folded(logs, "activity")]
        actions, action = np.unique(kinds, return_inverse=True)
        values = np.vstack(list(map(_values, logs)))

        order = np.lexsort((values[:, 0], exercise, session, student))
        rows, lengths = np.unique(
            np.column_stack([student, session, exercise]), return_counts=True, axis=0
        )
        steps = Steps(action[order], values[order], lengths)
        grade = _grades(files, rows[:, 0], rows[:, 1])
        started = exercises[rows[:, 2]] != "es"
        kept = np.flatnonzero(started & ~np.isnan(grade))
        if not len(kept):
            raise InputError(f"No sequence in {path} has a grade.")
        events = Events(steps.take(kept), tuple(actions.tolist()))
        person, session = number_by_appearance(rows[kept, 0]), rows[kept, 1]
        lab = person * (session.max() + 1) + session
        dataset = Dataset(
            self.name,
            events,
            tasks=(Task("grade", _above_median(grade[kept], session, lab), 2),),
            secrets=(Identity.of("student", person),),
            person=person,
            together=lab,
            warnings=tuple(files.warnings),
            dropped={
                "before the first exercise": int(np.sum(~started)),
                "a lab session without a usable grade": int(started.sum()) - len(kept),
            },
        )
        return dataset if self.inputs == "events" else replace(dataset, inputs=_summaries(events))


def _logs(files: Bundle) -> list[TextColumns]:
    """One joined table, or else the publisher's log for each lab session and student."""
    if joined := files.find(("events",), (*KEYS, *COUNTS)):
        return [joined]
    if logs := [_log(name, text) for name, text in files.texts(_whose_log) if text.strip()]:
        return logs
    raise InputError(f"{files.path} holds neither logs under Processes/Session N nor events.csv.")


def _whose_log(path: PurePath) -> tuple[str, str] | None:
    session = re.fullmatch(r"session[ _]?(\d+)", path.parent.name, re.IGNORECASE)
    is_log = path.stem.isdecimal() and path.suffix.lower() in ("", *TEXT_SUFFIXES)
    return (session[1], path.stem) if session and is_log else None


def _log(name: str, text: str) -> TextColumns:
    """The publisher's have no header, and some copies add one."""
    width = len(LOG_COLUMNS)
    rows = (
        (line, row[:width] if len(row) >= width and not any(row[width:]) else None)
        for line, row in records(io.StringIO(text), likely_separator(text, name), name)
        if row[0].casefold() != KEYS[0]
    )
    return text_columns(name, LOG_COLUMNS, rows)


def _folded(logs: list[TextColumns], column: str) -> list[str]:
    return [plain_id(cell).casefold().rstrip(".") for log in logs for cell in log.text(column)]


def _values(log: TextColumns) -> Floats:
    start, end = _seconds(log, "start_time"), _seconds(log, "end_time")
    return np.column_stack([start, end - start, *(_whole(log, count) for count in COUNTS)])


def _whole(log: TextColumns, column: str) -> Ints:
    if (broken := np.flatnonzero((values := log.numbers(column)) % 1)).size:
        raise log.error(broken[0], column, "is not a whole number")
    return values.astype(np.int64)


def _seconds(table: TextColumns, column: str) -> Floats:
    seconds: dict[str, float] = {}
    for cell in dict.fromkeys(cells := table.text(column)):
        try:
            first, month, last, hour, minute, second = map(int, re.split(r"[-.: T]+", cell))
            year, day = (first, last) if first > 31 else (last, first)
            seconds[cell] = datetime(year, month, day, hour, minute, second, 0, UTC).timestamp()
        except (ValueError, OverflowError):
            row = cells.index(cell)
            raise table.error(row, column, "is not a time such as 2.10.2014 11:25:33") from None
    return np.array([seconds[cell] for cell in cells])


def _grades(files: Bundle, student: Ints, session: Ints) -> Floats:
    columns = ("student_id", *(f"session_{each}" for each in GRADED_SESSIONS))
    table = files.table(("intermediate_grades",), columns)
    students = table.numbers("student_id").tolist()
    grades = {
        (who, lab): grade
        for lab in GRADED_SESSIONS
        for who, grade in zip(students, table.numbers(f"session_{lab}", gaps=True), strict=True)
    }
    return np.array([grades.get(pair, np.nan) for pair in zip(student, session, strict=True)])


def _above_median(grade: Floats, session: Ints, lab: Ints) -> Ints:
    """The median of the students who were at that lab session, each counted once."""
    once = np.unique(lab, return_index=True)[1]
    medians = {each: np.median(grade[once][session[once] == each]) for each in set(session)}
    return np.asarray(grade > [medians[each] for each in session], np.int64)


def _summaries(events: Events) -> Table:
    steps, names = events.steps, events.actions
    totals = np.add.reduceat(steps.values[:, 1:], steps.starts)
    doing = np.eye(len(names))[steps.tokens]
    seconds = np.maximum(totals[:, :1], 1)
    parts = (
        steps.lengths[:, None],
        totals,
        totals[:, 1:] / seconds,
        np.add.reduceat(doing, steps.starts) / steps.lengths[:, None],
        np.add.reduceat(doing * steps.values[:, 1:2], steps.starts) / seconds,
    )
    columns = (
        *("events", "seconds", *COUNTS, *(f"{count}_per_second" for count in COUNTS)),
        *(f"{name}_share_of_{whole}" for whole in ("events", "time") for name in names),
    )
    return Table(np.hstack(parts), columns)
