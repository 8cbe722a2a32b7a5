"""The content words of the text behind a vector."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.record import Leakage
from veilbench.core.secrets import Attribute
from veilbench.core.target import Attempt, FoldRows, NonClassTarget, ReleasedRows, Secret
from veilbench.stats.arrays import Bools, Floats, Ints
from veilbench.stats.intervals import ScoredRows
from veilbench.stats.metrics import micro_f1
from veilbench.stats.preprocessing import MissingValues
from veilbench.stats.word_decoder import MOST_CANDIDATES, Decoder, blend, highest

MOST_KNOWN, MOST_VALIDATION, MOST_TEST, MOST_WORDS = 30_000, 2000, 5000, 20_000
CLEANING_DRAWS = 16
EXAMPLES, EXAMPLE_CHARACTERS, EXAMPLE_WORDS = 3, 200, 20


class _Guesses(NamedTuple):
    """For some of the dataset's rows: candidate words, and a score for each."""

    rows: Ints
    words: Ints
    scores: Floats


@dataclass(frozen=True, kw_only=True)
class Words(NonClassTarget, Secret):
    title = kind = "words"
    split_rule = replace(Attribute.split_rule, keeps_near_copies_together=True)
    needs_source = True

    # By the numbers in `values`. `bags` is sparse, with a column for each word of the vocabulary.
    texts: Sequence[str]
    bags: Any
    vocabulary: Sequence[str]
    # The words that identify people, which are also scored on their own.
    kinds: Mapping[str, Bools]

    @property
    def metric(self) -> str:
        return "word-f1"

    def content(self) -> bytes:
        return hashlib.sha256("\0".join(self.texts).encode(errors="replace")).digest()

    def poolers(self, person: Ints) -> None:
        """Words belong to a text, not to its author."""

    def attempts(self, trial: FoldRows) -> Mapping[str, Attempt]:
        (validation, test), last = _scored(trial), slice(-MOST_KNOWN, None)
        rows, gaps = trial.known.rows[last], MissingValues.fit(trial.known.values[last])
        draws = np.stack([gaps(each[last]) for each in trial.draws])
        clean = draws.mean(axis=0)
        if len(draws) > 1 and trial.source and not len(gaps.marked):
            clean = gaps(trial.source.of_rows(rows, CLEANING_DRAWS))
        counts = self._bags(rows).sum(axis=0)
        met = highest(counts[None], int(np.clip(np.count_nonzero(counts), 1, MOST_WORDS)))[0]
        known, answers = (self._bags(each)[:, met] for each in (rows, validation.rows))
        held_out = max(trial.held_out - (len(trial.known.rows) - len(rows)), 0)
        read = Decoder(draws, clean, known, held_out, gaps(validation.values), answers)
        first, second = (read(gaps(part.values)) for part in (validation, test))
        both = blend(first.features, self._has(validation.rows, met[first.words]))
        scores = {
            "linear": (first.linear, second.linear),
            "kernel": (first.kernel, second.kernel),
            "blend": (both(first.features), both(second.features)),
        }
        return {"commonest": self.blind_attempt(trial)} | {
            name: self._attempt(
                _Guesses(validation.rows, met[first.words], own[0]),
                _Guesses(test.rows, met[second.words], own[1]),
            )
            for name, own in scores.items()
        }

    def blind_attempt(self, trial: FoldRows) -> Attempt:
        counts = self._bags(trial.known.rows).sum(axis=0)
        among = (counts, *(counts * kind for kind in self.kinds.values()))
        words = np.unique([highest(each[None], MOST_CANDIDATES // 2) for each in among])
        words = words[(counts[words] > 0) | (words == words[0])]

        def commonest(part: ReleasedRows) -> _Guesses:
            alike = np.tile(words, (len(part.rows), 1))
            return _Guesses(part.rows, alike, counts[alike] + alike / len(counts))

        return self._attempt(*map(commonest, _scored(trial)))

    def _bags(self, rows: Ints) -> Any:
        return self.bags[self.values[rows]]

    def _has(self, rows: Ints, words: Ints) -> Floats:
        places = np.repeat(self.values[rows], words.shape[1]), words.ravel()
        return np.asarray(self.bags[places]).reshape(words.shape)

    def _attempt(self, validation: _Guesses, test: _Guesses) -> Attempt:
        """It names the words above a bar, which validation rows set for each kind of word."""
        every = np.ones(len(self.vocabulary), bool)
        right = {id(each): self._has(each.rows, each.words) for each in (validation, test)}

        def bar(kind: Bools) -> float:
            scores, hits = (
                e[kind[validation.words]] for e in (validation.scores, right[id(validation)])
            )
            levels, level = np.unique(-scores, return_inverse=True)
            named = np.cumsum(np.bincount(level)) + np.sum(self._bags(validation.rows) @ kind)
            f1 = np.cumsum(np.bincount(level, hits)) / named
            return float(-levels[f1.argmax()]) if len(levels) else np.inf

        def marked(guesses: _Guesses, kind: Bools, least: float) -> ScoredRows:
            said = kind[guesses.words] & (guesses.scores >= least)
            hits, true = np.sum(said * right[id(guesses)], axis=1), self._bags(guesses.rows) @ kind
            return micro_f1(np.array([hits, said.sum(axis=1), true], float)), guesses.rows

        least = bar(every)
        parts = {name: marked(test, kind, bar(kind)) for name, kind in self.kinds.items()}
        examples = [self._example(test, at, least) for at in range(min(EXAMPLES, len(test.rows)))]
        first, second = (marked(each, every, least) for each in (validation, test))
        return Attempt(first, second, parts, examples=examples)

    def _example(self, guesses: _Guesses, at: int, least: float) -> tuple[str, str]:
        """Test rows are shuffled, so the first are a fair sample."""
        text, scores = self.texts[self.values[guesses.rows[at]]], guesses.scores[at]
        order = np.argsort(-scores)[: min(np.sum(scores >= least), EXAMPLE_WORDS)]
        shown = text[:EXAMPLE_CHARACTERS] + "..." * (len(text) > EXAMPLE_CHARACTERS)
        return shown, " ".join(self.vocabulary[word] for word in guesses.words[at, order])

    @staticmethod
    def explained(leak: Leakage) -> str:
        return (
            f"From a row alone, the best attacker's words overlap by {leak.value:.0%} with the "
            f"content words of its text; naming the commonest ones gets {leak.chance:.0%}."
        )


def _scored(trial: FoldRows) -> tuple[ReleasedRows, ReleasedRows]:
    return trial.validation.first(MOST_VALIDATION), trial.test.first(MOST_TEST)
