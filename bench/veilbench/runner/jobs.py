"""Groups runs into jobs for workers: a batch of runs that train together, or their baselines."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Literal

from veilbench.core.dataset import Dataset
from veilbench.core.errors import Failure, attempt
from veilbench.core.progress import Stages, quietly
from veilbench.evaluation.baselines import Baselines, find_baselines
from veilbench.evaluation.cross_validation import CrossValidation, RunResult, cross_validate
from veilbench.evaluation.run import Run
from veilbench.models.device import choose_device

# A larger batch trains no model faster, and more work is lost when a sweep is stopped.
MAX_BATCH_FOLDS = {"cpu": 25, "cuda": 100}
# The released rows of a batch are all in memory at once.
MAX_BATCH_ROWS = 2_000_000

JobResults = Sequence[Baselines | RunResult | Failure]


@dataclass(frozen=True)
class RunPart:
    """A run on the rows of one split rule. Most datasets have one rule, and so one part."""

    run: Run
    dataset: Dataset = field(repr=False)
    # Equal for the parts that share their folds and baselines.
    baseline_key: str
    # The run's index in its plan, and the index of the split rule.
    index: int
    split_rule: int


@dataclass(frozen=True)
class Job:
    kind: Literal["baselines", "runs"]
    parts: tuple[RunPart, ...]
    device: str
    crashes: int = 0

    def failed(self, reason: str) -> JobResults:
        return [Failure(reason)] * len(self.parts)

    def retries(self) -> list["Job"]:
        """Returns a job for each part, so that the part which crashes a worker is found."""
        return [replace(self, parts=(part,), crashes=self.crashes + 1) for part in self.parts]


class Worker:
    """Performs jobs. It keeps the folds that it last used, since they may hold trained encoders."""

    def __init__(self, stages: Stages = quietly, pool: Executor | None = None) -> None:
        self.stages, self.pool = stages, pool
        self.cross_validations: dict[str, CrossValidation] = {}

    def __call__(self, job: Job) -> JobResults:
        found = attempt(lambda: self._perform(job))
        return [found] * len(job.parts) if isinstance(found, Failure) else found

    def _perform(self, job: Job) -> JobResults:
        device = choose_device(job.device)
        self.cross_validations = {
            part.baseline_key: self.cross_validations.get(part.baseline_key)
            or CrossValidation(part.dataset, part.run, device, self.stages, self.pool)
            for part in job.parts
        }
        runs = [(self.cross_validations[part.baseline_key], part.run) for part in job.parts]
        return [find_baselines(runs[0][0])] if job.kind == "baselines" else cross_validate(runs)


_worker_of_this_process = Worker()


def perform(job: Job) -> JobResults:
    """Performs a job in a worker process."""
    return _worker_of_this_process(job)


def make_jobs(parts: Sequence[RunPart], device: str, workers: int) -> Iterator[Job]:
    """Batches the parts. Baselines follow the first batch that needs them, for early records."""
    groups: defaultdict[Hashable, list[RunPart]] = defaultdict(list)
    for part in parts:
        groups[_batch_key(part)].append(part)
    started = set()
    per_worker = math.ceil(len(parts) / workers)
    for group in groups.values():
        batches = math.ceil(len(group) / min(_max_batch_size(group[0], device), per_worker))
        for at in range(batches):
            batch = group[at * len(group) // batches : (at + 1) * len(group) // batches]
            if not batch[0].run.is_baseline:
                yield Job("runs", tuple(batch), device)
            for part in batch:
                if part.baseline_key not in started:
                    started.add(part.baseline_key)
                    yield Job("baselines", (part,), device)


def _batch_key(part: RunPart) -> Hashable:
    """Returns a key that is equal for runs which can train together.

    They may differ in fractional settings. Any other setting may change the shape of a network.
    """
    run = part.run
    shaping = [pair for pair in run.defense if not isinstance(pair[1], float)]
    shared = (run.encoder, run.attackers, run.utility_models, run.blend, run.folds)
    return id(part.dataset), type(run.defense), run.name, repr((shaping, shared)), run.protocol


def _max_batch_size(part: RunPart, device: str) -> int:
    run = part.run
    if run.defense.trains_encoder and not run.encoder.stacks:
        return 1
    folds = MAX_BATCH_FOLDS.get(device, MAX_BATCH_FOLDS["cpu"])
    return max(min(folds, MAX_BATCH_ROWS // len(part.dataset)) // run.folds, 1)
