"""Sets fresh models on a release, fold by fold, and measures what they find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from veilbench.bench.attacker import Attacker
from veilbench.bench.data.dataset import Dataset, Labels
from veilbench.bench.defense import Defense
from veilbench.bench.progress import Progress, unreported
from veilbench.bench.protocol.contest import contest
from veilbench.bench.protocol.guesses import Guess
from veilbench.bench.protocol.marking import Marks, average, mark
from veilbench.bench.protocol.pooling import pool_sizes
from veilbench.bench.protocol.question import Candidate, Question
from veilbench.bench.protocol.released import Released
from veilbench.bench.protocol.splits import Split
from veilbench.bench.records.record import Measured

# Folds share a stack until their views and scores would fill about this much memory.
STACK_BYTES = 2**30

Solver = Callable[[list[Question], Progress], list[dict[str, Guess]]]


def by_contest(
    attackers: Sequence[Attacker], blend: bool, only: Sequence[Candidate] = ()
) -> Solver:
    return lambda questions, progress: contest(questions, attackers, blend, only, progress)


def by_rule(rule: Callable[[Question], Guess]) -> Solver:
    return lambda questions, progress: [{"rule": rule(question)} for question in questions]


@dataclass(frozen=True)
class Examiner:
    dataset: Dataset
    splits: list[Split]
    seed: int
    device: str

    def measure(
        self,
        folds: Sequence[Released],
        targets: Sequence[Labels],
        solve: Solver,
        secret: bool,
        defense: Defense | None = None,
        progress: Progress = unreported,
    ) -> dict[str, Measured]:
        if not targets:
            return {}
        person = self.dataset.person
        sizes = {t.name: pool_sizes(t, person, self.splits) if secret else [] for t in targets}
        marks: dict[str, list[list[Marks]]] = {t.name: [[] for _ in folds] for t in targets}
        together = max(1, int(STACK_BYTES // self._bytes_per_fold(folds[0], targets)))
        for start in range(0, len(folds), together):
            group = range(start, min(start + together, len(folds)))
            asked = [
                (fold, t, labels) for fold in group for t in targets for labels in t.questions()
            ]
            questions = [
                Question(
                    folds[fold],
                    labels,
                    target.metric(secret),
                    (self.seed, fold, labels.name),
                    defense,
                    self.device,
                    self.dataset.context,
                )
                for fold, target, labels in asked
            ]

            def report(share: float, group: range = group) -> None:
                progress((group.start + share * len(group)) / len(folds))

            solved = zip(asked, questions, solve(questions, report), strict=True)
            for (fold, target, _), question, guesses in solved:
                found = mark(question, guesses, person, sizes[target.name], target.kind == "set")
                marks[target.name][fold].append(found)
            del solved, questions, question, guesses
            for fold in group:
                folds[fold].forget_views()
        return {name: average(name, by_fold, secret) for name, by_fold in marks.items()}

    @staticmethod
    def _bytes_per_fold(fold: Released, targets: Sequence[Labels]) -> float:
        classes = np.sum([labels.classes for t in targets for labels in t.questions()])
        scores = (len(fold.validation) + len(fold.test)) * classes * 4
        return float(8 * fold.known.nbytes + 8 * scores)
