"""Computes each secret's ceiling, which is a score that no attacker can exceed.

A ceiling comes from the released values of the rows that the defense never saw, or from its ε.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.record import Leakage, Measured, NoCeiling, Proof
from veilbench.core.splits import units
from veilbench.core.target import Secret
from veilbench.core.warnings import WarningKind
from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.evaluation.run import Run
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.ceilings import RISK, number_identical_rows, rounded_up

# An audit that left out a larger share of its rows has no ceiling. A smaller share is reported.
MAX_LEFT_OUT = 0.05
# These attacks on balanced rows read all rows at once, which no ceiling covers.
WHOLE_FILE_ATTACKS = ("balance", "elimination")


@dataclass(frozen=True)
class Ceiling:
    value: float
    proof: Proof


Ceilings = dict[str, Ceiling | NoCeiling]


def ceilings(dataset: Dataset, folds: Sequence[ReleasedFold]) -> Ceilings:
    """Returns each secret's ceiling, as a mean over the folds, or the reason why it has none."""
    secrets = [each for each in dataset.secrets if each.scored]
    if obstacle := next((each.no_ceiling for each in folds if each.no_ceiling), None):
        return {each.name: obstacle for each in secrets}
    # With nothing fitted, every fold has the same release, and the same rows.
    distinct_folds = folds[:1] if folds[0].is_unfitted else folds
    unseen = [_unseen(each) for each in distinct_folds]
    context = dataset.context
    for beside in (context.values if context else None, dataset.cells):
        if beside is not None:
            unseen = [(rows, np.c_[values, beside[rows]]) for rows, values in unseen]
    samples, unit = (
        [(rows, number_identical_rows(values)) for rows, values in unseen],
        units(dataset),
    )
    epsilons = [each.epsilon for each in folds if each.epsilon is not None and not context]
    found: Ceilings = {}
    for secret in secrets:
        labelled = []
        for rows, group in samples:
            has_label = secret.labelled[rows]
            labelled.append((rows[has_label], group[has_label]))
        risk = RISK / len(dataset.secrets)
        # The proof is for people who count equally, since their numbers of rows are a sample too.
        # Attacks are scored over rows, so the ceiling is never below the bound for these rows.
        by_weighting = [
            _by_sample(secret, labelled, unit, risk, owner)
            for owner in (dataset.person, np.arange(len(dataset)))
        ]
        own = [max(by_weighting, key=lambda each: each.value)]
        if len(epsilons) == len(folds):
            value = secret.ceiling_by_epsilon(max(epsilons))
            own.append(Ceiling(value, Proof(epsilon=max(epsilons), any_class=value)))
        lowest = min(own, key=lambda each: each.value)
        why_not = NoCeiling.MANY_VALUES if secret.has_classes else NoCeiling.NO_METHOD
        found[secret.name] = lowest if lowest.value < 1 - 1e-9 else why_not
    return found


def hidden_in_bags(dataset: Dataset, folds: Sequence[ReleasedFold]) -> set[str]:
    """Returns the secrets on which no attacker of a whole person can beat chance.

    The release must give one distribution to all bags of one size. The test bags must then have
    one size, and come in no order and with nothing beside them.
    """
    has_more = dataset.context or dataset.copied is not None or dataset.shows_order
    if has_more or not all(each.hides_bags for each in folds):
        return set()

    def has_one_size(secret: Secret, released: ReleasedFold) -> bool:
        split = (released.whole_person or released).split.only(secret.labelled)
        return len(set(np.unique(split.bags_of(dataset.person)[2], return_counts=True)[1])) == 1

    secrets = dataset.labelled.secrets
    return {each.name for each in secrets if all(has_one_size(each, fold) for fold in folds)}


def _unseen(released: ReleasedFold) -> tuple[Ints, Floats]:
    """Returns the rows that the defense was not fitted on, and one draw of their release."""
    split = released.split
    rows = np.concatenate([split.known, split.validation, split.test])
    values = np.concatenate([released.known[0], released.validation, released.test])
    fitted = 0 if released.is_unfitted else len(split.fitting)
    return rows[fitted:], values[fitted:]


def _by_sample(
    secret: Secret, samples: Sequence[tuple[Ints, Ints]], unit: Ints, risk: float, owner: Ints
) -> Ceiling:
    """Computes a ceiling from each fold's rows and the numbers of their released values.

    The rows of each `owner` together count as much as those of any other.
    """
    by_fold = [
        secret.bounds(rows, group, unit[rows], 1 / np.bincount(owner[rows])[owner[rows]])
        for rows, group in samples
    ]
    every = [bound for fold in by_fold for bound in fold]
    if not every:
        return Ceiling(1.0, Proof(any_class=1.0))
    risk /= len(every)
    proof = Proof(
        rows=min(len(rows) for rows, _ in samples),
        values=max(int(group.max()) + 1 for _, group in samples),
        any_class=rounded_up(fmean(max(each.ceiling(risk) for each in own) for own in by_fold)),
        margin=fmean(bound.margin(risk) for bound in every),
        risk=risk,
    )
    return Ceiling(rounded_up(fmean(bound.ceiling(risk) for bound in every)), proof)


def is_unexamined(run: Run, dataset: Dataset) -> bool:
    """Checks whether what is shared may hold more than was examined, which voids a ceiling."""
    kinds = {each.kind for each in dataset.warnings}
    if WarningKind.UNSURE_MATCH in kinds:
        return True
    # A defense releases only what it read, but an audited file is shared whole.
    if run.name != "none":
        return False
    left_out = sum(dataset.dropped.values())
    return WarningKind.PARTLY_READ in kinds or left_out > MAX_LEFT_OUT * (len(dataset) + left_out)


def sound_ceiling(
    ceiling: Ceiling | NoCeiling, attacks: Measured, unexamined: bool
) -> Ceiling | NoCeiling:
    """Returns the ceiling, or the reason why its premises do not hold."""
    if not isinstance(ceiling, Ceiling):
        return ceiling
    if unexamined:
        return NoCeiling.UNEXAMINED
    is_balanced = any(attacks.by_model.get(each, 0) > ceiling.value for each in WHOLE_FILE_ATTACKS)
    return NoCeiling.BALANCED if is_balanced else ceiling


def contradiction(leakage: Mapping[str, Leakage]) -> str | None:
    """Describes an attack that is clearly above its own ceiling, if there is one."""
    for name, leak in leakage.items():
        # An exact ceiling has no margin, so one honest interval in forty would lie above it.
        on_rows = leak.ceiling, 2 if leak.proof and leak.proof.epsilon is not None else 1
        whole = leak.whole_person
        attacks = (
            (leak, *on_rows),
            (leak.own_adversary_estimate, *on_rows),
            (whole, whole and whole.ceiling, 2),
        )
        for found, ceiling, widths in attacks:
            if found and ceiling and found.value - widths * (found.value - found.low) > ceiling:
                return (
                    f"An attack on {name} scores {found.value:.3f} ({found.low:.3f} to "
                    f"{found.high:.3f}), above the ceiling of {ceiling:.3f} that no attacker "
                    "can exceed. The attacker sees more than the release, or the release does not "
                    "act on each row alone, or Veilbench has a bug. Trust neither figure."
                )
    return None
