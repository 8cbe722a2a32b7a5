"""Rough fits, which show the views that are worth training an attacker on in full."""

from collections.abc import Iterable, Iterator, Sequence

from veilbench.base.arrays import Floats
from veilbench.contest.guesses import Guess, as_logits, by_frequency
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
# Of the slow attackers, the quickest on many rows and the best at interactions.
SCOUT = "mlp"

Entry = tuple[int, Candidate]
Rough = dict[tuple[str, Candidate], Reading]


def screened(
    questions: Sequence[Question], attackers: Sequence[Attacker], counted: Sequence[Guess | None]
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


def _shows_a_plain_leak(question: Question, rough: Rough) -> bool:
    blind = question.reading(by_frequency(question).validation)
    return any(
        each.clearly_above(blind, FAR) and each.value - blind.value > PLAIN * (1 - blind.value)
        for each in rough.values()
    )


def _is_news(later: Rough, earlier: Rough) -> bool:
    best = max(earlier.values(), key=lambda each: each.value)
    return any(each.clearly_above(best, FAR) for each in later.values())


def finalists(question: Question, attacker: Attacker, rough: Rough) -> list[Candidate]:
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
