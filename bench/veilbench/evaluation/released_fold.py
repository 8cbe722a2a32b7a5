"""One fold's released rows as attackers get them, and their linear inversion."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.record import NoCeiling
from veilbench.core.release import Release
from veilbench.core.splits import Split
from veilbench.core.target import ReleaseSource
from veilbench.core.threat_models import ReleasedParts
from veilbench.evaluation.views import VIEWS
from veilbench.stats.arrays import Bools, Floats, Ints, Rng
from veilbench.stats.preprocessing import MissingValues, Standardiser

# A random release of the known rows is drawn several times, up to about `DRAWN_VALUES` in all.
MIN_DRAWS, MAX_DRAWS = 2, 8
DRAWN_VALUES = 8_000_000

# A release within these limits has few enough distinct rows to be attacked by counting.
MAX_COUNTED_VALUES, MIN_ROWS_PER_VALUE = 32, 100

# A view transforms this many known rows at once, and the others when they are needed.
KEPT_VIEWED_ROWS = 20_000

# The rows that a candidate trains on. A defense can treat the rows it was fitted on differently.
SOURCES = ("known", "held-out")


class DistinctRows(NamedTuple):
    """A release's distinct rows, and the number of each row among them. An unknown row has −1."""

    values: Floats
    known: Ints
    validation: Ints
    test: Ints


@dataclass(frozen=True)
class ViewedRows:
    """The known `rows` of one source in one view.

    The known and the test rows are transformed on demand, because most views never pass the
    screening, which needs only a sample.
    """

    rows: Ints
    # Given an ascending index into `rows`, it returns their values as draws × rows × columns.
    take: Callable[[Any], Floats]
    validation: Floats
    test: Callable[[], Floats]

    @cached_property
    def values(self) -> Floats:
        return self.take(slice(None))


@dataclass
class ReleasedFold:
    """The release of each part of a split. `known` is draws × rows × columns."""

    split: Split
    known: Floats
    validation: Floats
    test: Floats
    # Whether nothing was fitted on the defense's rows, so that they are like any others.
    is_unfitted: bool = False
    # The ε of the local differential privacy that covers all these values.
    epsilon: float | None = None
    no_ceiling: NoCeiling | None = None
    # It is kept only for the targets that need it, since it cannot be sent to another process.
    source: ReleaseSource | None = None
    # The inputs as linear inversion rebuilds them, if the release has mixed them.
    inverted: "ReleasedFold | None" = None
    # The release of `split.whole_person`.
    whole_person: "ReleasedFold | None" = None
    # Whether the rows of a released bag have the same distribution whoever they came from.
    hides_bags: bool = False
    # Whether known and unknown rows of one person were released together, as one bag.
    shares_bags: bool = False
    _views: dict[tuple[str, str], ViewedRows] = field(default_factory=dict, init=False)
    _fills: dict[str, MissingValues] = field(default_factory=dict, init=False)

    @cached_property
    def is_squashed(self) -> bool:
        """Whether it may have come out of a tanh, a sigmoid or an exponential."""
        low, high = np.nanmin(self.known), np.nanmax(self.known)
        return bool(low > 0 or (low >= -1 and high <= 1))

    @property
    def sources(self) -> tuple[str, ...]:
        return SOURCES[:1] if self.is_unfitted else SOURCES

    def only(self, usable: Bools) -> "ReleasedFold":
        """Returns the release of only those of the dataset's rows that are marked as usable."""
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
        """Returns the position among the known rows at which a source starts."""
        return len(self.split.defense) if source == "held-out" else 0

    @cached_property
    def distinct_rows(self) -> DistinctRows | None:
        """The distinct rows, or None if there are too many to count.

        Rows are compared bit for bit, because even the sign of a zero can leak.
        """
        most = min(MAX_COUNTED_VALUES, self.known.shape[1] // MIN_ROWS_PER_VALUE)
        if len({row.tobytes() for row in self.known[0, : 10 * most + 1]}) > most:
            return None
        numbers: dict[bytes, int] = {}

        def numbered(rows: Floats) -> Ints:
            return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])

        known = numbered(self.known.reshape(-1, self.known.shape[2]))
        validation = numbered(self.validation)
        if len(numbers) > most:
            return None
        test = np.array([numbers.get(row.tobytes(), -1) for row in self.test])
        values = np.frombuffer(b"".join(numbers), self.known.dtype).reshape(len(numbers), -1)
        return DistinctRows(values, known.reshape(self.known.shape[:2]), validation, test)

    def view(self, name: str, source: str) -> ViewedRows:
        """Fits a view on the rows of a source, and applies it to all parts. It is cached."""
        if (name, source) not in self._views:
            start = self.start_of(source)
            drawn = self.known[:, start:]
            flat = drawn.reshape(-1, drawn.shape[2])
            if source not in self._fills:
                self._fills[source] = MissingValues.fit(flat)
            fill = self._fills[source]
            fitted = VIEWS[name](fill(flat))

            def transform(rows: Floats) -> Floats:
                return fitted(fill(rows))

            def transformed(rows: Floats) -> Floats:
                return transform(rows.reshape(-1, rows.shape[2])).reshape(*rows.shape[:2], -1)

            # Several attackers ask for the same samples of the first rows.
            first = transformed(drawn[:, :KEPT_VIEWED_ROWS])

            def take(index: Any) -> Floats:
                places = np.arange(drawn.shape[1])[index]
                is_first = places < first.shape[1]
                if is_first.all():
                    return first[:, index]
                later = transformed(drawn[:, places[~is_first]])
                return np.concatenate([first[:, places[is_first]], later], axis=1)

            rows = self.split.known[start:]
            self._views[name, source] = ViewedRows(
                rows, take, transform(self.validation), lambda: transform(self.test.copy())
            )
        return self._views[name, source]


