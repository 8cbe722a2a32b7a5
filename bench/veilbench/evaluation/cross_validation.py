"""A dataset's folds under one encoder and seed: fit a defense, freeze it, and examine it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.inputs import Inputs, texts_of
from veilbench.core.linkage import Link, PersonLink
from veilbench.core.parallel import Helpers
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Attention, Measured, NoCeiling
from veilbench.core.release import Encode, Release, Scorer, unchanged
from veilbench.core.splits import make_splits, units
from veilbench.core.target import FOLDS, ReleaseSource, Target
from veilbench.core.versions import is_built_in
from veilbench.evaluation.attention import averaged
from veilbench.evaluation.balance import BALANCE, by_balance
from veilbench.evaluation.ceilings import Ceilings, ceilings
from veilbench.evaluation.external import (
    ExternalVectors,
    Supplied,
    as_released,
    distinct,
    exported_order,
    keeps_people_whole,
)
from veilbench.evaluation.external_checks import ExternalChecks
from veilbench.evaluation.linear_inversion import with_linear_inversion
from veilbench.evaluation.measure import ByRule, ReleasedFolds, Solver, by_model_selection, measure
from veilbench.evaluation.paper_protocol import AS_IN_THE_PAPERS
from veilbench.evaluation.predictions import Predictions, as_logits
from veilbench.evaluation.problem import IN_CONTEXT, Candidate, Problem
from veilbench.evaluation.released_fold import ReleasedFold, release_rows
from veilbench.evaluation.run import Run
from veilbench.evaluation.word_counts import WordCounts
from veilbench.models.imputation import with_imputed_labels
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.ceilings import number_alike
from veilbench.stats.rng import stream

FOR_TASKS = (Candidate("prepared", "known"), Candidate(IN_CONTEXT, "known"))


@dataclass(frozen=True)
class ReleaseScores:
    utility: dict[str, Measured]
    leakage: dict[str, Measured]
    seconds: dict[str, float]
    ceilings: Ceilings = field(default_factory=dict)
    # The linkage attack on rows and then, where people have several, on whole people.
    links: Sequence[Measured] = ()


class CrossValidation:
    """It alone holds the splits. The cell gives it everything but the defense."""

    def __init__(
        self,
        dataset: Dataset,
        cell: Run,
        device: str = "cpu",
        stages: Stages = quietly,
        helpers: Helpers | None = None,
    ) -> None:
        self.helpers = helpers
        self.dataset, self.cell, self.device, self.stages = dataset, cell, device, stages
        self.splits = make_splits(dataset, cell.seed, cell.protocol == "paper")[: cell.folds]
        self._units = units(dataset)

    def sample(self, fold: int, purpose: str) -> Sample:
        data, rng = self.dataset.labelled, stream(self.cell.seed, fold, purpose)
        tasks, secrets = (tuple(e for e in g if not e.unseen) for g in (data.tasks, data.secrets))
        everything = Sample(data.inputs, tasks, secrets, data.person, rng, unit=self._units)
        return everything.take(self.splits[fold].fitting)

    def setup(self, title: str) -> TrainingSetup:
        return TrainingSetup(self.cell.encoder, self.device, self.stages(title))

    @cached_property
    def notes(self) -> list[str]:
        return self.cell.encoder.notes(self.dataset.inputs, self.setup("Embedding the texts"))

    @cached_property
    def _undefended_encoders(self) -> list[Encode]:
        samples = [self.sample(fold, "undefended") for fold in range(len(self.splits))]
        if self.cell.encoder.learns_undefended:
            samples = [each.with_every_task() for each in samples]
        return self.cell.encoder.undefended(samples, self.setup("Training the encoder"))

    @cached_property
    def _undefended_vectors(self) -> list[Floats]:
        # A frozen encoder is the same in every fold, and its vectors are held once.
        distinct = {id(encode): encode for encode in self._undefended_encoders}
        vectors = {key: encode(self.dataset.inputs) for key, encode in distinct.items()}
        if (beside := getattr(self.dataset.inputs, "beside", None)) is not None:
            vectors = {key: np.hstack([own, beside]) for key, own in vectors.items()}
        return [vectors[id(encode)] for encode in self._undefended_encoders]

    @cached_property
    def words(self) -> WordCounts:
        return WordCounts(texts_of(self.dataset.inputs))

    def attention(self, fitted: list[Release]) -> Attention | None:
        weights, person = list[Floats](), list[int]()
        for fold, (own, split) in enumerate(zip(fitted, self.splits, strict=True)):
            weigh = getattr(own.encode or self._undefended_encoders[fold], "attention", None)
            if weigh and (of_fold := weigh(self.dataset.inputs.take(split.test))):
                weights += of_fold
                person += self.dataset.person[split.test].tolist()
        return averaged(weights, person)

    def jobs(self, defense: Defense) -> list[tuple[Defense, Rows]]:
        """For `fit_many`: the defense with each fold's rows."""
        jobs = []
        for fold, split in enumerate(self.splits):
            values: Floats = np.zeros((len(split.fitting), 0))
            if defense.reads_vectors():
                values = self._undefended_vectors[fold][split.fitting]
            rows = Rows(**vars(self.sample(fold, "defense")), values=values)
            jobs.append((defense, with_imputed_labels(rows)))
        return jobs

    def fit(self, defense: Defense) -> list[Release]:
        return type(defense).fit_many(self.jobs(defense), self.setup(f"Fitting {defense.name}"))

    def encoded(self, fold: int, inputs: Inputs | None = None) -> Floats:
        """The undefended vectors of every row, or of other inputs."""
        if inputs is None:
            return self._undefended_vectors[fold]
        return self._undefended_encoders[fold](inputs)

    def release(
        self,
        fitted: list[Release],
        defense: Defense | None = None,
        doubts: ExternalChecks | None = None,
    ) -> list[ReleasedFold]:
        """Applies each fold's fit of `defense`, by default the cell's own, to all the rows.

        `doubts` gains those about vectors that were made outside.
        """
        folds, inputs, defense = [], self.dataset.inputs, defense or self.cell.defense
        for fold, (frozen, split) in enumerate(zip(fitted, self.splits, strict=True)):
            if isinstance(frozen, Supplied):
                folds.append(self._supplied(fold, frozen.maker, doubts or ExternalChecks()))
                continue
            vectors = frozen.encode(inputs) if frozen.encode else self._undefended_vectors[fold]
            rng = stream(self.cell.seed, fold, "release")
            is_raw = frozen.is_identity
            is_unfitted = is_raw and not self.cell.encoder.learns_undefended
            with defense.seeded(rng):
                released = release_rows(
                    frozen, vectors, split, rng, split.bags(self.dataset.person)
                )
            # Two trained encoders share no columns to go back to.
            if not (is_raw or (frozen.encode and self.cell.encoder.learns_undefended)):
                released = self._with_unmixed(fold, released)
            epsilon = frozen.epsilon or self.cell.origin.epsilon
            obstacle = self._no_ceiling(frozen, vectors, released)
            released = replace(released, is_unfitted=is_unfitted, no_ceiling=obstacle)
            source = self._source(fold, frozen, vectors, defense)
            folds.append(replace(released, epsilon=epsilon, source=source))
        return folds

    def _supplied(self, fold: int, maker: ExternalVectors, doubts: ExternalChecks) -> ReleasedFold:
        data, split, undefended = self.dataset, self.splits[fold], self.encoded(fold)
        file = maker.files[keeps_people_whole(data)][fold]
        orders = [exported_order(data, self.cell.seed, each) for each in range(FOLDS)]
        draws = distinct(stored := file.load())[:, np.argsort(orders[fold])]
        doubts.has_copies |= len(draws) < len(stored)
        others = {f"fold {n + 1}": orders[fold][np.argsort(e)] for n, e in enumerate(orders)}
        doubts.examine("/".join(file.path.parts[-2:]), draws, undefended, split, others)
        is_raw = len(draws) == 1 and np.array_equal(draws[0, : len(data)], undefended, True)
        is_unfitted = is_raw and not self.cell.encoder.learns_undefended
        released = replace(as_released(draws, split, undefended), is_unfitted=is_unfitted)
        return released if is_raw else self._with_unmixed(fold, released)

    def _with_unmixed(self, fold: int, released: ReleasedFold) -> ReleasedFold:
        is_of_use = self.cell.protocol == "strict" and self.dataset.labelled.secrets
        return with_linear_inversion(released, self.encoded(fold)) if is_of_use else released

    def _source(
        self, fold: int, frozen: Release, vectors: Floats, defense: Defense
    ) -> ReleaseSource:
        def again(own: Floats, draws: int) -> Floats:
            rng = stream(self.cell.seed, fold, "again", len(own))
            with defense.seeded(rng):
                return frozen.averaged(own, rng, draws)

        def of_inputs(inputs: Inputs, draws: int) -> Floats:
            return again((frozen.encode or self._undefended_encoders[fold])(inputs), draws)

        def of_rows(rows: Ints, draws: int) -> Floats:
            return again(vectors[rows], draws)

        return ReleaseSource(lambda: self._undefended_vectors[fold], of_rows, of_inputs)

    def _no_ceiling(
        self, frozen: Release, vectors: Floats, released: ReleasedFold
    ) -> NoCeiling | None:
        if self.cell.encoder.shares_the_text:
            return NoCeiling.TEXT
        # Where all rows differ there is no ceiling to doubt, and a plug-in may be slow.
        repeats = number_alike(released.test).max() + 1 < len(released.test)
        if repeats and frozen.may_mix_rows(vectors):
            return NoCeiling.MIXES_ROWS
        return self.cell.origin.no_ceiling

    def examine(self, defense: Defense) -> ReleaseScores:
        """From the fit to the scores, with no baseline."""
        released = ReleasedFolds(self.release(self.fit(defense), defense), self.cell.seed, defense)
        return self.examine_many([released], self.cell.attackers)[0]

    def examine_many(
        self, releases: Sequence[ReleasedFolds], attackers: tuple[Attacker, ...]
    ) -> list[ReleaseScores]:
        """The releases may be of other seeds. Each is charged an equal share of the time."""
        what = releases[0].defense.name if releases[0].defense else "the undefended data"
        started = time.perf_counter()
        readers = {"words": self.words.guess} if self.cell.encoder.shares_the_text else {}
        solvers = {BALANCE: by_balance} if self.cell.whole_file else {}
        only = AS_IN_THE_PAPERS if self.cell.protocol == "paper" else ()
        solve = by_model_selection(
            attackers, blend=self.cell.blend, only=only, rules=readers | solvers
        )
        # A user's attacker may keep state, and the counts of words are too large to send.
        is_plain = not readers and all(is_built_in(type(each)) for each in attackers)
        helpers = self.helpers if is_plain else None

        def measured(
            goals: Sequence[Target], solve: Solver, title: str
        ) -> list[dict[str, Measured]]:
            progress, given, sharing = self.stages(title), releases, None
            # Of undefended vectors, an attacker gains nothing by the source.
            is_raw = releases[0].defense is None
            if not any(each.needs_source and not (is_raw and each.is_secret) for each in goals):
                given, sharing = [each.without_source() for each in releases], helpers
            how = self.device, progress, sharing, is_raw and self.cell.finds_risks
            on_bags = attackers if self.cell.summarises_bags else ()
            return measure(self.dataset, given, goals, solve, *how, on_bags)

        leakage = measured(self.dataset.secrets, solve, f"Attacking {what}")
        links = self._links(releases, solve)
        attacked = time.perf_counter()
        views = only or FOR_TASKS[: 2 if self.dataset.context else 1]
        solve = by_model_selection(self.cell.utility_models, blend=True, only=views, rules=readers)
        utility = measured(self.dataset.tasks, solve, f"Learning the tasks from {what}")
        spent = {"attacks": attacked - started, "utility": time.perf_counter() - attacked}
        seconds = {stage: each / len(releases) for stage, each in spent.items()}
        return [
            ReleaseScores(own, leaks, seconds, ceilings(self.dataset, each.folds), link)
            for own, leaks, each, link in zip(utility, leakage, releases, links, strict=True)
        ]

    def _links(self, releases: Sequence[ReleasedFolds], solve: Solver) -> list[list[Measured]]:
        """Where an encoder is trained on the rows, nobody holds unprotected vectors."""
        is_apt = self.cell.protocol == "strict" and not self.cell.encoder.learns_undefended
        if releases[0].defense is None or not is_apt:
            return [[] for _ in releases]
        data = self.dataset
        links = [link := Link.of_rows(len(data), data.copied)]
        if data.people < len(data):
            links.append(PersonLink("link of people", link.values, 1, person=data.person))
        return [[*each.values()] for each in measure(data, releases, links, solve, self.device)]

    def measure(
        self, folds: list[ReleasedFold], goals: Sequence[Target], solve: Solver
    ) -> dict[str, Measured]:
        released = ReleasedFolds(folds, self.cell.seed)
        return measure(self.dataset, [released], goals, solve, self.device)[0]

    @property
    def no_defense(self) -> list[Release]:
        return [Release(unchanged)] * len(self.splits)

    @cached_property
    def undefended(self) -> ReleaseScores:
        released = ReleasedFolds(self.release(self.no_defense), self.cell.seed)
        return self.examine_many([released], self.cell.general_attackers)[0]

    def own_adversaries(
        self, fitted: list[Release], folds: list[ReleasedFold]
    ) -> dict[str, Measured]:
        """How the adversaries that the defense trained against do on the test rows."""
        scorers = dict[object, Mapping[str, Scorer]](enumerate(e.adversaries for e in fitted))

        def ask(question: Problem) -> Predictions:
            _, fold, _ = question.purpose
            scorer = scorers[fold][question.goal.name]
            validation, test = (
                as_logits(scorer(rows), len(rows), question.goal.classes, "The adversary")
                for rows in (question.released.validation, question.released.test)
            )
            return Predictions(validation, test, 0, "as trained")

        faced = [s for s in self.dataset.secrets if s.questions()[0].name in fitted[0].adversaries]
        return self.measure(folds, faced, ByRule(ask))
