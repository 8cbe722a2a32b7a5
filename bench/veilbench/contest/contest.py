"""Finding the strongest model for each question, by validation grades alone.

Every attacker gets a rough fit on every view of every source. It is then trained in full on its
first candidate, and on any that the rough fits showed to be clearly better.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

from veilbench.base.arrays import Floats
from veilbench.base.progress import Progress, unreported
from veilbench.contest.guesses import BLEND, Guess, as_logits, blended, calibrated, with_context
from veilbench.contest.question import Candidate, Question
from veilbench.numerics.scores import Reading
from veilbench.plugins.attacker import Attacker
from veilbench.plugins.defense import Scorer

SCREENING_EFFORT = 0.1

Entry = tuple[int, Candidate]
# Further contestants, which need no views, and may decline.
Rules = Mapping[str, Callable[[Question], Guess | None]]


def contest(
    questions: Sequence[Question],
    attackers: Sequence[Attacker],
    blend: bool,
    only: Sequence[Candidate] = (),
    progress: Progress = unreported,
    rules: Rules | None = None,
) -> list[dict[str, Guess]]:
    """For each question, each attacker's best guess. With `only`, there is nothing to screen."""
    progress(0)
    rough: list[dict[tuple[str, Candidate], Reading]] = [{} for _ in questions]
    for done, attacker in enumerate(() if only else attackers, 1):
        entries = [(n, c) for n, each in enumerate(questions) for c in each.candidates(attacker)]
        for (number, candidate), _, scores in _fit(questions, attacker, entries, SCREENING_EFFORT):
            rough[number][attacker.name, candidate] = questions[number].reading(scores)
        progress(done / len(attackers) / 2)

    guesses: list[dict[str, Guess]] = [{} for _ in questions]
    for done, attacker in enumerate(attackers, 1):
        finalists = [only or _finalists(attacker.name, each) for each in rough]
        entries = [(n, candidate) for n, each in enumerate(finalists) for candidate in each]
        for (number, candidate), scorer, scores in _fit(questions, attacker, entries, 1.0):
            question = questions[number]
            rows = question.shown(candidate).test()
            test = as_logits(scorer(rows), len(rows), question.goal.classes, attacker.name)
            guess = calibrated(question, scores, test, f"{candidate.view}, {candidate.source} rows")
            guess = with_context(question, guess)
            if guess.grade > guesses[number].setdefault(attacker.name, guess).grade:
                guesses[number][attacker.name] = guess
        progress(0.5 + done / len(attackers) / 2)

    for question, found in zip(questions, guesses, strict=True):
        found |= {name: own for name, rule in (rules or {}).items() if (own := rule(question))}
        if blend and len(found) > 1:
            found[BLEND] = blended(question, found)
    return guesses


def _fit(
    questions: Sequence[Question], attacker: Attacker, entries: list[Entry], effort: float
) -> Iterator[tuple[Entry, Scorer, Floats]]:
    lessons = [questions[n].lesson(attacker, candidate, effort) for n, candidate in entries]
    for entry, lesson, scorer in zip(entries, lessons, attacker.fit_many(lessons), strict=True):
        scores = scorer(lesson.validation)
        yield (
            entry,
            scorer,
            as_logits(scores, len(lesson.validation), lesson.classes, attacker.name),
        )


def _finalists(attacker: str, rough: dict[tuple[str, Candidate], Reading]) -> list[Candidate]:
    own = {candidate: reading for (name, candidate), reading in rough.items() if name == attacker}
    first = next(iter(own))
    finalists = [first]
    best = max(own, key=lambda candidate: own[candidate].value)
    if own[best].clearly_above(own[first]):
        finalists.append(best)
    # A slow learner may show nothing in a rough fit, on the very view where another found a leak.
    finder, leader = max(rough, key=lambda entry: rough[entry].value)
    rivals = [reading for (_, candidate), reading in rough.items() if candidate in finalists]
    if leader in own and all(rough[finder, leader].clearly_above(rival) for rival in rivals):
        finalists.append(leader)
    return finalists
