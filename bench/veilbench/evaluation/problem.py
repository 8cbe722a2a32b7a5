"""A problem is one target in one fold. Predictions are a model's calibrated scores for it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.dataset import Context
from veilbench.core.defense import Defense
from veilbench.core.errors import DivergedError
from veilbench.core.secrets import Identity
from veilbench.core.target import Target
from veilbench.core.threat_models import read_only
from veilbench.evaluation.released_fold import ReleasedFold, ViewedRows
from veilbench.evaluation.views import MAX_ICA_COLUMNS, NARROW, select_columns
from veilbench.stats.arrays import Floats, Ints, class_frequencies, rank_within, to_float32
from veilbench.stats.metrics import MetricValue, log_likelihood
from veilbench.stats.preprocessing import centred
from veilbench.stats.rng import stream

# Views that keep only the columns which depend on the target, and the view that each starts from.
FOCUSED_VIEWS = {"focused": "ranks", "whitened-focused": "whitened"}
# The view that has the one-hot context beside the ranks.
IN_CONTEXT = "in-context"
MAX_CONTEXT_COLUMNS = 128
# The counts of a context are smoothed toward the prior by this many rows for each class.
CONTEXT_PRIOR_ROWS = (1, 4, 16)
# The log-odds against a person whom the attacker has already seen with this context.
CONTEXT_EXCLUSIONS = (2, 8)

# The limits of a rough fit: its draws, its rows, and its rows × classes.
SCREENING_DRAWS, MAX_SCREENED_ROWS, MAX_SCREENED_SCORES = 2, 20_000, 2e7
SMALL_SAMPLE, SMALL_SAMPLE_PER_CLASS = 4000, 50


class Candidate(NamedTuple):
    """What a model is trained on: a view of the release, and a source of known rows."""

    view: str
    source: str


@dataclass
class Problem:
    """One target with a single answer for each row, to be predicted from one fold's release.

    A set of entities gives one problem for each entity. A problem keeps the true answers. It gives
    an attacker only its training data (a `Lesson`), and validation scores (grades).
    """

    released: ReleasedFold
    target: Target
    # The seed, the fold and the target's name. They name the random streams, so that a score does
    # not depend on which other targets are measured.
    purpose: tuple[object, ...]
    defense: Defense | None = None
    device: str = "cpu"
    context: Context | None = None
    _views: dict[Candidate, ViewedRows] = field(default_factory=dict, init=False)

    @cached_property
    def log_prior(self) -> Floats:
        """The log-frequencies of the known rows' classes, or equal ones where those mislead."""
        if self._counts_mislead:
            return np.full(self.target.classes, -math.log(self.target.classes))
        return self._counted_prior

    @cached_property
    def _counted_prior(self) -> Floats:
        return self.target.log_prior(self.released.split.known)

    @cached_property
    def _counts_mislead(self) -> bool:
        """Checks whether the validation rows are likelier if every person is equally likely.

        A person has a fixed number of rows, so the more of them are known, the fewer are left to
        name. An attack on whole people is not affected, because it takes the prior out.
        """
        if not isinstance(self.target, Identity) or self.released.split.bag_rows:
            return False
        counted = self._counted_prior[self._validation_answers].mean()
        return bool(np.ptp(self._counted_prior) and counted < -math.log(self.target.classes))

    def prior_correction(self, validation: Floats) -> Floats | float:
        """Returns what to add to a model's scores, to remove a misleading prior that it learned.

        A model may have learned all of that prior or none. Its share is the slope of the classes'
        mean scores against the prior, which needs no answers.
        """
        if not (self._counts_mislead and np.isfinite(validation).all()):
            return 0.0
        prior = centred(self._counted_prior)
        slope = centred(validation.mean(axis=0, dtype=float)) @ prior / (prior @ prior)
        return to_float32(-np.clip(slope, 0, 1) * prior)

    def candidates(self, attacker: Attacker) -> list[Candidate]:
        """Lists what an attacker may be trained on. The first is always trained in full."""
        views = attacker.views or [
            view for view in self._useful_views() if view not in attacker.redundant_views
        ]
        return [Candidate(view, source) for source in self.released.sources for view in views]

    def _useful_views(self) -> list[str]:
        width = self.released.known.shape[2]
        views = ["ranks", "as-is", "standardised"]
        if width > 1:
            views += ["whitened", "row-wise"]
            if self.released.is_squashed:
                views.append("unsquashed")
            if width <= MAX_ICA_COLUMNS:
                views.append("independent")
        if width > NARROW:
            views += FOCUSED_VIEWS
        if self.context:
            views.append(IN_CONTEXT)
        return views

    def view(self, candidate: Candidate) -> ViewedRows:
        """Returns the rows of a candidate. Most views are shared by all the targets of a fold."""
        name, source = candidate
        if name not in FOCUSED_VIEWS and name != IN_CONTEXT:
            return self.released.view(name, source)
        if candidate not in self._views:
            base = self.released.view(FOCUSED_VIEWS.get(name, "ranks"), source)
            if self.context and name == IN_CONTEXT:
                self._views[candidate] = self._beside_context(base, self.context.values)
            else:
                self._views[candidate] = self._focused(base)
        return self._views[candidate]

    def _focused(self, base: ViewedRows) -> ViewedRows:
        kept = select_columns(base.values[0], self.target.values[base.rows])
        values, validation = base.values[:, :, kept], base.validation[:, kept]
        return ViewedRows(
            base.rows, lambda at: values[:, at], validation, lambda: base.test()[:, kept]
        )

    def _beside_context(self, base: ViewedRows, context: Ints) -> ViewedRows:
        counts = np.bincount(context[base.rows])
        commonest = np.argsort(-counts, kind="stable")[:MAX_CONTEXT_COLUMNS]

        def joined(values: Floats, rows: Ints) -> Floats:
            return np.hstack([values, np.asarray(context[rows, None] == commonest, np.float32)])

        split = self.released.split
        values = np.stack([joined(draw, base.rows) for draw in base.values])
        validation = joined(base.validation, split.validation)
        return ViewedRows(
            base.rows, lambda at: values[:, at], validation, lambda: joined(base.test(), split.test)
        )

    @cached_property
    def context_evidence(self) -> tuple[Floats, Floats] | None:
        """What the context adds to each class's score, for the validation and the test rows."""
        if self.context is None:
            return None
        split, context = self.released.split, self.context.values
        answers, classes = self.target.values[split.known], self.target.classes
        tables = _context_tables(context[split.known], self.context.classes, answers, classes)
        at = context[split.validation]
        best = max(tables, key=lambda table: self.likelihood(self.log_prior + table[at]))
        return best[at], best[context[split.test]]

    @property
    def sample_sizes(self) -> tuple[int, int]:
        """The numbers of rows in a small rough fit and in a large one. They may be equal."""
        classes, known = self.target.classes, len(self.released.split.known)
        large = min(int(np.clip(MAX_SCREENED_SCORES / classes, 6_000, MAX_SCREENED_ROWS)), known)
        small = max(SMALL_SAMPLE, SMALL_SAMPLE_PER_CLASS * classes)
        return (small if 2 * small < large else large), large

    def lesson(
        self, attacker: Attacker, candidate: Candidate, effort: float, small: bool = False
    ) -> Lesson:
        """Returns what an attacker is trained on. With an effort below 1, it is a sample."""
        view = self.view(candidate)
        if effort < 1:
            small_size, large_size = self.sample_sizes
            size = small_size if small and attacker.is_slow else large_size
            kept = _sample(self.target.values[view.rows], size, self.target.classes)
            values, rows = view.take(kept)[:SCREENING_DRAWS], view.rows[kept]
        else:
            values, rows = view.values, view.rows
        return Lesson(
            values=read_only(values.reshape(-1, values.shape[2])),
            answers=np.tile(self.target.values[rows], len(values)),
            classes=self.target.classes,
            validation=read_only(view.validation),
            grade=self.grade,
            rng=stream(*self.purpose, attacker.name, *candidate),
            draws=len(values),
            effort=effort,
            defense=self.defense,
            device=self.device,
        )

    def validation_score(self, scores: Floats) -> MetricValue:
        """Computes the target's metric on scores of the validation rows."""
        return self.target.score(scores + self.prior_correction(scores), self._validation_answers)

    def grade(self, scores: Floats) -> float:
        """Returns the validation score, or the likelihood where the metric has no value."""
        if np.isnan(scores).any():
            return -math.inf
        value = self.validation_score(scores).value
        return self.likelihood(scores) if math.isnan(value) else value

    def likelihood(self, scores: Floats) -> float:
        """Computes the log-likelihood of as many of the validation rows as there are scores."""
        return log_likelihood(scores, self._validation_answers[: len(scores)])

    @cached_property
    def _validation_answers(self) -> Ints:
        return self.target.values[self.released.split.validation]


