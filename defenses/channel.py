"""A random map from cells of like rows to a few levels, related to Calmon et al. 2017.

Five teams of models predict the tasks and the secrets, each leaving out a fifth of the people, so
that every row is predicted as a new one will be. k-means makes cells of those predictions. A linear
program finds each cell's chances of each level, for the least squared error within `leak`, and a
few more raise the task's own metric.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import DivergedError
from veilbench.core.parallel import one_thread
from veilbench.core.release import Release, ReleaseFunction
from veilbench.core.secrets import Attribute
from veilbench.core.target import Target
from veilbench.models.cross_fitting import LinearTaskModel, Predictor, cross_fit, parts_of
from veilbench.stats.arrays import Floats, Ints, Rng, spaced_rows
from veilbench.stats.preprocessing import Ranks

LEVELS_PER_TASK, MOST_LEVELS = 8, 64
MOST_CLUSTERED_ROWS = 40_000
# A secret with more classes than this is hidden as so many groups of classes.
MOST_CLASSES, GROUPS = 8, 4
# In cutting the cells, against 1 for a task.
SECRET_WEIGHT = 0.5
ROUNDS = 8
# Saved trees differ in their last bit, which must not move a prediction out of a tie.
PLACES = 9


class Channel(Defense):
    """One of a few predictions, which all classes of a secret get alike.

    Rows with like predictions of the tasks and the secrets form a cell. A linear program finds the
    chances with which each cell emits each level.
    """

    name = "channel"
    paper = "Veilbench's own"
    version: ClassVar = 1
    is_steady = stores_cut_points = True
    grid = (
        *along("leak", 0, 0.03, 0.06, 0.1, 0.2),
        {"leak": 0.2, "levels": 3},
        {"leak": 0.3, "levels": 4},
        {"leak": 1, "levels": 16},
    )

    leak: float = Field(0.03, ge=0, le=1)
    """The most total variation between a secret's class and the rest, on the defense's rows."""
    levels: int = Field(0, ge=0, le=MOST_LEVELS)
    """Distinct values in the release; 0 for 8 a task. Fewer give a lower ceiling."""
    cells: int = Field(256, ge=2, le=2048)
    """The most cells. There are no more than twice the root of the rows."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        return self._designed(Survey.of(rows, _seed(rows)), rows.rng)

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        """Nearly all the work is the predictors', and settings on the same rows share those."""
        surveys, fitted = dict[object, Survey](), list[Release]()
        for defense, rows in jobs:
            setup.progress(len(fitted) / len(jobs))
            given = (rows.values, *(each.values for each in (*rows.tasks, *rows.secrets)))
            key = (seed := _seed(rows)), *(hash(each.tobytes()) for each in given)
            surveys[key] = surveys.get(key) or Survey.of(rows, seed)
            fitted.append(Release(defense._designed(surveys[key], rows.rng)))
        setup.progress(1)
        return fitted

    def _designed(self, survey: "Survey", rng: Rng) -> ReleaseFunction:
        tasks = survey.shares[: survey.tasks]
        space, wanted = Space.fit(survey.shares, survey.tasks), _columns(tasks)
        places = space(survey.shares)
        centres = _centres(places, min(self.cells, 2 * len(places) ** 0.5), rng)
        # A cell without rows would escape the constraints, and new rows could still fall in it.
        used, cell = np.unique(_nearest(places, centres), return_inverse=True)
        by_cell = scipy.sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))
        program = Program(by_cell @ survey.members, by_cell @ (1 - survey.members), self.leak)

        count = self.levels or max(LEVELS_PER_TASK * len(tasks), *(e.shape[1] for e in tasks))
        aims = places[:, : wanted.shape[1]]
        levels = _centres(aims, min(count, MOST_LEVELS), rng)
        errors = by_cell @ scipy.spatial.distance.cdist(aims, levels, "sqeuclidean")
        chances = _improved(program.solve(-errors), program, [by_cell @ each for each in tasks])
        means = _means(chances, by_cell @ wanted, by_cell.sum(axis=1)).round(4)
        return Emitter(survey.teams, survey.team_chances, space, centres[used], chances, means)


