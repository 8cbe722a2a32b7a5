"""Rows of different lengths, laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from veilbench.base.arrays import Floats, Ints
from veilbench.data.dataset import Inputs


@dataclass(frozen=True)
class Steps:
    """Each step is a token, such as a word or an action, and some numbers."""

    tokens: Ints
    values: Floats
    lengths: Ints

    @classmethod
    def of_tokens(cls, rows: Sequence[Sequence[int]]) -> "Steps":
        tokens = np.concatenate([np.asarray(row, np.int64) for row in rows])
        return cls(tokens, np.zeros((len(tokens), 0)), np.array([len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def places(self) -> Ints:
        """Each step's position in its row."""
        return np.arange(len(self.tokens)) - np.repeat(self.starts, self.lengths)

    def take(self, rows: Ints, most: int | None = None) -> "Steps":
        """With `most`, no more than the first so many steps of each."""
        lengths = self.lengths[rows] if most is None else np.minimum(self.lengths[rows], most)
        shifts = self.starts[rows] - (np.cumsum(lengths) - lengths)
        kept = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
        return Steps(self.tokens[kept], self.values[kept], lengths)


@dataclass(frozen=True)
class Events:
    """What someone did, in order. The first column of the values is the time, in seconds."""

    kind: ClassVar[str] = "events"

    steps: Steps
    actions: tuple[str, ...]
    # What each row is about, such as the video watched; from 0 to `items` − 1.
    item: Ints | None = None
    items: int = 0

    def __len__(self) -> int:
        return len(self.steps)

    def take(self, rows: Ints) -> Self:
        item = None if self.item is None else self.item[rows]
        return replace(self, steps=self.steps.take(rows), item=item)

    def content(self) -> bytes:
        numbers = (self.steps.tokens, self.steps.lengths, *([self.item] * bool(self.items)))
        parts = (np.asarray(each, "<i8").tobytes() for each in numbers)
        return b"".join((repr(self.actions).encode(), *parts, self.steps.values.tobytes()))


def events_of(inputs: Inputs) -> Events:
    if not isinstance(inputs, Events):
        raise TypeError(f"Expected events, not {inputs.kind}.")
    return inputs
