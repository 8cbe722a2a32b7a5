"""Sets fresh models on releases, and measures what they find."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from veilbench.bench.attacker import Attacker
from veilbench.bench.data.dataset import Dataset, Labels
from veilbench.bench.defense import Defense
from veilbench.bench.progress import Progress, unreported
from veilbench.bench.protocol.contest import Rules, contest
from veilbench.bench.protocol.guesses import Guess
from veilbench.bench.protocol.marking import Marks, average, mark
from veilbench.bench.protocol.pooling import pool_sizes
from veilbench.bench.protocol.question import Candidate, Question
from veilbench.bench.protocol.released import Released
from veilbench.bench.records.record import Measured
from veilbench.bench.training.device import stack_bytes

Solver = Callable[[list[Question], Progress], list[dict[str, Guess]]]


def by_contest(
    attackers: Sequence[Attacker],
    blend: bool,
    only: Sequence[Candidate] = (),
    rules: Rules | None = None,
) -> Solver:
    return lambda questions, progress: contest(questions, attackers, blend, only, progress, rules)


def by_rule(rule: Callable[[Question], Guess]) -> Solver:
    return lambda questions, progress: [{"rule": rule(question)} for question in questions]


@dataclass(frozen=True)
class Exhibit:
    """The folds of one release."""

    folds: Sequence[Released]
    seed: int
    defense: Defense | None = None


@dataclass(frozen=True)
class Examiner:
    dataset: Dataset
    device: str

    def measure(
        self,
        exhibits: Sequence[Exhibit],
        targets: Sequence[Labels],
        solve: Solver,
        secret: bool,
        progress: Progress = unreported,
    ) -> list[dict[str, Measured]]:
        """The models of all the exhibits' folds train side by side, as far as memory allows."""
        marks: list[dict[str, list[list[Marks]]]] = [
            {t.name: [[] for _ in each.folds] for t in targets} for each in exhibits
        ]
        person, splits = self.dataset.person, [[f.split for f in each.folds] for each in exhibits]
        sizes = [
            {t.name: pool_sizes(t, person, own) if secret else [] for t in targets}
            for own in splits
        ]
        done, total = 0, sum(len(each.folds) for each in exhibits)
        for group in self._groups(exhibits, targets) if targets else ():
            asked = [(*at, t, labels) for at in group for t in targets for labels in t.questions()]
            questions = [
                self._question(exhibits[number], fold, labels, target.metric(secret))
                for number, fold, target, labels in asked
            ]

            def report(share: float, done: int = done, size: int = len(group)) -> None:
                progress((done + share * size) / total)

            solved = zip(asked, questions, solve(questions, report), strict=True)
            for (number, fold, target, _), question, guesses in solved:
                pools = sizes[number][target.name]
                found = mark(question, guesses, person, pools, target.kind == "set")
                marks[number][target.name][fold].append(found)
            del solved, questions, question, guesses
            for number, fold in group:
                exhibits[number].folds[fold].forget_views()
            done += len(group)
        return [{name: average(name, m, secret) for name, m in each.items()} for each in marks]

    def _question(self, exhibit: Exhibit, fold: int, labels: Labels, metric: str) -> Question:
        purpose, context = (exhibit.seed, fold, labels.name), self.dataset.context
        return Question(
            exhibit.folds[fold], labels, metric, purpose, exhibit.defense, self.device, context
        )

    def _groups(
        self, exhibits: Sequence[Exhibit], targets: Sequence[Labels]
    ) -> Iterator[list[tuple[int, int]]]:
        classes = sum(labels.classes for t in targets for labels in t.questions())
        group: list[tuple[int, int]] = []
        filled, room = 0, stack_bytes(self.device)
        for number, exhibit in enumerate(exhibits):
            for fold, released in enumerate(exhibit.folds):
                scores = (len(released.validation) + len(released.test)) * classes * 4
                # About eight views of the release, and as many models' scores.
                size = 8 * (released.known.nbytes + scores)
                if group and filled + size > room:
                    yield group
                    group, filled = [], 0
                group.append((number, fold))
                filled += size
        yield group
