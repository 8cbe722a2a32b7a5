"""Texts and events as steps that a network can read, fitted on one model's own rows."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from veilbench.core.inputs import Events, Inputs, Steps, events_of, texts_of, words
from veilbench.stats.arrays import Floats
from veilbench.stats.preprocessing import Ranks

UNKNOWN, START = 0, 1
MOST_WORDS = 20_000
# No text is read past this many characters a word, which bounds the work on a huge one.
MOST_CHARACTERS_PER_WORD = 50


def first_words(text: str, most: int) -> list[str]:
    return words(text[: most * MOST_CHARACTERS_PER_WORD].casefold())[:most]


@dataclass(frozen=True)
class Vocabulary:
    """Words seen at least twice. Each text opens with a mark, so that an empty one has a step."""

    numbers: dict[str, int]
    most_steps: int

    @classmethod
    def fit(cls, inputs: Inputs, most_steps: int) -> "Vocabulary":
        counts = Counter(w for text in texts_of(inputs) for w in first_words(text, most_steps))
        common = [word for word, count in counts.most_common(MOST_WORDS) if count > 1]
        return cls({word: number for number, word in enumerate(common, START + 1)}, most_steps)

    @property
    def tokens(self) -> int:
        return len(self.numbers) + START + 1

    def __call__(self, inputs: Inputs) -> Steps:
        rows = (first_words(text, self.most_steps) for text in texts_of(inputs))
        return Steps.of_tokens(
            [[START, *(self.numbers.get(w, UNKNOWN) for w in row)] for row in rows]
        )


@dataclass(frozen=True)
class EventInputs:
    """Ranks, because one long pause would swamp the rest. The item is the last column, if any."""

    ranks: Ranks
    absolute_time: bool
    most_steps: int

    @classmethod
    def fit(cls, inputs: Inputs, absolute_time: bool, most_steps: int) -> "EventInputs":
        _, values = _timed(events_of(inputs), absolute_time, most_steps)
        return cls(Ranks.fit(values), absolute_time, most_steps)

    @property
    def columns(self) -> int:
        return len(self.ranks.knots)

    def __call__(self, inputs: Inputs) -> Steps:
        events = events_of(inputs)
        steps, values = _timed(events, self.absolute_time, self.most_steps)
        item = [] if events.item is None else [np.repeat(events.item, steps.lengths)]
        return Steps(steps.tokens, np.column_stack([self.ranks(values), *item]), steps.lengths)


def _timed(events: Events, absolute: bool, most_steps: int) -> tuple[Steps, Floats]:
    """Time becomes the wait since the event before, and the time since the first or since 1970."""
    steps = events.steps.take(np.arange(len(events)), most_steps)
    time = steps.values[:, 0]
    wait = np.where(steps.places > 0, np.diff(time, prepend=0), 0)
    clock = time if absolute else time - np.repeat(time[steps.starts], steps.lengths)
    # Rounded, since the last bits of a difference tell how large its terms were.
    return steps, np.column_stack([wait.round(4), clock.round(4), steps.values[:, 1:]])
