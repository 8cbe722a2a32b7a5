"""A randomised map from cells of similar rows to a few levels, related to Calmon et al. 2017.

1. Models predict the tasks and the secrets. They are cross-fitted in five folds of people, so that
   each of the defense's rows is predicted as a new row will be.
2. k-means clusters those predictions into cells.
3. A linear program finds each cell's probability of emitting each level. It minimises the squared
   error, while no class of a secret differs from the rest by more than `leak`.
4. A few more linear programs raise the task's own metric under the same constraint.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import DivergedError
from veilbench.core.parallel import one_thread
from veilbench.core.release import Release, ReleaseFunction
from veilbench.core.secrets import Attribute
from veilbench.core.target import Target
from veilbench.models.task_models import BlendedModel, LogisticModel, assign_folds, cross_fit
from veilbench.stats.arrays import Floats, Ints, Rng, spaced_rows
from veilbench.stats.preprocessing import RankTransform

LEVELS_PER_TASK, MAX_LEVELS = 8, 64
MAX_CLUSTERED_ROWS = 40_000
# A secret with more classes than this is hidden as a few groups of classes.
MAX_CLASSES, CLASS_GROUPS = 8, 4
# The weight of a secret's prediction when cells are formed. A task's prediction has weight 1.
SECRET_WEIGHT = 0.5
FRANK_WOLFE_ROUNDS = 8
# Predictions are rounded, so that a difference in the last bit cannot move one out of a tie.
DECIMALS = 9


class Channel(Defense):
    """Releases a randomised prediction of the task, with a set limit on what it tells of a secret.

    Rows with similar predictions of the tasks and the secrets form a cell. A linear program finds
    the probability with which each cell emits each level.
    """

    name = "channel"
    releases = "predictions"
    paper = "Veilbench's own"
    version: ClassVar = 2
    is_steady = stores_cut_points = True
    grid = (
        *along("leak", 0, 0.03, 0.06, 0.1, 0.2),
        {"leak": 0.2, "levels": 3},
        {"leak": 0.3, "levels": 4},
        {"leak": 1, "levels": 16},
    )

    leak: float = Field(0.03, ge=0, le=1)
    """The most total variation between a secret's class and the rest, on the defense's rows."""
    levels: int = Field(0, ge=0, le=MAX_LEVELS)
    """Distinct values in the release; 0 for 8 a task. Fewer give a lower ceiling."""
    cells: int = Field(256, ge=2, le=2048)
    """The most cells. There are no more than twice the root of the rows."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("leak", 0, 0.015, 0.03, 0.06, 0.1, 0.2, 1, levels=each) for each in (0, 4)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        return self._fit_channel(CrossFitted.of(rows, _draw_seed(rows)), rows.rng)

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        """Shares the predictors, which are nearly all the work, among jobs on the same rows."""
        shared: dict[object, CrossFitted] = {}
        fitted: list[Release] = []
        for defense, rows in jobs:
            setup.progress(len(fitted) / len(jobs))
            seed = _draw_seed(rows)
            arrays = (rows.values, *(each.values for each in (*rows.tasks, *rows.secrets)))
            key = seed, *(hash(each.tobytes()) for each in arrays)
            if key not in shared:
                shared[key] = CrossFitted.of(rows, seed)
            fitted.append(Release(defense._fit_channel(shared[key], rows.rng)))
        setup.progress(1)
        return fitted

    def _fit_channel(self, predicted: "CrossFitted", rng: Rng) -> ReleaseFunction:
        tasks = predicted.probabilities[: predicted.tasks]
        task_columns = _as_columns(tasks)
        space = PredictionSpace.fit(predicted.probabilities, predicted.tasks)
        points = space(predicted.probabilities)
        centres = _k_means(points, min(self.cells, 2 * len(points) ** 0.5), rng)
        # Drop empty cells. The constraints would not cover them, yet new rows could fall in them.
        used, cell = np.unique(_nearest(points, centres), return_inverse=True)
        # Multiplying by this matrix sums the rows of each cell.
        by_cell = scipy.sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))
        in_class = predicted.secret_indicators
        program = ChannelProgram(by_cell @ in_class, by_cell @ (1 - in_class), self.leak)

        count = self.levels or max(LEVELS_PER_TASK * len(tasks), *(each.shape[1] for each in tasks))
        task_points = points[:, : task_columns.shape[1]]
        level_points = _k_means(task_points, min(count, MAX_LEVELS), rng)
        errors = by_cell @ scipy.spatial.distance.cdist(task_points, level_points, "sqeuclidean")
        channel = _frank_wolfe(program.solve(-errors), program, [by_cell @ each for each in tasks])
        levels = _level_means(channel, by_cell @ task_columns, by_cell.sum(axis=1)).round(4)
        return ChannelRelease(
            predicted.models, predicted.fold_shares, space, centres[used], channel, levels
        )


