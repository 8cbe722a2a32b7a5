"""A record in the paper's terms, in points."""

from collections.abc import Iterable

from veilbench.records.record import Estimate, Leakage, Measured, Record, Utility
from veilbench.records.shares import Span

from ..experiments import NoEvidenceError, leak_of


def _points(estimates: Iterable[Estimate | Span]) -> Span:
    return Span(*(100 * end for end in Span.mean(estimates)))


def task_of(record: Record) -> Utility:
    return next(each for each in record.utility.values() if not each.unseen)


def accuracy(record: Record) -> Span:
    task = task_of(record)
    # A task of two classes has its interval on AUC. Only the simulated reviews have one.
    shift = task.also["accuracy"] - task.value
    return _points([Span(task.value + shift, task.low + shift, task.high + shift)])


def guessed(attack: Leakage | Measured) -> Span:
    """The attacker's accuracy or, for entities, its F1."""
    if attack.guessed is None:
        raise NoEvidenceError("A record lacks the interval of the attacker's accuracy")
    return _points([attack.guessed])


def privacy(record: Record) -> Span:
    found = Span.mean(map(guessed, record.leakage.values()))
    return Span(100 - found.value, 100 - found.high, 100 - found.low)


def attack_auc(record: Record) -> Span:
    return Span.mean(leak_of(record, secret) for secret in record.leakage)
