"""Noticing, call by call, the rows that a release's guarantee or ceilings do not cover."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from veilbench.base.arrays import Ints
from veilbench.protect.cautions import uncovered
from veilbench.protect.coverage import row_hashes
from veilbench.protect.intake import UNNAMED, Taken
from veilbench.protect.saving import Saved, sha256_of
from veilbench.report.proof import is_proved
from veilbench.tables.frame import Column, Frame
from veilbench.tables.memory import TITLE


class Watch:
    """`guarantee` is the checked one, since anyone can edit the stored sentence."""

    def __init__(self, saved: Saved, guarantee: str | None) -> None:
        self.saved = saved
        leaks = saved.proof.record.leakage if saved.proof else {}
        self.unproved = [name for name, leak in leaks.items() if not is_proved(leak)]
        self.proof = saved.proof if len(self.unproved) < len(leaks) else None
        self.limits = saved.protection.limits
        self.fitted_rows = saved.protection.fitted_rows
        if saved.guarantee and not self.limits:
            self.limits = (
                f"The release was fitted on these rows. Guarantee: {guarantee or 'None.'}",
            )
            self.fitted_rows = saved.proof.fitted_rows if saved.proof else None

    def of_release(self) -> Iterator[str]:
        """What holds for any rows."""
        lists_categories = self.saved.lists_categories
        yield from (e.text for e in uncovered(lists_categories, self.saved.features, (), False))
        if self.unproved:
            yield f"This release is not proved: it has no ceiling on {', '.join(self.unproved)}."

    def of_rows(self, taken: Taken) -> Iterator[str]:
        table, proof = taken.table, self.proof
        hashes = row_hashes(table) if proof or self.fitted_rows is not None else np.zeros(0, int)
        if self.fitted_rows is not None:
            yield from self.limits if _any_among(hashes, self.fitted_rows) else ()
        elif self.limits and sha256_of(table) == self.saved.fitted_on_sha256:
            yield from self.limits
        if proof and ((proof.person and taken.frame) or _any_among(hashes, proof.fitted_rows)):
            # Columns without names cannot say who their people are.
            proof = proof if taken.frame else replace(proof, person=None)
            frame = taken.frame or Frame(TITLE, [Column(UNNAMED, table.values)])
            yield from (f"This batch is not proved. {gap}" for gap in proof.gaps(frame, table, ()))


def _any_among(hashes: Ints, ordered: Ints) -> bool:
    """np.isin would sort all the fitted rows again for each call."""
    return bool(np.any(ordered.take(ordered.searchsorted(hashes), mode="clip") == hashes))
