"""Sets fresh models on releases, and measures what they find."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from veilbench.base.progress import Progress, unreported
from veilbench.contest.contest import contest
from veilbench.contest.guesses import Guess
from veilbench.contest.marking import Marks, average, mark
from veilbench.contest.pooling import pool_sizes
from veilbench.contest.question import Question
from veilbench.contest.released import Released
from veilbench.data.dataset import Dataset
from veilbench.goals.goal import Goal
from veilbench.plugins.attacker import Attacker
from veilbench.plugins.defense import Defense
from veilbench.records.record import Measured
from veilbench.training.device import stack_bytes

Solver = Callable[[list[Question], Progress], list[dict[str, Guess]]]


def by_contest(attackers: Sequence[Attacker], **how: Any) -> Solver:
    return lambda questions, progress: contest(questions, attackers, progress=progress, **how)


def by_rule(rule: Callable[[Question], Guess]) -> Solver:
    return lambda questions, progress: [{"rule": rule(question)} for question in questions]


@dataclass(frozen=True)
class ReleasedFolds:
    folds: Sequence[Released]
    seed: int
    defense: Defense | None = None


def measure(
    dataset: Dataset,
    releases: Sequence[ReleasedFolds],
    goals: Sequence[Goal],
    solve: Solver,
    device: str,
    progress: Progress = unreported,
) -> list[dict[str, Measured]]:
    """The models of all the releases' folds train side by side, as far as memory allows."""
    goals, person = [goal for goal in goals if goal.scored], dataset.person
    marks: defaultdict[tuple[int, str], dict[int, list[Marks]]] = defaultdict(dict)
    sizes = [
        {goal.name: pool_sizes(goal, person, [fold.split for fold in each.folds]) for goal in goals}
        for each in releases
    ]

    def question(number: int, fold: int, asked: Goal) -> Question:
        own = releases[number]
        purpose = own.seed, fold, asked.name
        return Question(own.folds[fold], asked, purpose, own.defense, device, dataset.context)

    done, total = 0, sum(len(each.folds) for each in releases)
    for group in _groups(releases, goals, device) if goals else ():
        asked = [
            (n, f, g, question(n, f, q)) for n, f in group for g in goals for q in g.questions()
        ]

        def report(share: float, done: int = done, size: int = len(group)) -> None:
            progress((done + share * size) / total)

        solved = zip(asked, solve([each[3] for each in asked], report), strict=True)
        for (number, fold, goal, own), guesses in solved:
            found = mark(own, guesses, person, sizes[number][goal.name])
            marks[number, goal.name].setdefault(fold, []).append(found)
        del solved, asked, own, guesses
        for number, fold in group:
            releases[number].folds[fold].forget_views()
        done += len(group)
    found_by_release: list[dict[str, Measured]] = [{} for _ in releases]
    for number, goal in itertools.product(range(len(releases)), goals):
        if measured := average(goal, list(marks[number, goal.name].values())):
            found_by_release[number][goal.name] = measured
    return found_by_release


def _groups(
    releases: Sequence[ReleasedFolds], goals: Sequence[Goal], device: str
) -> Iterator[list[tuple[int, int]]]:
    classes = sum(question.classes for goal in goals for question in goal.questions())
    group: list[tuple[int, int]] = []
    filled, room = 0, stack_bytes(device)
    for number, each in enumerate(releases):
        for fold, released in enumerate(each.folds):
            scores = (len(released.validation) + len(released.test)) * classes * 4
            # About eight views of the release, and as many models' scores.
            size = 8 * (released.known.nbytes + scores)
            if group and filled + size > room:
                yield group
                group, filled = [], 0
            group.append((number, fold))
            filled += size
    yield group