class CrossFitted(NamedTuple):
    """The predictions for the defense's own rows, each from models that never saw that row."""

    # For each fold, the models that left it out: one for each task, and then for each secret.
    models: tuple[tuple[BlendedModel, ...], ...]
    # Each fold's share of the rows.
    fold_shares: Floats
    # Rows × classes, for each task and then for each secret.
    probabilities: list[Floats]
    # How many of those are tasks.
    tasks: int
    # Rows × the secrets' classes: whether the row is in that class.
    secret_indicators: Floats

    @classmethod
    def of(cls, rows: Rows, seed: int) -> "CrossFitted":
        tasks = [each for task in rows.needed("tasks") for each in task.questions()]
        secrets = [each for secret in rows.needed("secrets") for each in secret.questions()]
        rng = np.random.default_rng(seed)
        fold = assign_folds(rows.person if rows.unit is None else rows.unit, rng)
        fits = [cross_fit(rows.values, task, fold, rng) for task in tasks]
        task_columns = _as_columns([probabilities for _, probabilities in fits])
        secrets = [_with_few_classes(secret, task_columns, rng) for secret in secrets]
        fits += [cross_fit(rows.values, secret, fold, rng) for secret in secrets]
        models_by_target = [models for models, _ in fits]
        return cls(
            models=tuple(zip(*models_by_target, strict=True)),
            fold_shares=np.bincount(fold) / len(fold),
            probabilities=[probabilities for _, probabilities in fits],
            tasks=len(tasks),
            secret_indicators=_as_columns([secret.indicators() for secret in secrets]),
        )


def _draw_seed(rows: Rows) -> int:
    return int(rows.rng.integers(2**63))


def _as_columns(probabilities: Sequence[Floats]) -> Floats:
    """Joins the targets' probabilities side by side. Of two classes, only the second is kept."""
    return np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in probabilities])


def _with_few_classes(secret: Target, task_columns: Floats, rng: Rng) -> Target:
    """Merges a secret's many classes into groups, since one class has too few rows to balance.

    Classes are grouped by the distribution of their rows' task predictions, because that is how
    the release could tell them apart.
    """
    if secret.classes <= MAX_CLASSES:
        return secret
    quartiles = np.quantile(task_columns, (0.25, 0.5, 0.75), axis=0)
    above = np.hstack([task_columns > quartile for quartile in quartiles])
    sums = np.zeros((secret.classes, above.shape[1]))
    np.add.at(sums, secret.values, above)
    profiles = sums[secret.values] / np.bincount(secret.values)[secret.values, None]
    group = _nearest(profiles, _k_means(profiles, CLASS_GROUPS, rng))
    return Attribute(secret.name, group, CLASS_GROUPS)


def _k_means(points: Floats, max_clusters: float, rng: Rng) -> Floats:
    """Returns the centres of the clusters."""
    from sklearn.cluster import KMeans

    points = points[spaced_rows(len(points), MAX_CLUSTERED_ROWS)].round(5)
    count = int(min(max_clusters, len(np.unique(points, axis=0))))
    with one_thread():
        model = KMeans(count, n_init=1, max_iter=30, random_state=rng.integers(2**31)).fit(points)
    return np.asarray(model.cluster_centers_)


def _nearest(points: Floats, centres: Floats) -> Ints:
    return np.asarray(scipy.cluster.vq.vq(points, centres)[0], np.int64)


def _level_means(channel: Floats, cell_sums: Floats, cell_rows: Floats) -> Floats:
    """Returns the mean over the rows that emit each level, from each cell's sum and row count."""
    return np.asarray(channel.T @ cell_sums / np.maximum(channel.T @ cell_rows, 1e-12)[:, None])


class ChannelProgram:
    """The linear program for a channel, which is a matrix of probabilities of cells × levels.

    The levels of each class's rows may differ from those of all other rows by a total variation of
    at most `leak`. `inside` and `outside` count those two sets of rows, as cells × classes.
    """

    def __init__(self, inside: Floats, outside: Floats, leak: float) -> None:
        # A class that holds every row or no row gives no constraint.
        present = inside.any(axis=0) & outside.any(axis=0)
        inside, outside = inside[:, present], outside[:, present]
        # Classes × cells: how much more of a class than of the other rows lies in a cell.
        self.excess = (inside / inside.sum(axis=0) - outside / outside.sum(axis=0)).T
        self.leak = leak

    def solve(self, gains: Floats) -> Floats:
        """Returns the allowed channel that maximises the sum of its probabilities times `gains`."""
        (cells, levels), classes, sparse = gains.shape, len(self.excess), scipy.sparse
        if not classes:
            return np.asarray(np.eye(levels)[gains.argmax(axis=1)])
        # The variables are the probabilities, and then a slack for each class and level. A slack
        # bounds the class's excess at that level, so a class's slacks sum to its total variation.
        slacks = classes * levels
        sum_by_cell = sparse.kron(sparse.eye(cells), np.ones((1, levels)))
        sum_by_class = sparse.kron(sparse.eye(classes), np.ones((1, levels)))
        excess = sparse.kron(self.excess, sparse.eye(levels))
        solution = scipy.optimize.linprog(
            np.append(-gains / max(np.ptp(gains, axis=1).max(), 1e-12), np.zeros(slacks)),
            A_ub=sparse.bmat([[excess, -sparse.eye(slacks)], [None, sum_by_class]]),
            b_ub=np.append(np.zeros(slacks), np.full(classes, self.leak)),
            A_eq=sparse.hstack([sum_by_cell, sparse.csr_array((cells, slacks))]),
            b_eq=np.ones(cells),
        )
        if solution.x is None:
            raise DivergedError(f"The channel's linear program failed: {solution.message}")
        channel = solution.x[: cells * levels].reshape(cells, levels).clip(0, 1)
        return np.asarray(channel / channel.sum(axis=1, keepdims=True))


