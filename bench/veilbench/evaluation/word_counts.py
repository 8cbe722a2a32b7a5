"""The upper reference for text: an attacker who reads the words themselves."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from veilbench.core.inputs import words
from veilbench.evaluation.predictions import Predictions, by_frequency, calibrated
from veilbench.evaluation.problem import Problem
from veilbench.stats.arrays import Floats, Ints

MOST_CHARACTERS = 100_000
LOOSENESS = (0.02, 0.1, 0.5, 2.5)


class WordCounts:
    """Words, pairs of words and pieces of words. Hashing counts them without looking at any other
    row; which ones matter, and how much, is learned from a fold's known rows."""

    def __init__(self, texts: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

        rows = [words(text[:MOST_CHARACTERS]) or [" "] for text in texts]
        plain = {"alternate_sign": False, "norm": None, "dtype": np.float32}
        phrases = HashingVectorizer(analyzer=_words_and_pairs, **plain).transform(rows)
        # Spelling out each distinct word once is far quicker than spelling out every text.
        counter = CountVectorizer(analyzer=list, dtype=np.float32)
        counts = counter.fit_transform(rows)
        spell = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), lowercase=False, **plain)
        self.blocks = phrases, counts @ spell.transform(counter.get_feature_names_out())
        self._fold: tuple[Ints, Any] | None = None

    def _weighted(self, known: Ints) -> Any:
        from scipy import sparse
        from sklearn.feature_extraction.text import TfidfTransformer

        if self._fold is None or not np.array_equal(self._fold[0], known):
            parts = []
            for block in self.blocks:
                used = block[:, np.bincount(block[known].indices, minlength=block.shape[1]) > 1]
                if used.shape[1]:
                    parts.append(
                        TfidfTransformer(sublinear_tf=True).fit(used[known]).transform(used)
                    )
            self._fold = known, sparse.hstack(parts, "csr", np.float64) if parts else None
        return self._fold[1]

    def guess(self, question: Problem) -> Predictions:
        from sklearn.svm import LinearSVC

        split, goal = question.released.split, question.goal
        values, answers = self._weighted(split.known), goal.values[split.known]
        if values is None or len(np.unique(answers)) < 2:
            return by_frequency(question)

        def scores(model: Any, rows: Ints) -> Floats:
            margins = model.decision_function(values[rows])
            margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
            every = np.full((len(rows), goal.classes), -3, np.float32)
            every[:, model.classes_] = margins
            return 3 * every

        best, highest, known = None, -np.inf, values[split.known]
        for looseness in LOOSENESS:
            model = LinearSVC(C=looseness, dual=True, tol=0.1, random_state=0).fit(known, answers)
            if (grade := question.grade(scores(model, split.validation))) <= highest:
                break
            best, highest = model, grade
        validation, test = scores(best, split.validation), scores(best, split.test)
        return calibrated(question, validation, test, "TF-IDF and a linear model")


def _words_and_pairs(row: list[str]) -> list[str]:
    lower = [word.casefold() for word in row]
    return lower + list(map(" ".join, itertools.pairwise(lower)))
