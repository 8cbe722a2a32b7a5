"""The protected file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilbench.core.errors import InputError, unknown
from veilbench.core.inputs import Table
from veilbench.io.frame import Column, Frame
from veilbench.io.output import check_format, write_rows
from veilbench.io.writing import check_output, replacing_together, writing
from veilbench.stats.arrays import Ints
from veilbench.stats.rng import Unseeded

SHUFFLE, KEEP = "shuffle", "keep"


@dataclass(frozen=True)
class Output:
    path: Path
    # Columns that are copied as they are.
    kept: Sequence[str] = ()
    # Whether it holds only the rows that were kept out of the fit.
    unseen_only: bool = False
    # None keeps the input's order, unless that gives a secret away.
    order: str | None = None

    def check(self, *inputs: str | Path) -> None:
        if self.order not in (None, SHUFFLE, KEEP):
            raise unknown("--order", str(self.order), (SHUFFLE, KEEP))
        if self.unseen_only and self.order == KEEP:
            raise InputError(
                "--unseen-only always shuffles, since no ceiling covers the order of the rows. "
                "Leave out --order keep."
            )
        check_format(self.path, bool(self.kept))
        check_output(self.path, inputs)

    @property
    def is_shuffled(self) -> bool:
        return self.unseen_only or self.order == SHUFFLE

    @property
    def needs_harmless_order(self) -> bool:
        return self.order is None and not self.unseen_only

    def refuse_order(self, secrets: Sequence[str]) -> None:
        """Stops if the order of the input's rows gives any of these secrets away."""
        if secrets:
            raise InputError(
                f"The order of the rows gives {', '.join(secrets)} away, and the output would keep "
                "it. Add --order shuffle to write the rows in random order, or --order keep to "
                "write them as they are."
            )

    def in_order(self, rows: Ints) -> Ints:
        """The rows in the order to write them. A shuffle is unseeded: a seed would undo it."""
        return np.asarray(Unseeded().permutation(rows)) if self.is_shuffled else rows

    def kept_columns(self, frame: Frame) -> list[Column]:
        return frame.find_all(self.kept)

    def write(
        self,
        frame: Frame,
        released: Table,
        readable: Sequence[Column] = (),
        beside: Mapping[Path, bytes] | None = None,
    ) -> None:
        """Writes the file and the files `beside` it, all of them or none.

        `readable` columns stand for the released values, where the format can hold text.
        """
        suffix, others = self.path.suffix.lower(), dict(beside or {})
        if suffix == ".npy":
            readable = ()
        values = Table(released.values[:, :0]) if readable else released
        with writing(self.path), replacing_together([*others, self.path]) as partials:
            for (path, content), partial in zip(others.items(), partials, strict=False):
                with writing(path):
                    partial.write_bytes(content)
            write_rows(partials[-1], suffix, self.kept_columns(frame), values, readable)