class Survey(NamedTuple):
    """What is predicted of the defense's own rows, each by a team that never saw it."""

    teams: tuple[tuple[Predictor, ...], ...]
    team_chances: Floats
    # Each class's probability, for so many tasks and then for the secrets.
    shares: list[Floats]
    tasks: int
    # Rows × the secrets' classes: whether it is in each.
    members: Floats

    @classmethod
    def of(cls, rows: Rows, seed: int) -> "Survey":
        tasks = [each for task in rows.needed("tasks") for each in task.questions()]
        asked = [each for secret in rows.needed("secrets") for each in secret.questions()]
        rng = np.random.default_rng(seed)
        part = parts_of(rows.person if rows.unit is None else rows.unit, rng)
        fits = [cross_fit(rows.values, each, part, rng) for each in tasks]
        wanted = _columns([own for _, own in fits])
        secrets = [_in_groups(each, wanted, rng) for each in asked]
        fits += [cross_fit(rows.values, each, part, rng) for each in secrets]
        teams = tuple(zip(*(models for models, _ in fits), strict=True))
        members = _columns([each.indicators() for each in secrets])
        shares = [own for _, own in fits]
        return cls(teams, np.bincount(part) / len(part), shares, len(tasks), members)


def _seed(rows: Rows) -> int:
    return int(rows.rng.integers(2**63))


def _columns(shares: Sequence[Floats]) -> Floats:
    """Of two classes, one says it all."""
    return np.hstack([each[:, each.shape[1] == 2 :] for each in shares])


def _in_groups(secret: Target, wanted: Floats, rng: Rng) -> Target:
    """Classes are grouped by how their rows' predictions lie, which is how the release could tell
    them apart. One class alone has too few rows to be balanced."""
    if secret.classes <= MOST_CLASSES:
        return secret
    above = np.hstack([wanted > each for each in np.quantile(wanted, (0.25, 0.5, 0.75), axis=0)])
    sums = np.zeros((secret.classes, above.shape[1]))
    np.add.at(sums, secret.values, above)
    profiles = sums[secret.values] / np.bincount(secret.values)[secret.values, None]
    return Attribute(secret.name, _nearest(profiles, _centres(profiles, GROUPS, rng)), GROUPS)


def _centres(points: Floats, most: float, rng: Rng) -> Floats:
    from sklearn.cluster import KMeans

    points = points[spaced_rows(len(points), MOST_CLUSTERED_ROWS)].round(5)
    count = int(min(most, len(np.unique(points, axis=0))))
    with one_thread():
        found = KMeans(count, n_init=1, max_iter=30, random_state=rng.integers(2**31)).fit(points)
    return np.asarray(found.cluster_centers_)


def _nearest(points: Floats, centres: Floats) -> Ints:
    return np.asarray(scipy.cluster.vq.vq(points, centres)[0], np.int64)


def _means(chances: Floats, sums: Floats, rows: Floats) -> Floats:
    """For each level, from the sums and the rows of each cell."""
    return np.asarray(chances.T @ sums / np.maximum(chances.T @ rows, 1e-12)[:, None])


