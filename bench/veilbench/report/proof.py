"""What a record's ceilings prove, and what they do not."""

import math
from collections.abc import Iterable, Sequence

from veilbench.core.record import Leakage, NoCeiling, Record, SideChannelKind
from veilbench.core.secret_kinds import kind_of
from veilbench.report.findings import SIDE_CHANNELS
from veilbench.report.terminal import metric_name
from veilbench.stats.ceilings import rounded_up

REASONS = {
    NoCeiling.MANY_VALUES: "the leak is too large, or the rows too varied for so few people",
    NoCeiling.NO_METHOD: "none is known for words",
    NoCeiling.TEXT: "the texts themselves are released",
    NoCeiling.MIXES_ROWS: "a row's release changes with the rows beside it, or from call to call",
    NoCeiling.FITTED_ROWS: "the release was fitted on these rows",
    NoCeiling.BALANCED: "the file looks balanced, as if it had been fitted to these very rows",
    NoCeiling.UNEXAMINED: "some rows were left out, or could not be examined in full",
    NoCeiling.NOT_KEPT_OUT: "no rows were kept out of the fit",
    NoCeiling.MADE_OUTSIDE: "nothing shows that its maker never saw the test rows' secrets",
}
NOT_PROVED, ORDER = "This file is not proved.", "the order of the rows"
# A ceiling above this is true, and of no use.
MOST_TELLING = 0.999


def is_proved(leak: Leakage) -> bool:
    return leak.ceiling is not None and leak.ceiling <= MOST_TELLING


def attack_to_ceiling(leak: Leakage) -> str:
    """An attack on few rows can score above the ceiling by luck."""
    if leak.ceiling is None:
        return ""
    return f"{min(leak.value, leak.ceiling):.3f} to {rounded_up(leak.ceiling):.3f}"


def proved(record: Record, opening: str = "Proved") -> list[str]:
    """A sentence for each secret, or for those that lack a ceiling for one reason."""
    lines, unproved = [], dict[str, list[str]]()
    for name, leak in record.leakage.items():
        if is_proved(leak):
            lines.append(_ceiling(name, leak, opening))
        elif leak.ceiling is not None:
            unproved.setdefault(f"the ceiling is above {MOST_TELLING}", []).append(name)
        elif leak.no_ceiling in REASONS:
            unproved.setdefault(REASONS[NoCeiling(leak.no_ceiling)], []).append(name)
    return lines + [
        f"No ceiling on {', '.join(names)}, so a better attacker may find more: {reason}."
        for reason, names in unproved.items()
    ]


def not_proved(record: Record, *more: str) -> list[str]:
    """The limits of its ceilings, if it has any."""
    if not any(map(is_proved, record.leakage.values())):
        return []
    limits = [*more, "several rows of one person", "an attacker who knows more than the release"]
    data = record.dataset
    if left_out := sum(data.dropped.values()):
        limits.insert(0, f"rows like the {left_out:,} that were left out")
    weights = "Each row is taken to be another person's."
    if data.people < data.rows:
        weights = "It is a mean, so some people may be more exposed."
    return [f"A ceiling says nothing of {_any_of(limits)}. {weights}"]


def proof_lines(record: Record) -> list[str]:
    """For a run, or for an audit, whose rows may have come out of any defense."""
    if record.defense.name == "none":
        opening = "Unless these values were fitted to these rows' secrets, it is proved"
        apart = {
            SideChannelKind.PERSON_ID,
            SideChannelKind.ROW_INDEX,
            SideChannelKind.OTHER_COLUMNS,
        }
        channels = (each for leak in record.leakage.values() for each in leak.side_channels)
        uncovered = dict.fromkeys(SIDE_CHANNELS[each].title for each in channels if each in apart)
        return proved(record, opening) + not_proved(record, *uncovered, ORDER)
    fitted = "the rows that the defense was fitted on", "another fit of it"
    return proved(record) + not_proved(record, *fitted)


def covers(holdout: Record, gaps: Sequence[str]) -> bool:
    leaks = holdout.leakage.values()
    return holdout.status == "ok" and not gaps and bool(leaks) and all(map(is_proved, leaks))


def file_verdict(holdout: Record, gaps: Sequence[str]) -> list[str]:
    """For a protected file, from the audit of the rows that its release never saw. `gaps` are the
    reasons why that does not cover the file."""
    lacking = [name for name, leak in holdout.leakage.items() if not is_proved(leak)]
    if len(lacking) == len(holdout.leakage):
        advice = "A ceiling needs few different rows: try --defense channel, and --keep no id."
        can_be = any(e.no_ceiling != NoCeiling.NO_METHOD for e in holdout.leakage.values())
        return [NOT_PROVED, *proved(holdout), *[advice] * can_be]
    first = (
        f"These ceilings hold for this file, as far as its rows are like the "
        f"{holdout.dataset.rows:,} that were kept out of the fit:"
    )
    if gaps or lacking:
        lacks = [f"It has no ceiling on {', '.join(lacking)}."] * bool(lacking)
        first = " ".join([NOT_PROVED, *lacks, *gaps])
    each = proved(holdout, "Only for rows that the release never saw," if gaps else "Proved")
    limits = not_proved(holdout, ORDER, "a row that is released twice")
    return [first, *each, *limits]


def _ceiling(name: str, leak: Leakage, opening: str) -> str:
    sure = "with 95% confidence"
    if leak.proof and leak.proof.epsilon is not None:
        sure = f"by ε = {leak.proof.epsilon:g}"
    text = (
        f"{opening} {sure}: whoever attacks {kind_of(leak).new_row}, the "
        f"{metric_name(leak.metric)} for {name} is at most {rounded_up(leak.ceiling or 1):.3f}. "
        f"Our attackers reach {leak.value:.3f}, and chance is {leak.chance:.3f}."
    )
    if leak.proof and not math.isclose(highest := leak.proof.any_class, leak.ceiling or 1):
        one = f"it is {highest:.3f}" if highest <= MOST_TELLING else "there is none"
        text += f" That ceiling is a mean over its classes; for the class with the highest {one}."
    if leak.proof and (exposed := leak.most_exposed) and exposed.low > leak.proof.any_class:
        text += f" It is not for a narrower range: {exposed.name} scores {exposed.value:.3f}."
    return text


def _any_of(things: Iterable[str]) -> str:
    *first, last = things
    return f"{', '.join(first)}, or {last}"
