"""How many people an outsider finds in a protected file, by the columns that they know."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from veilbench.core.linkage import column_trust, match_people
from veilbench.core.record import LinkedBack
from veilbench.stats.arrays import Floats, Ints, Rng, number_sets
from veilbench.stats.ceilings import number_alike
from veilbench.stats.preprocessing import Standardiser

MOST_ROWS, MOST_SOUGHT, MOST_PAIRS, MOST_KERNEL_PAIRS = 20_000, 2_000, 8_000, 2_000
LEAST_PEOPLE_SOUGHT = 200
PARTS, DRAWS, AT_ONCE, ROWS_EACH = 3, 8, 250, 4


@dataclass(frozen=True)
class Sides:
    """Both sides, row for row."""

    known: Floats
    written: Floats
    person: Ints
    # The people who are alike on the known columns, for each row.
    group_size: Ints
    # The people who are like nobody else on them, by one row or by all of theirs.
    unique_people: Ints
    # Equal for rows that are alike in the kept columns that the outsider knows.
    copied: Ints
    # Runs the defense on rows' known columns, with the others taken from the second rows given.
    replay: Callable[[Ints, Ints], Floats]
    released: Floats


def _sought(sides: Sides, rng: Rng) -> tuple[Ints, Ints, int]:
    """A fair sample of the rows; the likeliest rows of a fair sample of people; and how many."""
    order = rng.permutation(len(sides.person))
    people = rng.permutation(np.unique(sides.person))[:MOST_SOUGHT]
    alone = order[(sides.group_size[order] == 1) & np.isin(sides.person[order], people)]
    alone = alone[np.argsort(sides.person[alone], kind="stable")]
    place = np.arange(len(alone)) - sides.person[alone].searchsorted(sides.person[alone])
    return order[:MOST_SOUGHT], alone[place < ROWS_EACH], len(people)


def linked_back(sides: Sides, rng: Rng) -> LinkedBack:
    """The outsider picks one row of the file for each that it seeks. The best attacker counts."""
    fair, alone, people = _sought(sides, rng)
    # Equal rows are one candidate, so that a sample of a large file leaves nobody more alone.
    twin, sought = number_alike(sides.written), np.union1d(fair, alone)
    firsts = np.unique(twin, return_index=True)[1]
    candidates = np.union1d(firsts[twin[sought]], rng.permutation(firsts)[:MOST_ROWS])
    sizes = np.bincount(twin)[twin[candidates]]
    owned = scipy.sparse.csr_array((np.ones(len(twin)), (sides.person, twin)))[:, twin[candidates]]
    rows, found = np.union1d(sought, candidates), []
    for expected, seen in (_by_models(sides, rows, rng), _by_replay(sides, rows, rng)):
        share, seen = np.zeros(len(twin)), seen[rows.searchsorted(candidates)]
        for some in np.array_split(sought, -(-len(sought) // AT_ONCE)):
            own = expected[rows.searchsorted(some)]
            apart = scipy.spatial.distance.cdist(own, seen, "sqeuclidean")
            apart[sides.copied[some, None] != sides.copied[candidates]] = np.inf
            picked = apart == apart.min(axis=1, keepdims=True)
            share[some] = (picked * owned[sides.person[some]].toarray()).sum(1) / (picked @ sizes)
        singled_out = len(np.unique(sides.person[alone[share[alone] == 1]])) / people
        found.append((float(share[fair].mean()), singled_out))
    value, singled_out = map(max, zip(*found, strict=True))
    if len(np.unique(sides.person)) < len(sides.person):
        singled_out = max(singled_out, _singled_out_whole(sides, rng))
    return LinkedBack(value=value, singled_out=singled_out, candidates=int(sizes.sum()))


def _singled_out_whole(sides: Sides, rng: Rng) -> float:
    """The share of people who stand out on the known columns, and whose written rows, taken
    together, are nearer to what is known of them than anyone else's are."""
    people, counts = np.unique(sides.person, return_counts=True)
    order = rng.permutation(len(people))[:MOST_SOUGHT]
    # Only as many as fit in the rows that the models take, but enough to tell a match from luck.
    fitting = max(np.searchsorted(np.cumsum(counts[order]), MOST_ROWS), LEAST_PEOPLE_SOUGHT)
    sought = np.sort(people[order[:fitting]])
    rows = np.flatnonzero(np.isin(sides.person, sought))
    who, shares = sought.searchsorted(sides.person[rows]), []
    copied = number_sets(sides.copied[rows], who)
    for expected, seen in (_by_models(sides, rows, rng), _by_replay(sides, rows, rng)):
        apart = match_people(expected, seen, who).T
        apart[copied[:, None] != copied] = np.inf
        picked = apart == apart.min(axis=1, keepdims=True)
        found = picked.diagonal() & (picked.sum(axis=1) == 1)
        shares.append(float(np.mean(found & np.isin(sought, sides.unique_people))))
    return max(shares)


def _weighted(expected: Floats, seen: Floats) -> tuple[Floats, Floats]:
    trust = column_trust(expected, seen)
    return expected * trust, seen * trust


def _by_replay(sides: Sides, rows: Ints, rng: Rng) -> tuple[Floats, Floats]:
    scale = Standardiser.fit(sides.released[rows])
    draws = (scale(sides.replay(rows, np.full(len(rows), e))) for e in rng.choice(rows, DRAWS))
    return _weighted(sum(draws, np.zeros(())) / DRAWS, scale(sides.released[rows]))


def _by_models(sides: Sides, rows: Ints, rng: Rng) -> tuple[Floats, Floats]:
    """Reads the known columns back from each row, by models of other people's pairs."""
    known, written = (Standardiser.fit(e[rows])(e[rows]) for e in (sides.known, sides.written))
    part = rng.permutation(sides.person.max() + 1)[sides.person[rows]] % PARTS
    read = np.zeros((3, *known.shape))
    for own in np.unique(part):
        pairs = rng.permutation(np.flatnonzero(part != own))[:MOST_PAIRS]
        for at, each in enumerate(_readings(written[pairs], known[pairs], written[part == own])):
            read[at, part == own] = each.reshape(-1, known.shape[1])
    best = np.mean((read - known) ** 2, axis=1).argmin(axis=0)
    return _weighted(known, read[best, :, np.arange(known.shape[1])].T)


def _readings(written: Floats, known: Floats, others: Floats) -> Iterator[Floats]:
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import RidgeCV

    yield RidgeCV(np.logspace(-8, 4, 7), alpha_per_target=True).fit(written, known).predict(others)
    kernel = KernelRidge(alpha=0.01, kernel="rbf", gamma=0.5 / written.shape[1])
    yield kernel.fit(written[:MOST_KERNEL_PAIRS], known[:MOST_KERNEL_PAIRS]).predict(others)
    trees = ExtraTreesRegressor(30, min_samples_leaf=3, max_features=0.5, random_state=0)
    yield trees.fit(written, known.ravel() if known.shape[1] == 1 else known).predict(others)
