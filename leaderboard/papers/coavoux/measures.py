"""A record in the paper's terms."""

from veilbench.core.record import Leakage, Measured, Record, Utility
from veilbench.core.shares import Share, Span, luck_in_metric

from ..experiments import NoEvidenceError, leak_of, paired


def points(share: Share | Span) -> Span:
    return Span(100 * share.value, 100 * share.low, 100 * share.high)


def task_of(record: Record) -> Utility:
    return next(each for each in record.utility.values() if not each.unseen)


def accuracy(record: Record) -> Share:
    task = task_of(record)
    # A task of two classes has its interval on AUC. Only the simulated reviews have one.
    if task.metric != "accuracy":
        shift = task.also["accuracy"] - task.value
        return Share(Span(task.value + shift, task.low + shift, task.high + shift))
    return paired(record, task)


def guessed(attack: Leakage | Measured, luck: float = 0) -> Share:
    """The attacker's accuracy or, for entities, its F1. The paper's privacy is the rest."""
    if attack.guessed is None:
        raise NoEvidenceError("A record lacks the interval of the attacker's accuracy")
    return Share.unscaled(attack.guessed, attack.pairing.get("guessed"), luck)


def all_guessed(record: Record) -> Share:
    def of(leak: Leakage) -> Share:
        if (own := leak.pairing.get("guessed")) is None:
            return guessed(leak)
        blind = guessed(leak.baselines["chance"]).value
        above, room = (guessed(each).value - blind for each in (leak, leak.undefended))
        undefended, by_luck = leak.undefended.pairing.get("guessed"), record.defense.depends_on_luck
        return guessed(leak, luck_in_metric(own, undefended, above, room, by_luck))

    return Share.mean([of(leak) for leak in record.leakage.values()])


def attack_auc(record: Record) -> Share:
    return Share.mean([leak_of(record, secret) for secret in record.leakage])
