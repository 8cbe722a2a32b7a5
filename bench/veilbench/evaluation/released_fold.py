"""One fold's rows after the frozen release, as an attacker gets them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from veilbench.core.record import NoCeiling
from veilbench.core.release import Release
from veilbench.core.splits import Split
from veilbench.core.target import ReleaseSource
from veilbench.evaluation.views import VIEWS
from veilbench.stats.arrays import Bools, Floats, Ints, Rng
from veilbench.stats.preprocessing import MissingValues

LEAST_DRAWS, MOST_DRAWS = 2, 8
DRAWN_VALUES = 8_000_000

MOST_COUNTED_VALUES, LEAST_ROWS_PER_VALUE = 32, 100

# The rows that a candidate trains on. A defense can treat the rows it was fitted on differently.
SOURCES = ("known", "held-out")


class FewValues(NamedTuple):
    """A release's distinct rows, and which of them each row is. A new one is −1."""

    values: Floats
    known: Ints
    validation: Ints
    test: Ints


@dataclass(frozen=True)
class ViewedRows:
    """One view of one source. `values` is draws × rows × columns."""

    rows: Ints
    values: Floats
    validation: Floats
    # Made when asked for: most views never get past the screening.
    test: Callable[[], Floats]


@dataclass
class ReleasedFold:
    """`known` is draws × rows × columns, in the order of `split.known`."""

    split: Split
    known: Floats
    validation: Floats
    test: Floats
    # Nothing was fitted on the defense's rows, so they are like any others.
    is_unfitted: bool = False
    # Of the local differential privacy that covers all these values.
    epsilon: float | None = None
    no_ceiling: NoCeiling | None = None
    # Only for the goals that need it. It cannot be sent to another process.
    source: ReleaseSource | None = None
    # The inputs as they can be rebuilt from it, if it has mixed them.
    inverted: "ReleasedFold | None" = None
    _shown: dict[tuple[str, str], ViewedRows] = field(default_factory=dict, init=False)

    @cached_property
    def is_squashed(self) -> bool:
        """Whether it may have come out of a tanh, a sigmoid or an exponential."""
        low, high = np.nanmin(self.known), np.nanmax(self.known)
        return bool(low > 0 or (low >= -1 and high <= 1))

    @property
    def sources(self) -> tuple[str, ...]:
        return SOURCES[: 1 if self.is_unfitted else None]

    def only(self, usable: Bools) -> "ReleasedFold":
        """The release of the dataset's rows that are marked as usable."""
        if usable.all():
            return self
        split = self.split
        return replace(
            self,
            split=split.only(usable),
            known=self.known[:, usable[split.known]],
            validation=self.validation[usable[split.validation]],
            test=self.test[usable[split.test]],
            inverted=self.inverted and self.inverted.only(usable),
        )

    def start_of(self, source: str) -> int:
        """Among the known rows."""
        return len(self.split.defense) if source == "held-out" else 0

    @cached_property
    def few_values(self) -> FewValues | None:
        """Rows are alike only bit for bit, since even the sign of a zero can tell."""
        most = min(MOST_COUNTED_VALUES, self.known.shape[1] // LEAST_ROWS_PER_VALUE)
        if len({row.tobytes() for row in self.known[0, : 10 * most + 1]}) > most:
            return None
        places: dict[bytes, int] = {}
        known, validation = (
            np.array([places.setdefault(row.tobytes(), len(places)) for row in part])
            for part in (self.known.reshape(-1, self.known.shape[2]), self.validation)
        )
        if len(places) > most:
            return None
        test = np.array([places.get(row.tobytes(), -1) for row in self.test])
        values = np.frombuffer(b"".join(places), self.known.dtype).reshape(len(places), -1)
        return FewValues(values, known.reshape(self.known.shape[:2]), validation, test)

    def shown(self, view: str, source: str) -> ViewedRows:
        if (view, source) not in self._shown:
            start = self.start_of(source)
            drawn = self.known[:, start:]
            flat = drawn.reshape(-1, drawn.shape[2])
            gaps = MissingValues.fit(flat)
            fitted = VIEWS[view](gaps(flat))

            def transform(rows: Floats) -> Floats:
                return fitted(gaps(rows))

            values = transform(flat).reshape(*drawn.shape[:2], -1)
            rows = self.split.known[start:]
            self._shown[view, source] = ViewedRows(
                rows, values, transform(self.validation), lambda: transform(self.test.copy())
            )
        return self._shown[view, source]


def draws_for(values: int) -> int:
    """How often a random release is drawn, if one draw of the known rows has this many values."""
    return int(np.clip(DRAWN_VALUES // values, LEAST_DRAWS, MOST_DRAWS))


def release_rows(
    release: Release, vectors: Floats, split: Split, rng: Rng, bags: Ints | None = None
) -> ReleasedFold:
    """Release the known rows several times if the release is random, and every other row once.

    The papers draw each row once.
    """
    known_bags = None if bags is None else bags[split.known]
    first, second = (release.transform(vectors[split.known], rng, known_bags) for _ in range(2))
    draws = 1
    if not split.paper and not np.array_equal(first, second, equal_nan=True):
        draws = draws_for(first.size)
    # One shuffled call: the release cannot tell the parts apart, and whatever it draws once per
    # call is shared by all of them, as it would be across a released file.
    rows = np.concatenate([np.tile(split.known, draws), split.validation, split.test])
    order = rng.permutation(len(rows))
    if bags is not None:
        # Each draw of a known bag is a bag of its own.
        draw = np.minimum(np.arange(len(rows)) // len(split.known), draws - 1)
        bags = (bags[rows] * draws + draw)[order]
    values = release.transform(vectors[rows[order]], rng, bags)[np.argsort(order)]
    ends = np.cumsum([draws * len(split.known), len(split.validation)])
    known, validation, test = (part.copy() for part in np.split(values, ends))
    return ReleasedFold(split, known.reshape(draws, len(split.known), -1), validation, test)
