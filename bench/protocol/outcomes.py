"""Cells of one defense, trained and examined side by side. One that fails takes no other along."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from veilbench.bench.defense import Fitted
from veilbench.bench.errors import DivergedError, InputError
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.examiner import Exhibit
from veilbench.bench.protocol.study import Findings, Study
from veilbench.bench.records.record import Attention, Measured

Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome:
    found: Findings
    own_adversaries: dict[str, Measured]
    attention: Attention | None
    fitting_seconds: float
    found_by_defense: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    reason: str
    bad_input: bool = False


def attempt(work: Callable[[], Result]) -> Result | Failure:
    try:
        return work()
    except (InputError, DivergedError) as error:
        return Failure(str(error), isinstance(error, InputError))
    # A plug-in may call exit().
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        return Failure(f"{type(error).__name__}: {error} ({where})")


def find_outcomes(cells: Sequence[tuple[Study, Cell]]) -> list[Outcome | Failure]:
    """The cells differ in nothing but their seeds and the defense's settings."""
    results: dict[int, Outcome | Failure] = {}

    def together(
        work: Callable[[list[int]], list[Result]], numbers: list[int]
    ) -> dict[int, Result]:
        found = attempt(lambda: work(numbers)) if numbers else []
        if not isinstance(found, Failure):
            return dict(zip(numbers, found, strict=True))
        if len(numbers) == 1:
            results[numbers[0]] = found
            return {}
        middle = len(numbers) // 2
        return together(work, numbers[:middle]) | together(work, numbers[middle:])

    def fit(numbers: list[int]) -> list[tuple[list[Fitted], Exhibit, float]]:
        chosen, started = [cells[number] for number in numbers], time.perf_counter()
        jobs = [job for study, cell in chosen for job in study.jobs(cell.defense)]
        workshop = first.workshop(f"Fitting {jobs[0][0].name}")
        fitted = iter(type(jobs[0][0]).fit_many(jobs, workshop))
        made = []
        for study, cell in chosen:
            own = [next(fitted) for _ in study.splits]
            made.append((own, Exhibit(study.release(own), cell.seed, cell.defense)))
        return [(*each, (time.perf_counter() - started) / len(made)) for each in made]

    def examine(numbers: list[int]) -> list[Outcome]:
        found = first.examine_many([frozen[n][1] for n in numbers], cells[0][1].attackers)
        outcomes = []
        for number, findings in zip(numbers, found, strict=True):
            study, (fitted, exhibit, seconds) = cells[number][0], frozen[number]
            own = study.own_adversaries(fitted, list(exhibit.folds))
            figures = {key: fmean(each.found[key] for each in fitted) for key in fitted[0].found}
            outcomes.append(Outcome(findings, own, study.attention(fitted), seconds, figures))
        return outcomes

    first = cells[0][0]
    frozen = together(fit, list(range(len(cells))))
    results.update(together(examine, list(frozen)))
    return [results[number] for number in range(len(cells))]
