"""Gives the specialised attackers their threat models, and calibrates what they predict.

core/threat_models.py describes the threats, and the attackers are in attacks/.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.secrets import Identity
from veilbench.core.splits import Split
from veilbench.core.target import Secret
from veilbench.core.threat_models import (
    Attempt,
    BagPredictions,
    Bags,
    ReleasedBags,
    ReleasedParts,
    SharedTexts,
    ThreatModel,
    WholeFile,
    read_only,
)
from veilbench.evaluation.model_selection import select_models
from veilbench.evaluation.problem import (
    BLEND,
    Candidate,
    Predictions,
    Problem,
    as_logits,
    blended,
    by_frequency,
    calibrated,
)
from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.evaluation.views import NARROW
from veilbench.stats.arrays import Ints
from veilbench.stats.rng import stream

# An attack on the whole file predicts the wrong way round if the rows were not balanced. Where that
# is not known, it must beat guessing by this many standard errors.
WHOLE_FILE_LEAD = 2
# What a record calls the attack on the texts themselves.
WORDS = "words"


class BagResults(NamedTuple):
    """A problem with one row for each bag, and each attack's predictions for it."""

    problem: Problem
    predictions: dict[str, Predictions]
    # For each bag: the dataset's row that stands for it, and its number of rows.
    rows: Ints
    sizes: Ints


@dataclass(frozen=True)
class SpecialisedAttacks:
    """The specialised attackers of a run, and what they are allowed to see."""

    attackers: Sequence[Attacker]
    texts: Sequence[str] | None = None
    text_cache: dict[str, Any] = field(default_factory=dict)
    holds_whole_file: bool = False
    # The classifiers that set attacks may train. With none, set attacks do not see the release.
    bag_classifiers: Sequence[Attacker] = ()
    sees_sizes: bool = False
    sees_order: bool = False

    def attack(self, threat: ThreatModel) -> list[Any]:
        """Returns the attempts of every attacker of this threat, in the attackers' order."""
        attempts = []
        for attacker in self.attackers:
            attempts += attacker.attempts(replace(threat, rng=copy.deepcopy(threat.rng)))
        return attempts

    def on_rows(self, problem: Problem) -> dict[str, Predictions]:
        """Returns the predictions for single rows that compete with those of the classifiers."""
        found: dict[str, Predictions] = {}
        if self.texts is not None:
            found |= self.on_texts(problem)
        if problem.released.shares_bags and isinstance(problem.target, Identity):
            found |= self._on_whole_file(problem, lead=0)
        elif self.holds_whole_file:
            found |= self._on_whole_file(problem, WHOLE_FILE_LEAD)
        return found

    def on_texts(self, problem: Problem) -> dict[str, Predictions]:
        """Attacks the texts themselves. Where nothing can be learned, it predicts by frequency."""
        split = problem.released.split
        threat = SharedTexts(
            **_classification(problem),
            rng=stream(*problem.purpose, "texts"),
            texts=self.texts or (),
            known=split.known,
            validation=split.validation.copy(),
            test=split.test.copy(),
            cache=self.text_cache,
        )
        return _calibrate(problem, self.attack(threat)) or {WORDS: by_frequency(problem)}

    def _on_whole_file(self, problem: Problem, lead: float) -> dict[str, Predictions]:
        fold = problem.released
        released = ReleasedParts(*map(read_only, (fold.known, fold.validation, fold.test)))
        rng = stream(*problem.purpose, "whole file")
        threat = WholeFile(
            **_classification(problem),
            released=released,
            is_identity=isinstance(problem.target, Identity),
            rng=rng,
        )
        chance = problem.validation_score(by_frequency(problem).validation)
        return {
            name: each
            for name, each in _calibrate(problem, self.attack(threat)).items()
            if problem.validation_score(each.validation).clearly_above(chance, lead)
        }

    def on_bags(
        self, problem: Problem, row_predictions: Mapping[str, Predictions], person: Ints
    ) -> BagResults:
        """Attacks all of a person's rows together.

        Each bag becomes one row of a smaller problem, which is scored like any other. Where a
        secret varies within a person, the answer is that of one random row of theirs.
        """
        split = problem.released.split
        parts = split.known, split.validation, split.test
        owners = split.bags_of(person)
        bags = [Bags.of(part, owner) for part, owner in zip(parts, owners, strict=True)]
        rows = np.concatenate(
            [part[each.representatives] for part, each in zip(parts, bags, strict=True)]
        )
        bag_problem = _problem_of_bags(problem, bags, rows)
        threat = BagPredictions(
            **_classification(bag_problem),
            rng=stream(*problem.purpose, "resampled bags"),
            known=bags[0],
            validation=bags[1],
            test=bags[2],
            row_predictions=_as_attempts(row_predictions),
            row_log_prior=read_only(problem.log_prior),
        )
        if self.bag_classifiers:
            threat = self._with_release(threat, problem, bag_problem)
        predictions = _calibrate(bag_problem, self.attack(threat))
        predictions[BLEND] = blended(bag_problem, predictions)
        sizes = np.concatenate([each.sizes for each in bags])
        return BagResults(bag_problem, predictions, rows, sizes)

    def _with_release(
        self, threat: BagPredictions, problem: Problem, bag_problem: Problem
    ) -> ReleasedBags:
        """Adds the released rows, and the run's classifiers, to what set attacks are given."""
        # One that is aimed at a defense, or needs certain views, would not understand a summary.
        classifiers = [each for each in self.bag_classifiers if not (each.aimed_at or each.views)]

        def view(name: str) -> ReleasedParts:
            rows = problem.view(Candidate(name, "known"))
            return ReleasedParts(*map(read_only, (rows.values, rows.validation, rows.test())))

        def classify(values: ReleasedParts) -> list[Attempt]:
            released = ReleasedFold(bag_problem.released.split, *values, is_unfitted=True)
            candidates = [Candidate("ranks", "known")]
            if values.known.shape[2] > NARROW:
                candidates.append(Candidate("focused", "known"))
            problems = [replace(bag_problem, released=released)]
            return _as_attempts(select_models(problems, classifiers, False, candidates)[0])

        target = problem.target
        keeps_people_whole = isinstance(target, Secret) and target.split_rule.keeps_people_whole
        return ReleasedBags(
            **vars(threat),
            view=view,
            columns=problem.released.known.shape[2],
            knows_the_people=not keeps_people_whole,
            sees_sizes=self.sees_sizes,
            sees_order=self.sees_order,
            classify=classify,
        )