def _context_tables(context: Ints, contexts: int, answers: Ints, classes: int) -> list[Floats]:
    """Returns alternative tables of log-likelihood ratios, each as contexts × classes.

    Having seen a class with a context can make it likelier there. It can also rule it out: a
    student answers each quiz for the first time only once.
    """
    counts = np.zeros((contexts, classes), np.float32)
    np.add.at(counts, (context, answers), 1)
    prior = class_frequencies(answers, classes)
    tables = [np.log(counts / prior + rows * classes) for rows in CONTEXT_PRIOR_ROWS]
    tables += [np.where(counts > 0, -log_odds, 0) for log_odds in CONTEXT_EXCLUSIONS]
    return [(table - table.mean(axis=1, keepdims=True)).astype(np.float32) for table in tables]


def _sample(answers: Ints, size: int, classes: int) -> Any:
    """Returns an index of the first rows, and of further ones of any class that is rare in them."""
    per_class = size // (4 * classes)
    if len(answers) <= size or np.bincount(answers[:size], minlength=classes).min() >= per_class:
        return slice(size)
    return np.union1d(np.arange(size), np.flatnonzero(rank_within(answers) < per_class))


BLEND = "blend"
# In standard errors. A smaller lead on a tenth of the rows is often luck.
CLEAR_LEAD = 1.5
# Calibration looks at about this many validation rows × classes.
CALIBRATION_SCORES = 1_000_000


