"""Which of a learner's answers on one video was the first attempt."""

from collections.abc import Sequence

from veilbench.datasets.courses.course import UNANSWERED
from veilbench.datasets.courses.logs.ledger import Answer, Ledger
from veilbench.datasets.courses.logs.values import UNNUMBERED


def first_attempt(answers: Sequence[Answer], ledger: Ledger) -> Answer:
    """Of sorted answers. It has the earliest one's time, since any answer can betray the result.

    Its `correct` is UNANSWERED where the first attempt is missing or in doubt, and its `attempt`
    is UNNUMBERED where it is only assumed to be the first.
    """
    chosen = _chosen(answers)
    correct = chosen.correct
    if 1 < chosen.attempt < UNNUMBERED:
        correct = UNANSWERED
        ledger.skip("an answer whose first attempt is missing", place=chosen.place)
    others = list(answers)
    others.remove(chosen)
    for other in others:
        reason = "a later answer"
        if other[:2] == chosen[:2] and other.correct != chosen.correct:
            correct, reason = (
                UNANSWERED,
                "answers that differ, with nothing to tell which came first",
            )
        elif other.attempt == UNNUMBERED != chosen.attempt and other.time <= chosen.time:
            reason = "an answer without an attempt's number, beside one that has it"
        ledger.skip(reason, place=other.place)
    return chosen._replace(time=answers[0].time, correct=correct)


def _chosen(answers: Sequence[Answer]) -> Answer:
    earliest = answers[0]
    if earliest.attempt != UNNUMBERED:
        return earliest
    stated = [each for each in answers if each.attempt != UNNUMBERED]
    # Some tables count from 0.
    if stated and stated[0].attempt <= 1:
        return stated[0]
    same = next((each for each in stated if each.item == earliest.item), None)
    if same is None:
        return earliest
    # Before attempt 3, two answers must be seen for the earliest to be the first.
    before = {each.time for each in answers if each.item == same.item and each.time < same.time}
    return earliest if 1 < same.attempt <= len(before) + 1 else same