class Program:
    """Cells × levels of chances, under which each class and its rest differ by at most `leak`."""

    def __init__(self, inside: Floats, outside: Floats, leak: float) -> None:
        """Both are cells × classes: the rows that are in each class, and those that are not."""
        both = inside.any(axis=0) & outside.any(axis=0)
        inside, outside = (each[:, both] / each[:, both].sum(axis=0) for each in (inside, outside))
        self.excess, self.leak = (inside - outside).T, leak

    def solve(self, gains: Floats) -> Floats:
        """The variables are the chances, and then each class's excess over its rest by level."""
        (cells, levels), classes, sparse = gains.shape, len(self.excess), scipy.sparse
        if not classes:
            return np.asarray(np.eye(levels)[gains.argmax(axis=1)])
        by_cell, by_class = (sparse.kron(sparse.eye(n), [[1] * levels]) for n in (cells, classes))
        excess, slack = sparse.kron(self.excess, sparse.eye(levels)), classes * levels
        found = scipy.optimize.linprog(
            np.append(-gains / max(np.ptp(gains, axis=1).max(), 1e-12), np.zeros(slack)),
            A_ub=sparse.bmat([[excess, -sparse.eye(slack)], [None, by_class]]),
            b_ub=np.append(np.zeros(slack), np.full(classes, self.leak)),
            A_eq=sparse.hstack([by_cell, sparse.csr_array((cells, slack))]),
            b_eq=np.ones(cells),
        )
        if found.x is None:
            raise DivergedError(f"The channel's linear program failed: {found.message}")
        chances = found.x[: cells * levels].reshape(cells, levels).clip(0, 1)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _worth(chances: Floats, counts: Floats) -> tuple[float, Floats]:
    """A task's AUC or, with many classes, Brier skill; and its gradient. `counts` is by cell."""
    if counts.shape[1] == 2:
        no, yes = (counts / np.maximum(counts.sum(axis=0), 1e-12)).T
        noes, yeses = no @ chances, yes @ chances
        standing = np.arctan2(yeses, noes)
        wins = (1 + np.sign(standing[:, None] - standing)) / 2
        return float(yeses @ wins @ noes), np.outer(yes, wins @ noes) + np.outer(no, yeses @ wins)
    mass = counts / counts.sum()
    means = _means(chances, mass, mass.sum(axis=1))
    gains = 2 * mass @ means.T - np.outer(mass.sum(axis=1), np.sum(means**2, axis=1))
    return float(np.sum(chances * gains)), gains


def _improved(chances: Floats, program: Program, counts: Sequence[Floats]) -> Floats:
    """By Frank and Wolfe's method: any mix of two allowed channels is allowed."""
    for _ in range(ROUNDS):
        aim = program.solve(np.sum([_worth(chances, each)[1] for each in counts], axis=0))
        mixes = [chances + step * (aim - chances) for step in np.linspace(0, 1, 21)]
        chances = max(mixes, key=lambda mix: sum(_worth(mix, each)[0] for each in counts))
    return chances


@dataclass(frozen=True)
class Space:
    """Where a row's predictions put it. The tasks' come first."""

    ranks: Ranks
    scales: Floats

    @classmethod
    def fit(cls, shares: Sequence[Floats], tasks: int) -> "Space":
        scales = []
        for number, own in enumerate(_columns([each]) for each in shares):
            spread = max(np.sqrt(own.var(axis=0).sum()), 1e-6)
            scales += [(1 if number < tasks else SECRET_WEIGHT) / spread] * own.shape[1]
        return cls(Ranks.fit(_columns(shares[:tasks]).round(PLACES), knots=256), np.array(scales))

    def __call__(self, shares: Sequence[Floats]) -> Floats:
        columns = _columns(shares).round(PLACES)
        places, tasks = columns * self.scales, len(self.ranks.knots)
        # Half by rank, or the many rows with a small share would lie in a few cells.
        places[:, :tasks] = (places[:, :tasks] + self.ranks(columns[:, :tasks]) / tasks**0.5) / 2
        return places


@dataclass(frozen=True)
class Emitter:
    # The predictors that left out one part, for each part, and that part's share of the rows.
    teams: tuple[tuple[Predictor, ...], ...]
    team_chances: Floats
    space: Space
    centres: Floats
    # Cells × levels, and what is released for each level: the mean prediction of its rows.
    chances: Floats
    levels: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        """Each row meets one team, as the defense's own did. The mean of the teams would fill the
        cells in other proportions than were balanced, and can leak nearly everything."""
        for_team, for_level = rng.random((2, len(values), 1))
        team = np.sum(for_team >= np.cumsum(self.team_chances)[:-1], axis=1)
        cell = np.zeros(len(values), np.int64)
        for number in np.unique(team):
            own = values[team == number]
            places = self.space([predict(own) for predict in self.teams[number]])
            cell[team == number] = _nearest(places, self.centres)
        below = np.cumsum(self.chances, axis=1)[cell, :-1]
        return np.asarray(self.levels[np.sum(for_level >= below, axis=1)])


# By their names in a saved release.
SAVED_PARTS = {
    "emitter": Emitter,
    "space": Space,
    "predictor": Predictor,
    "linear": LinearTaskModel,
}
