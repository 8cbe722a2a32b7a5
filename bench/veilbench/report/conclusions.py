"""States in plain sentences what a run found.

No sentence calls data "private", because no attack can show that.
"""

from veilbench.core.record import Record, Utility
from veilbench.core.shares import Share, mean_kept
from veilbench.report.external import defense_title, reliability_warning
from veilbench.report.findings import findings, worst


def run_conclusion(record: Record) -> str:
    """Returns one sentence on what leaks in a run, and how much utility is kept."""
    is_undefended = record.defense.name == "none"
    opening = "Undefended" if is_undefended else f"With {defense_title(record.defense)}"
    if record.dataset.simulated:
        opening += ", on simulated data"
    if reason := reliability_warning([record]):
        opening = f"These scores are in doubt: {reason}. {opening}"
    clauses = [_leak_clause(record, name) for name in record.leakage] or ["no secret was attacked"]
    tasks = [utility_clause(name, task) for name, task in record.utility.items() if not task.unseen]
    if tasks and not is_undefended:
        clauses.append(" and ".join(tasks))
    return f"{opening}, {'; '.join(clauses)}."


def _leak_clause(record: Record, name: str) -> str:
    leak, found = record.leakage[name], worst(findings(record, name))
    # Without a defense, the share of the undefended leak is always 100%.
    share = None if record.defense.name == "none" else leak.share
    if leak.low > leak.chance:
        more = f", and more {found.how} ({found.value:.3f})" if found and found.how else ""
        scores = f"the attacker scores {leak.value:.3f} where chance is {leak.chance:.3f}"
        if leak.low <= leak.floor:
            label = "the task label"
            if "context" in leak.baselines:
                label += " and the context"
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
    upper = max(Share.of([leak], random_fit=record.defense.depends_on_luck).high, 0.01)
    part = f"up to {upper:.0%}" if upper < 1 else "with so few rows all"
    return f"no leak of {name} was found, though {part} of the undefended leak may remain"


def utility_clause(name: str, utility: Utility) -> str:
    """Says how much of a task's utility the release keeps."""
    if utility.goal == "neighbours":
        return f"{utility.value:.1%} of a row's nearest neighbours are kept"
    floor = "by chance" if utility.floor == utility.chance else "from the context alone"
    if utility.low <= utility.floor:
        return f"{name} is not predicted clearly better than {floor}"
    if utility.kept is None:
        return f"{name} is predicted better than {floor}"
    return f"{utility.kept:.0%} of the utility for {name} is kept"


def unseen_task_lines(record: Record) -> list[str]:
    """Says how much of each unseen task a defense keeps, and how much of them on average."""
    if record.defense.name == "none":
        return []
    tasks = {name: task.kept for name, task in record.utility.items() if task.unseen}
    shares = {name: kept for name, kept in tasks.items() if kept is not None}
    lines = []
    if mean := mean_kept([record], list(shares)):
        kept = f"{mean.value:z.0%} of the utility ({mean.low:z.0%} to {mean.high:z.0%})"
        each = ", ".join(f"{name} {share:z.0%}" for name, share in shares.items())
        if len(shares) == 1:
            lines.append(f"On the unseen task {next(iter(shares))}, the release keeps {kept}.")
        else:
            lines.append(f"On average over the unseen tasks, the release keeps {kept}: {each}.")
    if others := [name for name in tasks if name not in shares]:
        lines.append(
            f"Even the undefended data does not clearly predict {', '.join(others)}, so no share "
            "that is kept can be given."
        )
    return lines
