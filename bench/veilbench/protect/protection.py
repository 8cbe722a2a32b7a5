"""A defense fitted for real use: on all the rows, and with no seed."""

from dataclasses import dataclass

from veilbench.base.arrays import Rng
from veilbench.base.progress import Progress, unreported
from veilbench.data.dataset import Dataset, Table, table_values
from veilbench.data.splits import units
from veilbench.encoders.mlp import MlpEncoder
from veilbench.numerics.noise import Unseeded
from veilbench.plugins.defense import Defense, Encode, Fitted, Release, Rows, TrainingSetup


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
        (fitted,) = defense.fit_many(
            [(defense, rows)], TrainingSetup(MlpEncoder(), device, progress)
        )
        return cls(fitted.release, fitted.encode, defense.keeps_columns)

    def __call__(self, table: Table) -> Table:
        values = Fitted(self.release, self.encode).apply(table, Unseeded())
        numbered = tuple(f"z{number}" for number in range(1, values.shape[1] + 1))
        return Table(values, table.columns if self.keeps_columns and table.columns else numbered)
