"""Educational Process Mining: real event sequences from an electronics lab."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from veilbench.base.arrays import Floats, Ints, number_by_appearance
from veilbench.base.errors import InputError
from veilbench.data.dataset import Dataset, Table
from veilbench.data.sequences import Events, Steps
from veilbench.datasets.loader import FromFiles, LoadOptions, table_in
from veilbench.datasets.viewings import EventsOrFeatures
from veilbench.files.delimited import TextColumns, read_columns
from veilbench.goals.identity import Identity
from veilbench.goals.task import Task

# Lab session 1 has no grades, and in 5 the median is the top grade.
GRADED_SESSIONS = (2, 3, 4, 6)
# idle_time is left out: it is corrupt.
COUNTS = (
    *("mouse_wheel", "mouse_wheel_click", "mouse_click_left", "mouse_click_right"),
    *("mouse_movement", "keystroke"),
)


class Epm(FromFiles):
    """What students did in each exercise of an electronics lab, with grades."""

    name = "epm"
    origin = "Vahdat, Oneto, Anguita, Funk and Rauterberg 2015; UCI data set 346, joined as CSV."
    terms = "Reported to be CC BY 4.0."
    patterns = ("epm",)

    inputs: EventsOrFeatures = "events"

    @property
    def kind(self) -> str:
        return "events" if self.inputs == "events" else "table"

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        keys = ("session", "student_id", "exercise", "activity", "start_time", "end_time")
        table = read_columns(table_in(path, "events"), (*keys, *COUNTS))
        session, student = (table.numbers(column).astype(np.int64) for column in keys[:2])
        exercises, exercise = np.unique(
            [e.casefold() for e in table.text("exercise")], return_inverse=True
        )
        # The exercise's number is cut off the activity, or it would name the lab session.
        kinds = [re.sub(r"_?\d.*", "", each).casefold() for each in table.text("activity")]
        actions, action = np.unique(kinds, return_inverse=True)
        start, end = _seconds(table, "start_time"), _seconds(table, "end_time")
        values = np.column_stack([start, end - start, *map(table.numbers, COUNTS)])

        order = np.lexsort((start, exercise, session, student))
        rows, lengths = np.unique(
            np.column_stack([student, session, exercise]), return_counts=True, axis=0
        )
        steps = Steps(action[order], values[order], lengths)
        grade = _grades(table_in(path, "intermediate_grades"), rows[:, 0], rows[:, 1])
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
            dropped={
                "before the first exercise": int(np.sum(~started)),
                "a lab session without a usable grade": int(started.sum()) - len(kept),
            },
        )
        return dataset if self.inputs == "events" else replace(dataset, inputs=_summaries(events))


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


def _grades(path: Path, student: Ints, session: Ints) -> Floats:
    table = read_columns(path, ("student_id", *(f"session_{each}" for each in GRADED_SESSIONS)))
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