def _metric_and_gradient(channel: Floats, counts: Floats) -> tuple[float, Floats]:
    """Returns a task's metric under a channel, and its gradient with respect to the channel.

    The metric is the AUC for two classes, and the Brier skill for more. `counts` holds the
    expected rows of each class, as cells × classes.
    """
    if counts.shape[1] == 2:
        no_by_cell, yes_by_cell = (counts / np.maximum(counts.sum(axis=0), 1e-12)).T
        no, yes = no_by_cell @ channel, yes_by_cell @ channel
        # The angle orders the levels by their likelihood ratio, without dividing by zero.
        order = np.arctan2(yes, no)
        wins = (1 + np.sign(order[:, None] - order)) / 2
        gradient = np.outer(yes_by_cell, wins @ no) + np.outer(no_by_cell, yes @ wins)
        return float(yes @ wins @ no), gradient
    mass = counts / counts.sum()
    means = _level_means(channel, mass, mass.sum(axis=1))
    gradient = 2 * mass @ means.T - np.outer(mass.sum(axis=1), np.sum(means**2, axis=1))
    return float(np.sum(channel * gradient)), gradient


def _frank_wolfe(channel: Floats, program: ChannelProgram, counts: Sequence[Floats]) -> Floats:
    """Raises the sum of the tasks' metrics. Any mix of two allowed channels is allowed too."""

    def total_metric(candidate: Floats) -> float:
        return sum(_metric_and_gradient(candidate, each)[0] for each in counts)

    for _ in range(FRANK_WOLFE_ROUNDS):
        gradients = [_metric_and_gradient(channel, each)[1] for each in counts]
        vertex = program.solve(np.sum(gradients, axis=0))
        mixes = [channel + step * (vertex - channel) for step in np.linspace(0, 1, 21)]
        channel = max(mixes, key=total_metric)
    return channel


@dataclass(frozen=True)
class PredictionSpace:
    """Maps a row's predictions to the point that is clustered. The tasks' columns come first."""

    ranks: RankTransform
    scales: Floats

    @classmethod
    def fit(cls, probabilities: Sequence[Floats], tasks: int) -> "PredictionSpace":
        scales = []
        for number, of_target in enumerate(probabilities):
            columns = _as_columns([of_target])
            spread = max(np.sqrt(columns.var(axis=0).sum()), 1e-6)
            weight = 1 if number < tasks else SECRET_WEIGHT
            scales += [weight / spread] * columns.shape[1]
        ranks = RankTransform.fit(_as_columns(probabilities[:tasks]).round(DECIMALS), knots=256)
        return cls(ranks, np.array(scales))

    def __call__(self, probabilities: Sequence[Floats]) -> Floats:
        columns = _as_columns(probabilities).round(DECIMALS)
        points, tasks = columns * self.scales, len(self.ranks.knots)
        # Average with the ranks, or the many rows with a small probability would share a few cells.
        points[:, :tasks] = (points[:, :tasks] + self.ranks(columns[:, :tasks]) / tasks**0.5) / 2
        return points


@dataclass(frozen=True)
class ChannelRelease:
    """Finds each row's cell, and draws a level with that cell's probabilities."""

    # For each fold, the models that left it out, and its share of the rows.
    teams: tuple[tuple[BlendedModel, ...], ...]
    team_chances: Floats
    space: PredictionSpace
    centres: Floats
    # The channel, as cells × levels.
    chances: Floats
    # What is released for each level: the mean task prediction of its rows.
    levels: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        fold_draw, level_draw = rng.random((2, len(values), 1))
        # Each row is predicted by one fold's models, as the defense's own rows were. The mean over
        # the folds would fill the cells in proportions that were never balanced, and can leak
        # nearly everything.
        fold = np.sum(fold_draw >= np.cumsum(self.team_chances)[:-1], axis=1)
        cell = np.zeros(len(values), np.int64)
        for number in np.unique(fold):
            own = values[fold == number]
            points = self.space([predict(own) for predict in self.teams[number]])
            cell[fold == number] = _nearest(points, self.centres)
        cumulative = np.cumsum(self.chances, axis=1)[cell, :-1]
        return np.asarray(self.levels[np.sum(level_draw >= cumulative, axis=1)])


# The keys are the names of these classes in a saved release.
SAVED_PARTS = {
    "emitter": ChannelRelease,
    "space": PredictionSpace,
    "predictor": BlendedModel,
    "linear": LogisticModel,
}
