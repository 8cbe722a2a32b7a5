"""The one path from cells to records. Every command, and the Python API, takes it."""

import hashlib
import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from veilbench.core.dataset import Dataset
from veilbench.core.errors import Failure, InputError
from veilbench.core.record import Record
from veilbench.core.splits import by_split_rule, check_scorable
from veilbench.core.versions import code_sha256
from veilbench.evaluation.baselines import Baselines
from veilbench.evaluation.recording import SplitResult, blank_record, completed
from veilbench.evaluation.results import RunResult
from veilbench.evaluation.run import Run
from veilbench.io import store
from veilbench.runner.executors import Workers
from veilbench.runner.jobs import Entry, Job, Results, plan

# The first death may be another cell's doing, and the second the machine's.
MOST_DEATHS = 2
DIED = "Its worker died each time: out of memory, or killed."


class Runner:
    """`records` has one for each distinct cell: finished, or still blank.

    With a `folder`, a cell that has a record there is not run, and each new record is saved.
    With `strict`, bad input that shows during the work raises, and is not just a failed record.
    """

    def __init__(
        self,
        cells: Sequence[tuple[Run, Dataset]],
        folder: Path | None = None,
        notice: Callable[[str], None] = warnings.warn,
        strict: bool = False,
    ) -> None:
        self.folder, self.notice, self.strict = folder, notice, strict
        self.records: list[Record] = []
        # By the cell's number: an entry for each split rule.
        self.waiting: dict[int, list[Entry]] = {}
        self._baselines: dict[str, Baselines | Failure] = {}
        self._outcomes: dict[tuple[int, int], RunResult | Failure | None] = {}
        datasets = {id(dataset): dataset for _, dataset in cells}
        known = {key: (each.sha256(), by_split_rule(each)) for key, each in datasets.items()}
        for part in (part for _, parts in known.values() for part in parts):
            check_scorable(part)
        names = set()
        for cell, dataset in cells:
            sha256, parts = known[id(dataset)]
            blank, number = blank_record(cell, dataset, sha256), len(self.records)
            if (name := (dataset.name, blank.key)) in names:
                continue
            names.add(name)
            self.records.append((saved := self._saved(blank, notice)) or blank)
            if saved is None:
                self.waiting[number] = [
                    Entry(cell, part, _study_key(cell, sha256, at), (number, at))
                    for at, part in enumerate(parts)
                ]

    def _saved(self, blank: Record, notice: Callable[[str], None]) -> Record | None:
        if self.folder is None or not (path := store.path_of(blank, self.folder)).exists():
            return None
        try:
            saved = store.load(path)
            if saved.key != blank.key or saved.status != "ok" or not saved.leakage:
                raise InputError(f"{path} is not the finished record that its name says.")
        except InputError as error:
            notice(f"{error} It will be computed again.")
            return None
        return saved

    def run(self, workers: Workers, device: str) -> Iterator[Record]:
        """Each record as it is finished, failed ones too."""
        entries, running = [*itertools.chain(*self.waiting.values())], 0
        self._outcomes = {entry.place: None for entry in entries if entry.cell.is_baseline}
        with closing(workers):
            queue = deque(plan(entries, device, workers.size()))
            while self.waiting:
                while queue and running < workers.size():
                    job = queue.popleft()
                    if job.finds == "outcomes":
                        yield from self._done_elsewhere(job)
                        left = (each for each in job.entries if each.place[0] in self.waiting)
                        job = replace(job, entries=tuple(left))
                    if job.entries:
                        workers.start(job)
                        running += 1
                for job, results in workers.finished() if running else ():
                    running -= 1
                    if results is None and job.deaths < MOST_DEATHS:
                        self.notice("A worker died. Its cells start again, one by one.")
                        queue.extendleft(job.singly())
                    else:
                        yield from self._take(job, results or job.failed(DIED))

    def _done_elsewhere(self, job: Job) -> Iterator[Record]:
        """By another sweep on the same folder."""
        for number in self.waiting.keys() & {entry.place[0] for entry in job.entries}:
            if saved := self._saved(self.records[number], lambda problem: None):
                self.records[number] = saved
                del self.waiting[number]
                yield saved

    def _take(self, job: Job, results: Results) -> Iterator[Record]:
        for entry, result in zip(job.entries, results, strict=True):
            if job.finds == "baselines":
                self._baselines[entry.study] = cast("Baselines | Failure", result)
            else:
                self._outcomes[entry.place] = cast("RunResult | Failure", result)
        for number in sorted(self.waiting.keys() & {number for number, _ in self._outcomes}):
            if record := self._record(number):
                self.records[number] = record
                for entry in self.waiting.pop(number):
                    self._outcomes.pop(entry.place, None)
                if self.folder:
                    store.save(record, self.folder)
                yield record

    def _record(self, number: int) -> Record | None:
        """None while it lacks a result. A failure need not wait for the rest."""
        blank, entries = self.records[number], self.waiting[number]
        outcomes: list[Any] = [self._outcomes.get(entry.place, ...) for entry in entries]
        baselines: list[Any] = [self._baselines.get(entry.study, ...) for entry in entries]
        for failure in (each for each in outcomes + baselines if isinstance(each, Failure)):
            if self.strict and failure.bad_input:
                raise InputError(failure.reason)
            return blank.model_copy(update={"status": "failed", "error": failure.reason})
        if any(each is ... for each in outcomes + baselines):
            return None
        return completed(
            blank, [*map(SplitResult, (e.dataset for e in entries), baselines, outcomes)]
        )


def _study_key(cell: Run, data_sha256: str, part: int) -> str:
    """Equal for cells that share their baselines."""
    shared = cell.encoder, *cell.general_attackers, *cell.utility_models
    plugins = [(each, each.outside_input()) for each in shared], len(cell.utility_models)
    how = (
        cell.blend,
        cell.whole_file,
        cell.finds_risks,
        cell.origin,
        cell.protocol,
        cell.folds,
        cell.seed,
    )
    identity = data_sha256, part, code_sha256(shared), plugins, how
    return hashlib.sha256(repr(identity).encode()).hexdigest()
