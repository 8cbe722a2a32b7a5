"""Runs the attackers on planted leaks, whose best possible score is known."""

from dataclasses import dataclass

import numpy as np

from simulations.planted import LEAKS, Leak
from veilbench.core.defense import Defense, Rows
from veilbench.core.record import Measured
from veilbench.core.release import ReleaseFunction, unchanged
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.run import Run
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.metrics import auc


class _Unchanged(Defense):
    name = "unchanged"

    def fit(self, rows: Rows) -> ReleaseFunction:
        return unchanged


class _ScramblesItsOwnRows(Defense):
    """Remembers the rows that it was fitted on, and turns their leak around."""

    name = "scrambles-its-own-rows"

    def fit(self, rows: Rows) -> ReleaseFunction:
        def release(values: Floats, rng: Rng) -> Floats:
            own = np.isin(values[:, 0], rows.values[:, 0])
            values[own, 0] = 2 * rows.values[:, 0].mean() - values[own, 0]
            return values

        return release


@dataclass(frozen=True)
class Case:
    name: str
    leak: Leak
    defense: Defense

    def run(self, run: Run) -> tuple[Measured, float]:
        """Returns the attackers' score, and the best possible AUC on the same test rows."""
        dataset, best_scores = self.leak.make(run.seed)
        cv = CrossValidation(dataset, run)
        found = cv.examine(self.defense)
        scores = np.column_stack([np.zeros(len(dataset)), best_scores])
        truth = dataset.secrets[0].values
        best = np.mean([auc(scores[split.test], truth[split.test]).value for split in cv.splits])
        return found.leakage["secret"], float(best)


CASES = (
    *(Case(leak.name, leak, _Unchanged()) for leak in LEAKS),
    Case("the defense's own rows scrambled", LEAKS[0], _ScramblesItsOwnRows()),
)