def draws_for(values: int) -> int:
    """Returns how often a random release is drawn, if one draw has this many known values."""
    return int(np.clip(DRAWN_VALUES // values, MIN_DRAWS, MAX_DRAWS))


def release_rows(release: Release, vectors: Floats, split: Split, rng: Rng) -> ReleasedFold:
    """Releases the known rows several times if the release is random, and every other row once.

    Under the papers' protocol each row is drawn once.
    """
    draw = _draw_bags if release.per_bag else _draw_rows
    released = ReleasedFold(split, *draw(release, vectors, split, rng))
    if split.whole_person:
        # Only such a split has bags that reach across its parts.
        released.shares_bags = release.per_bag
        released.whole_person = release_rows(release, vectors, split.whole_person, rng)
    return released


def _count_draws(first: Floats, second: Floats, split: Split) -> int:
    """Returns how often to draw the known rows, given two draws of them."""
    is_random = not np.array_equal(first, second, equal_nan=True)
    return draws_for(first.size) if is_random and not split.paper else 1


def _draw_rows(release: Release, vectors: Floats, split: Split, rng: Rng) -> ReleasedParts:
    first, second = (release.transform(vectors[split.known], rng) for _ in range(2))
    draws = _count_draws(first, second, split)
    # All parts are released in one shuffled call. The release then cannot tell them apart, and
    # whatever it draws once per call is shared by all of them, as it would be in a released file.
    rows = np.concatenate([np.tile(split.known, draws), split.validation, split.test])
    order = rng.permutation(len(rows))
    values = release.transform(vectors[rows[order]], rng)[np.argsort(order)]
    ends = np.cumsum([draws * len(split.known), len(split.validation)])
    known, validation, test = (part.copy() for part in np.split(values, ends))
    return ReleasedParts(known.reshape(draws, len(split.known), -1), validation, test)


def _draw_bags(release: Release, vectors: Floats, split: Split, rng: Rng) -> ReleasedParts:
    assert split.bag is not None
    rows = np.concatenate([split.known, split.validation, split.test])
    bags = np.concatenate(split.bags_of(split.bag))
    # A bag's rows come in the file's order, as they do when a real file is released.
    order, ends = np.argsort(rows), np.cumsum([len(split.known), len(split.validation)])

    def draw() -> list[Floats]:
        values = release.transform(vectors[rows[order]], rng, bags[order])
        return np.split(values[np.argsort(order)], ends)

    (first, validation, test), second = draw(), draw()[0]
    draws = _count_draws(first, second, split)
    known = [first, second, *(draw()[0] for _ in range(draws - 2))][:draws]
    return ReleasedParts(np.stack(known), validation, test)


MAX_INVERSION_ROWS = 20_000
# A release counts as mixed if all its columns together leave at most this share of some input's
# variance unexplained, and the best single column leaves this many times more.
MAX_UNEXPLAINED, MIN_MIXING_RATIO = 0.1, 2
# Where the fit is nearly exact, a value within this many median errors of a known one is set to it.
NEARLY_EXACT, SNAP_ERRORS = 1e-6, 10
ROUNDING, MAX_RELATIVE_SIZE = 1e-12, 1e12


def with_linear_inversion(released: ReleasedFold, undefended: Floats) -> ReleasedFold:
    """Rebuilds the inputs from a release that has mixed them linearly, and adds them to the fold.

    Whitening finds a leak again after a rotation, but not the inputs' own columns, whose ties and
    long tails can leak much more. Least squares on the known rows recovers those. It reads the
    inputs of known and validation rows, and never those of test rows.
    """
    split = released.split
    if whole := released.whole_person:
        released = replace(released, whole_person=with_linear_inversion(whole, undefended))
    pairs, rows = released.known[0, :MAX_INVERSION_ROWS], split.known[:MAX_INVERSION_ROWS]
    # Dividing first keeps the squares of very small values in range.
    size = np.maximum(np.abs(np.nan_to_num(pairs)).max(axis=0), 1e-300)
    standardise, fill = Standardiser.fit(pairs / size), MissingValues.fit(undefended[rows])

    def scale(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return standardise(np.clip(values / size, -MAX_RELATIVE_SIZE, MAX_RELATIVE_SIZE))

    known_inputs = fill(undefended[rows]).astype(np.float64)
    validation_inputs = fill(undefended[split.validation]).astype(np.float64)
    centre = known_inputs.mean(axis=0)
    weights = np.linalg.lstsq(scale(pairs), known_inputs - centre, rcond=None)[0]
    errors = scale(released.validation) @ weights + centre - validation_inputs
    unexplained = np.mean(errors**2, axis=0) / np.maximum(validation_inputs.var(axis=0), 1e-300)
    first, second = (
        Standardiser.fit(each)(each) for each in (scale(released.validation), validation_inputs)
    )
    best_single = np.max((first.T @ second / len(validation_inputs)) ** 2, axis=0)
    is_mixed = (unexplained <= MAX_UNEXPLAINED) & (
        1 - best_single > MIN_MIXING_RATIO * unexplained + ROUNDING
    )
    if not np.any(is_mixed & (np.ptp(validation_inputs, axis=0) > 0)):
        return released
    reach = np.where(unexplained <= NEARLY_EXACT, SNAP_ERRORS * np.median(abs(errors), axis=0), 0)
    seen = np.sort(known_inputs, axis=0)

    def rebuilt(values: Floats) -> Floats:
        return _snapped(scale(values) @ weights + centre, seen, reach)

    known = np.stack([rebuilt(draw) for draw in released.known])
    inverted = ReleasedFold(split, known, rebuilt(released.validation), rebuilt(released.test))
    return replace(released, inverted=inverted)


def _snapped(values: Floats, seen: Floats, reach: Floats) -> Floats:
    """Moves values onto a known one within reach, to restore the ties that rounding has broken."""
    for column in np.flatnonzero(reach):
        own, known = values[:, column], seen[:, column]
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, own)]
        values[:, column] = np.where(abs(own - nearest) <= reach[column], nearest, own)
    return values
