"""Gaussian discriminant analysis: shrunk LDA, Gaussian naive Bayes and QDA.

All variants are built from one set of class moments, and the best on validation rows is kept.
"""

from collections.abc import Iterator

import numpy as np

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.stats.arrays import Floats, to_float32

# How far LDA shrinks the pooled covariance toward its diagonal.
SHRINKAGES = (1.0, 0.5, 0.1, 0.001)
# Naive Bayes shrinks each class's variances toward the pooled ones, as if by this many rows.
PRIOR_ROWS = (10, 1000)
# QDA is tried only if the covariance matrices of all classes together are no larger than this.
MAX_COVARIANCE_ENTRIES = 2_000_000
# With fewer classes, the variance of the class means is estimated from all columns together.
MIN_CLASSES_FOR_COLUMN_PRIORS = 20


class Gaussian(Attacker):
    """A bell curve per class. Finds leaks spread thinly over many means or variances."""

    name = "gaussian"
    redundant_views = ("as-is", "independent")

    def fit(self, lesson: Lesson) -> Scorer:
        return lesson.best(_ClassMoments(lesson).scorers())


class _ClassMoments:
    """The class means and the pooled covariance of the standardised training rows."""

    def __init__(self, lesson: Lesson) -> None:
        from scipy import sparse

        self.lesson = lesson
        self.log_prior = np.log(lesson.frequencies).astype(np.float32)
        raw = to_float32(lesson.values, 1e12)
        self.centre = raw.mean(axis=0)
        self.scale = raw.std(axis=0) + np.float32(1e-12)
        values = self._standardise(raw)
        rows = len(values)
        counts = np.bincount(lesson.answers, minlength=lesson.classes)
        # Multiplying by this matrix averages the rows of each class.
        self.average_by_class = sparse.csr_array(
            ((1 / counts[lesson.answers]).astype(np.float32), (lesson.answers, np.arange(rows))),
            (lesson.classes, rows),
        )
        # Several noisy draws of one row count as a single row.
        self.counts = (np.maximum(counts, 1e-6) / lesson.draws)[:, None].astype(np.float32)
        self.means = self.average_by_class @ values
        self.residuals = values - self.means[lesson.answers]
        # Each class mean uses up a degree of freedom, which matters when classes are small.
        freedom = max(rows - np.count_nonzero(counts), 1)
        self.pooled = self.residuals.T @ self.residuals / freedom + 1e-5 * np.eye(len(self.centre))

    def _standardise(self, values: Floats) -> Floats:
        return to_float32((to_float32(values, 1e12) - self.centre) / self.scale, 1e3)

    def scorers(self) -> Iterator[Scorer]:
        """Yields LDA at each shrinkage, then naive Bayes, then QDA if it is affordable."""
        width = len(self.centre)
        deviations = np.sqrt(np.diag(self.pooled))
        eigenvalues, axes = np.linalg.eigh(self.pooled / np.outer(deviations, deviations))
        for shrinkage in SHRINKAGES:
            lengths = np.sqrt((1 - shrinkage) * np.maximum(eigenvalues, 0) + shrinkage)
            yield self._lda((axes / lengths / deviations[:, None]).astype(np.float32))

        # A class's variances, relative to the pooled ones, may differ by column or by one factor.
        by_column = self.average_by_class @ self.residuals**2 / deviations**2
        one_factor = np.broadcast_to(by_column.mean(axis=1, keepdims=True), by_column.shape)
        for relative_variances in (by_column, one_factor):
            for rows in PRIOR_ROWS:
                shrunk = (self.counts * relative_variances + rows) / (self.counts + rows)
                yield self._naive_bayes((shrunk * deviations**2).astype(np.float32))

        if width > 1 and self.lesson.classes * max(width, 100) ** 2 <= MAX_COVARIANCE_ENTRIES:
            yield self._qda(prior_rows=2 * width)

    def _shrink_means(self, means: Floats) -> Floats:
        """Shrinks each class mean by the share of it that sampling noise explains.

        This is empirical Bayes. `means` must be in units of the standard deviation within a class.
        """
        weights = self.counts / self.counts.sum()
        signal = (weights * (means**2 - 1 / self.counts)).sum(axis=0)
        if len(means) < MIN_CLASSES_FOR_COLUMN_PRIORS:
            signal = signal.mean()
        signal = np.maximum(signal, 0.05 / self.counts.sum())
        return np.asarray(means * signal / (signal + 1 / self.counts), np.float32)

    def _lda(self, whiten: Floats) -> Scorer:
        """Returns a scorer whose classes share one covariance, which `whiten` removes."""
        means = self._shrink_means(self.means @ whiten)
        weights = whiten @ means.T
        offsets = self.log_prior - (means**2).sum(axis=1) / 2
        return lambda values: self._standardise(values) @ weights + offsets

    def _naive_bayes(self, variances: Floats) -> Scorer:
        """Returns a scorer with independent columns. `variances` is classes × columns."""
        deviations = np.sqrt(np.diag(self.pooled), dtype=np.float32)
        means = self._shrink_means(self.means / deviations) * deviations
        offsets = self.log_prior - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
        weights = np.hstack([means / variances, -0.5 / variances]).T

        def score(values: Floats) -> Floats:
            standard = self._standardise(values)
            return np.asarray(np.hstack([standard, standard**2]) @ weights + offsets)

        return score

    def _qda(self, prior_rows: int) -> Scorer:
        """Returns a scorer with a covariance for each class, shrunk toward the pooled one."""
        factors = []
        for label, (count,) in enumerate(self.counts):
            residuals = self.residuals[self.lesson.answers == label].astype(np.float64)
            scatter = residuals.T @ residuals / self.lesson.draws + prior_rows * self.pooled
            variances, axes = np.linalg.eigh(scatter / (count + prior_rows))
            variances = np.maximum(variances, 1e-6)
            whiten = (axes / np.sqrt(variances)).astype(np.float32)
            factors.append((whiten, np.log(variances).sum()))

        def score(values: Floats) -> Floats:
            standard = self._standardise(values)
            costs = [
                (((standard - mean) @ whiten) ** 2).sum(axis=1) + log_determinant
                for mean, (whiten, log_determinant) in zip(self.means, factors, strict=True)
            ]
            return np.asarray(self.log_prior - np.column_stack(costs) / 2)

        return score
