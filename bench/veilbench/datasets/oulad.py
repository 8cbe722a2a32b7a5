"""The Open University Learning Analytics Dataset, as it stood on day 100 of each module."""

from pathlib import Path

import numpy as np

from veilbench.base.arrays import Floats, Ints, number_by_appearance
from veilbench.data.dataset import Dataset, Table
from veilbench.datasets.loader import FromFiles, LoadOptions, table_in
from veilbench.files.delimited import TextColumns, read_columns
from veilbench.goals.attribute import Attribute
from veilbench.goals.task import Task

DAY = 100
ENROLMENT = ("code_module", "code_presentation", "id_student")
NO_YES = {"n": 0, "y": 1, "false": 0, "true": 1, "0": 0, "1": 1}
LABELS = {
    "final_result": {"fail": 0, "withdrawn": 0, "pass": 1, "distinction": 1},
    "gender": {"f": 0, "m": 1},
    "age_band": {"0-35": 0, "35-55": 1, "55<=": 2},
    "disability": NO_YES,
}
SECRETS = {"gender": "gender", "age": "age_band", "disability": "disability"}
EDUCATION = {
    "no formal quals": 0,
    "lower than a level": 1,
    "a level or equivalent": 2,
    "he qualification": 3,
    "post graduate qualification": 4,
}

Key = tuple[str, ...]


class Oulad(FromFiles):
    """Enrolments at the Open University, with what was known of each by day 100."""

    name = "oulad"
    origin = "Kuzilek, Hlosta and Zdrahal 2017: the publisher's CSV files, without the clicks."
    terms = "CC BY 4.0."
    patterns = ("oulad",)

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        background = ("highest_education", "num_of_prev_attempts", "studied_credits")
        info = read_columns(
            table_in(path, "studentInfo", "student"), (*ENROLMENT, *background, *LABELS)
        )
        keys = _keys(info, ENROLMENT)
        # date_unregistration is never read: it gives the result away.
        joined = read_columns(
            table_in(path, "studentRegistration"), (*ENROLMENT, "date_registration")
        )
        dates = joined.numbers("date_registration", gaps=True)
        registered = dict(
            zip(_keys(joined, ENROLMENT), np.where(dates <= DAY, dates, np.nan), strict=True)
        )
        columns = {
            **{
                f"module_{module}": np.array([key[0] == module for key in keys])
                for module in sorted({key[0] for key in keys})
            },
            "starts_in_october": np.array([key[1].endswith("J") for key in keys]),
            "highest_education": _coded(info, "highest_education", EDUCATION),
            **{column: info.numbers(column) for column in background[1:]},
            "date_registration": np.array([registered.get(key, np.nan) for key in keys]),
            **_coursework(path, keys),
        }

        def labels(column: str) -> tuple[Ints, int]:
            return _coded(info, column, LABELS[column]), max(LABELS[column].values()) + 1

        passed = Task("pass", *labels("final_result"))
        secrets = (Attribute(name, *labels(column)) for name, column in SECRETS.items())
        table = Table(np.column_stack(list(columns.values())).astype(np.float64), tuple(columns))
        person = number_by_appearance(info.text("id_student"))
        return Dataset(self.name, table, (passed,), tuple(secrets), person)


def _keys(table: TextColumns, columns: tuple[str, ...]) -> list[Key]:
    return list(zip(*([cell.upper() for cell in table.text(c)] for c in columns), strict=True))


def _coded(table: TextColumns, column: str, codes: dict[str, int]) -> Ints:
    cells = [cell.casefold() for cell in table.text(column)]
    for row, cell in enumerate(cells):
        if cell not in codes:
            raise table.error(row, column, f"is none of {', '.join(codes)}")
    return np.array([codes[cell] for cell in cells])


def _coursework(path: Path, keys: list[Key]) -> dict[str, Floats]:
    """From the assessments that were both due and handed in by the day."""
    course = ENROLMENT[:2]
    plan = read_columns(
        table_in(path, "assessments", "assessment"), (*course, "id_assessment", "date", "weight")
    )
    facts = zip(
        _keys(plan, course), plan.numbers("date", gaps=True), plan.numbers("weight"), strict=True
    )
    due = {
        name: fact
        for name, fact in zip(plan.text("id_assessment"), facts, strict=True)
        if fact[1] <= DAY
    }
    work = read_columns(
        table_in(path, "studentAssessment"),
        ("id_assessment", "id_student", "date_submitted", "score"),
    )
    done: dict[Key, list[tuple[float, ...]]] = {key: [] for key in keys}
    days, scores = (work.numbers(column, gaps=True) for column in ("date_submitted", "score"))
    for (name, student), day, score in zip(
        _keys(work, ("id_assessment", "id_student")), days, scores, strict=True
    ):
        if name in due and day <= DAY:
            module, deadline, weight = due[name]
            done.get((*module, student), []).append((deadline, day, np.nan_to_num(score), weight))
    expected = {
        module: sum(fact[0] == module for fact in due.values()) for module, _, _ in due.values()
    }

    def summary(key: Key) -> tuple[float, ...]:
        missed = expected.get(key[:2], 0) - len(done[key])
        if not (rows := sorted(done[key])):
            return 0, missed, 0, *[np.nan] * 5
        marks, late = [row[2] for row in rows], [row[1] - row[0] for row in rows]
        weighted = sum(row[2] * row[3] for row in rows) / 100
        means = sum(marks) / len(rows), min(marks), marks[-1], sum(late) / len(rows)
        return len(rows), missed, weighted, *means, max(row[1] for row in rows)

    names = (
        *("handed_in", "missed", "weighted_score", "mean_score", "lowest_score", "last_score"),
        *("mean_days_late", "last_day_handed_in"),
    )
    return dict(zip(names, np.array([summary(key) for key in keys]).T, strict=True))
