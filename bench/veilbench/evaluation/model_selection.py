"""Rough fits, which show the views that are worth training an attacker on in full.

Finding the strongest model for each question, by validation grades alone.

Every attacker gets a rough fit on every view of every source. It is then trained in full on its
first candidate, and on any that the rough fits showed to be clearly better.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from veilbench.core.attacker import Attacker
from veilbench.core.release import Scorer
from veilbench.core.versions import is_built_in
from veilbench.evaluation.counting import by_counting
from veilbench.evaluation.predictions import (
    BLEND,
    Predictions,
    as_logits,
    blended,
    by_frequency,
    calibrated,
    with_context,
)
from veilbench.evaluation.problem import Candidate, Problem
from veilbench.stats.arrays import Floats
from veilbench.stats.metrics import MetricValue

SCREENING_EFFORT = 0.1
# In standard errors.
FAR = 3
# Of the way from chance to a perfect score.
PLAIN = 0.15
# Of the slow attackers, the quickest on many rows and the best at interactions.
SCOUT = "mlp"

Entry = tuple[int, Candidate]
Rough = dict[tuple[str, Candidate], MetricValue]


def screened(
    questions: Sequence[Problem],
    attackers: Sequence[Attacker],
    counted: Sequence[Predictions | None],
) -> list[Rough]:
    """A small sample may choose among views that show a leak, but not declare that one has none."""

    def screen(
        models: Sequence[Attacker], numbers: Iterable[int], small: bool, skipped: int = 0
    ) -> dict[int, Rough]:
        found: dict[int, Rough] = {n: {} for n in numbers}
        for attacker in models:
            # Beside exact counts, no view can show a built-in attacker anything more.
            asked = (n for n in found if not (counted[n] and is_built_in(type(attacker))))
            choices = {n: questions[n].candidates(attacker) for n in asked}
            entries = [(n, c) for n, own in choices.items() if len(own) > 1 for c in own[skipped:]]
            for (n, each), _, scores in fitted(
                questions, attacker, entries, SCREENING_EFFORT, small
            ):
                found[n][attacker.name, each] = questions[n].reading(scores)
        return found

    rough = screen(attackers, range(len(questions)), small=True)
    cut_short = [n for n, own in rough.items() if own and len(set(questions[n].sample_sizes)) > 1]
    plain = [n for n in cut_short if _shows_a_plain_leak(questions[n], rough[n])]
    slow = [each for each in attackers if each.is_slow]
    # A plain leak on one view can stand in front of a worse one that takes more rows to see.
    scouts = [each for each in slow if each.name == SCOUT] or slow
    scouted = screen(scouts, plain, small=False, skipped=1)
    unclear = [n for n in cut_short if n not in plain or _is_news(scouted[n], rough[n])]
    for n, again in screen(slow, unclear, small=False).items():
        rough[n] |= again
    return list(rough.values())


def _shows_a_plain_leak(question: Problem, rough: Rough) -> bool:
    blind = question.reading(by_frequency(question).validation)
    return any(
        each.clearly_above(blind, FAR) and each.value - blind.value > PLAIN * (1 - blind.value)
        for each in rough.values()
    )


def _is_news(later: Rough, earlier: Rough) -> bool:
    best = max(earlier.values(), key=lambda each: each.value)
    return any(each.clearly_above(best, FAR) for each in later.values())


def finalists(question: Problem, attacker: Attacker, rough: Rough) -> list[Candidate]:
    own = {each: reading for (name, each), reading in rough.items() if name == attacker.name}
    chosen = [first := question.candidates(attacker)[0]]
    if not own:
        return chosen
    finder, leader = max(rough, key=lambda entry: rough[entry].value)
    best = max(own, key=lambda candidate: own[candidate].value)
    # For an attacker far behind the leader, a small gain is not worth a second fit.
    is_behind = rough[finder, leader].clearly_above(own[best], FAR)
    if own[best].clearly_above(own[first], FAR if is_behind else 1):
        chosen.append(best)
    # A slow learner may show nothing in a rough fit, on the very view where another found a leak.
    rivals = [reading for (_, candidate), reading in rough.items() if candidate in chosen]
    if leader in own and all(rough[finder, leader].clearly_above(rival) for rival in rivals):
        chosen.append(leader)
    return chosen


def fitted(
    questions: Sequence[Problem],
    attacker: Attacker,
    entries: list[Entry],
    effort: float,
    small: bool = False,
) -> Iterator[tuple[Entry, Scorer, Floats]]:
    lessons = [questions[n].lesson(attacker, each, effort, small) for n, each in entries]
    scorers = attacker.fit_many(lessons) if lessons else ()
    for entry, lesson, scorer in zip(entries, lessons, scorers, strict=True):
        scores, rows = scorer(lesson.validation), len(lesson.validation)
        yield entry, scorer, as_logits(scores, rows, lesson.classes, attacker.name)


# Further contestants, which need no views, and may decline.
Rules = Mapping[str, Callable[[Problem], Predictions | None]]


def select_models(
    questions: Sequence[Problem],
    attackers: Sequence[Attacker],
    blend: bool,
    only: Sequence[Candidate] = (),
    rules: Rules | None = None,
) -> list[dict[str, Predictions]]:
    """For each question, each attacker's best guess. With `only`, there is nothing to screen."""
    counters = [each.name for each in attackers if each.tends_to_counts]
    counted = [by_counting(each) if counters else None for each in questions]
    guesses = [dict.fromkeys(counters, each) if each else {} for each in counted]
    rough = [{} for _ in questions] if only else screened(questions, attackers, counted)

    for attacker in attackers:
        entries = [
            (n, candidate)
            for n, each in enumerate(questions)
            if attacker.name not in guesses[n]
            for candidate in only or finalists(each, attacker, rough[n])
        ]
        for (number, candidate), scorer, scores in fitted(questions, attacker, entries, 1.0):
            guess = _guess(questions[number], attacker, candidate, scorer, scores)
            if guess.grade > guesses[number].setdefault(attacker.name, guess).grade:
                guesses[number][attacker.name] = guess

    for question, found, by_counts in zip(questions, guesses, counted, strict=True):
        if not (only or by_counts):
            _also_unmixed(question, attackers, found)
        # In the attackers' order, which decides among equal grades.
        found |= {each.name: found.pop(each.name) for each in attackers}
        found |= {name: own for name, rule in (rules or {}).items() if (own := rule(question))}
        if blend and len(found) > 1:
            found[BLEND] = blended(question, found)
    return guesses


def _also_unmixed(
    question: Problem, attackers: Sequence[Attacker], found: dict[str, Predictions]
) -> None:
    """The rebuilt inputs need no search for a disguise, so each attacker gets one fit."""
    if (inverted := question.released.inverted) is None:
        return
    own = replace(question, released=replace(inverted))
    for attacker in (each for each in attackers if not each.aimed_at):
        entry = 0, own.candidates(attacker)[0]
        ((_, scorer, scores),) = fitted([own], attacker, [entry], 1.0)
        guess = _guess(own, attacker, entry[1], scorer, scores)
        if guess.grade > found[attacker.name].grade:
            found[attacker.name] = replace(guess, how=f"unmixed, {guess.how}")


def _guess(
    question: Problem, attacker: Attacker, candidate: Candidate, scorer: Scorer, scores: Floats
) -> Predictions:
    rows = question.shown(candidate).test()
    test = as_logits(scorer(rows), len(rows), question.goal.classes, attacker.name)
    guess = calibrated(question, scores, test, f"{candidate.view}, {candidate.source} rows")
    return with_context(question, guess)
