"""An attacker who knows that several released rows come from one person.

Scoring guesses on the test rows, once, and averaging the marks over folds.

Marking a goal that makes its own attempts.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import log_softmax

from veilbench.core.errors import InputError
from veilbench.core.record import Estimate, Exposed, Measured, Pairing, RowRisks, WholePerson
from veilbench.core.splits import Split
from veilbench.core.target import Details, FoldRows, NonClassTarget, ReleasedRows, Target
from veilbench.evaluation import risks
from veilbench.evaluation.exposed_groups import ExposedGroup, most_exposed, picked_out
from veilbench.evaluation.predictions import Predictions, by_frequency, strongest
from veilbench.evaluation.problem import Problem
from veilbench.evaluation.whole_person import BagGuesses
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.intervals import Resampled, Sampling, ScoredRows
from veilbench.stats.rng import stream

POOL_SIZES = (5, 20)
LEAST_PEOPLE, ENOUGH_PEOPLE = 10, 30
# A few people have a birthday, or a typo.
MOST_VALUES_PER_PERSON = 1.1


def pool_sizes(goal: Target, person: Ints, splits: Sequence[Split]) -> list[int]:
    """5 and 20 rows, cut down to what enough people have in every test fold."""
    if (owner := goal.poolers(person)) is None:
        return []
    repeat = np.bincount(person)[person] > 1
    if len(np.unique(owner[repeat])) > MOST_VALUES_PER_PERSON * len(np.unique(person[repeat])):
        return []
    largest = max(POOL_SIZES)
    for split in splits:
        counts = np.sort(np.unique(owner[split.test], return_counts=True)[1])[::-1]
        needed = int(np.clip(np.sum(counts > 1) // 2, LEAST_PEOPLE, ENOUGH_PEOPLE))
        largest = min(largest, int(counts[needed - 1]) if len(counts) >= needed else 0)
    return sorted({min(size, largest) for size in POOL_SIZES} - {0, 1})


def pools(person: Ints, size: int) -> Ints:
    """Positions, as pools × size. No row is in two pools; a person's remainder is left out."""
    order = np.argsort(person, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(person[order])) + 1)
    return np.concatenate([rows[: len(rows) // size * size] for rows in groups]).reshape(-1, size)


def pooled_scores(scores: Floats, log_prior: Floats, members: Ints) -> Floats:
    """Each row's evidence adds up; the prior counts once."""
    return np.asarray(log_prior + (scores[members] - log_prior).sum(axis=1))


@dataclass(frozen=True)
class FoldScores:
    """What is kept of one question once its scores, which can be large, are dropped."""

    test: ScoredRows
    validation: ScoredRows
    winner: str
    how: str
    by_model: dict[str, float]
    pooled: dict[int, ScoredRows]
    details: Details
    exposure: ExposedGroup | None
    exposure_pooled: dict[int, ScoredRows]
    parts: Mapping[str, ScoredRows] = field(default_factory=dict)
    examples: Sequence[tuple[str, str]] = ()
    guesses: risks.Guessed | None = None
    whole_person: "FoldScores | None" = None


def score_predictions(
    question: Problem,
    guesses: dict[str, Predictions],
    person: Ints,
    pool_sizes: Sequence[int],
    finds_risks: bool = False,
) -> FoldScores:
    split, goal = question.released.split, question.goal
    truth, rows = goal.values[split.test], split.test
    winner = strongest(question, guesses)
    exposure, pooled, exposure_pooled = most_exposed(question, guesses, winner), {}, {}
    # Risks and pooled evidence reward honest probabilities, not the best order of the rows.
    surest = guesses[winner]
    if goal.is_secret and (pool_sizes or finds_risks):
        surest = max(guesses.values(), key=lambda guess: question.likelihood(guess.validation))
    if pool_sizes and (owner := goal.poolers(person)) is not None:
        for size in pool_sizes:
            members = pools(owner[split.test], size)
            evidence = pooled_scores(surest.test, question.log_prior, members)
            pooled[size] = goal.score(evidence, truth[members[:, 0]]), rows[members[:, 0]]
            if exposure and len(goal.groups) > 1:
                inside = exposure.group.members(split.test)[members[:, 0]]
                reading = picked_out(exposure.group, log_softmax(evidence, axis=1), inside)
                exposure_pooled[size] = reading, rows[members[:, 0]]
    return FoldScores(
        test=(goal.score(guesses[winner].test, truth), rows),
        validation=(question.reading(guesses[winner].validation), split.validation),
        winner=winner,
        how=guesses[winner].how,
        by_model={name: goal.score(guess.test, truth).value for name, guess in guesses.items()},
        pooled=pooled,
        details=goal.details(guesses[winner].test, truth, question.log_prior),
        exposure=exposure,
        exposure_pooled=exposure_pooled,
        guesses=risks.guessed(question, surest) if finds_risks else None,
    )


def score_bags(bags: BagGuesses) -> FoldScores:
    """Scores the attacks on bags. Each reading is tied to the row that stands for its bag."""
    question, test = bags.question, bags.question.released.split.test
    marks = score_predictions(question, bags.guesses, bags.rows, ())
    chance = question.goal.score(by_frequency(question).test, question.goal.values[test]).value
    also = marks.details.also | {"chance": chance, "rows": float(bags.sizes[test].mean())}
    return replace(
        marks,
        test=(marks.test[0], bags.rows[marks.test[1]]),
        validation=(marks.validation[0], bags.rows[marks.validation[1]]),
        details=replace(marks.details, also=also),
    )


def _whole_person(
    goal: Target, by_fold: Sequence[Sequence[FoldScores]], sampling: Sampling
) -> WholePerson | None:
    folds = [own for fold in by_fold if (own := [e.whole_person for e in fold if e.whole_person])]
    if all(math.isnan(each.test[0].value) for fold in folds for each in fold):
        return None
    if (found := average(goal, folds, sampling)) is None:
        return None
    also = dict(found.also)
    return WholePerson(
        value=found.value,
        low=found.low,
        high=found.high,
        chance=also.pop("chance"),
        rows=round(also.pop("rows")),
        attack=found.model,
        by_attack=found.by_model,
        validation=found.validation,
        pairing={key: each for key, each in found.pairing.items() if key != "guessed"},
        most_exposed=found.most_exposed,
        also=also,
    )


def average(
    goal: Target, by_fold: Sequence[Sequence[FoldScores]], sampling: Sampling
) -> Measured | None:
    """`by_fold` holds the marks of each of the goal's questions in each fold."""
    marks = [each for fold in by_fold for each in fold]
    estimate = partial(estimated, sampling=sampling, folds=len(by_fold))
    if (test := estimate([each.test for each in marks])) is None:
        # Nobody asked for a side task, so it must not stop the run.
        if goal.unseen and not goal.is_secret:
            return None
        raise InputError(
            f"{goal.name} cannot be scored: no test fold holds more than one of its values."
        )
    details = [each.details for each in marks]
    also = {key: _mean([each.also[key] for each in details]) for key in details[0].also}
    shares = [(goal.guessed([each.details for each in fold]), fold[0].test[1]) for fold in by_fold]
    outright = [(reading, rows) for reading, rows in shares if reading]
    guessed = estimate(outright)
    pooled = {size: estimate([each.pooled[size] for each in marks]) for size in marks[0].pooled}
    pooled = ({1: test} if goal.is_secret else {}) | pooled
    curves = [each.top_k for each in details if each.top_k is not None]
    models = dict.fromkeys(key for each in marks for key in each.by_model)
    parts = {
        "test": [[each.test for each in fold] for fold in by_fold],
        "validation": [[each.validation for each in fold] for fold in by_fold],
    } | ({"guessed": [[each] for each in outright]} if guessed else {})
    risky = [fold[0].guesses for fold in by_fold if fold[0].guesses]
    return Measured(
        **dict(test),
        validation=estimate([each.validation for each in marks]),
        pairing={key: own for key, part in parts.items() if (own := pairing(part, sampling))},
        model=Counter(each.winner for each in marks).most_common(1)[0][0],
        by_model={key: _mean([e.by_model.get(key, math.nan) for e in marks]) for key in models},
        chosen=[f"{each.winner} ({each.how})" for each in marks],
        also=also | (goal.from_guessed(guessed.value) if guessed else {}),
        guessed=guessed,
        most_exposed=_most_exposed(by_fold, sampling),
        pooled={size: found for size, found in pooled.items() if found},
        whole_person=_whole_person(goal, by_fold, sampling),
        parts={
            name: found
            for name in marks[0].parts
            if (found := estimate([each.parts[name] for each in marks]))
        },
        at_risk=risks.at_risk(risky, sampling.person, goal) if risky else None,
        row_risks=risks.row_risks(risky) if risky else RowRisks(),
        examples=list(marks[0].examples),
        top_k=np.mean(curves, axis=0).round(4).tolist() if curves else [],
    )


def estimated(marked: list[ScoredRows], sampling: Sampling, folds: int) -> Estimate | None:
    if (found := Resampled.of(marked, sampling)) is None:
        return None
    low, high = found.interval(folds)
    return Estimate(value=found.value, low=low, high=high)


def pairing(by_fold: list[list[ScoredRows]], sampling: Sampling) -> Pairing | None:
    found = Resampled.of([each for fold in by_fold for each in fold], sampling)
    if found is None or (sums := found.by_bucket()) is None:
        return None
    values = [round(_mean([each.value for each, _ in fold]), 6) for fold in by_fold]
    return Pairing(
        sums=np.rint(sums / Pairing.STEP).astype(int).tolist(),
        by_fold=[] if np.isnan(values).any() else values,
        units=found.limiting_units,
    )


def _most_exposed(by_fold: Sequence[Sequence[FoldScores]], sampling: Sampling) -> Exposed | None:
    """Each fold makes its own choice, since one fold's validation rows are another's test rows."""
    chosen = [
        max(found, key=lambda each: each[0].assured)
        for fold in by_fold
        if (found := [(each.exposure, each) for each in fold if each.exposure])
    ]
    estimate = partial(estimated, sampling=sampling, folds=len(by_fold))
    if (alone := estimate([(exposure.test, marks.test[1]) for exposure, marks in chosen])) is None:
        return None
    ((name, _),) = Counter(exposure.group.name for exposure, _ in chosen).most_common(1)
    pooled = {
        size: together
        for size in chosen[0][1].exposure_pooled
        if (together := estimate([marks.exposure_pooled[size] for _, marks in chosen]))
    }
    return Exposed.model_validate({"class": name, **dict(alone), "pooled": pooled})


def _mean(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else math.nan


BLIND = "rule"


def score_attempts(question: Problem, goal: NonClassTarget, fold: int, blind: bool) -> FoldScores:
    """The best on validation rows wins; of equals, the first."""
    released, split = question.released, question.released.split
    trial = FoldRows(
        fold=fold,
        known=ReleasedRows(split.known, released.known[0]),
        draws=released.known,
        held_out=released.start_of(released.sources[-1]),
        validation=ReleasedRows(split.validation, released.validation),
        test=ReleasedRows(split.test, released.test),
        source=released.source,
        rng=stream(*question.purpose),
    )
    attempts = {BLIND: goal.blind_attempt(trial)} if blind else goal.attempts(trial)
    winner = max(attempts, key=lambda name: attempts[name].validation[0].value)
    best = attempts[winner]
    return FoldScores(
        test=best.test,
        validation=best.validation,
        winner=winner,
        how="known rows",
        by_model={name: each.test[0].value for name, each in attempts.items()},
        pooled={},
        details=Details(dict(best.also)),
        exposure=None,
        exposure_pooled={},
        parts=best.parts,
        examples=best.examples,
    )
