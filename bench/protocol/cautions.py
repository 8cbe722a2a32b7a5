"""Signs that a score should not be taken at face value."""

from veilbench.bench.records.record import Record

NOTHING_TO_DEFEND = (
    "even in the undefended data, so this run says nothing about how well a defense hides it."
)


def cautions(record: Record) -> list[str]:
    found = []
    for name, leak in record.leakage.items():
        if leak.high < leak.chance:
            found.append(
                f"The attack on {name} is clearly below chance. That is no sign of privacy: a "
                "wiser attacker would invert it, or the split is flawed."
            )
        if not leak.has_something_to_defend:
            found.append(f"The attackers find no leak of {name} {NOTHING_TO_DEFEND}")
        if leak.outdone_by_own_adversary:
            found.append(
                f"The defense's own adversary beats the fresh attackers on {name}. The leak is at "
                f"least its score, {leak.own_adversary:.3f}."
            )
    for name, utility in record.utility.items():
        if utility.high < utility.chance:
            found.append(f"The score on {name} is clearly below chance; the split may be flawed.")
        elif utility.low <= utility.floor and not utility.unseen:
            floor = "chance" if utility.floor == utility.chance else "that of the context alone"
            found.append(
                f"Utility on {name} cannot be told from {floor}: the release may be useless."
            )
    return found
