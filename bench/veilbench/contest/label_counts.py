"""The attacker who sees nothing but the task labels."""

from functools import partial

import numpy as np

from veilbench.base.arrays import Floats
from veilbench.plugins.attacker import Attacker, Lesson
from veilbench.plugins.defense import Scorer

PRIOR_ROWS_PER_CLASS = (1, 4, 16)


class LabelCounts(Attacker):
    """Counts the secrets seen with each combination of labels, smoothed toward the prior."""

    name = "label-counts"
    views = ("as-is",)

    def fit(self, lesson: Lesson) -> Scorer:
        seen, combination = np.unique(lesson.values, axis=0, return_inverse=True)
        place = {row.tobytes(): number for number, row in enumerate(seen)}
        # The extra row serves combinations that were never seen.
        counts = np.zeros((len(seen) + 1, lesson.classes))
        np.add.at(counts, (combination.ravel(), lesson.answers), 1)

        def score(smoothing: float, values: Floats) -> Floats:
            table = np.log(counts + smoothing * lesson.classes * lesson.frequencies)
            return table.astype(np.float32)[[place.get(row.tobytes(), -1) for row in values]]

        return lesson.best(partial(score, smoothing) for smoothing in PRIOR_ROWS_PER_CLASS)
