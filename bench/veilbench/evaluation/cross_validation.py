"""Cross-validation: fits a defense on each fold, releases the fold's rows, and scores them."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.errors import Failure, Result, attempt
from veilbench.core.inputs import Inputs, texts_of
from veilbench.core.linkage import Link, PersonLink
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Attention, Measured, NoCeiling
from veilbench.core.release import Encode, Release, Scorer, unchanged
from veilbench.core.splits import make_splits, units
from veilbench.core.target import ReleaseSource, Target
from veilbench.core.versions import is_built_in
from veilbench.core.warnings import RunWarning
from veilbench.evaluation.attention import averaged
from veilbench.evaluation.balance import BALANCE, by_balance
from veilbench.evaluation.ceilings import Ceilings, ceilings
from veilbench.evaluation.fitting import fit_releases
from veilbench.evaluation.linear_inversion import with_linear_inversion
from veilbench.evaluation.measure import ByRule, ReleasedFolds, Solver, by_model_selection, measure
from veilbench.evaluation.paper_protocol import AS_IN_THE_PAPERS
from veilbench.evaluation.predictions import Predictions, as_logits
from veilbench.evaluation.problem import IN_CONTEXT, Candidate, Problem
from veilbench.evaluation.released_fold import ReleasedFold, release_rows
from veilbench.evaluation.run import Lookup, Run
from veilbench.evaluation.word_counts import WordCounts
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


@dataclass(frozen=True)
class RunResult:
    """Everything that cross-validation found for one run, apart from the baselines."""

    scores: ReleaseScores
    attention: Attention | None
    fitting_seconds: float = 0
    # How the adversaries that the defense trained against do on the test rows.
    own_adversaries: dict[str, Measured] = field(default_factory=dict)
    found_by_defense: dict[str, float] = field(default_factory=dict)
    depends_on_seed: bool = False
    warnings: tuple[RunWarning, ...] = ()


class CrossValidation:
    """The folds of one dataset under one encoder and seed, shared by all defenses that use them.

    No plug-in sees the splits, or a label of the test rows.
    """

    def __init__(
        self,
        dataset: Dataset,
        run: Run,
        device: str = "cpu",
        stages: Stages = quietly,
        pool: Executor | None = None,
    ) -> None:
        self.dataset, self.run, self.device = dataset, run, device
        self.stages, self.pool = stages, pool
        self.splits = make_splits(dataset, run.seed, run.protocol == "paper")[: run.folds]
        self._units = units(dataset)

    def sample(self, fold: int, purpose: str) -> Sample:
        data, rng = self.dataset.labelled, stream(self.run.seed, fold, purpose)
        tasks, secrets = (tuple(e for e in g if not e.unseen) for g in (data.tasks, data.secrets))
        everything = Sample(data.inputs, tasks, secrets, data.person, rng, unit=self._units)
        return everything.take(self.splits[fold].fitting)

    def setup(self, title: str) -> TrainingSetup:
        return TrainingSetup(self.run.encoder, self.device, self.stages(title))

    @cached_property
    def notes(self) -> list[str]:
        return self.run.encoder.notes(self.dataset.inputs, self.setup("Embedding the texts"))

    @cached_property
    def _undefended_encoders(self) -> list[Encode]:
        samples = [self.sample(fold, "undefended") for fold in range(len(self.splits))]
        if self.run.encoder.learns_undefended:
            samples = [each.with_every_task() for each in samples]
        return self.run.encoder.undefended(samples, self.setup("Training the encoder"))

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
            jobs.append((defense, rows))
        return jobs

    def fit(self, defense: Defense) -> list[Release]:
        return fit_releases(self.jobs(defense), self.setup(f"Fitting {defense.name}"))

    def encoded(self, fold: int, inputs: Inputs | None = None) -> Floats:
        """The undefended vectors of every row, or of other inputs."""
        if inputs is None:
            return self._undefended_vectors[fold]
        return self._undefended_encoders[fold](inputs)

    def release(
        self, releases: list[Release], defense: Defense | None = None
    ) -> list[ReleasedFold]:
        """Applies each fold's release to all rows. `defense` made them, by default the run's."""
        defense = defense or self.run.defense
        return [self._release(fold, each, defense) for fold, each in enumerate(releases)]

    def _release(self, fold: int, release: Release, defense: Defense) -> ReleasedFold:
        split, learns = self.splits[fold], self.run.encoder.learns_undefended
        vectors = release.encode(self.dataset.inputs) if release.encode else self.encoded(fold)
        rng, bags = stream(self.run.seed, fold, "release"), split.bags(self.dataset.person)
        with defense.seeded(rng):
            released = release_rows(release, vectors, split, rng, bags)
        # A release cannot be inverted to the output of another, separately trained encoder.
        if not (release.is_identity or (release.encode and learns)):
            released = self._with_unmixed(fold, released)
        return replace(
            released,
            is_unfitted=release.is_identity and not learns,
            epsilon=release.epsilon or self.run.epsilon,
            no_ceiling=self._no_ceiling(release, vectors, released),
            source=self._source(fold, release, vectors, defense),
        )

    def look_up(self, lookup: Lookup) -> tuple[list[ReleasedFold], list[RunWarning]]:
        """Reads each fold's released rows from vectors that another program made."""
        undefended = self._undefended_vectors
        folds, warnings = lookup.release(self.dataset, self.run.seed, self.splits, undefended)
        for fold, released in enumerate(folds):
            if not released.is_unfitted:
                folds[fold] = self._with_unmixed(fold, released)
            elif self.run.encoder.learns_undefended:
                folds[fold] = replace(released, is_unfitted=False)
        return folds, warnings

    def _with_unmixed(self, fold: int, released: ReleasedFold) -> ReleasedFold:
        is_of_use = self.run.protocol == "strict" and self.dataset.labelled.secrets
        return with_linear_inversion(released, self.encoded(fold)) if is_of_use else released

    def _source(
        self, fold: int, frozen: Release, vectors: Floats, defense: Defense
    ) -> ReleaseSource:
        def again(own: Floats, draws: int, bags: Ints | None = None) -> Floats:
            rng = stream(self.run.seed, fold, "again", len(own))
            with defense.seeded(rng):
                return frozen.averaged(own, rng, draws, bags)

        def of_inputs(inputs: Inputs, draws: int) -> Floats:
            return again((frozen.encode or self._undefended_encoders[fold])(inputs), draws)

        def of_rows(rows: Ints, draws: int) -> Floats:
            if frozen.per_bag:
                # The output for a row depends on its whole bag.
                return again(vectors, draws, self.splits[fold].bags(self.dataset.person))[rows]
            return again(vectors[rows], draws)

        return ReleaseSource(lambda: self._undefended_vectors[fold], of_rows, of_inputs)

    def _no_ceiling(
        self, frozen: Release, vectors: Floats, released: ReleasedFold
    ) -> NoCeiling | None:
        if self.run.encoder.shares_the_text:
            return NoCeiling.TEXT
        if frozen.per_bag:
            return NoCeiling.MIXES_ROWS
        # Where all rows differ there is no ceiling to doubt, and a plug-in may be slow.
        repeats = number_alike(released.test).max() + 1 < len(released.test)
        if repeats and frozen.may_mix_rows(vectors):
            return NoCeiling.MIXES_ROWS
        return self.run.no_ceiling

    def examine(self, defense: Defense) -> ReleaseScores:
        """From the fit to the scores, with no baseline."""
        released = ReleasedFolds(self.release(self.fit(defense), defense), self.run.seed, defense)
        return self.examine_many([released], self.run.attackers)[0]

    def examine_many(
        self, releases: Sequence[ReleasedFolds], attackers: tuple[Attacker, ...]
    ) -> list[ReleaseScores]:
        """The releases may be of other seeds. Each is charged an equal share of the time."""
        what = releases[0].name
        started = time.perf_counter()
        readers = {"words": self.words.guess} if self.run.encoder.shares_the_text else {}
        solvers = {BALANCE: by_balance} if self.run.whole_file else {}
        only = AS_IN_THE_PAPERS if self.run.protocol == "paper" else ()
        solve = by_model_selection(
            attackers, blend=self.run.blend, only=only, rules=readers | solvers
        )
        # A user's attacker may keep state, and the counts of words are too large to send.
        is_plain = not readers and all(is_built_in(type(each)) for each in attackers)
        helpers = self.pool if is_plain else None

        def measured(
            goals: Sequence[Target], solve: Solver, title: str
        ) -> list[dict[str, Measured]]:
            progress, given, sharing = self.stages(title), releases, None
            # Of undefended vectors, an attacker gains nothing by the source.
            is_raw = releases[0].defense is None
            if not any(each.needs_source and not (is_raw and each.is_secret) for each in goals):
                given, sharing = [each.without_source() for each in releases], helpers
            how = self.device, progress, sharing, is_raw and self.run.is_audit
            on_bags = attackers if self.run.summarises_bags else ()
            return measure(self.dataset, given, goals, solve, *how, on_bags)

        leakage = measured(self.dataset.secrets, solve, f"Attacking {what}")
        links = self._links(releases, solve)
        attacked = time.perf_counter()
        views = only or FOR_TASKS[: 2 if self.dataset.context else 1]
        solve = by_model_selection(self.run.utility_models, blend=True, only=views, rules=readers)
        utility = measured(self.dataset.tasks, solve, f"Learning the tasks from {what}")
        spent = {"attacks": attacked - started, "utility": time.perf_counter() - attacked}
        seconds = {stage: each / len(releases) for stage, each in spent.items()}
        return [
            ReleaseScores(own, leaks, seconds, ceilings(self.dataset, each.folds), link)
            for own, leaks, each, link in zip(utility, leakage, releases, links, strict=True)
        ]

    def _links(self, releases: Sequence[ReleasedFolds], solve: Solver) -> list[list[Measured]]:
        """Where an encoder is trained on the rows, nobody holds unprotected vectors."""
        is_apt = self.run.protocol == "strict" and not self.run.encoder.learns_undefended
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
        released = ReleasedFolds(folds, self.run.seed)
        return measure(self.dataset, [released], goals, solve, self.device)[0]

    @property
    def no_defense(self) -> list[Release]:
        return [Release(unchanged)] * len(self.splits)

    @cached_property
    def undefended(self) -> ReleaseScores:
        released = ReleasedFolds(self.release(self.no_defense), self.run.seed)
        return self.examine_many([released], self.run.general_attackers)[0]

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


