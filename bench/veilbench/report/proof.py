"""Says what a record's ceilings prove, and what they do not."""

import math
from collections.abc import Iterable, Sequence

from veilbench.core.formatting import quoted
from veilbench.core.record import Leakage, NoCeiling, Record, SideChannelKind
from veilbench.core.secret_kinds import kind_of
from veilbench.report.findings import SIDE_CHANNELS
from veilbench.report.terminal import metric_name
from veilbench.stats.ceilings import rounded_up

NO_CEILING_REASONS = {
    NoCeiling.MANY_VALUES: "a proof needs many identical rows, and these rows are too varied",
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
# An audit's ceiling is computed without these columns.
UNCOVERED_CHANNELS = (
    SideChannelKind.PERSON_ID,
    SideChannelKind.ROW_INDEX,
    SideChannelKind.OTHER_COLUMNS,
)
# A ceiling above this is true, but rules nothing out.
MAX_USEFUL_CEILING = 0.999


def is_proved(leak: Leakage) -> bool:
    return leak.ceiling is not None and leak.ceiling <= MAX_USEFUL_CEILING


def _ceiling_lines(record: Record, opening: str = "Proved") -> list[str]:
    """Returns a sentence for each ceiling, and one for each reason why secrets have none."""
    lines = []
    unproved: dict[str, list[str]] = {}
    for name, leak in record.leakage.items():
        if is_proved(leak):
            lines.append(_describe_ceiling(name, leak, opening))
        elif leak.ceiling is not None:
            unproved.setdefault(f"the ceiling is above {MAX_USEFUL_CEILING}", []).append(name)
        elif leak.whole_person and leak.whole_person.ceiling is not None:
            continue
        elif leak.no_ceiling in NO_CEILING_REASONS:
            unproved.setdefault(NO_CEILING_REASONS[NoCeiling(leak.no_ceiling)], []).append(name)
    for reason, names in unproved.items():
        secrets = quoted(*names)
        lines.append(f"No ceiling on {secrets}, so a better attacker may find more: {reason}.")
    return lines


def _not_covered(record: Record, *more: str) -> list[str]:
    """Says what the record's ceilings do not cover, if it has any. `more` adds to that list."""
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
    """Says what a run or an audit proves. An audit's rows may have come out of any defense."""
    if record.defense.name == "none":
        opening = "Unless these values were fitted to these rows' secrets, it is proved"
        kinds = [kind for leak in record.leakage.values() for kind in leak.side_channels]
        uncovered = [
            SIDE_CHANNELS[kind].title for kind in dict.fromkeys(kinds) if kind in UNCOVERED_CHANNELS
        ]
        return _ceiling_lines(record, opening) + _not_covered(record, *uncovered, ORDER)
    fitted = "the rows that the defense was fitted on", "another fit of it"
    return _ceiling_lines(record) + _not_covered(record, *fitted) + whole_person_lines(record)


def whole_person_lines(record: Record) -> list[str]:
    """Says for which secrets no attacker of a whole person can beat chance."""
    proved = [
        name
        for name, leak in record.leakage.items()
        if leak.whole_person and leak.whole_person.ceiling is not None
    ]
    if not proved:
        return []
    return [
        f"Proved for whole people: among shuffled bags of one size, no attacker beats chance on "
        f"{', '.join(proved)}. That says nothing of labels or other columns beside the rows, or of "
        "what the codewords tell of the people whom they were fitted on."
    ]


def covers(holdout: Record, gaps: Sequence[str]) -> bool:
    """Checks whether the audit of the held-out rows proves every secret of the written file."""
    leaks = holdout.leakage.values()
    return holdout.status == "ok" and not gaps and bool(leaks) and all(map(is_proved, leaks))


def advice_on_ceilings(holdout: Record) -> list[str]:
    """Says how a release could get a ceiling, unless its secrets are of a kind that has none."""
    if all(leak.no_ceiling == NoCeiling.NO_METHOD for leak in holdout.leakage.values()):
        return []
    return ["A proof needs many identical rows: try --defense channel, and --keep no id."]


def file_proof_lines(holdout: Record, gaps: Sequence[str]) -> list[str]:
    """Says what is proved of a protected file, from the audit of the held-out rows.

    `gaps` are the reasons why that audit does not cover the file.
    """
    lacking = [name for name, leak in holdout.leakage.items() if not is_proved(leak)]
    if len(lacking) == len(holdout.leakage):
        return [NOT_PROVED, *_ceiling_lines(holdout), *advice_on_ceilings(holdout)]
    first = (
        f"These ceilings hold for this file, as far as its rows are like the "
        f"{holdout.dataset.rows:,} that were kept out of the fit:"
    )
    if lacking:
        first = " ".join([NOT_PROVED, f"It has no ceiling on {', '.join(lacking)}.", *gaps])
    elif gaps:
        first = " ".join([NOT_PROVED, *gaps])
    ceilings = _ceiling_lines(
        holdout, "Only for rows that the release never saw," if gaps else "Proved"
    )
    limits = _not_covered(holdout, ORDER, "a row that is released twice")
    return [first, *ceilings, *limits]


def _describe_ceiling(name: str, leak: Leakage, opening: str) -> str:
    basis = "with 95% confidence"
    if leak.proof and leak.proof.epsilon is not None:
        basis = f"by ε = {leak.proof.epsilon:g}"
    text = (
        f"{opening} {basis}: whoever attacks {kind_of(leak).new_row}, the "
        f"{metric_name(leak.metric)} for {name} is at most {rounded_up(leak.ceiling or 1):.3f}. "
        f"Our attackers reach {leak.value:.3f}, and chance is {leak.chance:.3f}."
    )
    if leak.proof is None:
        return text
    highest, exposed = leak.proof.any_class, leak.most_exposed
    if not math.isclose(highest, leak.ceiling or 1):
        one = f"it is {highest:.3f}" if highest <= MAX_USEFUL_CEILING else "there is none"
        text += f" That ceiling is a mean over its classes; for the class with the highest {one}."
    if exposed and exposed.low > highest:
        text += f" It is not for a narrower range: {exposed.name} scores {exposed.value:.3f}."
    return text


def _any_of(things: Iterable[str]) -> str:
    *first, last = things
    return f"{', '.join(first)}, or {last}"
