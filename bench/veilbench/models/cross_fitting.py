"""A prediction for each of a defense's own rows, from models that never saw that row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from veilbench.core.errors import InputError
from veilbench.core.parallel import one_thread
from veilbench.core.target import Target
from veilbench.models.boosting import MANY_ROWS, MEMBERS, Boosted, is_wide
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.preprocessing import Standardiser

PARTS = 5
# scikit-learn's C, times the width.
SLACKS = (0.3, 3, 30)
LINEAR_SHARES = (0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class LinearTaskModel:
    standardise: Standardiser
    # A row for each column, and a last one for the intercept.
    weights: Floats

    @classmethod
    def fit(cls, values: Floats, question: Target, slack: float) -> "LinearTaskModel":
        from sklearn.linear_model import LogisticRegression

        standardise, every = Standardiser.fit(values), np.arange(question.classes)
        scaled = standardise(values)
        # A row of zeros for each class, so that it knows even those that these rows lack.
        blank = np.zeros((len(every), scaled.shape[1]))
        model = LogisticRegression(C=slack / scaled.shape[1], max_iter=300, tol=1e-3)
        with one_thread():
            model.fit(np.r_[scaled, blank], np.r_[question.values, every])
        weights = np.vstack([model.coef_.T, model.intercept_])
        return cls(standardise, np.c_[0 * weights, weights] if len(every) == 2 else weights)

    def __call__(self, values: Floats) -> Floats:
        logits = self.standardise(values) @ self.weights[:-1] + self.weights[-1]
        return np.asarray(scipy.special.softmax(logits, axis=1))


@dataclass(frozen=True)
class Predictor:
    """Trees miss much of what an embedding holds, so there a linear model has a share."""

    trees: Boosted
    linear: LinearTaskModel | None = None
    linear_share: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        linear = self.linear(values) if self.linear else 0.0
        return np.asarray(self.linear_share * linear + (1 - self.linear_share) * self.trees(values))


def parts_of(unit: Ints, rng: Rng) -> Ints:
    """A unit's rows stay in one part."""
    units, unit = np.unique(unit, return_inverse=True)
    if len(units) < 2:
        raise InputError("This defense needs the rows of at least two people.")
    return rng.permutation(len(units))[unit] % PARTS


def cross_fit(
    values: Floats, question: Target, part: Ints, rng: Rng
) -> tuple[list[Predictor], Floats]:
    """For each part, a model that left it out; and each row's probabilities from that model."""
    masks = [part == number for number in np.unique(part)]
    others = [np.flatnonzero(~mask) for mask in masks]
    # One fit on few rows is noisy, and a task's noise goes straight into the release.
    is_quick = len(values) < MANY_ROWS and question.classes == 2
    members = MEMBERS if is_quick and not question.is_secret else 1

    def left_out(models: Sequence[Callable[[Floats], Floats]]) -> Floats:
        shares = np.zeros((len(part), question.classes))
        for model, mask in zip(models, masks, strict=True):
            shares[mask] = model(values[mask])
        return shares

    trees = [Boosted.fit(values[rows], question.take(rows), rng, members) for rows in others]
    by_trees = left_out(trees)
    blends = [(list(map(Predictor, trees)), by_trees)]
    for slack in SLACKS if is_wide(values) else ():
        linear = [LinearTaskModel.fit(values[rows], question.take(rows), slack) for rows in others]
        by_linear = left_out(linear)
        for share in LINEAR_SHARES:
            models = [Predictor(*pair, share) for pair in zip(trees, linear, strict=True)]
            blends.append((models, share * by_linear + (1 - share) * by_trees))
    right = np.arange(len(part)), question.values
    return max(blends, key=lambda blend: np.log(blend[1][right] + 1e-9).sum())