def _problem_of_bags(problem: Problem, bags: Sequence[Bags], rows: Ints) -> Problem:
    """Returns a problem that has the answers of these rows, one for each bag, and no values."""
    ends = np.cumsum([len(bags[0]), len(bags[1])])
    known, validation, test = np.split(np.arange(len(rows)), ends)
    released = ReleasedFold(
        Split(known, known[:0], validation, test),
        known=np.zeros((1, len(known), 1)),
        validation=np.zeros((len(validation), 1)),
        test=np.zeros((len(test), 1)),
        is_unfitted=True,
    )
    purpose = *problem.purpose, "bags"
    return Problem(released, problem.target.take(rows), purpose, None, problem.device)


def _classification(problem: Problem) -> dict[str, Any]:
    """Returns the fields that `Classification` threats share."""
    return {
        "answers": problem.target.values[problem.released.split.known],
        "classes": problem.target.classes,
        "log_prior": read_only(problem.log_prior),
        "grade": problem.grade,
    }


def _as_attempts(predictions: Mapping[str, Predictions]) -> list[Attempt]:
    return [
        Attempt(name, read_only(each.validation), read_only(each.test), each.how, True)
        for name, each in predictions.items()
    ]


def _calibrate(problem: Problem, attempts: Iterable[Attempt]) -> dict[str, Predictions]:
    """Checks and calibrates attempts, and keeps the best one of each name."""
    split, classes = problem.released.split, problem.target.classes
    best: dict[str, Predictions] = {}
    for attempt in attempts:
        validation = as_logits(attempt.validation, len(split.validation), classes, attempt.name)
        test = as_logits(attempt.test, len(split.test), classes, attempt.name)
        if attempt.is_calibrated:
            found = Predictions(validation, test, problem.grade(validation), attempt.how)
        else:
            found = calibrated(problem, validation, test, attempt.how)
        if attempt.name not in best or found.grade > best[attempt.name].grade:
            best[attempt.name] = found
    return best
