"""From texts to the goal of recovering their words, and to which of them are near copies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy

from veilbench.core.errors import InputError
from veilbench.core.inputs import number_copies, words
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.core.words import Words
from veilbench.stats.arrays import Ints
from veilbench.stats.rng import stream

MOST_CHARACTERS = 20_000
# A rare word is in no more texts than this share of them, or than the count.
RARE_SHARE, RARE_TEXTS = 0.001, 3
# Of a name's uses, apart from those that open a sentence.
LEAST_CAPITALISED = 0.9
SENTENCE_ENDS = (".", "!", "?")
# Near copies share this much of their content words (Jaccard). MinHash finds 99% of such pairs.
LEAST_OVERLAP, BANDS, HASHES_PER_BAND = 0.6, 20, 3
# A larger group is texts from one template, and would not fit in a part.
MOST_COPIES_SHARE = 0.05
# Beyond these shares, of the rows and of the words that are not in most texts, a low score
# would mislead.
MOST_REPEATED, MOST_UNMET, COMMON_SHARE = 0.2, 0.75, 0.1


def words_of(name: str, texts: Sequence[str]) -> Words:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    inside, capitalised = Counter[str](), Counter[str]()

    def content_words(text: str) -> list[str]:
        found, every = [], words(text[:MOST_CHARACTERS])
        for before, word in zip((".", *every), every, strict=False):
            # One letter is a word only in scripts without spaces.
            is_word = any(map(str.isalnum, word)) and (len(word) > 1 or not word.isascii())
            if is_word and (folded := word.casefold()) not in ENGLISH_STOP_WORDS:
                found.append(folded)
                inside[folded] += before not in SENTENCE_ENDS
                capitalised[folded] += before not in SENTENCE_ENDS and word[0].isupper()
        return found

    if not any(rows := [*map(content_words, texts)]):
        raise InputError(f"{name} has no words to recover, beyond the likes of 'the' and 'of'.")
    counter = CountVectorizer(analyzer=list, binary=True, dtype=np.float32)
    bags = scipy.sparse.csr_array(counter.fit_transform(rows))
    vocabulary = tuple(counter.get_feature_names_out())
    kinds = {
        "rare words": bags.sum(axis=0) <= max(RARE_TEXTS, RARE_SHARE * len(texts)),
        "names": np.array([capitalised[w] > LEAST_CAPITALISED * inside[w] for w in vocabulary]),
    }
    own = {"texts": tuple(texts), "bags": bags, "vocabulary": vocabulary, "kinds": kinds}
    return Words(name, np.arange(len(texts)), 1, **own)


def number_near_copies(goal: Words) -> Ints:
    """Equal numbers for texts that are copies or near copies, directly or through others."""
    copies = number_copies([goal.texts[row] for row in goal.values])
    first = np.unique(copies, return_index=True)[1]
    pairs = _overlapping(goal.bags[goal.values[first]])
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(first),) * 2)
    group = scipy.sparse.csgraph.connected_components(links, directed=False)[1][copies]
    is_template = np.bincount(group)[group] > max(MOST_COPIES_SHARE * len(group), 2)
    return np.unique(np.where(is_template, -1 - copies, group), return_inverse=True)[1]


def blind_spots(goal: Words) -> Iterator[RunWarning]:
    """What the attack cannot find, since it learns from other texts than it is scored on."""
    copies = number_copies(goal.texts)
    if (repeated := np.mean(np.bincount(copies)[copies] > 1)) > MOST_REPEATED:
        yield WarningKind.PARTLY_READ(
            f"{repeated:.0%} of the rows repeat a text of {goal.name}. Whoever knows one copy can "
            "look up the others, which is not tested. Audit each text once, or a column of "
            "categories as a --secret."
        )
    texts = goal.bags[np.unique(copies, return_index=True)[1]].sum(axis=0)
    telling = texts[texts <= max(COMMON_SHARE * (copies.max() + 1), 1)]
    if (unmet := np.sum(telling == 1) / max(telling.sum(), 1)) > MOST_UNMET:
        yield WarningKind.PARTLY_READ(
            f"{unmet:.0%} of the telling words of {goal.name} are in one text only, as ids and "
            "addresses are. The attack names only words that it has met, so these are not tested."
        )


def _overlapping(bags: Any) -> Ints:
    """2 × pairs of rows. Each is compared with the next few that share a band of hashes."""
    rng, sizes = stream("near copies"), np.diff(bags.indptr)
    rows, pairs = np.flatnonzero(sizes), [np.zeros((2, 0), np.int64)]
    for _ in range(BANDS):
        hashes = (rng.permutation(bags.shape[1])[bags.indices] for _ in range(HASHES_PER_BAND))
        keys = np.array([np.minimum.reduceat(each, bags.indptr[rows]) for each in hashes])
        order = np.lexsort((rng.random(len(rows)), *keys))
        for step in (1, 2, 3):
            alike = np.all(keys[:, order[step:]] == keys[:, order[:-step]], axis=0)
            pairs.append(rows[np.array([order[step:][alike], order[:-step][alike]])])
    one, other = found = np.unique(np.hstack(pairs), axis=1)
    shared = bags[one].multiply(bags[other]).sum(axis=1)
    return np.asarray(found[:, shared >= LEAST_OVERLAP * (sizes[one] + sizes[other] - shared)])
