"""The pieces of work that a worker takes: a study's baselines, or a batch of cells."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from veilbench.bench.data.dataset import Dataset
from veilbench.bench.hashes import PACKAGE, code_sha256
from veilbench.bench.protocol.baselines import Baselines, find_baselines
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.outcomes import Failure, Outcome, attempt, find_outcomes
from veilbench.bench.protocol.study import Study
from veilbench.bench.training.device import choose_device

# A larger stack is no faster a model, and more is lost when a sweep is stopped.
MOST_STACKED_FOLDS = {"cpu": 25, "cuda": 100}
# The batch's releases are all held at once.
MOST_STACKED_ROWS = 2_000_000

Results = Sequence[Baselines | Outcome | Failure]


@dataclass(frozen=True)
class Entry:
    """A cell and its rows. Entries with equal `study` share their baselines."""

    cell: Cell
    dataset: Dataset = field(repr=False)
    study: str
    number: int


@dataclass(frozen=True)
class Task:
    finds: Literal["baselines", "outcomes"]
    entries: tuple[Entry, ...]
    device: str
    deaths: int = 0

    def built_in_code(self) -> str:
        """To check that a worker on another machine runs the same Veilbench."""
        plugins = self.entries[0].cell.plugins
        return code_sha256(p for p in plugins if type(p).__module__.partition(".")[0] == PACKAGE)

    def failed(self, reason: str) -> Results:
        return [Failure(reason)] * len(self.entries)

    def singly(self) -> list["Task"]:
        return [replace(self, entries=(e,), deaths=self.deaths + 1) for e in self.entries]


class Worker:
    """Keeps the studies that it last used, since one can hold a trained encoder."""

    def __init__(self) -> None:
        self.studies: dict[str, Study] = {}

    def __call__(self, task: Task) -> Results:
        found = attempt(lambda: self._perform(task))
        return [found] * len(task.entries) if isinstance(found, Failure) else found

    def _perform(self, task: Task) -> Results:
        device = choose_device(task.device)
        self.studies = {
            e.study: self.studies.get(e.study) or Study(e.dataset, e.cell, device)
            for e in task.entries
        }
        cells = [(self.studies[entry.study], entry.cell) for entry in task.entries]
        return [find_baselines(cells[0][0])] if task.finds == "baselines" else find_outcomes(cells)


def plan(entries: Sequence[Entry], device: str, workers: int) -> Iterator[Task]:
    """Baselines come just before the first batch that needs them, so that records start early."""
    alike: defaultdict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        alike[_shape(entry)].append(entry)
    started = set()
    fair_share = math.ceil(len(entries) / workers)
    for group in alike.values():
        parts = math.ceil(len(group) / min(_most_together(group[0], device), fair_share))
        for part in range(parts):
            batch = group[part * len(group) // parts : (part + 1) * len(group) // parts]
            for entry in batch:
                if entry.study not in started:
                    started.add(entry.study)
                    yield Task("baselines", (entry,), device)
            if not batch[0].cell.is_baseline:
                yield Task("outcomes", tuple(batch), device)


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
