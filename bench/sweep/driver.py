"""Runs the cells that have no record yet, and saves each record as it comes."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from veilbench.bench.data.dataset import Dataset
from veilbench.bench.errors import InputError
from veilbench.bench.hashes import code_sha256
from veilbench.bench.protocol.baselines import Baselines
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.outcomes import Failure, Outcome
from veilbench.bench.protocol.run import completed
from veilbench.bench.protocol.study import check_scorable
from veilbench.bench.records import store
from veilbench.bench.records.provenance import blank_record
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.crews import Crew
from veilbench.bench.sweep.tasks import Entry, Results, Task, plan

# The first death may be another cell's doing, and the second the machine's.
MOST_DEATHS = 2
DIED = "Its worker died each time: out of memory, or killed."


def entry_for(cell: Cell, dataset: Dataset, number: int = 0) -> Entry:
    shared = cell.encoder, cell.general_attackers, cell.utility_models, cell.blend, cell.protocol
    code = code_sha256([cell.encoder, *cell.general_attackers, *cell.utility_models])
    identity = dataset.sha256(), code, shared, cell.encoder.outside_input(), cell.folds, cell.seed
    return Entry(cell, dataset, hashlib.sha256(repr(identity).encode()).hexdigest(), number)


class Sweep:
    """`records` has one for each distinct cell: finished, or still blank."""

    def __init__(
        self, cells: Sequence[tuple[Cell, Dataset]], folder: Path, notice: Callable[[str], None]
    ) -> None:
        self.folder, self.notice = folder, notice
        self.records: list[Record] = []
        self.waiting: dict[int, Entry] = {}
        for dataset in {id(dataset): dataset for _, dataset in cells}.values():
            check_scorable(dataset)
        paths = set()
        for cell, dataset in cells:
            blank, number = blank_record(cell, dataset), len(self.records)
            if (path := store.path_of(blank, folder)) in paths:
                continue
            paths.add(path)
            saved = self._saved(blank, notice)
            self.records.append(saved or blank)
            if saved is None:
                self.waiting[number] = entry_for(cell, dataset, number)
        self._baselines: dict[str, Baselines | Failure] = {}
        self._outcomes: dict[int, Outcome | Failure | None] = {}

    def _saved(self, blank: Record, notice: Callable[[str], None]) -> Record | None:
        path = store.path_of(blank, self.folder)
        if not path.exists():
            return None
        try:
            saved = store.load(path)
            if saved.key != blank.key or saved.status != "ok" or not saved.leakage:
                raise InputError(f"{path} is not the finished record that its name says.")
        except InputError as error:
            notice(f"{error} It will be computed again.")
            return None
        return saved

    def run(self, crew: Crew, device: str) -> Iterator[Record]:
        """Each record once it is saved, failed ones too."""
        entries, running = list(self.waiting.values()), 0
        self._outcomes = {entry.number: None for entry in entries if entry.cell.is_baseline}
        queue = deque(plan(entries, device, crew.size()))
        while queue or running:
            while queue and running < crew.size():
                task = queue.popleft()
                if task.finds == "outcomes":
                    yield from self._done_elsewhere(task)
                    left = tuple(entry for entry in task.entries if entry.number in self.waiting)
                    task = replace(task, entries=left)
                if task.entries:
                    crew.start(task)
                    running += 1
            for task, results in crew.finished() if running else ():
                running -= 1
                if results is None and task.deaths < MOST_DEATHS:
                    self.notice("A worker died. Its cells start again, one by one.")
                    queue.extendleft(task.singly())
                else:
                    yield from self._take(task, results or task.failed(DIED))

    def _done_elsewhere(self, task: Task) -> Iterator[Record]:
        """By another sweep on the same folder."""
        for entry in task.entries:
            if saved := self._saved(self.records[entry.number], lambda problem: None):
                self.records[entry.number] = saved
                del self.waiting[entry.number]
                yield saved

    def _take(self, task: Task, results: Results) -> Iterator[Record]:
        for entry, result in zip(task.entries, results, strict=True):
            if task.finds == "baselines":
                self._baselines[entry.study] = cast("Baselines | Failure", result)
            else:
                self._outcomes[entry.number] = cast("Outcome | Failure", result)
        for number in [n for n in self._outcomes if self.waiting[n].study in self._baselines]:
            entry, outcome = self.waiting.pop(number), self._outcomes.pop(number)
            baselines = self._baselines[entry.study]
            record = completed(self.records[number], entry.dataset, baselines, outcome)
            store.save(record, self.folder)
            self.records[number] = record
            yield record
