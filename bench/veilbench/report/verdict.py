"""What a record means, in one plain sentence. It never says "private": no attack can show that."""

from veilbench.core.record import Record, Utility
from veilbench.core.shares import Share
from veilbench.report.external import defense_title, doubt
from veilbench.report.findings import findings, worst


def verdict(record: Record) -> str:
    undefended = record.defense.name == "none"
    leaks = [_leak(record, name) for name in record.leakage]
    uses = [use(name, utility) for name, utility in record.utility.items() if not utility.unseen]
    opening = "Undefended" if undefended else f"With {defense_title(record.defense)}"
    if record.dataset.simulated:
        opening += ", on simulated data"
    ending = f"; {' and '.join(uses)}" if uses and not undefended else ""
    if reason := doubt([record]):
        opening = f"These scores are in doubt: {reason}. {opening}"
    return f"{opening}, {'; '.join(leaks) or 'no secret was attacked'}{ending}."


def _leak(record: Record, name: str) -> str:
    leak, found = record.leakage[name], worst(findings(record, name))
    # Undefended, the share is 100% and says nothing.
    share = None if record.defense.name == "none" else leak.share
    if leak.low > leak.chance:
        more = f", and more {found.how} ({found.value:.3f})" if found and found.how else ""
        scores = f"the attacker scores {leak.value:.3f} where chance is {leak.chance:.3f}"
        if leak.low <= leak.floor:
            label = "the task label" + " and the context" * ("context" in leak.baselines)
            return f"{name} is disclosed, if only as far as {label} may reveal it: {scores}{more}"
        if share is None:
            return f"{name} leaks: {scores}{more}"
        return f"{name} still leaks, at {share:.0%} of the undefended level{more}"
    if found:
        return f"{name} leaks {found.how} ({found.value:.3f} where chance is {found.chance:.3f})"
    if leak.high < leak.chance:
        return f"the attack on {name} is clearly below chance, which may itself be a leak"
    if share is None:
        return f"no leak of {name} was found"
    most = max(Share.of([leak], by_luck=record.defense.depends_on_luck).high, 0.01)
    part = f"up to {most:.0%}" if most < 1 else "with so few rows all"
    return f"no leak of {name} was found, though {part} of the undefended leak may remain"


def use(name: str, utility: Utility) -> str:
    if utility.goal == "neighbours":
        return f"{utility.value:.1%} of a row's nearest neighbours are kept"
    floor = "by chance" if utility.floor == utility.chance else "from the context alone"
    if utility.low <= utility.floor:
        return f"{name} is not predicted clearly better than {floor}"
    if utility.kept is None:
        return f"{name} is predicted better than {floor}"
    return f"{utility.kept:.0%} of the utility for {name} is kept"
