"""The protocol from end to end: fit a defense, freeze it, and examine it beside the baselines."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilbench.bench.arrays import Floats
from veilbench.bench.attacker import Attacker
from veilbench.bench.data.dataset import Dataset
from veilbench.bench.data.texts import Texts
from veilbench.bench.defense import Defense, Encode, Fitted, Rows, Sample, Workshop, unchanged
from veilbench.bench.errors import InputError
from veilbench.bench.progress import Stages, quietly
from veilbench.bench.protocol.attention import averaged
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.examiner import Examiner, by_contest, by_rule
from veilbench.bench.protocol.guesses import Guess, as_logits, by_frequency, with_context
from veilbench.bench.protocol.label_counts import LabelCounts
from veilbench.bench.protocol.question import IN_CONTEXT, Candidate, Question
from veilbench.bench.protocol.released import Released, release_rows
from veilbench.bench.protocol.splits import make_splits, units
from veilbench.bench.protocol.words import WordCounts
from veilbench.bench.records.record import Attention, Measured
from veilbench.bench.seeds import stream

FOR_TASKS = (Candidate("prepared", "known"), Candidate(IN_CONTEXT, "known"))


@dataclass(frozen=True)
class Findings:
    utility: dict[str, Measured]
    leakage: dict[str, Measured]
    seconds: dict[str, float]


class Study:
    """A dataset under one cell's encoder, attackers, folds and seed. Baselines are found once."""

    def __init__(
        self, dataset: Dataset, cell: Cell, device: str = "cpu", stages: Stages = quietly
    ) -> None:
        self.dataset, self.cell, self.device, self.stages = dataset, cell, device, stages
        for labels in dataset.tasks + dataset.secrets:
            if len(np.unique(labels.values)) < 2:
                raise InputError(f"{labels.name} has only one value, so there is nothing to guess.")
        self.splits, self._units = make_splits(dataset, cell.seed)[: cell.folds], units(dataset)
        self.examiner = Examiner(dataset, self.splits, cell.seed, device)

    def _sample(self, fold: int, purpose: str) -> Sample:
        data, rng = self.dataset, stream(self.cell.seed, fold, purpose)
        tasks, secrets = (tuple(e for e in g if not e.unseen) for g in (data.tasks, data.secrets))
        everything = Sample(data.inputs, tasks, secrets, data.person, rng, unit=self._units)
        return everything.take(self.splits[fold].defense)

    def _workshop(self, title: str) -> Workshop:
        return Workshop(self.cell.encoder, self.device, self.stages(title))

    @cached_property
    def notes(self) -> list[str]:
        return self.cell.encoder.notes(self.dataset.inputs, self._workshop("Embedding the texts"))

    @cached_property
    def _undefended_encoders(self) -> list[Encode]:
        samples = [self._sample(fold, "undefended") for fold in range(len(self.splits))]
        return self.cell.encoder.undefended(samples, self._workshop("Training the encoder"))

    @cached_property
    def _undefended_vectors(self) -> list[Floats]:
        # A frozen encoder is the same in every fold, and its vectors are held once.
        distinct = {id(encode): encode for encode in self._undefended_encoders}
        vectors = {key: encode(self.dataset.inputs) for key, encode in distinct.items()}
        return [vectors[id(encode)] for encode in self._undefended_encoders]

    def attention(self, fitted: list[Fitted]) -> Attention | None:
        weights = []
        for fold, (own, split) in enumerate(zip(fitted, self.splits, strict=True)):
            if weigh := getattr(own.encode or self._undefended_encoders[fold], "attention", None):
                weights += weigh(self.dataset.inputs.take(split.test))
        return averaged(weights)

    def fit(self, defense: Defense) -> list[Fitted]:
        jobs = []
        for fold, split in enumerate(self.splits):
            values: Floats = np.zeros((len(split.defense), 0))
            if defense.reads_vectors():
                values = self._undefended_vectors[fold][split.defense]
            jobs.append((defense, Rows(**vars(self._sample(fold, "defense")), values=values)))
        return type(defense).fit_many(jobs, self._workshop(f"Fitting {defense.name}"))

    def release(self, fitted: list[Fitted]) -> list[Released]:
        folds = []
        for fold, (frozen, split) in enumerate(zip(fitted, self.splits, strict=True)):
            inputs = self.dataset.inputs
            vectors = frozen.encode(inputs) if frozen.encode else self._undefended_vectors[fold]
            rng = stream(self.cell.seed, fold, "release")
            folds.append(release_rows(frozen.release, vectors, split, rng))
        return folds

    def examine(
        self, folds: list[Released], attackers: tuple[Attacker, ...], defense: Defense | None
    ) -> Findings:
        what = defense.name if defense else "the undefended data"
        started = time.perf_counter()
        solve, progress = by_contest(attackers, self.cell.blend), self.stages(f"Attacking {what}")
        leakage = self.examiner.measure(folds, self.dataset.secrets, solve, True, defense, progress)
        attacked = time.perf_counter()
        views = FOR_TASKS[: 2 if self.dataset.context else 1]
        solve = by_contest(self.cell.utility_models, blend=True, only=views)
        progress = self.stages(f"Learning the tasks from {what}")
        utility = self.examiner.measure(folds, self.dataset.tasks, solve, False, defense, progress)
        seconds = {"attacks": attacked - started, "utility": time.perf_counter() - attacked}
        return Findings(utility, leakage, seconds)

    @cached_property
    def undefended(self) -> Findings:
        general = tuple(attacker for attacker in self.cell.attackers if not attacker.aimed_at)
        folds = self.release([Fitted(unchanged)] * len(self.splits))
        return self.examine(folds, general or self.cell.utility_models, None)

    @cached_property
    def chance(self) -> Findings:
        return self._by_rule(by_frequency)

    def _by_rule(self, rule: Callable[[Question], Guess]) -> Findings:
        folds, solve = self._labels_as_release(), by_rule(rule)
        utility = self.examiner.measure(folds, self.dataset.tasks, solve, secret=False)
        return Findings(
            utility, self.examiner.measure(folds, self.dataset.secrets, solve, True), {}
        )

    @cached_property
    def label_only(self) -> dict[str, Measured]:
        """What the answers to the tasks give away. A release that serves them cannot hide it."""
        if all(task.unseen for task in self.dataset.tasks):
            return (self.context_only or self.chance).leakage
        solve = by_contest([LabelCounts()], blend=False)
        return self.examiner.measure(self._labels_as_release(), self.dataset.secrets, solve, True)

    @cached_property
    def context_only(self) -> Findings | None:
        if self.dataset.context is None:
            return None
        return self._by_rule(lambda question: with_context(question, by_frequency(question)))

    @cached_property
    def words(self) -> dict[str, Measured]:
        """What the texts themselves give away."""
        if not isinstance(self.dataset.inputs, Texts):
            return {}
        progress = self.stages("Attacking the words")
        progress(0)
        solve = by_rule(WordCounts(self.dataset.inputs.values).guess)
        found = self.examiner.measure(self._labels_as_release(), self.dataset.secrets, solve, True)
        progress(1)
        return found

    def _labels_as_release(self) -> list[Released]:
        told = [task.values for task in self.dataset.tasks if not task.unseen]
        labels = np.column_stack(told or [np.zeros(len(self.dataset), int)]).astype(np.float64)
        return [release_rows(unchanged, labels, split, stream()) for split in self.splits]

    def own_adversaries(self, fitted: list[Fitted], folds: list[Released]) -> dict[str, Measured]:
        """How the adversaries that the defense trained against do on the test rows."""
        scorers = {id(fold): each.adversaries for fold, each in zip(folds, fitted, strict=True)}

        def ask(question: Question) -> Guess:
            scorer = scorers[id(question.released)][question.labels.name]
            validation, test = (
                as_logits(scorer(rows), len(rows), question.labels.classes, "The adversary")
                for rows in (question.released.validation, question.released.test)
            )
            return Guess(validation, test, 0, "as trained")

        faced = [s for s in self.dataset.secrets if s.questions()[0].name in fitted[0].adversaries]
        return self.examiner.measure(folds, faced, by_rule(ask), secret=True)
