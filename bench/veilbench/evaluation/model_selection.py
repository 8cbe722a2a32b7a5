"""Finds each attacker's best model for a problem, by validation grades alone.

Start reading at `select_models`. A candidate is one view of the release, on all the known rows or
on the held-out ones. Every attacker gets a rough fit on every candidate. It is then trained in full
on its first candidate, and on any that the rough fits showed to be clearly better.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from veilbench.core.attacker import Attacker
from veilbench.core.release import Scorer
from veilbench.core.versions import is_built_in
from veilbench.evaluation.problem import (
    BLEND,
    Candidate,
    Predictions,
    Problem,
    as_logits,
    blended,
    by_frequency,
    calibrated,
    with_context,
)
from veilbench.stats.arrays import Floats, count_pairs
from veilbench.stats.metrics import MetricValue

SCREENING_EFFORT = 0.1
# A lead of this many standard errors is not luck.
DECISIVE_LEAD = 3
# A leak is obvious above this share of the way from chance to a perfect score.
OBVIOUS_LEAK = 0.15
# Of the slow attackers, this is the quickest on many rows and the best at interactions.
SECOND_LOOK_ATTACKER = "mlp"

# Counts are smoothed toward the prior by this many rows for each value and class.
COUNT_PRIOR_ROWS = (0.5, 4)
# The weight given to the counts of another value at the mean distance. It helps a rare value.
NEIGHBOUR_WEIGHTS = (0, 1e-12, 1e-4, 0.05)

# The index of a problem, and a candidate for it.
Fit = tuple[int, Candidate]
# The validation scores of one problem's rough fits, by the attacker's name and the candidate.
RoughScores = dict[tuple[str, Candidate], MetricValue]


def select_models(
    problems: Sequence[Problem],
    attackers: Sequence[Attacker],
    blend: bool,
    only: Sequence[Candidate] = (),
    others: Callable[[Problem], dict[str, Predictions]] | None = None,
) -> list[dict[str, Predictions]]:
    """Returns, for each problem, each attacker's best predictions by the attacker's name.

    With `only`, those candidates are all trained in full, and nothing is screened. `others` gives
    the predictions of specialised attackers. With `blend`, the mean of the best is added.
    """
    results: list[dict[str, Predictions]] = [{} for _ in problems]

    # 1. Where a release has few distinct rows, counting replaces the attackers that tend to it.
    counters = [attacker.name for attacker in attackers if attacker.replaced_by_counting]
    counted = set()
    for index, problem in enumerate(problems):
        if counters and (by_counts := _by_counting(problem)):
            results[index] = dict.fromkeys(counters, by_counts)
            counted.add(index)

    # 2. Rough fits show which candidates are worth a full fit.
    rough = [] if only else _screen(problems, attackers, counted)

    # 3. Each attacker is trained in full on those, and keeps its best.
    for attacker in attackers:
        fits = [
            (index, candidate)
            for index, problem in enumerate(problems)
            if attacker.name not in results[index]
            for candidate in only or _finalists(problem, attacker, rough[index])
        ]
        for (index, candidate), scorer, scores in _train(problems, attacker, fits, 1.0):
            found = _predict(problems[index], attacker, candidate, scorer, scores)
            _keep_better(results[index], attacker.name, found)

    # 4. The inverted release, the specialised attackers and the blend are tried last.
    for index, problem in enumerate(problems):
        if not only and index not in counted:
            _try_inverted(problem, attackers, results[index])
        # Among equal grades the first wins, so the order must be that of the attackers.
        result = {attacker.name: results[index][attacker.name] for attacker in attackers}
        if others:
            for name, found in others(problem).items():
                _keep_better(result, name, found)
        if blend and len(result) > 1:
            result[BLEND] = blended(problem, result)
        results[index] = result
    return results


def _keep_better(result: dict[str, Predictions], name: str, found: Predictions) -> None:
    if name not in result or found.grade > result[name].grade:
        result[name] = found


def _train(
    problems: Sequence[Problem],
    attacker: Attacker,
    fits: list[Fit],
    effort: float,
    small: bool = False,
) -> Iterator[tuple[Fit, Scorer, Floats]]:
    """Trains an attacker for each fit, and yields its scorer and its validation scores."""
    lessons = [problems[index].lesson(attacker, each, effort, small) for index, each in fits]
    scorers = attacker.fit_many(lessons) if lessons else ()
    for fit, lesson, scorer in zip(fits, lessons, scorers, strict=True):
        scores, rows = scorer(lesson.validation), len(lesson.validation)
        yield fit, scorer, as_logits(scores, rows, lesson.classes, attacker.name)


def _predict(
    problem: Problem, attacker: Attacker, candidate: Candidate, scorer: Scorer, validation: Floats
) -> Predictions:
    """Scores the test rows with a trained model, calibrates it, and adds the context's evidence."""
    rows = problem.view(candidate).test()
    test = as_logits(scorer(rows), len(rows), problem.target.classes, attacker.name)
    how = f"{candidate.view}, {candidate.source} rows"
    return with_context(problem, calibrated(problem, validation, test, how))


