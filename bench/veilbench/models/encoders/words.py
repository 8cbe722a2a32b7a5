"""No encoder at all: the texts are what is shared."""

from collections.abc import Sequence

import numpy as np

from veilbench.core.encoder import Encoder, Sample, TrainingSetup
from veilbench.core.inputs import texts_of, words
from veilbench.core.release import Encode

TOPICS = 24


class RawText(Encoder):
    """The texts as they are, for audits. One attacker reads the words, and the rest a digest."""

    name = "words"
    reads = ("text",)
    shares_the_text = True

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        return [_digest(texts_of(sample.inputs)) for sample in samples]


def _digest(known: Sequence[str]) -> Encode:
    """The main directions of the word counts, and each text's length."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    # The marks keep the vocabulary from being empty.
    counter = TfidfVectorizer(analyzer=lambda t: ["^", "$", *words(t)], sublinear_tf=True)
    counts = counter.fit_transform(known)
    axes = TruncatedSVD(min(TOPICS, counts.shape[1] - 1), random_state=0).fit(counts)
    return lambda inputs: np.column_stack(
        [axes.transform(counter.transform(texts_of(inputs))), [len(t) for t in texts_of(inputs)]]
    )
