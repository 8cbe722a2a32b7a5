"""Splits a dataset into five folds, each with rows for the defense, validation and testing."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from veilbench.core.bags import Part, cut_into_bags, plan_bags
from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.spec import FOLDS
from veilbench.core.words import Words, number_near_copies
from veilbench.stats.arrays import Bools, Ints, Rng
from veilbench.stats.rng import stream

MIN_ROWS = 50


@dataclass(frozen=True)
class Split:
    """The row numbers of one fold, in four parts of 60%, 10%, 10% and 20%.

    The defense is fitted on the first. Attackers are trained on the first two, chosen on the
    third, and scored on the last.
    """

    defense: Ints
    # Held out from the defense, but not from the attackers.
    held_out: Ints
    validation: Ints
    test: Ints
    # The papers' protocol holds nothing but the test rows out from the defense.
    paper: bool = field(default=False, kw_only=True)
    # The bag of each of the dataset's rows. A per-bag defense releases one bag at a time.
    bag: Ints | None = field(default=None, kw_only=True)
    # The split on which whole people are named, where that is not this one.
    whole_person: "Split | None" = field(default=None, kw_only=True)
    # In such a split, `validation` and `test` list bags of this many rows, one after another.
    bag_rows: int | None = field(default=None, kw_only=True)

    def only(self, usable: Bools) -> "Split":
        """Returns the same parts, with only the dataset's rows that are marked as usable."""
        parts = self.defense, self.held_out, self.validation, self.test
        defense, held_out, validation, test = (rows[usable[rows]] for rows in parts)
        return replace(self, defense=defense, held_out=held_out, validation=validation, test=test)

    def bags_of(self, owner: Ints) -> tuple[Ints, Ints, Ints]:
        """Numbers the bags of the known, the validation and the test rows.

        Rows of one `owner` form a bag, except where bags were drawn.
        """
        known, validation, test = (owner[rows] for rows in (self.known, self.validation, self.test))
        if self.bag_rows:
            drawn = owner.max() + 1 + np.arange(len(validation) + len(test)) // self.bag_rows
            validation, test = np.split(drawn, [len(validation)])
        return known, validation, test

    @property
    def fitting(self) -> Ints:
        """The rows that the defense and the encoder are fitted on."""
        return np.concatenate([self.known, self.validation]) if self.paper else self.defense

    @property
    def known(self) -> Ints:
        """The rows whose secrets the attacker knows."""
        return np.concatenate([self.defense, self.held_out])


def by_split_rule(dataset: Dataset) -> list[Dataset]:
    """Returns the dataset once for each split rule, with only the secrets of that rule scored.

    Each gets its own fit of the defense, which is told of every secret. The first scores the tasks.
    """
    rules = dataset.split_rules
    if len(rules) == 1:
        return [dataset]
    parts = []
    for rule in rules:
        usable = rule.scorable(dataset.person)
        if usable.sum() < MIN_ROWS <= len(dataset):
            names = ", ".join(each.name for each in dataset.secrets if each.split_rule is rule)
            raise InputError(
                f"{names} can be scored on {usable.sum()} rows only; the least is {MIN_ROWS}."
            )
        part = dataset if usable.all() else dataset.narrowed(np.flatnonzero(usable))
        tasks = tuple(replace(each, scored=rule is rules[0]) for each in part.tasks)
        secrets = tuple(replace(each, scored=each.split_rule is rule) for each in part.secrets)
        part = replace(part, tasks=tasks, secrets=secrets)
        for secret in secrets:
            if secret.scored and isinstance(secret, Words):
                part = replace(part, together=number_near_copies(secret))
        parts.append(part)
    return parts


def check_scorable(dataset: Dataset) -> None:
    """Raises an InputError if a target has one value only, or if the rows cannot be split."""
    for target in (*dataset.tasks, *dataset.secrets):
        if target.scored and len(np.unique(target.values[target.labelled])) < 2:
            raise InputError(f"{target.name} has only one value, so there is nothing to guess.")
    try:
        make_splits(dataset, 0, folds=0)
    except InputError as error:
        if all(each.scored for each in dataset.secrets):
            raise
        names = ", ".join(each.name for each in dataset.secrets if each.scored)
        raise InputError(f"{error} Leave out {names} to score the other secrets.") from None


