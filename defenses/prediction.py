"""A baseline that releases the tasks' predicted probabilities, and no other information."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.models.boosting import BoostedTrees
from veilbench.stats.arrays import Floats, Rng


class Prediction(Defense):
    """Releases only a prediction of each task, made by boosted trees."""

    name = "prediction"
    releases = "predictions"
    paper = "A baseline, with no paper"
    version: ClassVar = 3
    is_steady = stores_cut_points = True
    grid = along("bins", 2, 4, 8, 0)

    bins: int = Field(0, ge=0, le=1000)
    """Release only which of this many equally common bins a probability is in; 0 for no bins."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        return [along("bins", 2, 3, 4, 6, 8, 12, 16, 32, 0)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        targets = [each for task in rows.needed("tasks") for each in task.questions()]
        models = [BoostedTrees.fit(rows.values, target, rows.rng) for target in targets]
        exact = TaskPredictions(tuple(models))
        if not self.bins:
            return exact
        cuts = np.linspace(0, 1, self.bins + 1)[1:-1]
        return BinnedPredictions(exact, np.quantile(exact(rows.values, rows.rng), cuts, axis=0).T)


@dataclass(frozen=True)
class TaskPredictions:
    """Releases the probability of each class, or of only the second class if there are two."""

    models: tuple[BoostedTrees, ...]

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        by_task = [model(values) for model in self.models]
        return np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in by_task])


@dataclass(frozen=True)
class BinnedPredictions:
    """Releases the number of the bin that each probability falls in."""

    exact: TaskPredictions
    # A row of bin edges for each probability.
    edges: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return np.asarray((self.exact(values, rng)[:, :, None] > self.edges).sum(axis=2), float)


# The keys are the names of these classes in a saved release.
SAVED_PARTS = {"predictions": TaskPredictions, "binned": BinnedPredictions}
