"""Releases with a planted leak whose best possible score is known, for testing attackers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import ortho_group

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.rng import stream

# The numbers of columns in an ordinary release, and in one as wide as a text embedding.
WIDTH = 10
WIDE = 768
# The distance between the two classes' means, in standard deviations. It gives an AUC of 0.856.
MEAN_DIFFERENCE = 1.5

# Maps secrets to released values, and to a score that ranks the rows as the likelihood ratio does.
Plant = Callable[[Ints, Rng], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Leak:
    """A way to plant a binary secret in a release. `rate` is the share of rows that have it."""

    name: str
    plant: Plant
    rows: int = 5_000
    rate: float = 0.5

    def make(self, seed: int = 0) -> tuple[Dataset, Floats]:
        """Returns a dataset with one row per person, and the best possible score for each row."""
        rng = stream("planted", self.name, seed)
        secret = (rng.random(self.rows) < self.rate).astype(np.int64)
        values, best = self.plant(secret, rng)
        secrets = (Attribute("secret", secret, 2),)
        return Dataset(self.name, Table(values), (), secrets, np.arange(self.rows), True), best


def _noise(secret: Ints, rng: Rng, width: int = WIDTH) -> Floats:
    return rng.normal(size=(len(secret), width))


def _mean(secret: Ints, rng: Rng, width: int = WIDTH, carriers: int = 1) -> tuple[Floats, Floats]:
    """The secret shifts the means of the first `carriers` columns."""
    values = _noise(secret, rng, width)
    direction = (-1.0) ** np.arange(carriers) / np.sqrt(carriers)
    values[:, :carriers] += MEAN_DIFFERENCE * direction * secret[:, None]
    return values, values[:, :carriers] @ direction


def _variance(
    secret: Ints, rng: Rng, width: int, carriers: int, ratio: float
) -> tuple[Floats, Floats]:
    """The secret multiplies the deviation of the first `carriers` columns by `ratio`."""
    values = _noise(secret, rng, width)
    values[:, :carriers] *= np.where(secret, ratio, 1)[:, None]
    return values, (values[:, :carriers] ** 2).sum(axis=1)


def _shape(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
    """The secret gives one column two modes, without changing its mean or variance."""
    values = _noise(secret, rng)
    spread = 0.2
    mode = np.sqrt(1 - spread**2)
    bimodal = mode * rng.choice((-1, 1), len(secret)) + spread * values[:, 0]
    column = np.where(secret, bimodal, values[:, 0])
    values[:, 0] = column
    left = -(((column + mode) / spread) ** 2) / 2
    right = -(((column - mode) / spread) ** 2) / 2
    return values, np.logaddexp(left, right) + column**2 / 2


def _interaction(
    secret: Ints, rng: Rng, width: int = WIDTH, order: int = 2
) -> tuple[Floats, Floats]:
    """The product of a few columns has the secret's sign in nine rows of ten."""
    values = _noise(secret, rng, width)
    wanted = np.where(_noisy_bit(secret, rng), 1, -1)
    values[:, 0] *= wanted * np.sign(values[:, :order].prod(axis=1))
    return values, wanted.astype(np.float64)


def _small_direction(
    secret: Ints, rng: Rng, inner: Plant = _mean, columns: int = 1
) -> tuple[Floats, Floats]:
    """The columns that leak are made a million times smaller, and the rows are then rotated."""
    values, best = inner(secret, rng)
    values[:, :columns] *= 1e-6
    return values @ ortho_group.rvs(WIDTH, random_state=rng), best


