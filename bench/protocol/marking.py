"""Scoring guesses on the test rows, once, and averaging the marks over folds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from veilbench.bench.arrays import Floats, Ints
from veilbench.bench.errors import InputError
from veilbench.bench.metrics import scores as metrics
from veilbench.bench.metrics.intervals import interval
from veilbench.bench.metrics.scores import HEADLINES, Reading
from veilbench.bench.protocol.guesses import Guess, strongest
from veilbench.bench.protocol.pooling import pooled_scores, poolers, pools
from veilbench.bench.protocol.question import Question
from veilbench.bench.records.record import Estimate, Measured

Marked = tuple[Reading, Ints]


@dataclass(frozen=True)
class Marks:
    """What is kept of one question once its scores, which can be large, are dropped."""

    test: Marked
    validation: Marked
    winner: str
    how: str
    by_model: dict[str, float]
    pooled: dict[int, Marked]
    also: dict[str, float] = field(default_factory=dict)
    accuracy: Reading | None = None
    # For an entity of a set.
    detections: Floats | None = None
    top_k: Floats | None = None


def mark(
    question: Question,
    guesses: dict[str, Guess],
    person: Ints,
    pool_sizes: Sequence[int] = (),
    of_a_set: bool = False,
) -> Marks:
    split, metric = question.released.split, HEADLINES[question.metric]
    truth, who = question.labels.values[split.test], person[split.test]
    winner = strongest(question, guesses)
    scores = guesses[winner].test

    pooled = {}
    if pool_sizes:
        # Adding up evidence rewards honest probabilities, not the best order for a single row.
        surest = max(guesses.values(), key=lambda guess: question.likelihood(guess.validation))
        for size in pool_sizes:
            members = pools(poolers(question.labels, person)[split.test], size)
            evidence = pooled_scores(surest.test, question.log_prior, members)
            pooled[size] = metric(evidence, truth[members[:, 0]]), who[members[:, 0]]

    also, accuracy, detections, top_k = {}, None, None, None
    if of_a_set:
        detections = metrics.detections(scores, truth)
    elif question.metric == "map@5":
        top_k = metrics.top_k_curve(scores, truth)
        also = {"top-1": float(top_k[0]), "top-5": float(top_k[:5][-1])}
    else:
        accuracy = metrics.accuracy(scores, truth)
        also["accuracy"] = accuracy.value
        also["balanced_accuracy"] = metrics.balanced_accuracy(scores - question.log_prior, truth)
        if question.metric == "auc":
            also["tpr@1%fpr"] = metrics.tpr_at_1_percent_fpr(scores, truth)
        else:
            also["macro_f1"] = metrics.macro_f1(scores, truth)
    return Marks(
        test=(metric(scores, truth), who),
        validation=(question.reading(guesses[winner].validation), person[split.validation]),
        winner=winner,
        how=guesses[winner].how,
        by_model={name: metric(guess.test, truth).value for name, guess in guesses.items()},
        pooled=pooled,
        also=also,
        accuracy=accuracy,
        detections=detections,
        top_k=top_k,
    )


def average(name: str, by_fold: Sequence[Sequence[Marks]], secret: bool) -> Measured:
    """`by_fold` holds the marks of each question in each fold: one, or one per entity."""
    marks = [each for fold in by_fold for each in fold]

    def estimate(readings: list[Marked]) -> Estimate | None:
        value, low, high = interval(readings, len(by_fold))
        return None if math.isnan(value) else Estimate(value=value, low=low, high=high)

    if (test := estimate([each.test for each in marks])) is None:
        raise InputError(
            f"{name} cannot be scored: no test fold holds more than one of its values."
        )
    also = {key: _mean([each.also[key] for each in marks]) for key in marks[0].also}
    guessed = estimate([each for fold in by_fold if (each := _share_guessed(fold))])
    if guessed and marks[0].detections is not None:
        also["micro_f1"] = guessed.value
    if guessed and secret:
        also["privacy"] = 100 * (1 - guessed.value)
    pooled = {size: estimate([each.pooled[size] for each in marks]) for size in marks[0].pooled}
    curves = [each.top_k for each in marks if each.top_k is not None]
    return Measured(
        **dict(test),
        validation=estimate([each.validation for each in marks]),
        model=Counter(each.winner for each in marks).most_common(1)[0][0],
        by_model={key: _mean([each.by_model[key] for each in marks]) for key in marks[0].by_model},
        chosen=[f"{each.winner} ({each.how})" for each in marks],
        also=also,
        guessed=guessed if secret else None,
        pooled={1: test} | {size: found for size, found in pooled.items() if found}
        if secret
        else {},
        top_k=np.mean(curves, axis=0).round(4).tolist() if curves else [],
    )


def _share_guessed(fold: Sequence[Marks]) -> Marked | None:
    """Accuracy or, for a set, micro F1."""
    counts = [each.detections for each in fold if each.detections is not None]
    reading = metrics.micro_f1(np.sum(counts, axis=0)) if counts else fold[0].accuracy
    return (reading, fold[0].test[1]) if reading else None


def _mean(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else math.nan
