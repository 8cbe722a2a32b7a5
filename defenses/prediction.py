from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Defense, Rows, along
from veilbench.core.release import ReleaseFunction
from veilbench.models.boosting import Boosted
from veilbench.stats.arrays import Floats, Rng


class Prediction(Defense):
    """Releases nothing but a boosted-tree prediction of each task."""

    name = "prediction"
    paper = "A baseline, with no paper"
    version: ClassVar = 2
    is_steady = stores_cut_points = True
    grid = along("bins", 2, 4, 8, 0)

    bins: int = Field(0, ge=0, le=1000)
    """Release only which of this many equally common bins a probability is in; 0 for no bins."""

    def fit(self, rows: Rows) -> ReleaseFunction:
        questions = [each for task in rows.needed("tasks") for each in task.questions()]
        exact = TaskPredictions(
            tuple(Boosted.fit(rows.values, each, rows.rng) for each in questions)
        )
        if not self.bins:
            return exact
        cuts = np.linspace(0, 1, self.bins + 1)[1:-1]
        return Binned(exact, np.quantile(exact(rows.values, rows.rng), cuts, axis=0).T)


@dataclass(frozen=True)
class TaskPredictions:
    models: tuple[Boosted, ...]

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        shares = [model(values) for model in self.models]
        return np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in shares])


@dataclass(frozen=True)
class Binned:
    exact: TaskPredictions
    edges: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        return np.asarray((self.exact(values, rng)[:, :, None] > self.edges).sum(axis=2), float)


# By their names in a saved release.
SAVED_PARTS = {"predictions": TaskPredictions, "binned": Binned}
