from collections.abc import Iterator
from functools import partial

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, to_float32

# How far the shared covariance is pulled toward independent columns.
SHRINKAGES = (1.0, 0.5, 0.1, 0.001)
# How many rows' worth of the shared spread each class's own spread starts from.
PRIOR_ROWS = (10, 1000)
MOST_COVARIANCE_ENTRIES = 2_000_000


class Gaussian(Attacker):
    """A bell curve per class. Finds leaks spread thinly over many means or variances."""

    name = "gaussian"
    redundant_views = ("as-is", "independent")

    def fit(self, lesson: Lesson) -> Scorer:
        return lesson.best(_Moments(lesson).scorers())


class _Moments:
    def __init__(self, lesson: Lesson) -> None:
        from scipy import sparse

        self.lesson, self.log_prior = lesson, np.log(lesson.frequencies).astype(np.float32)
        raw = to_float32(lesson.values, 1e12)
        self.centre, self.scale = raw.mean(axis=0), raw.std(axis=0) + np.float32(1e-12)
        values, rows = self._standard(raw), np.arange(len(raw))
        counts = np.bincount(lesson.answers, minlength=lesson.classes)
        self.class_mean = sparse.csr_array(
            ((1 / counts[lesson.answers]).astype(np.float32), (lesson.answers, rows)),
            (lesson.classes, len(rows)),
        )
        self.counts = (np.maximum(counts, 1e-6) / lesson.draws)[:, None].astype(np.float32)
        self.means = self.class_mean @ values
        self.residuals = values - self.means[lesson.answers]
        # Small classes fit their own rows too well.
        spare = max(len(rows) - np.count_nonzero(counts), 1)
        self.shared = self.residuals.T @ self.residuals / spare + 1e-5 * np.eye(len(self.centre))

    def _standard(self, values: Floats) -> Floats:
        return to_float32((to_float32(values, 1e12) - self.centre) / self.scale, 1e3)

    def scorers(self) -> Iterator[Scorer]:
        width = len(self.centre)
        spread = np.sqrt(np.diag(self.shared))
        variances, axes = np.linalg.eigh(self.shared / np.outer(spread, spread))
        for shrinkage in SHRINKAGES:
            lengths = np.sqrt((1 - shrinkage) * np.maximum(variances, 0) + shrinkage)
            yield self._shared_covariance((axes / lengths / spread[:, None]).astype(np.float32))
        own = self.class_mean @ self.residuals**2 / spread**2
        for variance in (own, np.broadcast_to(own.mean(axis=1, keepdims=True), own.shape)):
            for rows in PRIOR_ROWS:
                shrunk = (self.counts * variance + rows) / (self.counts + rows)
                yield self._own_variances((shrunk * spread**2).astype(np.float32))
        if width > 1 and self.lesson.classes * max(width, 100) ** 2 <= MOST_COVARIANCE_ENTRIES:
            yield self._own_covariances(prior_rows=2 * width)

    def _believed(self, means: Floats) -> Floats:
        """Empirical Bayes: shrink each mean by the share of it that sampling noise explains.

        `means` are in units of the spread within a class.
        """
        weights = self.counts / self.counts.sum()
        signal = (weights * (means**2 - 1 / self.counts)).sum(axis=0)
        if len(means) < 20:
            signal = signal.mean()
        signal = np.maximum(signal, 0.05 / self.counts.sum())
        return np.asarray(means * signal / (signal + 1 / self.counts), np.float32)

    def _shared_covariance(self, whiten: Floats) -> Scorer:
        means = self._believed(self.means @ whiten)
        weights, offsets = whiten @ means.T, self.log_prior - (means**2).sum(axis=1) / 2
        return lambda values: self._standard(values) @ weights + offsets

    def _own_variances(self, variances: Floats) -> Scorer:
        spread = np.sqrt(np.diag(self.shared), dtype=np.float32)
        means = self._believed(self.means / spread) * spread
        offsets = self.log_prior - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
        weights = np.hstack([means / variances, -0.5 / variances]).T

        def score(values: Floats) -> Floats:
            standard = self._standard(values)
            return np.asarray(np.hstack([standard, standard**2]) @ weights + offsets)

        return score

    def _own_covariances(self, prior_rows: int) -> Scorer:
        factors = []
        for label, (count,) in enumerate(self.counts):
            own = self.residuals[self.lesson.answers == label].astype(np.float64)
            scatter = own.T @ own / self.lesson.draws + prior_rows * self.shared
            variances, axes = np.linalg.eigh(scatter / (count + prior_rows))
            variances = np.maximum(variances, 1e-6)
            whiten = (axes / np.sqrt(variances)).astype(np.float32)
            factors.append((whiten, np.log(variances).sum()))
        return partial(self._score_by_distance, factors)

    def _score_by_distance(self, factors: list[tuple[Floats, float]], values: Floats) -> Floats:
        standard = self._standard(values)
        costs = [
            (((standard - mean) @ whiten) ** 2).sum(axis=1) + log_volume
            for mean, (whiten, log_volume) in zip(self.means, factors, strict=True)
        ]
        return np.asarray(self.log_prior - np.column_stack(costs) / 2)
