"""Which models train together, and which rows each gets at each step."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from veilbench.stats.arrays import Ints, Rng

Job = TypeVar("Job")
Result = TypeVar("Result")


def train_by_shape(
    jobs: Sequence[Job],
    shape: Callable[[Job], Hashable],
    train: Callable[[list[Job]], list[Result]],
) -> list[Result]:
    """Train the jobs that share a shape together, and return the results in the jobs' order."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        groups[shape(job)].append(number)
    results: dict[int, Result] = {}
    for numbers in groups.values():
        results.update(zip(numbers, train([jobs[number] for number in numbers]), strict=True))
    return [results[number] for number in range(len(jobs))]


class Batches:
    """The models' rows are laid end to end. Each pass over a model's rows is reshuffled."""

    def __init__(self, sizes: Sequence[int], rngs: Sequence[Rng]) -> None:
        starts = itertools.accumulate(sizes, initial=0)
        self._orders = [
            _shuffled_forever(start, size, rng.spawn(1)[0])
            for start, size, rng in zip(starts, sizes, rngs, strict=False)
        ]
        self._waiting: list[Ints] = [np.zeros(0, np.int64) for _ in sizes]

    def __call__(self, steps: int, batch: int) -> Ints:
        """Row numbers, as steps × models × batch."""
        wanted, chosen = steps * batch, []
        for model, order in enumerate(self._orders):
            while len(self._waiting[model]) < wanted:
                self._waiting[model] = np.concatenate([self._waiting[model], next(order)])
            rows, self._waiting[model] = np.split(self._waiting[model], [wanted])
            chosen.append(rows.reshape(steps, batch))
        return np.stack(chosen, axis=1)

    def keep(self, models: Sequence[int]) -> None:
        self._orders = [self._orders[model] for model in models]
        self._waiting = [self._waiting[model] for model in models]


def _shuffled_forever(start: int, size: int, rng: Rng) -> Iterator[Ints]:
    while True:
        yield start + rng.permutation(size)
