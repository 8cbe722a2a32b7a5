"""What a row's public context, such as its video, says about a label."""

import numpy as np

from veilbench.base.arrays import Floats, Ints, class_frequencies

PRIOR_ROWS_PER_CLASS = (1, 4, 16)
# The log-odds against a person whom the attacker has already seen with this context.
EXCLUSIONS = (2, 8)
MOST_CONTEXT_COLUMNS = 128


def evidence_tables(context: Ints, contexts: int, answers: Ints, classes: int) -> list[Floats]:
    """Rival accounts of the known rows, each as a log-likelihood ratio per context and class.

    Company may repeat, or it may rule out: a student answers each quiz for the first time once.
    """
    counts = np.zeros((contexts, classes), np.float32)
    np.add.at(counts, (context, answers), 1)
    prior = class_frequencies(answers, classes)
    tables = [np.log(counts / prior + rows * classes) for rows in PRIOR_ROWS_PER_CLASS]
    tables += [-strength * (counts > 0) for strength in EXCLUSIONS]
    return [(table - table.mean(axis=1, keepdims=True)).astype(np.float32) for table in tables]


def indicators(context: Ints, known: Ints) -> Floats:
    """A column for each of the commonest contexts among the known rows."""
    common = np.argsort(-np.bincount(known), kind="stable")[:MOST_CONTEXT_COLUMNS]
    return np.asarray(context[:, None] == common, np.float32)