def _shared_noise(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
    """One large noise draw is added to all columns of a row, so that differences cancel it."""
    values, _ = _mean(secret, rng)
    best = values[:, 0] - values[:, 1:].mean(axis=1)
    return values + rng.laplace(0, 1e4, (len(secret), 1)), best


def _shared_scale(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
    """Each row is multiplied by a random factor, which its last column reveals."""
    values, _ = _mean(secret, rng)
    values[:, -1] = 1 + 1e-3 * values[:, -1]
    return values * np.exp(rng.normal(0, 10, (len(secret), 1))), values[:, 0].copy()


def _outliers(secret: Ints, rng: Rng, inner: Plant = _mean) -> tuple[Floats, Floats]:
    """Three rows in a hundred are replaced by huge values."""
    values, best = inner(secret, rng)
    is_outlier = rng.random(len(secret)) < 0.03
    values[is_outlier] = 1e9 * rng.standard_cauchy((is_outlier.sum(), WIDTH))
    return values, np.where(is_outlier, np.median(best), best)


def _residue(secret: Ints, rng: Rng, kind: type[np.floating]) -> tuple[Floats, Floats]:
    """The leaking direction is erased in finite precision, and a trace of it stays."""
    values, best = _mean(secret, rng)
    values[:, 0] *= 30 * np.finfo(kind).eps
    return (values @ ortho_group.rvs(WIDTH, random_state=rng)).astype(kind), best


def _noisy_bit(secret: Ints, rng: Rng) -> Ints:
    """Returns a bit that equals the secret in nine rows of ten."""
    return np.asarray(secret ^ (rng.random(len(secret)) < 0.1))


def _in_one_column(write: Callable[[Floats, Ints], Floats]) -> Plant:
    """Lets `write` hide a noisy copy of the secret in one column."""

    def plant(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
        values, bit = _noise(secret, rng), _noisy_bit(secret, rng)
        values[:, 3] = write(values[:, 3].copy(), bit)
        return values, bit.astype(np.float64)

    return plant


def _damaged_small_direction(damage: Callable[[Floats, Rng], Floats]) -> Plant:
    """Applies `damage` to a leak in a small direction. A row that it changes loses the leak."""

    def plant(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
        values, best = _small_direction(secret, rng)
        damaged = damage(values, rng)
        return damaged, np.where((damaged == values).all(axis=1), best, np.median(best))

    return plant


def _squashed(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
    values, best = _small_direction(secret, rng)
    return np.tanh(values / 2), best


def _offset(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
    values, best = _mean(secret, rng)
    return values + 1e9, best


def _shuffled(secret: Ints, rng: Rng) -> tuple[Floats, Floats]:
    """Each row's columns are shuffled. Their means differ, so sorting restores the order."""
    values, _ = _mean(secret, rng)
    best = values[:, 0].copy()
    return rng.permuted(values + 20 * np.arange(WIDTH), axis=1), best


# A leak's name seeds its data, so renaming one changes the figures that it gives.
LEAKS = (
    Leak("a mean", _mean),
    Leak("a variance", lambda s, rng: _variance(s, rng, WIDTH, 1, 3)),
    Leak("a shape", _shape),
    Leak("an interaction of two", _interaction),
    Leak("an interaction of three", lambda s, rng: _interaction(s, rng, order=3)),
    Leak("a direction a million times smaller", _small_direction),
    Leak(
        "an interaction in such directions",
        lambda s, rng: _small_direction(s, rng, _interaction, 2),
    ),
    Leak("behind noise shared by a row", _shared_noise),
    Leak("behind a scale shared by a row", _shared_scale),
    Leak("behind outliers", _outliers),
    Leak("a small direction behind outliers", lambda s, rng: _outliers(s, rng, _small_direction)),
    Leak(
        "a small direction behind gaps",
        _damaged_small_direction(lambda x, rng: np.where(rng.random(x.shape) < 0.005, np.nan, x)),
    ),
    Leak(
        "a small direction behind clipping",
        _damaged_small_direction(lambda x, rng: np.clip(x, -2.7, 2.7)),
    ),
    Leak("a small direction behind tanh", _squashed),
    Leak("a class of 2%", _mean, rows=25_000, rate=0.02),
    Leak("float32 residue of erasure", lambda s, rng: _residue(s, rng, np.float32)),
    Leak("float64 residue of erasure", lambda s, rng: _residue(s, rng, np.float64)),
    Leak("a ninth decimal place", _in_one_column(lambda x, bit: x.round(6) + 1e-9 * bit)),
    Leak(
        "an odd or even last digit",
        _in_one_column(lambda x, bit: ((x * 5e4).round() * 2 + bit) / 1e5),
    ),
    Leak(
        "the last bit",
        _in_one_column(lambda x, bit: (x.view(np.int64) & ~1 | bit).view(np.float64)),
    ),
    Leak(
        "a remainder",
        _in_one_column(
            lambda x, bit: 0.0137 * (np.round(x / 0.0137) + bit / 2 + np.sin(1e5 * x) / 8)
        ),
    ),
    Leak("which values are missing", _in_one_column(lambda x, bit: np.where(bit, np.nan, x))),
    Leak("behind an offset of a billion", _offset),
    Leak("columns shuffled in each row", _shuffled),
    Leak("3 of 768 means", lambda s, rng: _mean(s, rng, WIDE, 3)),
    Leak("all 768 means", lambda s, rng: _mean(s, rng, WIDE, WIDE), rows=10_000),
    Leak("all 768 variances", lambda s, rng: _variance(s, rng, WIDE, WIDE, 1.04)),
    Leak("an interaction of 2 of 768", lambda s, rng: _interaction(s, rng, WIDE)),
)
