"""A defense fitted for real use: on all the rows, and with no seed."""

from dataclasses import dataclass

import numpy as np

from veilbench.bench.arrays import Rng
from veilbench.bench.data.dataset import Dataset, Table, table_values
from veilbench.bench.defense import Defense, Encode, Release, Rows, Workshop
from veilbench.bench.encoders.mlp import MlpEncoder
from veilbench.bench.noise import Unseeded
from veilbench.bench.progress import Progress, unreported
from veilbench.bench.protocol.released import checked_release
from veilbench.bench.protocol.splits import units


@dataclass(frozen=True)
class Protection:
    release: Release
    encode: Encode | None
    keeps_columns: bool

    @classmethod
    def fit(
        cls,
        defense: Defense,
        dataset: Dataset,
        device: str = "cpu",
        progress: Progress = unreported,
        rng: Rng | None = None,
    ) -> "Protection":
        """Unseeded by default, since a defense may draw a key while it is fitted."""
        rows = Rows(
            dataset.inputs,
            dataset.tasks,
            dataset.secrets,
            dataset.person,
            rng or Unseeded(),
            table_values(dataset.inputs).copy(),
            unit=units(dataset),
        )
        (fitted,) = defense.fit_many([(defense, rows)], Workshop(MlpEncoder(), device, progress))
        return cls(fitted.release, fitted.encode, defense.keeps_columns)

    def __call__(self, table: Table) -> Table:
        vectors = self.encode(table) if self.encode else np.array(table.values)
        values = checked_release(self.release, vectors, Unseeded())
        numbered = tuple(f"z{number}" for number in range(1, values.shape[1] + 1))
        return Table(values, table.columns if self.keeps_columns and table.columns else numbered)
