"""Cross-validation: fits a defense on each fold, and releases the fold's rows.

Start reading at `cross_validate`. It hands the released rows to measure.py.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Self

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.errors import Failure, Result, attempt
from veilbench.core.inputs import Inputs
from veilbench.core.progress import Stages, quietly
from veilbench.core.record import Attention, Measured, NoCeiling
from veilbench.core.release import Encode, Release, unchanged
from veilbench.core.splits import make_splits, units
from veilbench.core.target import ReleaseSource
from veilbench.core.warnings import RunWarning
from veilbench.evaluation.baseline_cache import BaselineCache
from veilbench.evaluation.fitting import fit_releases
from veilbench.evaluation.measure import Evaluator, ReleasedFolds, ReleaseScores
from veilbench.evaluation.released_fold import ReleasedFold, release_rows, with_linear_inversion
from veilbench.evaluation.run import Lookup, Run
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.ceilings import number_identical_rows
from veilbench.stats.rng import stream

MAX_ATTENTION_POSITIONS, ATTENTION_PARTS = 30, 10
# A mean over fewer people or rows would describe single people.
MIN_ATTENTION_PEOPLE, MIN_ATTENTION_ROWS = 5, 20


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


@dataclass(frozen=True)
class _Encoded:
    """What the undefended encoders make of the rows: the vectors in each fold, and attention."""

    vectors: list[Floats]
    attention: Attention | None

    def to_arrays(self) -> dict[str, Any]:
        attention = self.attention.model_dump_json() if self.attention else ""
        by_fold = {str(fold): each for fold, each in enumerate(self.vectors)}
        return {"folds": np.array(len(by_fold)), "attention": np.array(attention), **by_fold}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        vectors = [arrays[str(fold)] for fold in range(arrays["folds"].item())]
        attention = arrays["attention"].item()
        return cls(vectors, Attention.model_validate_json(attention) if attention else None)


@dataclass(frozen=True)
class _FittedRun:
    """A run whose rows have been released in every fold."""

    cv: "CrossValidation"
    run: Run
    releases: list[Release]
    folds: list[ReleasedFold]
    depends_on_seed: bool
    warnings: Sequence[RunWarning] = ()
    seconds: float = 0


def cross_validate(runs: Sequence[tuple["CrossValidation", Run]]) -> list[RunResult | Failure]:
    """Fits, releases and scores runs that differ only in their seeds and the defense's settings.

    They are trained together, and one that fails does not stop the others.
    """
    fitted = _isolating_failures(_fit_and_release, list(runs))
    working = [each for each in fitted if not isinstance(each, Failure)]
    scored = iter(_isolating_failures(_score, working))
    return [each if isinstance(each, Failure) else next(scored) for each in fitted]


def _fit_and_release(runs: list[tuple["CrossValidation", Run]]) -> list[_FittedRun]:
    started = time.perf_counter()
    first_cv, first_run = runs[0]
    setup = first_cv.setup(f"Fitting {first_run.name}")
    jobs = [job for cv, run in runs if not run.lookup for job in cv.fitting_inputs(run.defense)]
    all_releases = iter(fit_releases(jobs, setup) if jobs else ())
    fitted = []
    for cv, run in runs:
        if run.lookup:
            folds, warnings = cv.look_up(run.lookup)
            # Nothing shows that another fit of an external method would come out alike.
            depends_on_seed = not all(each.is_unfitted for each in folds)
            fitted.append(_FittedRun(cv, run, cv.no_defense, folds, depends_on_seed, warnings))
        else:
            releases = [next(all_releases) for _ in cv.splits]
            folds = cv.release(releases, run.defense)
            fitted.append(_FittedRun(cv, run, releases, folds, releases[0].depends_on_seed))
    seconds = (time.perf_counter() - started) / len(fitted)
    return [replace(each, seconds=seconds) for each in fitted]


def _score(fitted: list[_FittedRun]) -> list[RunResult]:
    released = [
        ReleasedFolds(each.folds, each.run.seed, each.run.defense, each.run.name) for each in fitted
    ]
    all_scores = fitted[0].cv.evaluator(fitted[0].run).score(released)
    results = []
    for each, scores in zip(fitted, all_scores, strict=True):
        releases, evaluator = each.releases, each.cv.evaluator(each.run)
        found = {key: fmean(fold.found[key] for fold in releases) for key in releases[0].found}
        result = RunResult(
            scores=scores,
            attention=each.cv.attention(releases),
            fitting_seconds=each.seconds,
            own_adversaries=evaluator.score_own_adversaries(releases, each.folds),
            found_by_defense=found,
            depends_on_seed=each.depends_on_seed,
            warnings=tuple(each.warnings),
        )
        results.append(result)
    return results


def _isolating_failures(
    work: Callable[[list[Any]], list[Result]], batch: list[Any]
) -> list[Result | Failure]:
    """Does the work on a batch. If that fails, halves the batch until the failing item is alone."""
    if not batch:
        return []
    results = attempt(lambda: work(batch))
    if not isinstance(results, Failure):
        return [*results]
    if len(batch) == 1:
        return [results]
    middle = len(batch) // 2
    return _isolating_failures(work, batch[:middle]) + _isolating_failures(work, batch[middle:])


class CrossValidation:
    """The folds of one dataset under one encoder and seed, shared by all defenses that use them.

    No plug-in sees the splits, or a label of the test rows. With `cached`, the baselines are read
    from the cache on disk, and written to it.
    """

    def __init__(
        self,
        dataset: Dataset,
        run: Run,
        device: str = "cpu",
        stages: Stages = quietly,
        pool: Executor | None = None,
        cached: bool = False,
    ) -> None:
        self.cache = BaselineCache(dataset, run, device) if cached else None
        self.dataset, self.run, self.device = dataset, run, device
        self.stages, self.pool = stages, pool
        self.splits = make_splits(dataset, run.seed, run.protocol == "paper", run.folds)
        self._units = units(dataset)
        self._text_cache: dict[str, Any] = {}

    # Step 1: fit the defense on each fold.

    def fit(self, defense: Defense) -> list[Release]:
        """Fits the defense on each fold."""
        return fit_releases(self.fitting_inputs(defense), self.setup(f"Fitting {defense.name}"))

    def fitting_inputs(self, defense: Defense) -> list[tuple[Defense, Rows]]:
        """Pairs the defense with the rows that it is fitted on in each fold."""
        jobs = []
        for fold, split in enumerate(self.splits):
            values: Floats = np.zeros((len(split.fitting), 0))
            if defense.reads_vectors():
                values = self.encoded(fold)[split.fitting]
            jobs.append((defense, Rows(**vars(self.sample(fold, "defense")), values=values)))
        return jobs

    def sample(self, fold: int, purpose: str) -> Sample:
        """Returns a copy of a fold's fitting rows, without the labels of unseen targets."""
        data, rng = self.dataset.labelled, stream(self.run.seed, fold, purpose)
        tasks = tuple(task for task in data.tasks if not task.unseen)
        secrets = tuple(secret for secret in data.secrets if not secret.unseen)
        every_row = Sample(data.inputs, tasks, secrets, data.person, rng, unit=self._units)
        return every_row.take(self.splits[fold].fitting)

    def setup(self, title: str) -> TrainingSetup:
        """Starts a stage of training, whose progress is shown under this title."""
        return TrainingSetup(self.run.encoder, self.device, self.stages(title))

    # Step 2: release every row of each fold.

    def release(
        self, releases: list[Release], defense: Defense | None = None
    ) -> list[ReleasedFold]:
        """Applies each fold's release to all rows. `defense` made them, by default the run's."""
        defense = defense or self.run.defense
        return [self._release_fold(fold, each, defense) for fold, each in enumerate(releases)]

    def _release_fold(self, fold: int, release: Release, defense: Defense) -> ReleasedFold:
        split, encoder_is_trained = self.splits[fold], self.run.encoder.learns_undefended
        vectors = release.encode(self.dataset.inputs) if release.encode else self.encoded(fold)
        rng = stream(self.run.seed, fold, "release")
        with defense.seeded(rng):
            released = release_rows(release, vectors, split, rng)
        # A release cannot be inverted to the output of another, separately trained encoder.
        if not (release.is_identity or (release.encode and encoder_is_trained)):
            released = self._with_inversion(fold, released)
        return replace(
            released,
            is_unfitted=release.is_identity and not encoder_is_trained,
            epsilon=release.epsilon or self.run.epsilon,
            hides_bags=release.hides_bags,
            no_ceiling=self._no_ceiling(release, vectors, released),
            source=self._source(fold, release, vectors, defense),
        )

    def look_up(self, lookup: Lookup) -> tuple[list[ReleasedFold], list[RunWarning]]:
        """Reads each fold's released rows from vectors that another program made."""
        undefended = self._encoded.vectors
        folds, warnings = lookup.release(self.dataset, self.run.seed, self.splits, undefended)
        for fold, released in enumerate(folds):
            if not released.is_unfitted:
                folds[fold] = self._with_inversion(fold, released)
            elif self.run.encoder.learns_undefended:
                folds[fold] = replace(released, is_unfitted=False)
        return folds, warnings

    def _with_inversion(self, fold: int, released: ReleasedFold) -> ReleasedFold:
        if self.run.protocol == "strict" and self.dataset.labelled.secrets:
            return with_linear_inversion(released, self.encoded(fold))
        return released

    def _source(
        self, fold: int, release: Release, vectors: Floats, defense: Defense
    ) -> ReleaseSource:
        """Returns the means to run a fold's release again, as linkage and retrieval do."""

        def replay(values: Floats, draws: int, bags: Ints | None = None) -> Floats:
            rng = stream(self.run.seed, fold, "again", len(values))
            with defense.seeded(rng):
                return release.averaged(values, rng, draws, bags)

        def of_inputs(inputs: Inputs, draws: int) -> Floats:
            encode = release.encode or self._undefended_encoders[fold]
            # Queries belong to nobody in the dataset, so each is a bag of its own.
            return replay(encode(inputs), draws, np.arange(len(inputs)))

        def of_rows(rows: Ints, draws: int) -> Floats:
            bags = self.splits[fold].bag
            if bags is None or not release.per_bag:
                return replay(vectors[rows], draws)
            # The output for a row depends on its whole bag.
            needed = np.flatnonzero(np.isin(bags, bags[rows]))
            return replay(vectors[needed], draws, bags[needed])[needed.searchsorted(rows)]

        return ReleaseSource(lambda: self.encoded(fold), of_rows, of_inputs)

    def _no_ceiling(
        self, release: Release, vectors: Floats, released: ReleasedFold
    ) -> NoCeiling | None:
        """Returns the reason why this release can have no ceiling, if there is one."""
        if self.run.encoder.shares_the_text:
            return NoCeiling.TEXT
        if release.per_bag:
            return NoCeiling.MIXES_ROWS
        # The test below may be slow, and where all rows differ there is no ceiling anyway.
        has_repeated_rows = number_identical_rows(released.test).max() + 1 < len(released.test)
        if has_repeated_rows and release.may_mix_rows(vectors):
            return NoCeiling.MIXES_ROWS
        return self.run.no_ceiling

    # Step 3: score the released rows, which measure.py does.

    def evaluator(self, run: Run) -> Evaluator:
        """Returns what scores releases of these folds, with the attackers of `run`."""
        return Evaluator(self.dataset, run, self.device, self.stages, self.pool, self._text_cache)

    def examine(self, defense: Defense) -> ReleaseScores:
        """Takes all three steps for one defense, and computes no baseline."""
        released = ReleasedFolds(self.release(self.fit(defense), defense), self.run.seed, defense)
        return self.evaluator(self.run).score([released])[0]

    # The undefended data.

    @property
    def no_defense(self) -> list[Release]:
        return [Release(unchanged)] * len(self.splits)

    @cached_property
    def undefended(self) -> ReleaseScores:
        """The scores of the undefended vectors."""
        released = ReleasedFolds(self.release(self.no_defense), self.run.seed)
        return self.evaluator(self.run.without_aimed_attackers()).score([released])[0]

    def encoded(self, fold: int, inputs: Inputs | None = None) -> Floats:
        """Returns the undefended vectors of every row, or of other inputs."""
        if inputs is None:
            return self._encoded.vectors[fold]
        return self._undefended_encoders[fold](inputs)

    @cached_property
    def _undefended_encoders(self) -> list[Encode]:
        samples = [self.sample(fold, "undefended") for fold in range(len(self.splits))]
        if self.run.encoder.learns_undefended:
            samples = [each.with_every_task() for each in samples]
        return self.run.encoder.undefended(samples, self.setup("Training the encoder"))

    @cached_property
    def _encoded(self) -> _Encoded:
        if self.cache and self.run.encoder.learns_undefended:
            return self.cache.get(_Encoded, self._encode)
        return self._encode()

    def _encode(self) -> _Encoded:
        encoders = self._undefended_encoders
        # A frozen encoder is the same in every fold, so its vectors are computed and held once.
        distinct = {id(encode): encode for encode in encoders}
        vectors = {key: encode(self.dataset.inputs) for key, encode in distinct.items()}
        if (beside := getattr(self.dataset.inputs, "beside", None)) is not None:
            vectors = {key: np.hstack([own, beside]) for key, own in vectors.items()}
        return _Encoded([vectors[id(encode)] for encode in encoders], self._attention_of(encoders))

    # What the record says of the encoder.

    @cached_property
    def notes(self) -> list[str]:
        return self.run.encoder.notes(self.dataset.inputs, self.setup("Embedding the rows"))

    def attention(self, releases: list[Release]) -> Attention | None:
        """Averages the encoder's attention weights over the test rows, if it has any."""
        own = [release.encode for release in releases if release.encode]
        return self._attention_of(own) if own else self._encoded.attention

    def _attention_of(self, encoders: Sequence[Encode]) -> Attention | None:
        weights: list[Floats] = []
        person: list[int] = []
        for encode, split in zip(encoders, self.splits, strict=True):
            weigh = getattr(encode, "attention", None)
            if weigh and (of_fold := weigh(self.dataset.inputs.take(split.test))):
                weights += of_fold
                person += self.dataset.person[split.test].tolist()
        return _mean_attention(weights, person)


