"""Optimal transport of each person's rows onto codewords that were drawn without looking at them.

The released rows of a bag, as a set, are exactly the drawn codewords. Their distribution depends on
the codebook and the number of rows alone, so among bags of one size no attacker beats chance. The
bag decides only which row gets which codeword, and that is what serves the tasks.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.parallel import one_thread
from veilbench.core.release import ReleaseFunction
from veilbench.models.frozen import FrozenMlp
from veilbench.stats.arrays import Floats, Ints, Rng, distinct_pairs
from veilbench.stats.codebooks import means_over_people, shared_clusters, supported_count
from veilbench.stats.preprocessing import MissingValues, RankProjection, centred, centred_within

# The cost of an assignment grows with the cube of its rows, so a larger bag is cut at random.
MAX_BLOCK_ROWS = 512


class Transport(Defense):
    """Releases typical rows that are drawn alike for everyone, matched to each person's rows."""

    name = "transport"
    paper = "Ours"
    version: ClassVar = 1
    per_bag = keeps_columns = is_steady = stores_cut_points = True
    min_bag_rows = 2
    grid = (
        *along("codewords", 8, 32),
        *along("spare", 0.15, 0.5),
        {"by_task": True},
        {"classes": 4},
        *({"classes": each, "codewords": 1} for each in (8, 16)),
    )

    codewords: int = Field(32, ge=1, le=4096)
    """The most typical rows in the codebook of each class."""
    classes: int = Field(1, ge=1, le=256)
    """Match within this many clusters of rows. Their counts leak, so only 1 has a proof."""
    by_task: bool = False
    """Match within the predicted classes of the first task instead. This has no proof either."""
    spare: float = Field(0.0, ge=0, le=10)
    """Draw this share more codewords than rows. Above 0, nothing is proved."""
    size: int = Field(32, ge=1, le=4096)
    """Wider rows are matched on this many principal axes."""
    least_people: int = Field(5, ge=1, le=1_000_000)
    """Each codeword is the mean of at least this many people, so that it is nobody's own row."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        spares = 0, 0.1, 0.25, 0.5, 1, 2, 4
        by_task = (along("spare", *spares, by_task=each) for each in (False, True))
        return [*by_task, along("classes", 1, 2, 4, 8, 16, codewords=8)]

    def fit(self, rows: Rows) -> ReleaseFunction:
        person = rows.people_for_means(self.least_people)
        project = RankProjection.fit(rows.values, person, self.size)
        points, values = project(rows.values), MissingValues.unmarked(rows.values)(rows.values)
        with one_thread():
            classify = self._classifier(points, person, rows)
            classes = classify(points).argmax(axis=1)
            members = (classes == each for each in range(classes.max() + 1))
            codebooks = [
                self._codebook(points[own], values[own], person[own], rows.rng) for own in members
            ]
        return TransportedBag(project, classify, tuple(codebooks), self.spare)

    def _classifier(self, points: Floats, person: Ints, rows: Rows) -> FrozenMlp:
        """Returns a linear score for each class of rows that enough people have."""
        if self.by_task:
            from sklearn.linear_model import LogisticRegression

            model = LogisticRegression(max_iter=1000).fit(points, rows.needed("tasks")[0].values)
            weights, biases = model.coef_.T, model.intercept_
            if len(biases) == 1:
                weights, biases = weights * [-1, 1], biases * [-1, 1]
        else:
            codes = shared_clusters(points, person, self.classes, self.least_people, rows.rng)
            weights = means_over_people(points, codes, person).T
            biases = -np.square(weights).sum(axis=0) / 2
        people = np.bincount(distinct_pairs((points @ weights + biases).argmax(axis=1), person)[0])
        kept = (
            np.flatnonzero(people >= self.least_people)
            if people.max() >= self.least_people
            else [0]
        )
        return FrozenMlp((weights[:, kept],), (biases[kept],))

    def _codebook(self, points: Floats, values: Floats, person: Ints, rng: Rng) -> "Codebook":
        # Matching removes each person's mean, so no codeword is spent on how people differ.
        points = centred_within(points, person)
        count = supported_count(self.codewords, len(points), self.least_people)
        codes = shared_clusters(points, person, count, self.least_people, rng)
        centroids, codewords = (means_over_people(each, codes, person) for each in (points, values))
        return Codebook(centroids, codewords, np.bincount(codes) / len(codes))

    def guarantee(self) -> str | None:
        return None if self.spare or self.by_task or self.classes > 1 else TransportedBag.GUARANTEE

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        return [
            f"Each released row is an average over {self.least_people} or more of these people. "
            "Nothing is proved about what those averages tell of them."
        ]


@dataclass(frozen=True)
class Codebook:
    """Typical rows, as points to match and as values to release, with how common each is."""

    points: Floats
    values: Floats
    frequencies: Floats

    def draw(self, count: int, rng: Rng) -> Ints:
        """Draws codewords by systematic sampling, which keeps each count near its expectation."""
        places = (np.arange(count) + rng.random()) / count
        return rng.permutation(np.cumsum(self.frequencies)[:-1].searchsorted(places, "right"))

    def match(self, points: Floats, spare: float, rng: Rng) -> Floats:
        """Gives each point one drawn codeword, at the least total squared distance."""
        drawn = self.draw(round(len(points) * (1 + spare)), rng)
        costs = scipy.spatial.distance.cdist(centred(points), self.points[drawn], "sqeuclidean")
        return np.asarray(self.values[drawn[scipy.optimize.linear_sum_assignment(costs)[1]]])


@dataclass(frozen=True)
class TransportedBag:
    """Replaces the rows of one bag by codewords, within each class of rows."""

    GUARANTEE: ClassVar = (
        "A person's released rows, as a set, have the same distribution whoever they came from. "
        "So among bags of one size, no attacker of a bag beats chance. This does not cover the "
        "bag's size, the order of its rows, or anything that is shared beside it."
    )

    project: RankProjection
    classify: FrozenMlp
    codebooks: tuple[Codebook, ...]
    spare: float

    @property
    def hides_bags(self) -> bool:
        return self.spare == 0 and len(self.codebooks) == 1

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        points = self.project(values)
        classes = self.classify(points).argmax(axis=1)
        released = np.empty(values.shape)
        for each in np.unique(classes):
            rows = rng.permutation(np.flatnonzero(classes == each))
            for block in np.array_split(rows, -(-len(rows) // MAX_BLOCK_ROWS)):
                released[block] = self.codebooks[each].match(points[block], self.spare, rng)
        return released


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"codebook": Codebook, "transported-bag": TransportedBag}
