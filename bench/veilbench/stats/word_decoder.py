"""Reading a text's words from its vector. `bags` is sparse: rows × words, of 0 and 1.

`draws` is draws × rows × columns of the known rows, and `clean` their mean over many more draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from veilbench.stats.arrays import Floats, Ints, to_float32
from veilbench.stats.preprocessing import Ranks

View = Callable[[Floats], Floats]
# Of the mean variance. Enough to steady the faintest directions, and too little to lose them.
RIDGE = 1e-6
# A kernel's sharpness and ridge. Views are compared on the first.
KERNELS = ((0.5, 0.03), (0.5, 0.003), (1, 0.1), (1, 1), (3, 0.1))
MOST_KERNEL_ROWS, SCREENED_ROWS, SCREENED_QUERIES, ROWS_TOGETHER = 8000, 1500, 400, 1000
LEAST_CANDIDATES, MOST_CANDIDATES, CANDIDATES_PER_WORD = 60, 400, 4


def views(draws: Floats) -> dict[str, tuple[View, View]]:
    """For a kernel: how to see the clean known rows, and how a new row's one draw."""
    one, centre = draws[0], draws.mean(axis=(0, 1))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(one, rowvar=False)))
    variances = variances.clip(0) + 1e-12 * variances.max() + 1e-300
    # From two draws of the same rows or, with one, as much in every direction as in the faintest.
    noise = np.full(len(axes), np.quantile(variances, 0.1))
    if len(draws) > 1:
        noise = np.var((draws[1] - one) @ axes, axis=0) / 2
    signal = (1 - noise / variances).clip(1e-3)

    def along(weights: Floats) -> View:
        return lambda values: (values - centre) @ (axes * weights)

    plain, wiener = along(np.ones(len(axes))), along(signal)
    return {
        "as-is": (plain, plain),
        "denoised": (plain if len(draws) > 1 else wiener, wiener),
        "half-whitened": (along(variances**-0.25),) * 2,
        "whitened": (along(variances**-0.5),) * 2,
        "ranks": (Ranks.fit(one),) * 2,
    }


@dataclass(frozen=True)
class Discriminant:
    """For each word, Fisher's discriminant of the rows that have it. It is a ridge regression on
    another scale, on which a rare word is not shrunk to nothing."""

    centre: Floats
    weights: Floats
    # The squared distance of each word's rows from the centre.
    distances: Floats

    @classmethod
    def fit(cls, draws: Floats, clean: Floats, bags: Any) -> "Discriminant":
        centre = clean.mean(axis=0)
        centred = (draws - centre).reshape(-1, len(centre))
        spread = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)
        centred /= spread
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        whiten = axes / np.sqrt(variances.clip(0) + RIDGE) / spread[:, None]
        means = bags.T @ ((clean - centre) @ whiten) / np.maximum(bags.sum(axis=0), 1)[:, None]
        return cls(centre, whiten @ means.T, np.sum(means**2, axis=1) + 1e-9)

    def __call__(self, values: Floats) -> Floats:
        """How far each row lies along each word's direction: about `distances` if it has it."""
        return to_float32((values - self.centre) @ self.weights, 1e9)


@dataclass(frozen=True)
class KernelRidge:
    """With a Gaussian kernel, on rows that are scaled to a mean length of 1."""

    known: Floats
    scale: float
    sharpness: float
    factor: Any
    bags: Any

    @classmethod
    def fit(cls, values: Floats, bags: Any, sharpness: float, ridge: float) -> "KernelRidge":
        scale = 1 / (float(np.sqrt(np.mean(np.sum(np.square(values), axis=1)))) or 1)
        known = to_float32(values * scale)
        gram = _kernel(known, known, sharpness)
        # In single precision, rounding alone takes this much from the least eigenvalue.
        gram.flat[:: len(gram) + 1] = 1 + ridge + 1e-6 * len(gram)
        factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return cls(known, scale, sharpness, factor, bags)

    def __call__(self, values: Floats) -> Floats:
        """About the chance of each word."""
        near = _kernel(to_float32(values * self.scale, 1e6), self.known, self.sharpness)
        weights = scipy.linalg.cho_solve(self.factor, near.T, overwrite_b=True, check_finite=False)
        rest = np.outer(1 - weights.sum(axis=0), self.bags.mean(axis=0).astype(np.float32))
        return np.asarray((self.bags.T @ weights).T + rest, np.float32)


