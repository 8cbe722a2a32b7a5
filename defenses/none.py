"""The undefended baseline, which releases the vectors unchanged."""

from typing import ClassVar

from veilbench.core.defense import Defense, Rows
from veilbench.core.release import ReleaseFunction, unchanged


class Undefended(Defense):
    """Releases the data unchanged. It is the baseline that every defense is measured against."""

    name = "none"
    paper = "A baseline, with no paper"
    version: ClassVar = 1
    changes_nothing = True
    keeps_columns = True

    def fit(self, rows: Rows) -> ReleaseFunction:
        return unchanged
