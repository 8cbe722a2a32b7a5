"""The words of a text as a secret: its vocabulary, its metric, and near copies among texts."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from veilbench.core.errors import DivergedError, InputError
from veilbench.core.inputs import number_copies, words
from veilbench.core.secrets import Attribute
from veilbench.core.target import FoldRows, MethodScore, NonClassTarget, Secret
from veilbench.core.threat_models import (
    CandidateWords,
    KnownWords,
    ReleasedParts,
    ReleasedRows,
    WordAttempt,
    read_only,
)
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.stats.arrays import Bools, Floats, Ints
from veilbench.stats.intervals import ScoredRows
from veilbench.stats.metrics import micro_f1
from veilbench.stats.rng import stream

MAX_VALIDATION_ROWS, MAX_TEST_ROWS = 2000, 5000
# The chance baseline proposes this many of the commonest words, and as many of each kind.
COMMONEST_WORDS = 200
EXAMPLES, EXAMPLE_CHARACTERS, EXAMPLE_WORDS = 3, 200, 20


@dataclass(frozen=True, kw_only=True)
class Words(NonClassTarget, Secret):
    """The content words of the text behind each vector. Attackers name them, and F1 scores that."""

    title = kind = "words"
    split_rule = replace(Attribute.split_rule, keeps_near_copies_together=True)
    needs_source = True

    # Both are indexed by `values`. `bags` is a sparse array of 0 and 1, as texts × vocabulary.
    texts: Sequence[str]
    bags: Any
    vocabulary: Sequence[str]
    # Masks of the vocabulary for the words that identify people, which are also scored alone.
    kinds: Mapping[str, Bools]

    @property
    def metric(self) -> str:
        return "word-f1"

    def content(self) -> bytes:
        return hashlib.sha256("\0".join(self.texts).encode(errors="replace")).digest()

    def pooling_groups(self, person: Ints) -> None:
        """Returns None, because words belong to a text and not to its author."""

    def score_methods(self, fold: FoldRows) -> list[MethodScore]:
        validation, test = _scored_rows(fold)

        def replay(known: slice, draws: int) -> Floats:
            return fold.require_source().of_rows(fold.known.rows[known], draws)

        threat = KnownWords(
            released=ReleasedParts(*map(read_only, (fold.draws, validation.values, test.values))),
            known_words=self._words_in(fold.known.rows),
            validation_words=self._words_in(validation.rows),
            held_out=fold.held_out,
            replay=replay if fold.source else None,
            rng=fold.rng,
        )
        scores = [self._score(fold, attempt) for attempt in fold.attack(threat)]
        return [self.score_chance(fold), *scores]

    def score_chance(self, fold: FoldRows) -> MethodScore:
        """Scores naming the commonest words of the known rows, whatever was released."""
        counts = self._words_in(fold.known.rows).sum(axis=0)
        by_kind = [counts, *(counts * kind for kind in self.kinds.values())]
        common = np.unique([top_columns(each[None], COMMONEST_WORDS) for each in by_kind])
        common = common[(counts[common] > 0) | (common == common[0])]

        def candidates(part: ReleasedRows) -> CandidateWords:
            proposed = np.tile(common, (len(part.rows), 1))
            # The fraction breaks ties between equally common words.
            return CandidateWords(proposed, counts[proposed] + proposed / len(counts))

        validation, test = _scored_rows(fold)
        return self._score(fold, WordAttempt("commonest", candidates(validation), candidates(test)))

    def _words_in(self, rows: Ints) -> Any:
        return self.bags[self.values[rows]]

    def _score(self, fold: FoldRows, attempt: WordAttempt) -> MethodScore:
        """Computes the F1 of the words above a threshold, which is set for each kind of word."""
        validation_rows, test_rows = (part.rows for part in _scored_rows(fold))
        if np.isnan(attempt.validation.scores).any() or np.isnan(attempt.test.scores).any():
            raise DivergedError(f"{attempt.name} diverged: its scores hold NaN.")
        validation = _Proposals.of(attempt.validation, validation_rows, self)
        test = _Proposals.of(attempt.test, test_rows, self)
        every_word = np.ones(len(self.vocabulary), bool)
        threshold = validation.best_threshold(every_word)
        parts = {
            name: test.f1(kind, validation.best_threshold(kind))
            for name, kind in self.kinds.items()
        }
        # Test rows are shuffled, so the first ones are a fair sample.
        shown = range(min(EXAMPLES, len(test_rows)))
        return MethodScore(
            attempt.name,
            validation.f1(every_word, threshold),
            test.f1(every_word, threshold),
            parts,
            examples=[self._example(test, position, threshold) for position in shown],
        )

    def _example(self, test: "_Proposals", position: int, threshold: float) -> tuple[str, str]:
        """Returns the start of one text, and the words that were recovered from its vector."""
        text, scores = self.texts[self.values[test.rows[position]]], test.scores[position]
        if len(text) > EXAMPLE_CHARACTERS:
            text = text[:EXAMPLE_CHARACTERS] + "..."
        order = np.argsort(-scores)[: min(np.sum(scores >= threshold), EXAMPLE_WORDS)]
        return text, " ".join(self.vocabulary[word] for word in test.words[position, order])


@dataclass(frozen=True)
class _Proposals:
    """An attacker's candidate words for some rows, beside the words that those rows have."""

    rows: Ints
    words: Ints
    scores: Floats
    # Sparse, as rows × vocabulary.
    truth: Any
    is_right: Floats

    @classmethod
    def of(cls, candidates: CandidateWords, rows: Ints, secret: Words) -> "_Proposals":
        truth = secret.bags[secret.values[rows]]
        is_right = has_words(truth, candidates.words)
        return cls(rows, candidates.words, candidates.scores, truth, is_right)

    def best_threshold(self, kind: Bools) -> float:
        """Returns the threshold on the scores that gives the best F1 on one kind of word."""
        is_of_kind = kind[self.words]
        levels, level = np.unique(-self.scores[is_of_kind], return_inverse=True)
        if not len(levels):
            return np.inf
        named_and_true = np.cumsum(np.bincount(level)) + np.sum(self.truth @ kind)
        half_f1 = np.cumsum(np.bincount(level, self.is_right[is_of_kind])) / named_and_true
        return float(-levels[half_f1.argmax()])

    def f1(self, kind: Bools, threshold: float) -> ScoredRows:
        named = kind[self.words] & (self.scores >= threshold)
        hits = np.sum(named * self.is_right, axis=1)
        return micro_f1(np.array([hits, named.sum(axis=1), self.truth @ kind], float)), self.rows


