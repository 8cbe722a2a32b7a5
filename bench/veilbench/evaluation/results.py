"""Cells of one defense, trained and examined side by side. One that fails takes no other along."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from veilbench.core.errors import Failure, Result, attempt
from veilbench.core.record import Attention, Measured
from veilbench.core.release import Release
from veilbench.core.warnings import RunWarning
from veilbench.evaluation.cross_validation import CrossValidation, ReleaseScores
from veilbench.evaluation.external import ExternalVectors
from veilbench.evaluation.external_checks import ExternalChecks
from veilbench.evaluation.measure import ReleasedFolds
from veilbench.evaluation.run import Run
from veilbench.stats.arrays import Rng


@dataclass(frozen=True)
class RunResult:
    found: ReleaseScores
    own_adversaries: dict[str, Measured]
    attention: Attention | None
    fitting_seconds: float
    found_by_defense: dict[str, float] = field(default_factory=dict)
    depends_on_luck: bool = False
    doubts: tuple[RunWarning, ...] = ()


def find_outcomes(cells: Sequence[tuple[CrossValidation, Run]]) -> list[RunResult | Failure]:
    """The cells differ in nothing but their seeds and the defense's settings."""
    results: dict[int, RunResult | Failure] = {}
    by_luck: set[int] = set()
    doubts: dict[int, ExternalChecks] = {}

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

    def fit(numbers: list[int]) -> list[tuple[list[Release], ReleasedFolds, float]]:
        chosen, started = [cells[number] for number in numbers], time.perf_counter()
        jobs = [job for study, cell in chosen for job in study.jobs(cell.defense)]
        setup = first.setup(f"Fitting {jobs[0][0].name}")
        untouched = [_state(rows.rng) for _, rows in jobs]
        fits = type(jobs[0][0]).fit_many(jobs, setup)
        drew = untouched != [_state(rows.rng) for _, rows in jobs]
        if (drew or any(e.used_global_generators for e in fits)) and not jobs[0][0].is_steady:
            by_luck.update(numbers)
        fitted, made = iter(fits), []
        for number, (study, cell) in zip(numbers, chosen, strict=True):
            own, doubts[number] = [next(fitted) for _ in study.splits], ExternalChecks()
            folds = study.release(own, cell.defense, doubts[number])
            # Nothing shows that another fit of it would come out alike.
            if isinstance(cell.defense, ExternalVectors) and not all(e.is_unfitted for e in folds):
                by_luck.add(number)
            made.append((own, ReleasedFolds(folds, cell.seed, cell.defense)))
        return [(*each, (time.perf_counter() - started) / len(made)) for each in made]

    def examine(numbers: list[int]) -> list[RunResult]:
        found = first.examine_many([frozen[n][1] for n in numbers], cells[0][1].attackers)
        outcomes = []
        for number, findings in zip(numbers, found, strict=True):
            study, (fitted, released, seconds) = cells[number][0], frozen[number]
            own = study.own_adversaries(fitted, list(released.folds))
            figures = {key: fmean(each.found[key] for each in fitted) for key in fitted[0].found}
            about = study.attention(fitted), seconds, figures, number in by_luck
            outcomes.append(RunResult(findings, own, *about, tuple(doubts[number].cautions())))
        return outcomes

    first = cells[0][0]
    frozen = together(fit, list(range(len(cells))))
    results.update(together(examine, list(frozen)))
    return [results[number] for number in range(len(cells))]


def _state(rng: Rng) -> object:
    """Changes when a number is drawn, or another generator is spawned."""
    return rng.bit_generator.state, getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)
