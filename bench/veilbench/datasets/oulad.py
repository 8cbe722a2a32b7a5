"""The Open University Learning Analytics Dataset, as it stood on day 100 of each module."""

from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute
from veilbench.core.target import Task
from veilbench.core.warnings import WarningKind
from veilbench.datasets.bundle import Bundle
from veilbench.datasets.courses.ids import plain_id
from veilbench.datasets.loader import FromFiles, LoadOptions
from veilbench.io.delimited import TextColumns
from veilbench.stats.arrays import Ints, number_by_appearance

DAY = 100
COURSE = ["code_module", "code_presentation"]
ENROLMENT = [*COURSE, "id_student"]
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


class Oulad(FromFiles):
    """Enrolments at the Open University, with what was known of each by day 100."""

    name = "oulad"
    origin = "Kuzilek, Hlosta and Zdrahal 2017: the publisher's CSV files, without the clicks."
    terms = "CC BY 4.0."
    # The last two are the names of its zip at the Open University and at UCI.
    patterns = ("oulad", "oulad.zip", "anonymisedData.zip", "open?university?learning*.zip")

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        background = ("highest_education", "num_of_prev_attempts", "studied_credits")
        files = Bundle(path)
        info = files.table(("studentInfo", "student"), (*ENROLMENT, *background, *LABELS))
        enrolled = _keys(info, ENROLMENT)
        modules = enrolled.code_module
        columns = {
            **{f"module_{module}": modules == module for module in sorted(set(modules))},
            "starts_in_october": enrolled.code_presentation.str.endswith("J"),
            "highest_education": _coded(info, "highest_education", EDUCATION),
            **{column: info.numbers(column) for column in background[1:]},
            "date_registration": _registration(files, enrolled),
            **_coursework(files, enrolled),
        }

        def labels(column: str) -> tuple[Ints, int]:
            return _coded(info, column, LABELS[column]), max(LABELS[column].values()) + 1

        passed = Task("pass", *labels("final_result"))
        secrets = (Attribute(name, *labels(column)) for name, column in SECRETS.items())
        table = Table(np.column_stack(list(columns.values())).astype(np.float64), tuple(columns))
        person = number_by_appearance(enrolled.id_student.tolist())
        warnings = tuple(files.warnings)
        return Dataset(self.name, table, (passed,), tuple(secrets), person, warnings=warnings)


def _keys(table: TextColumns, columns: list[str]) -> Any:
    """A data frame to join on, whatever the letter case."""
    import pandas as pd

    return pd.DataFrame(
        {name: [plain_id(cell).upper() for cell in table.text(name)] for name in columns}
    )


def _check_join(files: Bundle, rows: Any, name: str, others: Any, columns: list[str]) -> None:
    """A key that is spelled another way would pass for work that was never done."""
    lost = ~rows.set_index(columns).index.isin(others.set_index(columns).index)
    if lost.any():
        files.warnings.append(
            WarningKind.PARTLY_READ(
                f"{lost.sum():,} of {len(rows):,} rows of {name} match no row of the other "
                f"tables in {', '.join(columns)}, and were left out."
            )
        )


def _coded(table: TextColumns, column: str, codes: dict[str, int]) -> Ints:
    cells = [plain_id(cell).casefold() for cell in table.text(column)]
    for row, cell in enumerate(cells):
        if cell not in codes:
            raise table.error(row, column, f"is none of {', '.join(codes)}")
    return np.array([codes[cell] for cell in cells])


def _registration(files: Bundle, enrolled: Any) -> Any:
    # date_unregistration is never read: it gives the result away.
    table = files.table(("studentRegistration",), (*ENROLMENT, "date_registration"))
    joined = _keys(table, ENROLMENT).assign(day=table.numbers("date_registration", gaps=True))
    _check_join(files, joined, "studentRegistration", enrolled, ENROLMENT)
    day = enrolled.merge(joined.drop_duplicates(ENROLMENT, keep="last"), how="left").day
    return day.where(day <= DAY)


def _coursework(files: Bundle, enrolled: Any) -> dict[str, Any]:
    """From the assessments that were both due and handed in by the day."""
    table = files.table(("assessments", "assessment"), (*COURSE, "id_assessment", "date", "weight"))
    plan = _keys(table, [*COURSE, "id_assessment"]).assign(
        deadline=table.numbers("date", gaps=True), weight=table.numbers("weight")
    )
    due = plan[plan.deadline <= DAY].drop_duplicates("id_assessment", keep="last")
    ids = ["id_assessment", "id_student"]
    table = files.table(("studentAssessment",), (*ids, "date_submitted", "score"))
    work = _keys(table, ids).assign(
        day=table.numbers("date_submitted", gaps=True),
        score=np.nan_to_num(table.numbers("score", gaps=True)),
    )
    _check_join(files, plan, "assessments", enrolled, COURSE)
    _check_join(files, work, "studentAssessment", plan, ["id_assessment"])
    _check_join(files, work, "studentAssessment", enrolled, ["id_student"])
    done = work[work.day <= DAY].merge(due).sort_values(["deadline", "day", "score"])
    done = done.assign(points=done.score * done.weight, late=done.day - done.deadline)
    each, rows = done.groupby(ENROLMENT), enrolled.set_index(ENROLMENT).index
    handed_in = each.size().reindex(rows, fill_value=0)
    expected = due.value_counts(COURSE).reindex(rows.droplevel("id_student"), fill_value=0)
    return {
        "handed_in": handed_in,
        "missed": expected.to_numpy() - handed_in,
        "weighted_score": each.points.sum().reindex(rows, fill_value=0) / 100,
        "mean_score": each.score.mean().reindex(rows),
        "lowest_score": each.score.min().reindex(rows),
        "last_score": each.score.last().reindex(rows),
        "mean_days_late": each.late.mean().reindex(rows),
        "last_day_handed_in": each.day.max().reindex(rows),
    }