def _screen(
    problems: Sequence[Problem], attackers: Sequence[Attacker], counted: set[int]
) -> list[RoughScores]:
    """Gives each attacker a rough fit on each of its candidates.

    Slow attackers start on a small sample. That can choose among views which show a leak, but it
    cannot show that a view has none, so unclear problems are screened again on more rows.
    """

    def rough_fits(
        models: Sequence[Attacker], indices: Iterable[int], small: bool, skipped: int = 0
    ) -> dict[int, RoughScores]:
        found: dict[int, RoughScores] = {index: {} for index in indices}
        for attacker in models:
            fits = []
            for index in found:
                # No view can show a built-in attacker more than exact counts do.
                if index in counted and is_built_in(type(attacker)):
                    continue
                candidates = problems[index].candidates(attacker)
                if len(candidates) > 1:
                    fits += [(index, candidate) for candidate in candidates[skipped:]]
            trained = _train(problems, attacker, fits, SCREENING_EFFORT, small)
            for (index, candidate), _, scores in trained:
                found[index][attacker.name, candidate] = problems[index].validation_score(scores)
        return found

    rough = rough_fits(attackers, range(len(problems)), small=True)
    sampled = [at for at in rough if rough[at] and len(set(problems[at].sample_sizes)) > 1]
    obvious = [at for at in sampled if _has_obvious_leak(problems[at], rough[at])]
    slow = [attacker for attacker in attackers if attacker.is_slow]
    # An obvious leak on one view can hide a worse one on another, which takes more rows to see.
    checkers = [attacker for attacker in slow if attacker.name == SECOND_LOOK_ATTACKER] or slow
    second = rough_fits(checkers, obvious, small=False, skipped=1)
    unclear = [at for at in sampled if at not in obvious or _beats(second[at], rough[at])]
    for index, scores in rough_fits(slow, unclear, small=False).items():
        rough[index] |= scores
    return list(rough.values())


def _has_obvious_leak(problem: Problem, rough: RoughScores) -> bool:
    chance = problem.validation_score(by_frequency(problem).validation)
    return any(
        score.clearly_above(chance, DECISIVE_LEAD)
        and score.value - chance.value > OBVIOUS_LEAK * (1 - chance.value)
        for score in rough.values()
    )


def _beats(later: RoughScores, earlier: RoughScores) -> bool:
    best = max(earlier.values(), key=lambda score: score.value)
    return any(score.clearly_above(best, DECISIVE_LEAD) for score in later.values())


def _finalists(problem: Problem, attacker: Attacker, rough: RoughScores) -> list[Candidate]:
    """Chooses the candidates on which an attacker is trained in full."""
    first = problem.candidates(attacker)[0]
    own = {candidate: score for (name, candidate), score in rough.items() if name == attacker.name}
    if not own:
        return [first]
    chosen = [first]
    (_, leading_candidate), leading_score = max(rough.items(), key=lambda item: item[1].value)
    best = max(own, key=lambda candidate: own[candidate].value)
    # For an attacker far behind the leader, a small gain is not worth a second fit.
    is_behind = leading_score.clearly_above(own[best], DECISIVE_LEAD)
    if own[best].clearly_above(own[first], DECISIVE_LEAD if is_behind else 1):
        chosen.append(best)
    # A slow learner may show nothing in a rough fit, on the very view where another found a leak.
    rivals = [score for (_, candidate), score in rough.items() if candidate in chosen]
    if leading_candidate in own and all(leading_score.clearly_above(each) for each in rivals):
        chosen.append(leading_candidate)
    return chosen


def _try_inverted(
    problem: Problem, attackers: Sequence[Attacker], result: dict[str, Predictions]
) -> None:
    """Trains each attacker once on the inputs as linear inversion rebuilt them, if it could."""
    if problem.released.inverted is None:
        return
    inverted = replace(problem, released=replace(problem.released.inverted))
    for attacker in attackers:
        if attacker.aimed_at:
            continue
        candidate = inverted.candidates(attacker)[0]
        ((_, scorer, scores),) = _train([inverted], attacker, [(0, candidate)], 1.0)
        found = _predict(inverted, attacker, candidate, scorer, scores)
        _keep_better(result, attacker.name, replace(found, how=f"inverted, {found.how}"))


def _by_counting(problem: Problem) -> Predictions | None:
    """Predicts from the class counts of each distinct released row, which no model can beat.

    Returns None if the release has too many distinct rows, or if a context tells them apart.
    """
    released, classes = problem.released, problem.target.classes
    if problem.context or released.distinct_rows is None:
        return None
    distinct = released.distinct_rows
    answers, prior = problem.target.values[released.split.known], np.exp(problem.log_prior)
    distances = _rank_distances(distinct.values)
    tried: list[tuple[float, Floats, str]] = []
    for source in released.sources:
        start = released.start_of(source)
        draws = distinct.known[:, start:]
        counts = count_pairs(draws, answers[start:], (len(distances), classes)) / len(draws)
        for weight in NEIGHBOUR_WEIGHTS:
            for rows in COUNT_PRIOR_ROWS:
                smoothed = weight**distances @ counts + rows * classes * prior
                table = np.log(smoothed / smoothed.sum(axis=1, keepdims=True), dtype=np.float32)
                tried.append((problem.grade(table[distinct.validation]), table, source))
    _, table, source = max(tried, key=lambda each: each[0])
    # A row that only the test part has is numbered −1, and so gets the prior.
    table = np.vstack([table, problem.log_prior], dtype=np.float32)
    how = f"counts, {source} rows"
    return calibrated(problem, table[distinct.validation], table[distinct.test], how)


def _rank_distances(values: Floats) -> Floats:
    """Returns the squared distances between the ranks of rows, scaled to a mean of 1."""
    ranks = np.column_stack([np.unique(each, return_inverse=True)[1] for each in values.T])
    ranks = ranks / np.maximum(ranks.max(axis=0), 1)
    squares = cdist(ranks, ranks, "sqeuclidean")
    scaled = np.maximum(squares / max(squares.mean(), 1e-9), 1e-9)
    return np.asarray(scaled * (1 - np.eye(len(values))))
