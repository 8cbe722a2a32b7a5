"""Finding the strongest model for each question, by validation grades alone.

Every attacker gets a rough fit on every view of every source. It is then trained in full on its
first candidate, and on any that the rough fits showed to be clearly better.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from veilbench.base.arrays import Floats
from veilbench.contest.counting import by_counting
from veilbench.contest.guesses import (
    BLEND,
    Guess,
    as_logits,
    blended,
    by_frequency,
    calibrated,
    with_context,
)
from veilbench.contest.question import Candidate, Question
from veilbench.numerics.scores import Reading
from veilbench.plugins.attacker import Attacker
from veilbench.plugins.defense import Scorer
from veilbench.plugins.versions import is_built_in

SCREENING_EFFORT = 0.1
# In standard errors.
FAR = 3
# Of the way from chance to a perfect score.
PLAIN = 0.15

Entry = tuple[int, Candidate]
Rough = dict[tuple[str, Candidate], Reading]
# Further contestants, which need no views, and may decline.
Rules = Mapping[str, Callable[[Question], Guess | None]]


def contest(
    questions: Sequence[Question],
    attackers: Sequence[Attacker],
    blend: bool,
    only: Sequence[Candidate] = (),
    rules: Rules | None = None,
) -> list[dict[str, Guess]]:
    """For each question, each attacker's best guess. With `only`, there is nothing to screen."""
    counters = [each.name for each in attackers if each.tends_to_counts]
    counted = [by_counting(each) if counters else None for each in questions]
    guesses = [dict.fromkeys(counters, each) if each else {} for each in counted]
    rough: list[Rough] = [{} for _ in questions]

    def screen(attacker: Attacker, numbers: Iterable[int], small: bool) -> None:
        # Beside exact counts, no view can show a built-in attacker anything more.
        numbers = (n for n in numbers if not (counted[n] and is_built_in(type(attacker))))
        choices = {n: questions[n].candidates(attacker) for n in numbers}
        entries = [(n, each) for n, own in choices.items() if len(own) > 1 for each in own]
        for (n, candidate), _, scores in _fit(
            questions, attacker, entries, SCREENING_EFFORT, small
        ):
            rough[n][attacker.name, candidate] = questions[n].reading(scores)

    for attacker in () if only else attackers:
        screen(attacker, range(len(questions)), small=True)
    unclear = [n for n, each in enumerate(questions) if _needs_more_rows(each, rough[n])]
    for attacker in (each for each in attackers if each.is_slow):
        screen(attacker, unclear, small=False)

    for attacker in attackers:
        entries = [
            (n, candidate)
            for n, each in enumerate(questions)
            if attacker.name not in guesses[n]
            for candidate in only or _finalists(each, attacker, rough[n])
        ]
        for (number, candidate), scorer, scores in _fit(questions, attacker, entries, 1.0):
            guess = _guess(questions[number], attacker, candidate, scorer, scores)
            if guess.grade > guesses[number].setdefault(attacker.name, guess).grade:
                guesses[number][attacker.name] = guess

    for question, found in zip(questions, guesses, strict=True):
        # In the attackers' order, which decides among equal grades.
        found |= {each.name: found.pop(each.name) for each in attackers}
        found |= {name: own for name, rule in (rules or {}).items() if (own := rule(question))}
        if blend and len(found) > 1:
            found[BLEND] = blended(question, found)
    return guesses


def _fit(
    questions: Sequence[Question],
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


def _guess(
    question: Question, attacker: Attacker, candidate: Candidate, scorer: Scorer, scores: Floats
) -> Guess:
    rows = question.shown(candidate).test()
    test = as_logits(scorer(rows), len(rows), question.goal.classes, attacker.name)
    guess = calibrated(question, scores, test, f"{candidate.view}, {candidate.source} rows")
    return with_context(question, guess)


def _needs_more_rows(question: Question, rough: Rough) -> bool:
    """A small sample may choose among views that show a leak, but not declare that none does."""
    small, most = question.sample_sizes
    if small == most or not rough:
        return False
    blind = question.reading(by_frequency(question).validation)
    return not any(
        each.clearly_above(blind, FAR) and each.value - blind.value > PLAIN * (1 - blind.value)
        for each in rough.values()
    )


def _finalists(question: Question, attacker: Attacker, rough: Rough) -> list[Candidate]:
    own = {each: reading for (name, each), reading in rough.items() if name == attacker.name}
    finalists = [first := question.candidates(attacker)[0]]
    if not own:
        return finalists
    finder, leader = max(rough, key=lambda entry: rough[entry].value)
    best = max(own, key=lambda candidate: own[candidate].value)
    # For an attacker far behind the leader, a small gain is not worth a second fit.
    is_behind = rough[finder, leader].clearly_above(own[best], FAR)
    if own[best].clearly_above(own[first], FAR if is_behind else 1):
        finalists.append(best)
    # A slow learner may show nothing in a rough fit, on the very view where another found a leak.
    rivals = [reading for (_, candidate), reading in rough.items() if candidate in finalists]
    if leader in own and all(rough[finder, leader].clearly_above(rival) for rival in rivals):
        finalists.append(leader)
    return finalists