@dataclass(frozen=True)
class Predictions:
    """A model's log-probabilities for the validation and test rows, and its validation grade."""

    validation: Floats
    test: Floats
    grade: float
    how: str


def as_logits(scores: Floats, rows: int, classes: int, who: str) -> Floats:
    """Checks a model's scores, and turns probabilities and infinite values into finite logits."""
    scores = np.asarray(scores)
    if scores.shape != (rows, classes):
        raise ValueError(f"{who} must give scores of shape {(rows, classes)}, not {scores.shape}.")
    if np.isnan(scores).any():
        raise DivergedError(f"{who} diverged: its scores hold NaN.")
    if scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1):
        scores = np.log(scores + 1e-6 / classes)
    finite = np.isfinite(scores)
    if not finite.all():
        low, high = scores[finite].min(initial=0), scores[finite].max(initial=0)
        scores = np.clip(scores, low - 1, high + 1)
    return to_float32(scores)


def by_frequency(problem: Problem) -> Predictions:
    """Predicts the class frequencies for every row. Its score is the chance level."""
    split, prior = problem.released.split, problem.log_prior
    validation = np.broadcast_to(prior, (len(split.validation), len(prior)))
    test = np.broadcast_to(prior, (len(split.test), len(prior)))
    return Predictions(validation, test, problem.grade(validation), "class frequencies")


def calibrated(problem: Problem, validation: Floats, test: Floats, how: str) -> Predictions:
    """Calibrates scores by temperature scaling, so that they can be blended and pooled.

    The validation rows choose a weight for the scores. Below 1, the prior gets the remainder. The
    weight stays positive, so a ranking of two classes is unchanged.
    """
    prior, correction = problem.log_prior.astype(np.float32), problem.prior_correction(validation)
    validation, test = validation + correction, test + correction

    def scaled(scores: Floats, weight: float) -> Floats:
        return np.asarray(np.float32(weight) * scores + np.float32(max(1 - weight, 0)) * prior)

    sample = validation[: max(CALIBRATION_SCORES // len(prior), 200)]
    spread = float((sample - prior).astype(np.float64).std(axis=1).mean())
    lowest = min(0.02 / max(spread, 1e-6), 0.5)
    search = minimize_scalar(
        lambda log_weight: -problem.likelihood(scaled(sample, np.exp(log_weight))),
        bounds=(np.log(lowest), np.log(4)),
        options={"xatol": 0.05},
    )
    weight = float(np.exp(search.x))
    validation, test = (log_softmax(scaled(each, weight), axis=1) for each in (validation, test))
    return Predictions(validation, test, problem.grade(validation), how)


def with_context(problem: Problem, model: Predictions) -> Predictions:
    """Adds the context's evidence, as far as the model has not learned it already."""
    if (evidence := problem.context_evidence) is None:
        return model

    def adding(weight: float) -> Predictions:
        validation, test = (
            log_softmax(scores + np.float32(weight) * more, axis=1)
            for scores, more in zip((model.validation, model.test), evidence, strict=True)
        )
        return Predictions(
            validation, test, problem.grade(validation), f"{model.how}, with context"
        )

    return max(adding(1), adding(0.5), model, key=lambda each: each.grade)


def blended(problem: Problem, models: dict[str, Predictions]) -> Predictions:
    """Averages the probabilities of the best two models, and of any that is not clearly worse."""
    ranked = sorted(models, key=lambda name: -models[name].grade)
    values = {name: problem.validation_score(models[name].validation) for name in ranked}
    leader = values[ranked[0]]
    names = ranked[:2]
    names += [name for name in ranked[2:] if not leader.clearly_above(values[name], CLEAR_LEAD)]

    def mean(scores: list[Floats]) -> Floats:
        return np.asarray(np.log(sum(map(np.exp, scores)) / len(scores) + 1e-30))

    validation = mean([models[name].validation for name in names])
    test = mean([models[name].test for name in names])
    return calibrated(problem, validation, test, " + ".join(names))


def strongest(problem: Problem, models: dict[str, Predictions]) -> str:
    """Names the model with the best grade. The steadier blend wins unless clearly beaten."""
    best = max(models, key=lambda name: models[name].grade)
    if BLEND not in models:
        return best
    leader, blend = (problem.validation_score(models[name].validation) for name in (best, BLEND))
    return best if leader.clearly_above(blend, CLEAR_LEAD) else BLEND
