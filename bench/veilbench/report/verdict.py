"""What a record means, in one plain sentence. It never says "private": no attack can show that."""

from veilbench.records.record import Leakage, Record, Utility


def verdict(record: Record) -> str:
    undefended = record.defense.name == "none"
    leaks = [_leak(name, leak, undefended) for name, leak in record.leakage.items()]
    uses = [_use(name, utility) for name, utility in record.utility.items() if not utility.unseen]
    opening = "Undefended" if undefended else f"With {record.defense.name}"
    if record.dataset.simulated:
        opening += ", on simulated data"
    ending = f"; {' and '.join(uses)}" if uses and not undefended else ""
    return f"{opening}, {'; '.join(leaks)}{ending}."


def _leak(name: str, leak: Leakage, undefended: bool) -> str:
    floor = "what the task label reveals" if leak.label_only > leak.chance else "chance"
    if "context" in leak.baselines:
        floor = "what the task label and the context reveal"
    if leak.outdone_by_own_adversary and (own := leak.own_adversary or 0) > leak.floor:
        return f"{name} still leaks: the defense's own adversary scores {own:.3f}"
    if leak.high < leak.chance:
        return f"the attack on {name} is clearly below chance, which may itself be a leak"
    if leak.low <= leak.floor:
        text = f"no leak of {name} was found beyond {floor}"
        if leak.share is not None and not undefended:
            most = (leak.high - leak.floor) / (leak.undefended.value - leak.floor)
            text += f", though up to {max(most, 0):.0%} of the undefended leak may remain"
        if rows := leaking_pool(leak, ("chance", "label_only")):
            return f"{name} leaks once {rows} of a person's rows are pooled, if not from one"
        return text
    if undefended or leak.share is None:
        return (
            f"{name} leaks: the attacker scores {leak.value:.3f} where chance is {leak.chance:.3f}"
        )
    return f"{name} still leaks, at {leak.share:.0%} of the undefended level"


def leaking_pool(leak: Leakage, baselines: tuple[str, ...]) -> int | None:
    """One row can look harmless while a handful give the person away."""
    for rows, pooled in sorted(leak.pooled.items()):
        floors = [leak.baselines[key].pooled.get(rows) for key in baselines]
        if all(each and pooled.low > each.value for each in floors):
            return rows
    return None


def _use(name: str, utility: Utility) -> str:
    floor = "by chance" if utility.floor == utility.chance else "from the context alone"
    if utility.low <= utility.floor:
        return f"{name} is not predicted clearly better than {floor}"
    if utility.kept is None:
        return f"{name} is predicted better than {floor}"
    return f"{utility.kept:.0%} of the utility for {name} is kept"
