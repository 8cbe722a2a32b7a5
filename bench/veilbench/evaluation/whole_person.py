"""Attacks on all of a person's rows together.

Each bag becomes one row of a smaller problem, which is solved and scored like any other. There are
three kinds of attack, and the validation bags choose among them:

1. Add up, or average, the log-odds that each row attacker gave the bag's rows.
2. Train the ordinary attackers on summaries of bags that are resampled from the known rows.
3. For identity, name the known person whose summary is nearest.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from veilbench.core.attacker import Attacker
from veilbench.core.splits import Split
from veilbench.core.target import Secret
from veilbench.evaluation.bags import Bags, leading_axes, summaries
from veilbench.evaluation.model_selection import select_models
from veilbench.evaluation.predictions import BLEND, Predictions, blended, calibrated
from veilbench.evaluation.problem import Candidate, Problem
from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.evaluation.views import NARROW
from veilbench.stats.arrays import Floats, Ints, to_float32
from veilbench.stats.rng import stream

# Known bags are resampled until there are about this many, in at most so many rounds.
ENOUGH_BAGS, MOST_RESAMPLES = 1500, 16
# For an attribute, a resampled bag keeps this share of its rows.
RESAMPLED_SHARE = 0.75
# For identity, each person needs a few bags, from which to learn how a summary varies.
LEAST_IDENTITY_RESAMPLES = 4


@dataclass(frozen=True)
class BagThreat:
    """Who attacks the summaries of bags, and what they see beside the released values."""

    attackers: Sequence[Attacker] = ()
    sees_sizes: bool = False
    sees_order: bool = False


class BagGuesses(NamedTuple):
    """A question with one row for each bag, and each attack's guesses."""

    question: Problem
    guesses: dict[str, Predictions]
    # For each bag: the dataset's row that stands for it, and its number of rows.
    rows: Ints
    sizes: Ints


def attack_bags(
    question: Problem, row_guesses: Mapping[str, Predictions], person: Ints, threat: BagThreat
) -> BagGuesses:
    """Where a secret varies within a person, the answer is that of one random row of theirs."""
    split = question.released.split
    parts = split.known, split.validation, split.test
    bags = [Bags.of(rows, person) for rows in parts]
    rows = np.concatenate([r[b.representatives] for r, b in zip(parts, bags, strict=True)])
    known, validation, test = np.split(np.arange(len(rows)), np.cumsum([*map(len, bags[:2])]))
    # One that is aimed at a defense, or needs certain views, would not understand a summary.
    attackers = [each for each in threat.attackers if not (each.aimed_at or each.views)]
    drawn, of_validation, of_test = (
        _summarised(question, bags, threat) if threat.attackers else _blank(bags)
    )
    bag_split = Split(known, known[:0], validation, test)
    released = ReleasedFold(bag_split, drawn, of_validation, of_test, is_unfitted=True)
    purpose = *question.purpose, "bags"
    own = Problem(released, question.goal.take(rows), purpose, None, question.device)

    guesses = dict(_added_up(own, question.log_prior, row_guesses, bags[1:]))
    if attackers:
        views = ("ranks", "focused") if drawn.shape[2] > NARROW else ("ranks",)
        (found,) = select_models(
            [own], attackers, False, [Candidate(each, "known") for each in views]
        )
        guesses |= {f"{name} on summaries": guess for name, guess in found.items()}
    if threat.attackers and not _keeps_people_whole(question):
        guesses |= _nearest(own, question.released.known.shape[2])
    guesses[BLEND] = blended(own, guesses)
    return BagGuesses(own, guesses, rows, np.concatenate([each.sizes for each in bags]))


def _keeps_people_whole(question: Problem) -> bool:
    return isinstance(question.goal, Secret) and question.goal.split_rule.keeps_people_whole


def _blank(bags: Sequence[Bags]) -> list[Floats]:
    known, validation, test = (np.zeros((len(each), 1)) for each in bags)
    return [known[None], validation, test]


def _summarised(question: Problem, bags: Sequence[Bags], threat: BagThreat) -> list[Floats]:
    """The summaries of the known bags (resamples × bags × values), and of the two other parts."""
    linear, ranks = (question.shown(Candidate(view, "known")) for view in ("standardised", "ranks"))
    axes, rng = leading_axes(ranks.values[0]), stream(*question.purpose, "resampled bags")
    known, validation, test = bags
    is_attribute = _keeps_people_whole(question)

    def summary(own: Bags, plain: Floats, ranked: Floats, whole: Bags) -> Floats:
        values = summaries(own, plain, ranked, axes, threat.sees_order)
        if not threat.sees_sizes:
            return values
        # For identity, each part holds only its share of a person's rows.
        sizes = whole.sizes if is_attribute else own.sizes / own.sizes.mean()
        return np.column_stack([values, np.log(sizes)])

    count = min(-(-ENOUGH_BAGS // len(known)), MOST_RESAMPLES)
    if is_attribute:
        resamples = [known, *(known.resampled(RESAMPLED_SHARE, rng) for _ in range(count - 1))]
    else:
        share = test.sizes.sum() / known.sizes.sum()
        count = max(count, LEAST_IDENTITY_RESAMPLES)
        resamples = [known.resampled(share, rng) for _ in range(count)]
    draws = len(ranks.values)
    drawn = [
        summary(own, linear.values[at % draws], ranks.values[at % draws], known)
        for at, own in enumerate(resamples)
    ]
    return [
        np.stack(drawn),
        summary(validation, linear.validation, ranks.validation, validation),
        summary(test, linear.test(), ranks.test(), test),
    ]


def _added_up(
    question: Problem,
    row_prior: Floats,
    row_guesses: Mapping[str, Predictions],
    bags: Sequence[Bags],
) -> Iterator[tuple[str, Predictions]]:
    """A sum suits rows that are independent, and a mean suits rows that repeat each other."""
    for name, guess in row_guesses.items():
        evidence = [
            own.sums(scores[own.positions] - row_prior.astype(scores.dtype))
            for own, scores in zip(bags, (guess.validation, guess.test), strict=True)
        ]
        means = [each / own.sizes[:, None] for each, own in zip(evidence, bags, strict=True)]
        for how, both in (("sum", evidence), ("mean", means)):
            validation, test = (to_float32(each + question.log_prior) for each in both)
            yield f"{how} of {name}", calibrated(question, validation, test, "rows")


def _nearest(question: Problem, width: int) -> dict[str, Predictions]:
    """Each value of a summary counts for as much as it stays the same within a person."""
    released = question.released
    centres = released.known.mean(axis=0)
    within = released.known.var(axis=0).mean(axis=0)
    scale = np.sqrt(within + 0.01 * centres.var(axis=0) + 1e-12)
    names = question.goal.values[released.split.known]

    def by(columns: slice) -> Predictions:
        def scores(values: Floats) -> Floats:
            sides = ((each / scale)[:, columns] for each in (values, centres))
            distances = cdist(*sides, "sqeuclidean")
            every = np.tile(-distances.max(axis=1, keepdims=True), question.goal.classes)
            every[:, names] = -distances
            return to_float32(every / 2)

        return calibrated(question, scores(released.validation), scores(released.test), "bags")

    return {"nearest mean": by(slice(width)), "nearest summary": by(slice(None))}
