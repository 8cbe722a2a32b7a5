"""Which rows fit the defense, which are held out from it, and which are the test."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from veilbench.bench.arrays import Ints, Rng
from veilbench.bench.data.dataset import Dataset
from veilbench.bench.errors import InputError
from veilbench.bench.seeds import stream

FOLDS = 5
LEAST_ROWS = 50
LEAST_PEOPLE = 20


@dataclass(frozen=True)
class Split:
    """Three fifths, a tenth, a tenth and a fifth of the rows."""

    defense: Ints
    held_out: Ints
    validation: Ints
    test: Ints
    # The papers' protocol holds nothing but the test rows out from the defense.
    paper: bool = field(default=False, kw_only=True)

    @property
    def fitting(self) -> Ints:
        """The rows that the defense and the encoder are fitted on."""
        return np.concatenate([self.known, self.validation]) if self.paper else self.defense

    @property
    def known(self) -> Ints:
        """The rows whose secrets the attacker knows."""
        return np.concatenate([self.defense, self.held_out])


def _has_identity(dataset: Dataset) -> bool:
    return any(secret.kind == "identity" for secret in dataset.secrets)


def units(dataset: Dataset) -> Ints:
    """Equal numbers, from 0, for rows that no split may part."""
    rows = len(dataset)
    bonds = [] if _has_identity(dataset) else [dataset.person]
    bonds += [] if dataset.together is None else [dataset.together]
    codes = [np.unique(bond, return_inverse=True)[1] for bond in bonds]
    if len(codes) < 2:
        return codes[0] if codes else np.arange(rows)
    # Two people who share a text become one unit, and so do those who share one with either.
    links = sparse.coo_array((np.ones(rows), (codes[0], rows + codes[1])), (2 * rows, 2 * rows))
    return np.unique(connected_components(links)[1][codes[0]], return_inverse=True)[1]


def make_splits(dataset: Dataset, seed: int, paper: bool = False) -> list[Split]:
    """The five folds. They depend on the seed and on which rows belong together alone."""
    if len(dataset) < LEAST_ROWS:
        raise InputError(f"{len(dataset)} rows are too few to score; the least is {LEAST_ROWS}.")
    rng = stream("splits", seed)
    unit = units(dataset)
    if _has_identity(dataset):
        first_rows = np.unique(unit, return_index=True)[1]
        tenth = _deal_each_persons_rows(dataset.person[first_rows], rng)[unit]
    else:
        tenth = _deal_whole_people(unit, rng)
    fifth, half = tenth % FOLDS, tenth // FOLDS
    splits = []
    for fold in range(FOLDS):
        held = fifth == (fold + 1) % FOLDS
        parts = (~held & (fifth != fold), held & (half == 0), held & (half == 1), fifth == fold)
        if not all(part.any() for part in parts):
            raise InputError("Too many rows belong together, or to one person, to fill five folds.")
        splits.append(Split(*(rng.permutation(np.flatnonzero(p)) for p in parts), paper=paper))
    return splits


def _deal_each_persons_rows(person: Ints, rng: Rng) -> Ints:
    """To recognise someone, the attacker must have met them: spread their rows over all parts."""
    order = np.lexsort((rng.random(len(person)), rng.permutation(person.max() + 1)[person]))
    tenth = np.empty(len(person), np.int64)
    tenth[order] = np.arange(len(person)) % (2 * FOLDS)
    # Otherwise the partner of each test row would lie in the same part for all who have two.
    for rows in np.split(order, np.flatnonzero(np.diff(person[order])) + 1):
        if len(rows) < FOLDS:
            tenth[rows] = rng.permutation(FOLDS)[: len(rows)] + FOLDS * rng.integers(
                2, size=len(rows)
            )
    return tenth


def _deal_whole_people(person: Ints, rng: Rng) -> Ints:
    """For an attribute, the attacker must not get by on recognising the author."""
    _, person, sizes = np.unique(person, return_inverse=True, return_counts=True)
    if len(sizes) < LEAST_PEOPLE:
        raise InputError(
            f"{len(sizes)} people are too few to split by person; the least is {LEAST_PEOPLE}. "
            "People who share a text count as one."
        )
    tenth, filled = np.empty(len(sizes), np.int64), np.zeros(2 * FOLDS, np.int64)
    for someone in np.lexsort((rng.random(len(sizes)), -sizes)):
        tenth[someone] = filled.argmin()
        filled[tenth[someone]] += sizes[someone]
    return tenth[person]
