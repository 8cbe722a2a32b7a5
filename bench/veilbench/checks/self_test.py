"""Attackers against planted leaks: how near do they come to the best possible score?"""

from dataclasses import dataclass

import numpy as np

from veilbench.base.arrays import Floats, Rng
from veilbench.checks.planted import LEAKS, Leak
from veilbench.numerics.scores import auc
from veilbench.plugins.defense import Defense, Release, Rows, unchanged
from veilbench.protocol.cell import Cell
from veilbench.protocol.study import Study
from veilbench.records.record import Measured


class _Unchanged(Defense):
    name = "unchanged"

    def fit(self, rows: Rows) -> Release:
        return unchanged


class _ScramblesItsOwnRows(Defense):
    """Remembers the rows that it was fitted on, and turns their leak around."""

    name = "scrambles-its-own-rows"

    def fit(self, rows: Rows) -> Release:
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

    def run(self, cell: Cell) -> tuple[Measured, float]:
        """What the cell's attackers score, and the best possible AUC on the same test rows."""
        dataset, best_scores = self.leak.make(cell.seed)
        study = Study(dataset, cell)
        found = study.examine(self.defense)
        scores = np.column_stack([np.zeros(len(dataset)), best_scores])
        truth = dataset.secrets[0].values
        best = np.mean([auc(scores[split.test], truth[split.test]).value for split in study.splits])
        return found.leakage["secret"], float(best)


CASES = (
    *(Case(leak.name, leak, _Unchanged()) for leak in LEAKS),
    Case("the defense's own rows scrambled", LEAKS[0], _ScramblesItsOwnRows()),
)
