"""An audit in plain words: what leaks, how much, and how sure that is."""

from collections.abc import Sequence

from veilbench.core.record import Record
from veilbench.core.secret_kinds import kind_of
from veilbench.core.warnings import WarningKind
from veilbench.report.findings import barely_scored, findings, unexamined, worst
from veilbench.report.terminal import metric_name

# Of the way from chance to a perfect score.
SIZES = ((0.6, "strongly"), (0.25, "clearly"), (0.0, "slightly"))
# An interval wider than this share of that way rules out little.
LOOSE = 0.2
_DOUBTS = {
    WarningKind.RECOGNISED: " to whoever recognises a person, if not from a stranger's row",
    WarningKind.COPY: ": these attackers found nothing, but a column looks like a copy of a secret",
}


def leaks(record: Record, name: str) -> bool:
    return worst(findings(record, name)) is not None


def headlines(*audits: Record, places: Sequence[str] = ("",)) -> list[str]:
    """A sentence for each secret, the worst first. `places` say where each audit looked."""

    def headline(name: str) -> tuple[float, str]:
        every = {f: at for r, at in zip(audits, places, strict=True) for f in findings(r, name)}
        if found := worst(every):
            size = next(word for least, word in SIZES if found.share >= least)
            words = filter(None, (name, "leaks", size, found.how, every[found]))
            return found.share, f"{' '.join(words)}."
        if any(each.high < each.chance for each in every):
            return 0, f"The attack on {name} is clearly below chance, which may itself be a leak."
        if any(map(unexamined, audits)):
            return -1, f"{name} may leak: the data could not be examined in full."
        if any(barely_scored(each, name) for each in audits):
            return -1, f"{name} may leak: most people have one row, and could not be tested."
        for kind, doubt in _DOUBTS.items():
            if any(kind in each.warning_kinds for each in audits):
                return -1, f"{name} may leak{doubt}."
        leak = audits[0].leakage[name]
        label = leak.baselines.get("label_only")
        if label and (label.low - leak.chance) / (1 - leak.chance) >= SIZES[1][0]:
            return -1, f"{name} is disclosed by the task's label, to anyone who gets that too."
        return -2, f"No leak of {name} was found. That is not proof of privacy."

    ranked = sorted(map(headline, audits[0].leakage), key=lambda each: -each[0])
    spelled = (
        c for each in audits for c in each.coded_warnings if c.kind == WarningKind.TELLING_SPELLING
    )
    return [*(sentence for _, sentence in ranked), *(each.text for each in spelled)]


def explanation(record: Record, name: str) -> str:
    leak = record.leakage[name]
    metric = metric_name(leak.metric)
    text = (
        f"{kind_of(leak).explained(leak)} Its {metric} is {leak.value:.3f}, and with 95% "
        f"confidence from {leak.low:.3f} to {leak.high:.3f}."
    )
    if any(not task.unseen for task in record.utility.values()):
        text += f" The task's label alone gives {leak.label_only:.3f}"
        within = leak.chance < leak.low <= leak.label_only
        text += ", which may account for all of it; it is disclosed even so." if within else "."
    for each in findings(record, name):
        # The table has every side channel, so only those that leak are repeated here.
        if each.how and (each.is_clear or not each.is_side_channel):
            text += f" It scores {each.value:.3f} {each.how}."
    if not leaks(record, name) and leak.high - leak.chance > LOOSE * (1 - leak.chance):
        text += " There are too few rows to rule out a sizeable leak."
    return text