def _kernel(rows: Floats, others: Floats, sharpness: float) -> Floats:
    near: Floats = rows @ others.T
    near -= np.sum(rows**2, axis=1, keepdims=True) / 2
    near -= np.sum(others**2, axis=1) / 2
    near *= sharpness
    # Smaller numbers would be subnormal in products, and very slow.
    near.clip(-20, 0, out=near)
    return np.exp(near, out=near)


def highest(scores: Floats, count: int) -> Ints:
    """Each row's columns with the highest scores, in no order."""
    return np.argpartition(-scores, min(count, scores.shape[1]) - 1, axis=1)[:, :count]


class WordScores(NamedTuple):
    """Rows × candidates: which words they are, and what each model makes of them."""

    words: Ints
    linear: Floats
    kernel: Floats
    # With a last axis of what a blend learns from.
    features: Floats


class Decoder:
    """Validation rows choose the kernel, its view, and whether held-out rows alone teach it."""

    def __init__(
        self,
        draws: Floats,
        clean: Floats,
        bags: Any,
        held_out: int,
        validation: Floats,
        answers: Any,
    ) -> None:
        per_text = max(round(bags.sum() / bags.shape[0]), 1)
        asked, truth = validation[:SCREENED_QUERIES], answers[:SCREENED_QUERIES].toarray()
        seen = {start: views(draws[:, start:]) for start in {0, held_out} if len(clean) - start > 1}

        def fitted(start: int, view: str, kernel: tuple[float, float], most: int) -> View:
            (see_known, see_new), rows = seen[start][view], slice(start, start + most)
            model = KernelRidge.fit(see_known(clean[rows]), bags[rows], *kernel)
            return lambda values: model(see_new(values))

        def hits(start: int, view: str, kernel: tuple[float, float] = KERNELS[0]) -> float:
            named = highest(fitted(start, view, kernel, SCREENED_ROWS)(asked), per_text)
            return float(np.take_along_axis(truth, named, axis=1).sum())

        tried = [*((0, view) for view in seen[0]), *((start, "as-is") for start in seen if start)]
        start, view = max(tried, key=lambda each: hits(*each))
        kernel = max(KERNELS, key=lambda each: hits(start, view, each))
        self.kernel = fitted(start, view, kernel, MOST_KERNEL_ROWS)
        self.linear = Discriminant.fit(draws[:, start:], clean[start:], bags[start:])
        self.shares = (bags.sum(axis=0) + 1e-3) / bags.shape[0]
        self.count = int(np.clip(CANDIDATES_PER_WORD * per_text, LEAST_CANDIDATES, MOST_CANDIDATES))

    def __call__(self, values: Floats) -> WordScores:
        pieces = np.array_split(values, -(-len(values) // ROWS_TOGETHER))
        return WordScores(*map(np.concatenate, zip(*map(self._evidence, pieces), strict=True)))

    def _evidence(self, values: Floats) -> WordScores:
        kernel, along, distances = self.kernel(values), self.linear(values), self.linear.distances
        surprise = along / np.sqrt(distances, dtype=np.float32)
        # Each model's likeliest words, and the commonest, which are best where there is no leak.
        chosen: Floats = kernel.copy()
        chosen[:, highest(self.shares[None], self.count // 3)] = np.inf
        np.put_along_axis(chosen, highest(surprise, self.count // 3), np.inf, axis=1)
        words = highest(chosen, 3 * self.count // 2)
        kernel, along = (np.take_along_axis(each, words, 1) for each in (kernel, along))
        surprise = np.take_along_axis(surprise, words, 1)
        shares, distances = self.shares[words], distances[words]
        logs = np.log([kernel.clip(0.003), shares, distances])
        features = np.stack([kernel, surprise, along / distances, *logs], axis=-1)
        return WordScores(words, shares * (1 + along), kernel, features)


def blend(features: Floats, right: Floats) -> Callable[[Floats], Floats]:
    """A logistic model of whether a candidate word is in its text."""
    from sklearn.linear_model import LogisticRegression

    flat = features.reshape(-1, features.shape[-1])
    centre, spread = flat.mean(axis=0), flat.std(axis=0) + 1e-9
    # A row of each kind, so that there are always two.
    rows, answers = np.r_[(flat - centre) / spread, 0 * flat[:1], 0 * flat[:1]], [*right.flat, 0, 1]
    weights = LogisticRegression(max_iter=300).fit(rows, answers).coef_[0] / spread
    return lambda others: others @ weights
