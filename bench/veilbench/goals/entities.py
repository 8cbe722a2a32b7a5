"""Which of a few people a text names."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from veilbench.base.arrays import Floats, Ints
from veilbench.goals.attribute import Attribute
from veilbench.goals.goal import Details, Goal, Group
from veilbench.numerics.ceilings import Bound, auc_bound
from veilbench.numerics.scores import Reading, detections, micro_f1


class Entities(Attribute):
    """`values` has a column of 0 and 1 for each entity, and `classes` counts them."""

    title, kind = "entities", "set"

    def questions(self) -> Sequence[Goal]:
        return [
            _Entity(f"{self.name}[{entity}]", self.values[:, entity], 2, self.unseen)
            for entity in range(self.classes)
        ]

    def indicators(self) -> Floats:
        return self.values.astype(np.float32)

    def bounds(self, rows: Ints, group: Ints, unit: Ints, weight: Floats) -> Sequence[Bound]:
        return [auc_bound(group, named == 1, unit, weight) for named in self.values[rows].T]

    def guessed(self, fold: Sequence[Details]) -> Reading:
        return micro_f1(np.sum([each.hits for each in fold], axis=0))

    def from_guessed(self, share: float) -> dict[str, float]:
        return {"micro_f1": share} | super().from_guessed(share)

    def poolers(self, person: Ints) -> None:
        """Entities belong to a text, not to its author."""


class _Entity(Attribute):
    @cached_property
    def groups(self) -> Sequence[Group]:
        return [Group(self.name, [1], lambda rows: self.values[rows] == 1)]

    def details(self, scores: Floats, truth: Ints, blind: Floats) -> Details:
        return Details(hits=detections(scores, truth))