def _scored_rows(fold: FoldRows) -> tuple[ReleasedRows, ReleasedRows]:
    return fold.validation.first(MAX_VALIDATION_ROWS), fold.test.first(MAX_TEST_ROWS)


def has_words(bags: Any, candidates: Ints) -> Floats:
    """Looks up candidate words, as rows × candidates, in the sparse bags of the same rows."""
    rows = np.repeat(np.arange(bags.shape[0]), candidates.shape[1])
    return np.asarray(bags[rows, candidates.ravel()]).reshape(candidates.shape)


def top_columns(scores: Floats, count: int) -> Ints:
    """Returns the columns with the highest scores in each row, in no order."""
    return np.argpartition(-scores, min(count, scores.shape[1]) - 1, axis=1)[:, :count]


MAX_CHARACTERS = 20_000
# A word is rare if it is in at most this share of the texts, or at most this many.
RARE_SHARE, RARE_TEXTS = 0.001, 3
# A word is a name if this share of its uses is capitalised, apart from those that open a sentence.
MIN_CAPITALISED_SHARE = 0.9
SENTENCE_ENDS = (".", "!", "?")
# Near copies share this much of their content words (Jaccard). MinHash finds 99% of such pairs.
MIN_OVERLAP, BANDS, HASHES_PER_BAND = 0.6, 20, 3
# A larger group of near copies comes from one template, and would not fit in a part of a split.
MAX_COPIES_SHARE = 0.05
# A low score would mislead if a larger share of the rows repeats a text.
MAX_REPEATED_SHARE = 0.2
# It would also mislead if a larger share of the uses of uncommon words is of words in one text.
MAX_SINGLE_USE_SHARE = 0.75
# A word is common if it is in a larger share of the texts.
COMMON_SHARE = 0.1