def _mean_attention(weights: Sequence[Floats], person: Sequence[int]) -> Attention | None:
    """Averages each row's weights, at the positions that enough rows and people reach."""
    longest: dict[int, int] = {}
    for row, someone in zip(weights, person, strict=True):
        longest[someone] = max(longest.get(someone, 0), len(row))
    if len(weights) < MIN_ATTENTION_ROWS or len(longest) < MIN_ATTENTION_PEOPLE:
        return None
    sums, rows = np.zeros(MAX_ATTENTION_POSITIONS), np.zeros(MAX_ATTENTION_POSITIONS, int)
    parts = np.zeros(ATTENTION_PARTS)
    for row in weights:
        sums[: len(row)] += row[:MAX_ATTENTION_POSITIONS]
        rows[: len(row)] += 1
        borders = np.linspace(0, len(row), ATTENTION_PARTS + 1)
        parts += np.diff(np.interp(borders, np.arange(len(row) + 1), np.cumsum([0, *row])))
    reached = np.arange(MAX_ATTENTION_POSITIONS) < sorted(longest.values())[-MIN_ATTENTION_PEOPLE]
    enough = reached & (rows >= MIN_ATTENTION_ROWS)
    return Attention(
        by_position=(sums[enough] / rows[enough]).round(4).tolist(),
        rows=rows[enough].tolist(),
        by_tenth=(parts / len(weights)).round(4).tolist(),
    )
