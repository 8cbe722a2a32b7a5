"""The pieces of work that a worker takes: a study's baselines, or a batch of cells."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from veilbench.core.dataset import Dataset
from veilbench.core.errors import Failure, attempt
from veilbench.core.parallel import Helpers
from veilbench.core.progress import Stages, quietly
from veilbench.evaluation.baselines import Baselines, find_baselines
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.results import RunResult, find_outcomes
from veilbench.evaluation.run import Run
from veilbench.models.device import choose_device

# A larger stack is no faster a model, and more is lost when a sweep is stopped.
MOST_STACKED_FOLDS = {"cpu": 25, "cuda": 100}
# The batch's releases are all held at once.
MOST_STACKED_ROWS = 2_000_000

Results = Sequence[Baselines | RunResult | Failure]


@dataclass(frozen=True)
class Entry:
    """A cell on the rows of one split rule. Entries with equal `study` share their baselines."""

    cell: Run
    dataset: Dataset = field(repr=False)
    study: str
    # The cell's number, and the split rule's.
    place: tuple[int, int]


@dataclass(frozen=True)
class Job:
    finds: Literal["baselines", "outcomes"]
    entries: tuple[Entry, ...]
    device: str
    deaths: int = 0

    def failed(self, reason: str) -> Results:
        return [Failure(reason)] * len(self.entries)

    def singly(self) -> list["Job"]:
        return [replace(self, entries=(e,), deaths=self.deaths + 1) for e in self.entries]


class Worker:
    """Keeps the studies that it last used, since one can hold a trained encoder."""

    def __init__(self, stages: Stages = quietly, helpers: Helpers | None = None) -> None:
        self.helpers = helpers or Helpers()
        self.stages, self.studies = stages, dict[str, CrossValidation]()

    def __call__(self, job: Job) -> Results:
        found = attempt(lambda: self._perform(job))
        return [found] * len(job.entries) if isinstance(found, Failure) else found

    def _perform(self, job: Job) -> Results:
        device = choose_device(job.device)
        self.studies = {
            e.study: self.studies.get(e.study)
            or CrossValidation(e.dataset, e.cell, device, self.stages, self.helpers)
            for e in job.entries
        }
        cells = [(self.studies[entry.study], entry.cell) for entry in job.entries]
        return [find_baselines(cells[0][0])] if job.finds == "baselines" else find_outcomes(cells)


def plan(entries: Sequence[Entry], device: str, workers: int) -> Iterator[Job]:
    """Baselines come right after the first batch that needs them, so that records start early."""
    alike: defaultdict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        alike[_shape(entry)].append(entry)
    started = set()
    fair_share = math.ceil(len(entries) / workers)
    for group in alike.values():
        parts = math.ceil(len(group) / min(_most_together(group[0], device), fair_share))
        for part in range(parts):
            batch = group[part * len(group) // parts : (part + 1) * len(group) // parts]
            if not batch[0].cell.is_baseline:
                yield Job("outcomes", tuple(batch), device)
            for entry in batch:
                if entry.study not in started:
                    started.add(entry.study)
                    yield Job("baselines", (entry,), device)


def _shape(entry: Entry) -> Hashable:
    """Fractional settings are strengths, and the others may change the shape of a network."""
    cell = entry.cell
    shaping = [pair for pair in cell.defense if not isinstance(pair[1], float)]
    shared = (cell.encoder, cell.attackers, cell.utility_models, cell.blend, cell.folds)
    return id(entry.dataset), type(cell.defense), repr((shaping, shared)), cell.protocol


def _most_together(entry: Entry, device: str) -> int:
    cell = entry.cell
    if cell.defense.trains_encoder and not cell.encoder.stacks:
        return 1
    folds = MOST_STACKED_FOLDS.get(device, MOST_STACKED_FOLDS["cpu"])
    return max(min(folds, MOST_STACKED_ROWS // len(entry.dataset)) // cell.folds, 1)
