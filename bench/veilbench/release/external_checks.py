"""Mistakes in vectors that were made outside, which would make a release look private."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import scipy

from veilbench.core.errors import InputError
from veilbench.core.splits import Split
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.evaluation.released_fold import draws_for
from veilbench.stats.arrays import Floats, Ints, spaced_rows
from veilbench.stats.ceilings import number_alike
from veilbench.stats.preprocessing import MissingValues

MOST_ROWS, MOST_COLUMNS = 10_000, 512
# The chance that rows in a wrong order raise no warning, and that a sound file is refused.
MISSED, REFUSED = 1e-4, 1e-9
# Of a column's spread. Less is taken for rounding, which can differ from batch to batch.
LEAST_NOISE = 1e-3


@dataclass
class ExternalChecks:
    """Gathered over the folds of one release, from the rows that attackers know."""

    untraced: list[str] = field(default_factory=list)
    # Of a random release that has too few: how many draws it has, and how many it needs.
    draws: tuple[int, int] | None = None
    has_copies: bool = False

    def examine(
        self,
        title: str,
        draws: Floats,
        undefended: Floats,
        split: Split,
        orders: Mapping[str, Ints],
    ) -> None:
        """`orders` rearrange the rows as if the file were of each fold, by its name."""
        rows = split.known[:MOST_ROWS]
        inputs = _standard(_ranks(undefended[rows]))

        def luck(draw: Floats) -> float:
            return _luck_of_correlation(inputs, _standard(_ranks(draw)))

        # Rows out of order tell an attacker nothing, like noise. Rows that are all alike have none.
        if number_alike(draws[0]).any() and luck(draws[0, rows]) > MISSED:
            self.untraced.append(title)
            for name, order in orders.items():
                if luck(draws[0, order[rows]]) < REFUSED:
                    raise InputError(
                        f"{title} follows the rows of {name}, and not its own. Each fold has its "
                        "own order, and needs its own fit."
                    )
        for number, draw in enumerate(draws[1:], 2):
            if _luck_of_difference(inputs, draws[0, rows], draw[rows]) < REFUSED:
                raise InputError(
                    f"In {title}, draws 1 and {number} differ by more than each row's own noise, "
                    "which would mislead the attackers. All draws must come from one fit, with "
                    "the rows in one order."
                )
        is_random = len(draws) > 1 or _shows_noise(draws[0, split.known], undefended[split.known])
        if is_random and len(draws) < (wanted := draws_wanted(draws, split)):
            self.draws = len(draws), wanted

    def warnings(self) -> Iterator[RunWarning]:
        if self.untraced:
            yield WarningKind.UNSURE_MATCH(
                f"No trace of the inputs shows in {', '.join(self.untraced)}. Unless the method "
                "releases little but noise, the rows are not in the order of inputs.parquet, and "
                "a low leak means nothing."
            )
        if self.draws:
            given, wanted = self.draws
            yield WarningKind.WEAK_PROTOCOL(
                f"The release is random, and came with {given} of the {wanted} draws that "
                f"attackers get of a plug-in, so a leak may have been missed. Save {wanted} draws."
            )
        elif self.has_copies:
            yield WarningKind.WEAK_PROTOCOL(
                "Some draws are copies of each other, and count once. If the release is random, "
                "seed its generator once, before all the draws; if not, save a single draw."
            )


def draws_wanted(draws: Floats, split: Split) -> int:
    """As many as the attackers get of a random plug-in's release."""
    return draws_for(len(split.known) * draws.shape[2])


def _shows_noise(released: Floats, undefended: Floats) -> bool:
    """In one draw, it shows only where equal inputs got different vectors."""
    alike, values = number_alike(undefended), MissingValues.fit(released)(released)
    firsts = np.unique(alike, return_index=True)[1]
    spread = abs(values - np.median(values, axis=0)).mean(axis=0)
    return bool(np.any(abs(values - values[firsts[alike]]) > LEAST_NOISE * spread))


def _ranks(values: Floats) -> Floats:
    values = values[:, spaced_rows(values.shape[1], MOST_COLUMNS)]
    return np.asarray(scipy.stats.rankdata(MissingValues.fit(values)(values), axis=0))


def _standard(values: Floats) -> Floats:
    """Columns of mean 0 and length 1, whose products are correlations."""
    centred = values - values.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12))


def _luck_of_correlation(first: Floats, second: Floats) -> float:
    """About the chance of so strong a one, between any two columns of unrelated rows."""
    # A column that marks a few rows is far from normal, and two may meet in one row by luck.
    reach = abs(first.T @ second) - np.outer(abs(first).max(axis=0), abs(second).max(axis=0))
    return float(2 * reach.size * scipy.stats.norm.sf(reach.max() * math.sqrt(len(first))))


def _luck_of_difference(inputs: Floats, first: Floats, second: Floats) -> float:
    """Two draws of one release could be swapped in any row, so the sign of their difference is a
    coin toss whatever the inputs. This is Hoeffding's bound on how well the inputs foretell it."""
    difference = np.subtract(*np.split(_ranks(np.vstack([first, second])), 2))
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    reach = (inputs.T @ difference) ** 2 / np.maximum(inputs.T**2 @ difference**2, 1e-300)
    return float(2 * reach.size * np.exp(-reach.max() / 2))
