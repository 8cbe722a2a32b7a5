"""Recovers the words of a text from its released vector.

Throughout, `bags` is a sparse array of 0 and 1, as rows × words. `draws` holds the known rows as
draws × rows × columns, and `clean` is their mean over many more draws.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from veilbench.core.attacker import Attacker
from veilbench.core.threat_models import CandidateWords, KnownWords, WordAttempt
from veilbench.core.words import has_words, top_columns
from veilbench.stats.arrays import Floats, Ints, to_float32
from veilbench.stats.preprocessing import MissingValues, RankTransform

MAX_KNOWN_ROWS, MAX_VOCABULARY = 30_000, 20_000
CLEAN_DRAWS = 16
# As a share of the mean variance. It steadies the faintest directions, and does not lose them.
RIDGE = 1e-6
# Each kernel's sharpness and ridge. Views are compared on the first.
KERNELS = ((0.5, 0.03), (0.5, 0.003), (1, 0.1), (1, 1), (3, 0.1))
MAX_KERNEL_ROWS, SCREENED_ROWS, SCREENED_QUERIES, BATCH_ROWS = 8000, 1500, 400, 1000
MIN_CANDIDATES, MAX_CANDIDATES, CANDIDATES_PER_WORD = 60, 400, 4

Transform = Callable[[Floats], Floats]


class WordRecovery(Attacker):
    """Names the words behind a vector, by linear and kernel regression and a blend of the two."""

    name = "word-recovery"
    threat_model = KnownWords

    def attack(self, threat: KnownWords) -> Iterator[WordAttempt]:
        # The last known rows are kept, because they include those held out from the defense.
        released, kept = threat.released, slice(-MAX_KNOWN_ROWS, None)
        fill = MissingValues.fit(released.known[0, kept])
        draws = np.stack([fill(draw[kept]) for draw in released.known])
        clean = draws.mean(axis=0)
        if len(draws) > 1 and threat.replay and not len(fill.marked):
            clean = fill(threat.replay(kept, CLEAN_DRAWS))
        held_out = max(threat.held_out - (released.known.shape[1] - len(clean)), 0)

        bags = threat.known_words[kept]
        counts = bags.sum(axis=0)
        size = int(np.clip(np.count_nonzero(counts), 1, MAX_VOCABULARY))
        vocabulary = top_columns(counts[None], size)[0]
        decoder = _Decoder(
            draws,
            clean,
            bags[:, vocabulary],
            held_out,
            fill(released.validation),
            threat.validation_words[:, vocabulary],
        )
        validation, test = decoder(fill(released.validation)), decoder(fill(released.test))
        is_right = has_words(threat.validation_words, vocabulary[validation.words])
        blend = _fit_blend(validation.features, is_right)

        def attempt(name: str, of_validation: Floats, of_test: Floats) -> WordAttempt:
            return WordAttempt(
                name,
                CandidateWords(vocabulary[validation.words], of_validation),
                CandidateWords(vocabulary[test.words], of_test),
            )

        yield attempt("linear", validation.linear, test.linear)
        yield attempt("kernel", validation.kernel, test.kernel)
        yield attempt("blend", blend(validation.features), blend(test.features))


class _WordScores(NamedTuple):
    """Rows × candidates: which words they are, and each model's score for them."""

    words: Ints
    linear: Floats
    kernel: Floats
    # It has a last axis, of the features that the blend learns from.
    features: Floats


