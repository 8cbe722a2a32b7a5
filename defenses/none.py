from veilbench.bench.defense import Defense, Release, Rows, unchanged


class Undefended(Defense):
    """No defense: the baseline that every other is measured against."""

    name = "none"
    changes_nothing = keeps_columns = True

    def fit(self, rows: Rows) -> Release:
        return unchanged