def words_of(name: str, texts: Sequence[str]) -> Words:
    """Makes the secret of recovering the content words of these texts."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    # Both count only the uses that do not open a sentence.
    uses, capitalised = Counter[str](), Counter[str]()

    def content_words(text: str) -> list[str]:
        found, tokens = [], words(text[:MAX_CHARACTERS])
        for before, token in zip((".", *tokens), tokens, strict=False):
            # One letter is a word only in scripts without spaces.
            is_word = any(map(str.isalnum, token)) and (len(token) > 1 or not token.isascii())
            word = token.casefold()
            if not is_word or word in ENGLISH_STOP_WORDS:
                continue
            found.append(word)
            if before not in SENTENCE_ENDS:
                uses[word] += 1
                if token[0].isupper():
                    capitalised[word] += 1
        return found

    rows = [content_words(text) for text in texts]
    if not any(rows):
        raise InputError(f"{name} has no words to recover, beyond the likes of 'the' and 'of'.")
    counter = CountVectorizer(analyzer=list, binary=True, dtype=np.float32)
    bags = scipy.sparse.csr_array(counter.fit_transform(rows))
    vocabulary = tuple(counter.get_feature_names_out())
    is_name = [capitalised[word] > MIN_CAPITALISED_SHARE * uses[word] for word in vocabulary]
    is_rare = bags.sum(axis=0) <= max(RARE_TEXTS, RARE_SHARE * len(texts))
    return Words(
        name,
        np.arange(len(texts)),
        1,
        texts=tuple(texts),
        bags=bags,
        vocabulary=vocabulary,
        kinds={"rare words": is_rare, "names": np.array(is_name)},
    )


def number_near_copies(secret: Words) -> Ints:
    """Gives equal numbers to texts that are copies or near copies, directly or through others."""
    copies = number_copies([secret.texts[row] for row in secret.values])
    first = np.unique(copies, return_index=True)[1]
    pairs = _overlapping_pairs(secret.bags[secret.values[first]])
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(first),) * 2)
    group = scipy.sparse.csgraph.connected_components(links, directed=False)[1][copies]
    is_template = np.bincount(group)[group] > max(MAX_COPIES_SHARE * len(group), 2)
    # Texts from a template are grouped only with their exact copies.
    return np.unique(np.where(is_template, -1 - copies, group), return_inverse=True)[1]


def blind_spots(secret: Words) -> Iterator[RunWarning]:
    """Warns of leaks that the attack cannot find, because it is trained on other texts."""
    copies = number_copies(secret.texts)
    repeated = np.mean(np.bincount(copies)[copies] > 1)
    if repeated > MAX_REPEATED_SHARE:
        yield WarningKind.PARTLY_READ(
            f"{repeated:.0%} of the rows repeat a text of {secret.name}. Whoever knows one copy "
            "can look up the others, which is not tested. Audit each text once, or a column of "
            "categories as a --secret."
        )
    texts_per_word = secret.bags[np.unique(copies, return_index=True)[1]].sum(axis=0)
    uncommon = texts_per_word[texts_per_word <= max(COMMON_SHARE * (copies.max() + 1), 1)]
    single_use = np.sum(uncommon == 1) / max(uncommon.sum(), 1)
    if single_use > MAX_SINGLE_USE_SHARE:
        yield WarningKind.PARTLY_READ(
            f"{single_use:.0%} of the telling words of {secret.name} are in one text only, as ids "
            "and addresses are. The attack names only words that it has met, so these are not "
            "tested."
        )


def _overlapping_pairs(bags: Any) -> Ints:
    """Finds near copies by MinHash, and returns their rows as 2 × pairs.

    Each row is compared with the next three that have the same hashes in a band.
    """
    rng, sizes = stream("near copies"), np.diff(bags.indptr)
    rows, pairs = np.flatnonzero(sizes), [np.zeros((2, 0), np.int64)]
    for _ in range(BANDS):
        hashes = (rng.permutation(bags.shape[1])[bags.indices] for _ in range(HASHES_PER_BAND))
        keys = np.array([np.minimum.reduceat(each, bags.indptr[rows]) for each in hashes])
        order = np.lexsort((rng.random(len(rows)), *keys))
        for step in (1, 2, 3):
            alike = np.all(keys[:, order[step:]] == keys[:, order[:-step]], axis=0)
            pairs.append(rows[np.array([order[step:][alike], order[:-step][alike]])])
    candidates = np.unique(np.hstack(pairs), axis=1)
    one, other = candidates
    shared = bags[one].multiply(bags[other]).sum(axis=1)
    return np.asarray(candidates[:, shared >= MIN_OVERLAP * (sizes[one] + sizes[other] - shared)])