def units(dataset: Dataset) -> Ints:
    """Gives equal numbers, from 0, to rows that no split may part."""
    rows = len(dataset)
    groupings = []
    if dataset.split_rules[0].keeps_people_whole:
        groupings.append(dataset.person)
    if dataset.together is not None:
        groupings.append(dataset.together)
    codes = [np.unique(grouping, return_inverse=True)[1] for grouping in groupings]
    if len(codes) < 2:
        return codes[0] if codes else np.arange(rows)
    # Two people who share a text become one unit, and so do those who share one with either.
    links = scipy.sparse.coo_array(
        (np.ones(rows), (codes[0], rows + codes[1])), (2 * rows, 2 * rows)
    )
    unit = scipy.sparse.csgraph.connected_components(links)[1]
    return np.unique(unit[codes[0]], return_inverse=True)[1]


def _strata(dataset: Dataset) -> Ints:
    """Gives equal numbers to rows that agree in this split's secrets, and lack the same tasks."""
    rule, stratum = dataset.split_rules[0], np.zeros(len(dataset), np.int64)
    for secret in dataset.labelled.secrets:
        if not secret.scored or secret.split_rule is not rule:
            continue
        for each in secret.questions():
            mixed = stratum * (each.classes + 1) + each.values + 1
            stratum = np.unique(mixed, return_inverse=True)[1]
    for task in dataset.labelled.tasks:
        stratum = np.unique(2 * stratum + task.labelled, return_inverse=True)[1]
    return stratum


def make_splits(
    dataset: Dataset, seed: int, paper: bool = False, folds: int = FOLDS
) -> list[Split]:
    """Checks that five folds can be filled, and returns the first of them.

    They depend on the seed, the secrets and which rows go together.
    """
    if len(dataset) < MIN_ROWS:
        raise InputError(f"{len(dataset)} rows are too few to score; the least is {MIN_ROWS}.")
    rng = stream("splits", seed)
    rule, unit = dataset.split_rules[0], units(dataset)
    tenth = rule.assign_tenths(dataset.person, unit, _strata(dataset), rng)
    fifth, half = tenth % FOLDS, tenth // FOLDS
    splits = []
    for fold in range(FOLDS):
        held = fifth == (fold + 1) % FOLDS
        parts = (~held & (fifth != fold), held & (half == 0), held & (half == 1), fifth == fold)
        if not all(part.any() for part in parts):
            raise InputError("Too many rows belong together, or to one person, to fill five folds.")
        for target in (*dataset.tasks, *dataset.secrets):
            if target.scored and not all(target.labelled[part].any() for part in parts):
                raise InputError(
                    f"Too few people have a value of {target.name} to fill five folds."
                )
        if fold < folds:
            split = Split(*(rng.permutation(np.flatnonzero(p)) for p in parts), paper=paper)
            splits.append(_with_bags(split, dataset, unit, stream("bags", seed, fold)))
    return splits


def _with_bags(split: Split, dataset: Dataset, unit: Ints, rng: Rng) -> Split:
    """Adds each row's bag and, on a board whose secret is identity, a split for whole people.

    Without that split, a bag holds the known, the validation or the test rows of one person.
    """
    person, part = dataset.person, np.zeros(len(dataset), np.int64)
    part[split.held_out], part[split.validation] = Part.HELD_OUT, Part.VALIDATION
    part[split.test] = Part.TEST
    as_split = replace(split, bag=len(Part) * person + part.clip(Part.HELD_OUT))
    if dataset.split_rules[0].keeps_people_whole or dataset.shows_sizes or split.paper:
        return as_split
    for secret in dataset.secrets:
        part[~secret.labelled & secret.scored] = Part.UNUSED
    plan = plan_bags(part, person, unit, dataset.session, rng)
    if plan is None or not np.any(plan.part == Part.HELD_OUT):
        return as_split
    known = [rng.permutation(np.flatnonzero(plan.part == e)) for e in (Part.DEFENSE, Part.HELD_OUT)]
    validation, test = (plan.draw(each, person, rng) for each in (Part.VALIDATION, Part.TEST))
    rows, bag = rng.permutation(np.concatenate(known)), np.zeros(len(dataset), np.int64)
    bag[rows] = cut_into_bags(person[rows], plan.size)
    whole_person = Split(known[0], known[1], validation, test, bag=bag, bag_rows=plan.size)
    return replace(split, bag=plan.partition(person, rng), whole_person=whole_person)
