"""The attacker who reads the texts themselves. It is also the upper reference for text encoders."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.inputs import words
from veilbench.core.threat_models import Attempt, SharedTexts
from veilbench.stats.arrays import Floats, Ints

MAX_CHARACTERS = 100_000
# The support vector machine's C. The search stops at the first value that brings no gain.
INVERSE_PENALTIES = (0.02, 0.1, 0.5, 2.5)


class BagOfWords(Attacker):
    """A linear model on the TF-IDF of words, pairs of words and pieces of words."""

    name = "bag-of-words"
    threat_model = SharedTexts

    def attack(self, threat: SharedTexts) -> Iterator[Attempt]:
        from sklearn.svm import LinearSVC

        if self.name not in threat.cache:
            threat.cache[self.name] = _NgramCounts(threat.texts)
        values = threat.cache[self.name].tf_idf(threat.known)
        if values is None or len(np.unique(threat.answers)) < 2:
            return

        def scores(model: Any, rows: Ints) -> Floats:
            margins = model.decision_function(values[rows])
            if margins.ndim == 1:
                margins = np.column_stack([-margins, margins])
            # A class that no known row has gets a low margin.
            every_class = np.full((len(rows), threat.classes), -3, np.float32)
            every_class[:, model.classes_] = margins
            return 3 * every_class

        best, best_grade, known = None, -np.inf, values[threat.known]
        for inverse_penalty in INVERSE_PENALTIES:
            model = LinearSVC(C=inverse_penalty, dual=True, tol=0.1, random_state=0)
            grade = threat.grade(scores(model.fit(known, threat.answers), threat.validation))
            if grade <= best_grade:
                break
            best, best_grade = model, grade
        validation, test = scores(best, threat.validation), scores(best, threat.test)
        yield Attempt("words", validation, test, "TF-IDF and a linear model")


class _NgramCounts:
    """The counts of word and character n-grams in each text.

    Hashing counts them without looking at any other row, so they are shared by all folds. Which
    n-grams are used, and their weights, are learned from a fold's known rows.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

        rows = [words(text[:MAX_CHARACTERS]) or [" "] for text in texts]
        options = {"alternate_sign": False, "norm": None, "dtype": np.float32}
        word_ngrams = HashingVectorizer(analyzer=_words_and_pairs, **options).transform(rows)
        # Cutting each distinct word into pieces once is far quicker than cutting every text.
        counter = CountVectorizer(analyzer=list, dtype=np.float32)
        counts = counter.fit_transform(rows)
        cutter = HashingVectorizer(
            analyzer="char_wb", ngram_range=(2, 4), lowercase=False, **options
        )
        self.blocks = word_ngrams, counts @ cutter.transform(counter.get_feature_names_out())
        self._last_fold: tuple[Ints, Any] | None = None

    def tf_idf(self, known: Ints) -> Any:
        """Returns every text's TF-IDF of the n-grams that two known rows have, or else None."""
        from scipy import sparse
        from sklearn.feature_extraction.text import TfidfTransformer

        if self._last_fold is None or not np.array_equal(self._last_fold[0], known):
            parts = []
            for block in self.blocks:
                used = block[:, np.bincount(block[known].indices, minlength=block.shape[1]) > 1]
                if used.shape[1]:
                    weights = TfidfTransformer(sublinear_tf=True).fit(used[known])
                    parts.append(weights.transform(used))
            values = sparse.hstack(parts, "csr", np.float64) if parts else None
            self._last_fold = known, values
        return self._last_fold[1]


def _words_and_pairs(row: list[str]) -> list[str]:
    lower = [word.casefold() for word in row]
    return lower + [" ".join(pair) for pair in itertools.pairwise(lower)]
