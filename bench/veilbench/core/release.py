"""A release: a fitted, frozen defense that turns rows into the vectors that are shared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from veilbench.core.errors import DivergedError, InputError, attempt
from veilbench.core.inputs import Inputs, table_values
from veilbench.core.versions import is_built_in
from veilbench.stats.arrays import Floats, Ints, Rng, members_of, spaced_rows
from veilbench.stats.rng import stream

ReleaseFunction: TypeAlias = Callable[[Floats, Rng], Floats]
"""Maps vectors to the vectors that are shared. It sees no label, and draws noise from the Rng."""

Encode: TypeAlias = Callable[[Inputs], Floats]
"""Maps inputs to vectors."""

Scorer: TypeAlias = Callable[[Floats], Floats]
"""Maps vectors to a logit or a probability for each class."""

# The check that rows are released independently tests this many rows, in batches of this size.
TESTED_ROWS, BATCH_ROWS = 20, 200


def unchanged(values: Floats, rng: Rng) -> Floats:
    """The release function of the undefended data."""
    return values


@dataclass(frozen=True)
class Release:
    """A fitted defense. Every command makes one, and nothing changes it afterwards."""

    function: ReleaseFunction = unchanged
    # The defense's own encoder. Without one, `function` acts on the undefended vectors.
    encode: Encode | None = None
    # The adversaries that it trained against, by the name of the secret that they predict.
    adversaries: Mapping[str, Scorer] = field(default_factory=dict)
    # Figures for the record, which must describe no single person.
    found: Mapping[str, float] = field(default_factory=dict)
    # Whether another seed can give quite another release.
    depends_on_seed: bool = False
    # What the user should be told about this fit.
    warnings: tuple[str, ...] = ()
    # Whether each released column still stands for the input column in its place.
    keeps_columns: bool = False
    # Whether `function` is called once for each bag, which holds the rows of one person.
    per_bag: bool = False
    min_bag_rows: int = 1

    @property
    def is_identity(self) -> bool:
        return self.function is unchanged and self.encode is None

    @property
    def epsilon(self) -> float | None:
        """The ε of its local differential privacy. A plug-in's own claim is not trusted."""
        if not is_built_in(type(self.function)):
            return None
        return getattr(self.function, "proved_epsilon", None)

    @property
    def hides_bags(self) -> bool:
        """Whether the rows of a released bag, as a set, have one distribution for all people.

        A plug-in's own claim is not trusted.
        """
        is_trusted = self.per_bag and is_built_in(type(self.function))
        return is_trusted and getattr(self.function, "hides_bags", False) is True

    def check_bags(self, bags: Ints) -> None:
        """Refuses bags that have too few rows for the defense."""
        sizes = np.unique(bags, return_counts=True)[1]
        if small := int(np.sum(sizes < self.min_bag_rows)):
            raise InputError(
                "This defense releases a bag of one person's rows together, and a bag needs at "
                f"least {self.min_bag_rows} rows. {small:,} of these {len(sizes):,} bags have "
                "fewer. To test it for identity, each person's rows are cut into several bags, "
                "which may hold as little as a tenth of them. Leave out the people with few rows, "
                "or use a defense of single rows, such as pass."
            )

    def vectors(self, inputs: Inputs) -> Floats:
        """Returns the vectors that `function` acts on. Without `encode`, inputs must be a table."""
        return self.encode(inputs) if self.encode else table_values(inputs)

    def apply(self, inputs: Inputs, rng: Rng, bags: Ints | None = None) -> Floats:
        """Encodes and releases rows. `bags` gives equal numbers to the rows of one person."""
        # A plug-in's function may write to its argument, so it gets a copy.
        return self.transform(np.array(self.vectors(inputs)), rng, bags)

    def transform(self, vectors: Floats, rng: Rng, bags: Ints | None = None) -> Floats:
        """Releases vectors that are already encoded, and checks the result."""
        if not self.per_bag:
            return checked_release(self.function, vectors, rng)
        if bags is None:
            raise InputError("This defense releases each person's rows together. Name the people.")
        self.check_bags(bags)
        # Bags come in random order, so that the function cannot tell which are one person's.
        names, bags = np.unique(bags, return_inverse=True)
        members = members_of(rng.permutation(len(names))[bags])
        released = [checked_release(self.function, vectors[rows], rng) for rows in members]
        return np.concatenate(released)[np.argsort(np.concatenate(members))]

    def averaged(
        self, vectors: Floats, rng: Rng, draws: int = 32, bags: Ints | None = None
    ) -> Floats:
        """Averages several draws, which removes most of the noise and so protects nothing."""
        first, second = (self.transform(vectors.copy(), rng, bags) for _ in range(2))
        if np.array_equal(first, second, equal_nan=True):
            return first
        others = (self.transform(vectors.copy(), rng, bags) for _ in range(draws - 2))
        return sum(others, first + second) / draws

    def may_mix_rows(self, vectors: Floats) -> bool:
        """Checks whether a row's output may depend on other rows, which would void a ceiling.

        A plug-in is tested on a sample. One that is not repeatable under a seed fails the test.
        """
        if self.per_bag:
            return True
        if self.function is unchanged or is_built_in(type(self.function)):
            return False
        rows = vectors[spaced_rows(len(vectors), BATCH_ROWS)]

        def apply(values: Floats) -> Floats:
            return self.transform(values.copy(), stream("neighbours"))

        return attempt(lambda: is_row_independent(apply, rows, shift=False)) is not True


def checked_release(function: ReleaseFunction, vectors: Floats, rng: Rng) -> Floats:
    """Calls a release function, and checks that it gives one usable vector for each row."""
    values = np.asarray(function(vectors, rng), dtype=np.float64)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or len(values) != len(vectors) or not values.size:
        raise ValueError(
            f"A release must give a vector per row: {len(vectors)} rows gave shape {values.shape}."
        )
    # A NaN may be a suppressed value, which attackers can use. Only NaN means that training failed.
    if np.isinf(values).any() or np.isnan(values).all():
        raise DivergedError("The release diverged: it holds infinite values, or nothing but NaN.")
    return values


def same(first: Floats, second: Floats) -> bool:
    """Checks whether two arrays are equal up to rounding."""
    return first.shape == second.shape and np.allclose(first, second, 1e-4, 1e-5, equal_nan=True)


def is_row_independent(apply: Callable[[Floats], Floats], rows: Floats, shift: bool = True) -> bool:
    """Checks that a row's output does not depend on the rest of its batch.

    Each tested row is put first in its batches, so that it gets the same random draws in all of
    them. With `shift`, one more batch holds values outside the range of the data.
    """
    tested, others = rows[:TESTED_ROWS], rows[TESTED_ROWS:]
    batches = [others, *(np.repeat(others[[at]], len(others), axis=0) for at in (0, -1))]
    if shift:
        batches.append(5 * others + 3)
    outputs = [[apply(np.vstack([row, batch]))[0] for batch in batches] for row in tested]
    return all(same(own[0], other) for own in outputs for other in own[1:])