class _Decoder:
    """Proposes words for each vector, and scores them with a linear model and a kernel model.

    Validation rows choose the kernel, its view, and whether to train on the held-out rows alone.
    """

    def __init__(
        self,
        draws: Floats,
        clean: Floats,
        bags: Any,
        held_out: int,
        validation: Floats,
        validation_bags: Any,
    ) -> None:
        per_text = max(round(bags.sum() / bags.shape[0]), 1)
        queries, truth = validation[:SCREENED_QUERIES], validation_bags[:SCREENED_QUERIES].toarray()
        starts = [start for start in sorted({0, held_out}) if len(clean) - start > 1]
        views = {start: _kernel_views(draws[:, start:]) for start in starts}

        def fit(start: int, view: str, kernel: tuple[float, float], count: int) -> Transform:
            view_known, view_new = views[start][view]
            rows = slice(start, start + count)
            model = _KernelRidge.fit(view_known(clean[rows]), bags[rows], *kernel)
            return lambda values: model(view_new(values))

        def hits(start: int, view: str, kernel: tuple[float, float] = KERNELS[0]) -> float:
            named = top_columns(fit(start, view, kernel, SCREENED_ROWS)(queries), per_text)
            return float(np.take_along_axis(truth, named, axis=1).sum())

        choices = [(0, view) for view in views[0]]
        choices += [(start, "as-is") for start in starts if start > 0]
        start, view = max(choices, key=lambda choice: hits(*choice))
        kernel = max(KERNELS, key=lambda each: hits(start, view, each))
        self.kernel = fit(start, view, kernel, MAX_KERNEL_ROWS)
        self.linear = _Discriminant.fit(draws[:, start:], clean[start:], bags[start:])
        self.frequencies = (bags.sum(axis=0) + 1e-3) / bags.shape[0]
        self.count = int(np.clip(CANDIDATES_PER_WORD * per_text, MIN_CANDIDATES, MAX_CANDIDATES))

    def __call__(self, values: Floats) -> _WordScores:
        batches = np.array_split(values, math.ceil(len(values) / BATCH_ROWS))
        scores = [self._score_batch(batch) for batch in batches]
        return _WordScores(*map(np.concatenate, zip(*scores, strict=True)))

    def _score_batch(self, values: Floats) -> _WordScores:
        kernel, along, distances = self.kernel(values), self.linear(values), self.linear.distances
        z_scores = along / np.sqrt(distances, dtype=np.float32)
        # Propose each model's likeliest words, and the commonest, which are best without a leak.
        priority: Floats = kernel.copy()
        priority[:, top_columns(self.frequencies[None], self.count // 3)] = np.inf
        np.put_along_axis(priority, top_columns(z_scores, self.count // 3), np.inf, axis=1)
        words = top_columns(priority, 3 * self.count // 2)
        kernel, along = np.take_along_axis(kernel, words, 1), np.take_along_axis(along, words, 1)
        z_scores = np.take_along_axis(z_scores, words, 1)
        frequencies, distances = self.frequencies[words], distances[words]
        logs = np.log([kernel.clip(0.003), frequencies, distances])
        features = np.stack([kernel, z_scores, along / distances, *logs], axis=-1)
        return _WordScores(words, frequencies * (1 + along), kernel, features)


def _kernel_views(draws: Floats) -> dict[str, tuple[Transform, Transform]]:
    """Returns views for a kernel. Each transforms the clean known rows, and a new noisy row."""
    first, centre = draws[0], draws.mean(axis=(0, 1))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(first, rowvar=False)))
    variances = variances.clip(0) + 1e-12 * variances.max() + 1e-300
    if len(draws) > 1:
        noise = np.var((draws[1] - first) @ axes, axis=0) / 2
    else:
        # With one draw, assume as much noise in every direction as the faintest ones hold.
        noise = np.full(len(axes), np.quantile(variances, 0.1))
    signal = (1 - noise / variances).clip(1e-3)

    def scaled_axes(weights: Floats) -> Transform:
        return lambda values: (values - centre) @ (axes * weights)

    plain, wiener = scaled_axes(np.ones(len(axes))), scaled_axes(signal)
    half_whitened, whitened = scaled_axes(variances**-0.25), scaled_axes(variances**-0.5)
    ranks = RankTransform.fit(first)
    return {
        "as-is": (plain, plain),
        "denoised": (plain if len(draws) > 1 else wiener, wiener),
        "half-whitened": (half_whitened, half_whitened),
        "whitened": (whitened, whitened),
        "ranks": (ranks, ranks),
    }


@dataclass(frozen=True)
class _Discriminant:
    """Fisher's linear discriminant, for each word, of the rows that have it.

    It is a ridge regression on another scale, on which a rare word is not shrunk to nothing.
    """

    centre: Floats
    weights: Floats
    # The squared distance from the centre to the mean of each word's rows.
    distances: Floats

    @classmethod
    def fit(cls, draws: Floats, clean: Floats, bags: Any) -> "_Discriminant":
        centre = clean.mean(axis=0)
        centred = (draws - centre).reshape(-1, len(centre))
        spread = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)
        centred /= spread
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        whiten = axes / np.sqrt(variances.clip(0) + RIDGE) / spread[:, None]
        means = bags.T @ ((clean - centre) @ whiten) / np.maximum(bags.sum(axis=0), 1)[:, None]
        return cls(centre, whiten @ means.T, np.sum(means**2, axis=1) + 1e-9)

    def __call__(self, values: Floats) -> Floats:
        """Projects rows on each word's direction. A row with the word gets about `distances`."""
        return to_float32((values - self.centre) @ self.weights, 1e9)


@dataclass(frozen=True)
class _KernelRidge:
    """Ridge regression with a Gaussian kernel, on rows that are scaled to a mean length of 1."""

    known: Floats
    scale: float
    sharpness: float
    cholesky: Any
    bags: Any

    @classmethod
    def fit(cls, values: Floats, bags: Any, sharpness: float, ridge: float) -> "_KernelRidge":
        scale = 1 / (float(np.sqrt(np.mean(np.sum(np.square(values), axis=1)))) or 1)
        known = to_float32(values * scale)
        gram = _gaussian_kernel(known, known, sharpness)
        # The last term makes up for what rounding in single precision takes from an eigenvalue.
        np.fill_diagonal(gram, 1 + ridge + 1e-6 * len(gram))
        cholesky = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return cls(known, scale, sharpness, cholesky, bags)

    def __call__(self, values: Floats) -> Floats:
        """Estimates the probability of each word in each row."""
        near = _gaussian_kernel(to_float32(values * self.scale, 1e6), self.known, self.sharpness)
        weights = scipy.linalg.cho_solve(
            self.cholesky, near.T, overwrite_b=True, check_finite=False
        )
        prior = np.outer(1 - weights.sum(axis=0), self.bags.mean(axis=0).astype(np.float32))
        return np.asarray((self.bags.T @ weights).T + prior, np.float32)


def _gaussian_kernel(rows: Floats, others: Floats, sharpness: float) -> Floats:
    near: Floats = rows @ others.T
    near -= np.sum(rows**2, axis=1, keepdims=True) / 2
    near -= np.sum(others**2, axis=1) / 2
    near *= sharpness
    # Smaller numbers would be subnormal in products, and very slow.
    near.clip(-20, 0, out=near)
    return np.exp(near, out=near)


def _fit_blend(features: Floats, is_right: Floats) -> Transform:
    """Fits a logistic model of whether a candidate word is in its text."""
    from sklearn.linear_model import LogisticRegression

    flat = features.reshape(-1, features.shape[-1])
    centre, spread = flat.mean(axis=0), flat.std(axis=0) + 1e-9
    # One row of zeros is added for each class, so that there are always two classes.
    rows = np.vstack([(flat - centre) / spread, np.zeros((2, flat.shape[1]), flat.dtype)])
    model = LogisticRegression(max_iter=300).fit(rows, [*is_right.flat, 0, 1])
    weights = model.coef_[0] / spread
    return lambda others: others @ weights
