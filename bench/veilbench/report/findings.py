"""An audit in plain words: what leaks, how much, how sure that is, and what to try next."""

from veilbench.goals.kinds import kind_of
from veilbench.records.record import Leakage, Record
from veilbench.report.terminal import metric_name
from veilbench.report.verdict import leaking_pool

# Of the way from chance to a perfect score.
SIZES = ((0.6, "strongly"), (0.25, "clearly"), (0.0, "slightly"))
# An interval wider than this share of that way rules out little.
LOOSE = 0.2


def leaks(leak: Leakage) -> bool:
    return leak.low > leak.chance or leaking_pool(leak, ("chance",)) is not None


def headline(name: str, leak: Leakage) -> str:
    if leak.low > leak.chance:
        share = (leak.value - leak.chance) / (1 - leak.chance)
        return f"{name} leaks {next(word for least, word in SIZES if share >= least)}."
    if rows := leaking_pool(leak, ("chance",)):
        return f"{name} leaks once {rows} of a person's rows are pooled."
    if leak.high < leak.chance:
        return f"The attack on {name} is clearly below chance, which may itself be a leak."
    return f"No leak of {name} was found. That is not proof of privacy."


def explanation(record: Record, leak: Leakage) -> str:
    text = (
        f"{kind_of(leak).explained(leak)} Its {metric_name(leak.metric)} is {leak.value:.3f}, and "
        f"with 95% confidence from {leak.low:.3f} to {leak.high:.3f}."
    )
    if any(not task.unseen for task in record.utility.values()):
        text += f" The task's label alone gives {leak.label_only:.3f}"
        within = leak.chance < leak.low <= leak.label_only
        text += ", which may account for all of it." if within else "."
    if len(leak.pooled) > 1:
        rows = max(leak.pooled)
        text += f" With {rows} of a person's rows, it scores {leak.pooled[rows].value:.3f}."
    if not leaks(leak) and leak.high - leak.chance > LOOSE * (1 - leak.chance):
        text += " There are too few rows to rule out a sizeable leak."
    return text


def next_step(record: Record) -> str:
    if not any(map(leaks, record.leakage.values())):
        stronger = "use --attack all, " if len(record.attacks) < 3 else ""
        return (
            f"Next: {stronger}audit more rows and every other secret that matters, and name "
            "--person if people have several rows. A stronger attacker may still find a leak."
        )
    if record.dataset.inputs == "text":
        return (
            "Next: do not share these as they are. Save their embeddings to a file, and try "
            "`bench protect` on it with --defense bottleneck."
        )
    task = "" if record.utility else " and a --task for the data to keep serving"
    return (
        f"Next: try `bench protect` on this file with --defense bottleneck{task}. For a formal "
        "guarantee, at a higher cost, use --defense laplace."
    )
