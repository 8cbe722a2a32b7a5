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
