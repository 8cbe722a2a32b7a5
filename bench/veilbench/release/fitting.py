"""A defense fitted for real use: on all the rows, and with no seed."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.inputs import Table, table_values
from veilbench.core.progress import Progress, unreported
from veilbench.core.release import Encode, Release, ReleaseFunction, checked_release
from veilbench.core.splits import units
from veilbench.models.encoders.mlp import MlpEncoder
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.microaggregation import LEAST_PEOPLE, microaggregated, without_personal_columns
from veilbench.stats.preprocessing import Projection
from veilbench.stats.rng import Unseeded

# A fit that keeps less than this share of what its inputs tell of the tasks is made again.
LEAST_KEPT, MOST_FITS = 0.85, 4


@dataclass(frozen=True)
class Protection:
    release: ReleaseFunction
    encode: Encode | None
    keeps_columns: bool
    # What limits its guarantee for the rows that it was fitted on.
    limits: tuple[str, ...] = ()
    # Sorted hashes of those rows. Only releases of format 2 have them.
    fitted_rows: Ints | None = None

    def __call__(self, table: Table) -> Table:
        values = self.noisy(table)
        numbered = tuple(f"z{number}" for number in range(1, values.shape[1] + 1))
        return Table(values, table.columns if self.keeps_columns and table.columns else numbered)

    def noisy(self, table: Table) -> Floats:
        """With a generator of its own, so that no two threads or forks share any noise."""
        if isinstance(self.release, Projection) and not self.encode:
            # It leaves its input as it is, so needs no copy.
            return checked_release(self.release, table.values, Unseeded())
        return Release(self.release, self.encode).apply(table, Unseeded())

    def averaged(self, table: Table) -> Floats:
        """It protects nothing."""
        vectors = self.encode(table) if self.encode else table.values
        return Release(self.release).averaged(vectors, np.random.default_rng(0))


def fit_protection(
    defense: Defense,
    dataset: Dataset,
    device: str = "cpu",
    progress: Progress = unreported,
    rng: Rng | None = None,
) -> tuple[Protection, list[str]]:
    """Fits a defense on every row of a dataset, and gives the warnings about that fit.

    It is unseeded by default, since a defense may draw a key while it is fitted.
    """
    from veilbench.models.imputation import with_imputed_labels
    from veilbench.models.probing import utility_kept

    rng, values = rng or Unseeded(), table_values(dataset.inputs)
    # With only a handful of people, hiding their values would leave nothing to fit on.
    if dataset.people >= 2 * LEAST_PEOPLE:
        hide = microaggregated if defense.stores_cut_points else without_personal_columns
        values = hide(values, dataset.person)
    inputs = replace(cast("Table", dataset.inputs), values=values)
    labels = dataset.tasks, dataset.secrets
    rows = Rows(inputs, *labels, dataset.person, rng, values.copy(), unit=units(dataset))
    job, setup = (defense, with_imputed_labels(rows)), TrainingSetup(MlpEncoder(), device, progress)
    tried: list[tuple[float, Release]] = []
    while len(tried) < MOST_FITS and all(kept < LEAST_KEPT for kept, _ in tried):
        (fitted,) = defense.fit_many([job], setup)
        kept = 1.0
        if defense.may_collapse:
            kept = utility_kept(dataset, fitted.apply(dataset.inputs, rng), rng)
        tried.append((kept, fitted))
    kept, fitted = max(tried, key=lambda pair: pair[0])
    warnings = list(fitted.warnings)
    if kept < LEAST_KEPT:
        warnings.append(
            f"The best of {MOST_FITS} fits of {defense.name} keeps {max(kept, 0):.0%} of what the "
            "rows tell of the task. The task may conflict with the secrets, or the rows be too few."
        )
    return Protection(fitted.function, fitted.encode, defense.keeps_columns), warnings