class _Released(NamedTuple):
    """One run's fitted releases, of which a lookup has none, and the rows that they gave."""

    releases: list[Release]
    rows: ReleasedFolds
    depends_on_seed: bool
    warnings: list[RunWarning]
    seconds: float = 0


def cross_validate(runs: Sequence[tuple[CrossValidation, Run]]) -> list[RunResult | Failure]:
    """Fits, releases and scores runs that differ only in their seeds and the defense's settings.

    They are trained together. If that fails, the batch is halved until the failing run is alone.
    """
    released = _isolating_failures(_fit_and_release, list(runs))
    working = [
        (cv, run, each)
        for (cv, run), each in zip(runs, released, strict=True)
        if not isinstance(each, Failure)
    ]
    scored = iter(_isolating_failures(_score, working))
    return [each if isinstance(each, Failure) else next(scored) for each in released]


def _isolating_failures(
    work: Callable[[list[Any]], list[Result]], batch: list[Any]
) -> list[Result | Failure]:
    found = attempt(lambda: work(batch)) if batch else []
    if not isinstance(found, Failure):
        return [*found]
    if len(batch) == 1:
        return [found]
    middle = len(batch) // 2
    return _isolating_failures(work, batch[:middle]) + _isolating_failures(work, batch[middle:])


def _fit_and_release(runs: list[tuple[CrossValidation, Run]]) -> list[_Released]:
    started, made = time.perf_counter(), []
    jobs = [job for cv, run in runs if not run.lookup for job in cv.jobs(run.defense)]
    setup = runs[0][0].setup(f"Fitting {runs[0][1].name}")
    fitted = iter(fit_releases(jobs, setup) if jobs else ())
    for cv, run in runs:
        if run.lookup:
            releases, (folds, warnings) = [], cv.look_up(run.lookup)
            # Nothing shows that another fit of an external method would come out alike.
            depends_on_seed = not all(each.is_unfitted for each in folds)
        else:
            releases = [next(fitted) for _ in cv.splits]
            folds, warnings = cv.release(releases, run.defense), []
            depends_on_seed = releases[0].depends_on_seed
        rows = ReleasedFolds(folds, run.seed, run.defense, run.name)
        made.append(_Released(releases, rows, depends_on_seed, warnings))
    seconds = (time.perf_counter() - started) / len(made)
    return [each._replace(seconds=seconds) for each in made]


def _score(runs: list[tuple[CrossValidation, Run, _Released]]) -> list[RunResult]:
    first, first_run, _ = runs[0]
    every = first.examine_many([released.rows for _, _, released in runs], first_run.attackers)
    results = []
    for (cv, _, released), scores in zip(runs, every, strict=True):
        releases = released.releases or cv.no_defense
        found = {key: fmean(each.found[key] for each in releases) for key in releases[0].found}
        result = RunResult(
            scores=scores,
            attention=cv.attention(releases),
            fitting_seconds=released.seconds,
            own_adversaries=cv.own_adversaries(releases, list(released.rows.folds)),
            found_by_defense=found,
            depends_on_seed=released.depends_on_seed,
            warnings=tuple(released.warnings),
        )
        results.append(result)
    return results
