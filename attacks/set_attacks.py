"""Set attacks, which predict a person's secret from the bag of all their rows."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from veilbench.core.attacker import Attacker
from veilbench.core.threat_models import (
    Attempt,
    BagPredictions,
    Bags,
    ReleasedBags,
    ReleasedParts,
)
from veilbench.stats.arrays import Floats, to_float32

# Known bags are resampled until there are about this many, in at most so many rounds.
ENOUGH_BAGS, MAX_RESAMPLES = 1500, 16
# For an attribute, a resampled bag keeps this share of its rows.
RESAMPLED_SHARE = 0.75
# For identity, each person needs a few bags, from which to learn how a summary varies.
MIN_IDENTITY_RESAMPLES = 4

QUANTILES = (0, 0.25, 0.5, 0.75, 1)
# For a wider release, quantiles and correlations are taken only along its principal axes.
MAX_DETAILED_COLUMNS, PRINCIPAL_AXES = 24, 12
# Ranks lie within ±6. Adding this much for each bag lets one sort order the values of all bags.
BAG_OFFSET = 1024


class SetEvidence(Attacker):
    """Adds up, or averages, the log-odds that each classifier gave the rows of one person.

    A sum suits rows that are independent, and a mean suits rows that repeat each other.
    """

    name = "set-evidence"
    threat_model = BagPredictions

    def attack(self, threat: BagPredictions) -> Iterator[Attempt]:
        def evidence(bags: Bags, scores: Floats) -> Floats:
            return bags.sums(scores[bags.positions] - threat.row_log_prior.astype(scores.dtype))

        def attempt(name: str, validation: Floats, test: Floats) -> Attempt:
            prior = threat.log_prior
            return Attempt(name, to_float32(validation + prior), to_float32(test + prior), "rows")

        for rows in threat.row_predictions:
            validation = evidence(threat.validation, rows.validation)
            test = evidence(threat.test, rows.test)
            yield attempt(f"sum of {rows.name}", validation, test)
            yield attempt(
                f"mean of {rows.name}",
                validation / threat.validation.sizes[:, None],
                test / threat.test.sizes[:, None],
            )


class SetSummaries(Attacker):
    """Trains the classifiers on the means, spreads, quantiles and correlations of a person's rows.

    For identity, it also names the known person whose summary is nearest.
    """

    name = "set-summaries"
    threat_model = ReleasedBags

    def attack(self, threat: ReleasedBags) -> Iterator[Attempt]:
        summaries = _summarise_parts(threat)
        for attempt in threat.classify(summaries):
            yield attempt._replace(name=f"{attempt.name} on summaries")
        if threat.knows_the_people:
            yield _nearest_person("nearest mean", threat, summaries, slice(threat.columns))
            yield _nearest_person("nearest summary", threat, summaries, slice(None))


def _summarise_parts(threat: ReleasedBags) -> ReleasedParts:
    """Summarises each bag. Each resample of the known bags becomes one draw."""
    standardised, ranks = threat.view("standardised"), threat.view("ranks")
    axes = _principal_axes(ranks.known[0])
    # The mean of a column with two values is the same summary as the mean of its ranks.
    first = standardised.known[0]
    varied = np.flatnonzero(((first > first.min(axis=0)) & (first < first.max(axis=0))).any(axis=0))

    def summarise(bags: Bags, plain: Floats, ranked: Floats, whole: Bags) -> Floats:
        values = _summaries(bags, plain[:, varied], ranked, axes, threat.sees_order)
        if not threat.sees_sizes:
            return values
        # For identity, each part holds only its share of a person's rows.
        sizes = bags.sizes / bags.sizes.mean() if threat.knows_the_people else whole.sizes
        return np.column_stack([values, np.log(sizes)])

    known = []
    for number, bags in enumerate(_resample_known_bags(threat)):
        draw = number % len(ranks.known)
        known.append(summarise(bags, standardised.known[draw], ranks.known[draw], threat.known))
    return ReleasedParts(
        np.stack(known),
        summarise(threat.validation, standardised.validation, ranks.validation, threat.validation),
        summarise(threat.test, standardised.test, ranks.test, threat.test),
    )


def _resample_known_bags(threat: ReleasedBags) -> list[Bags]:
    """Makes more training bags. For identity, they are cut to the size of the test bags."""
    known, rng = threat.known, threat.rng
    count = min(math.ceil(ENOUGH_BAGS / len(known)), MAX_RESAMPLES)
    if not threat.knows_the_people:
        return [known, *(known.resampled(RESAMPLED_SHARE, rng) for _ in range(count - 1))]
    sizes = threat.test.sizes
    # Test bags either have one size, or hold the same share of each person's rows.
    share = (
        (sizes[0] / known.sizes).clip(max=1)
        if not np.ptp(sizes)
        else sizes.sum() / known.sizes.sum()
    )
    return [known.resampled(share, rng) for _ in range(max(count, MIN_IDENTITY_RESAMPLES))]


def _principal_axes(ranks: Floats) -> Floats:
    """Returns, as columns, the directions whose quantiles and correlations are summarised."""
    if ranks.shape[1] <= MAX_DETAILED_COLUMNS:
        return np.eye(ranks.shape[1], dtype=np.float32)
    variances, axes = np.linalg.eigh(np.cov(ranks[:5000].T))
    return np.asarray(axes / np.sqrt(variances.clip(1e-3)), np.float32)[:, -PRINCIPAL_AXES:]


def _summaries(
    bags: Bags, standardised: Floats, ranks: Floats, axes: Floats, is_ordered: bool
) -> Floats:
    """Returns one row for each bag: means, spreads, quantiles and correlations.

    The mean of the ranks comes first. For ordered rows, the mean change from each row to the next
    is added.
    """
    values = ranks[bags.positions]
    mean = bags.means(values)
    centred = (values - mean[bags.bag]).astype(np.float32)
    spread = np.sqrt(bags.means(centred**2))
    parts = [mean, spread, np.linalg.norm(spread, axis=1, keepdims=True)]
    parts += [bags.means(standardised[bags.positions]), *_quantiles(bags, values @ axes)]
    parts += _correlations(bags, centred @ axes)
    if is_ordered:
        change = np.abs(np.diff(values, axis=0, prepend=values[:1]))
        change[bags.starts] = 0
        # Divided by the spread, it shows a trend or a cycle whatever the size of the values.
        parts.append(bags.sums(change) / (bags.sizes[:, None] - 1).clip(1) / (spread + 1e-3))
    # Rounding errors of the sums depend on a bag's size, and must not pass for a signal. Adding
    # zero turns −0 into 0.
    return np.asarray(np.hstack(parts).round(5) + 0.0)


def _quantiles(bags: Bags, values: Floats) -> list[Floats]:
    offsets = BAG_OFFSET * bags.bag[:, None].astype(np.float64)
    in_order = np.sort(values + offsets, axis=0) - offsets
    return [in_order[bags.starts + np.rint(q * (bags.sizes - 1)).astype(int)] for q in QUANTILES]


def _correlations(bags: Bags, centred: Floats) -> list[Floats]:
    unit = (centred / (np.sqrt(bags.means(centred**2)) + 1e-3)[bags.bag]).astype(np.float32)
    return [bags.means(unit[:, [at]] * unit[:, at + 1 :]) for at in range(unit.shape[1] - 1)]


def _nearest_person(
    name: str, threat: ReleasedBags, summaries: ReleasedParts, columns: slice
) -> Attempt:
    """Scores each known person by the distance to their mean summary, on these columns.

    A column counts for more the less it varies within a person.
    """
    centres = summaries.known.mean(axis=0)
    within = summaries.known.var(axis=0).mean(axis=0)
    scale = np.sqrt(within + 0.01 * centres.var(axis=0) + 1e-12)

    def scores(values: Floats) -> Floats:
        distances = cdist(
            (values / scale)[:, columns], (centres / scale)[:, columns], "sqeuclidean"
        )
        # A person who has no known bag gets the lowest score.
        every_class = np.tile(-distances.max(axis=1, keepdims=True), threat.classes)
        every_class[:, threat.answers] = -distances
        return to_float32(every_class / 2)

    return Attempt(name, scores(summaries.validation), scores(summaries.test), "bags")
