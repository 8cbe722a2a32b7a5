"""Sets fresh models on releases, and measures what they find."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from veilbench.core.attacker import Attacker
from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.parallel import one_thread, share_work
from veilbench.core.progress import Progress, unreported
from veilbench.core.record import Measured
from veilbench.core.splits import units
from veilbench.core.target import NonClassTarget, Target
from veilbench.evaluation.model_selection import select_models
from veilbench.evaluation.predictions import Predictions
from veilbench.evaluation.problem import Problem
from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.evaluation.scoring import (
    BLIND,
    FoldScores,
    average,
    pool_sizes,
    score_attempts,
    score_bags,
    score_predictions,
)
from veilbench.evaluation.whole_person import BagThreat, attack_bags
from veilbench.models.device import stack_bytes
from veilbench.stats.arrays import Ints

Solver = Callable[[list[Problem]], list[dict[str, Predictions]]]
# The release's number, the goal's name and the fold.
_Place = tuple[int, str, int]


class _Asked(NamedTuple):
    place: _Place
    question: Problem
    pool_sizes: list[int]
    finds_risks: bool
    # None where there are no bags to attack.
    threat: BagThreat | None


def by_model_selection(attackers: Sequence[Attacker], **how: Any) -> Solver:
    return partial(select_models, attackers=attackers, **how)


@dataclass(frozen=True)
class ByRule:
    """No rule for classes can answer another kind of goal, which then makes its blind attempt."""

    rule: Callable[[Problem], Predictions]

    def __call__(self, questions: list[Problem]) -> list[dict[str, Predictions]]:
        return [{BLIND: self.rule(question)} for question in questions]


@dataclass(frozen=True)
class ReleasedFolds:
    folds: Sequence[ReleasedFold]
    seed: int
    defense: Defense | None = None
    # What progress messages call it.
    name: str = "the undefended data"

    def without_source(self) -> "ReleasedFolds":
        return replace(self, folds=[replace(each, source=None) for each in self.folds])


def measure(
    dataset: Dataset,
    releases: Sequence[ReleasedFolds],
    goals: Sequence[Target],
    solve: Solver,
    device: str,
    progress: Progress = unreported,
    pool: Executor | None = None,
    finds_risks: bool = False,
    bag_attackers: Sequence[Attacker] = (),
) -> list[dict[str, Measured]]:
    """Scores each goal on each release: on single rows and, for a secret, on whole people.

    On a GPU the folds' models train side by side, and on a CPU the `pool` takes some folds.
    """
    goals, person = [goal for goal in goals if goal.scored], dataset.person
    threat = BagThreat(bag_attackers, dataset.shows_sizes, dataset.shows_order)
    has_bags = dataset.people < len(dataset)
    sizes = [
        {
            goal.name: pool_sizes(goal, person, [f.split.only(goal.labelled) for f in each.folds])
            for goal in goals
        }
        for each in releases
    ]

    def asked(number: int, fold: int) -> Iterator[_Asked]:
        own = releases[number]
        for goal in goals:
            # A set of entities asks several questions of each row.
            risky = finds_risks and goal.is_secret and len(goal.questions()) == 1
            on_bags = threat if has_bags and goal.poolers(person) is not None else None
            released, place = own.folds[fold].only(goal.labelled), (number, goal.name, fold)
            for each in goal.questions():
                how = (own.seed, fold, each.name), own.defense, device, dataset.context
                question = Problem(released, each, *how)
                yield _Asked(place, question, sizes[number][goal.name], risky, on_bags)

    groups = _groups(releases, goals, device) if goals else ()
    pieces = [partial(_marked, [a for at in g for a in asked(*at)], solve, person) for g in groups]
    marks: defaultdict[tuple[int, str], dict[int, list[FoldScores]]] = defaultdict(dict)
    progress(0)
    for done, (_, found) in enumerate(share_work(pieces, pool), 1):
        for (number, name, fold), own in found:
            marks[number, name].setdefault(fold, []).append(own)
        progress(done / len(pieces))
    found_by_release: list[dict[str, Measured]] = [{} for _ in releases]
    unit = units(dataset)
    for number, goal in itertools.product(range(len(releases)), goals):
        by_fold = [own for _, own in sorted(marks[number, goal.name].items())]
        if measured := average(goal, by_fold, goal.sampling(person, unit)):
            found_by_release[number][goal.name] = measured
    return found_by_release


def _marked(asked: list[_Asked], solve: Solver, person: Ints) -> list[tuple[_Place, FoldScores]]:
    with one_thread():
        found = [
            (place, score_attempts(question, question.goal, place[2], isinstance(solve, ByRule)))
            for place, question, *_ in asked
            if isinstance(question.goal, NonClassTarget)
        ]
    asked = [each for each in asked if each.question.goal.has_classes]
    # Copies, so that the views which they make are dropped with them.
    fresh = {id(each.question.released): replace(each.question.released) for each in asked}
    questions = [replace(e.question, released=fresh[id(e.question.released)]) for e in asked]
    with one_thread():
        for each, question, guesses in zip(asked, questions, solve(questions), strict=True):
            marks = score_predictions(question, guesses, person, each.pool_sizes, each.finds_risks)
            if each.threat:
                bags = attack_bags(question, guesses, person, each.threat)
                marks = replace(marks, whole_person=score_bags(bags))
            found.append((each.place, marks))
    return found


def _groups(
    releases: Sequence[ReleasedFolds], goals: Sequence[Target], device: str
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
