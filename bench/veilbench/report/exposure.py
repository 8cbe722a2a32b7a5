"""Says who can be singled out, who can be linked to their source, and who is most at risk."""

from collections.abc import Collection, Iterator

from veilbench.core.formatting import all_of, count, first_few, quoted
from veilbench.core.record import Exposure, Groups, Record

MAX_NAMED_COLUMNS = 8
# A linkage attack that matches a smaller share is shown in the table only.
MIN_REPORTED_LINK = 0.1
KNOWN = "the columns that an outsider is assumed to know"


def percent(share: float) -> str:
    """Formats a share. Only an exact 0 or 1 is shown as 0% or 100%."""
    digits = 1
    while share not in (0, 1) and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{share:.{digits}%}"


def _column_names(groups: Groups) -> str:
    return first_few(groups.columns, MAX_NAMED_COLUMNS)


def _describe_unique(groups: Groups, which_columns: str) -> str:
    where = f"{which_columns} ({_column_names(groups)})"
    if not groups.unique_together:
        return (
            f"Nobody is unique on {where}: the smallest group has {groups.smallest_group:,} people."
        )
    text = (
        f"{groups.unique_together:,} of {groups.people:,} people can be picked out, because nobody "
        f"else is like them in {where}"
    )
    if groups.unique_together > groups.unique_people:
        text += f". For {groups.unique_people:,} of them, a single row is enough"
    return f"{text}."


def has_uncounted_columns(exposure: Exposure) -> bool:
    """Checks whether the file has columns that may single people out, and that no limit judges."""
    return bool(exposure.written and exposure.has_other_values and not exposure.linked)


def singling_out_lines(exposure: Exposure | None) -> list[str]:
    """Says how many people can be singled out in the file that is to be shared."""
    if exposure is None:
        return []
    written, linked = exposure.written, exposure.linked
    lines = []
    # Where no release was made, the known columns are still in the file as they were.
    if not (linked or (written and written.columns == exposure.columns)):
        lines.append(_describe_unique(exposure, KNOWN))
    if written:
        which = "the kept columns" if exposure.has_other_values else "the columns of the file"
        lines.append(_describe_unique(written, which))
    if linked:
        lines.append(
            f"Someone who knows only {_column_names(exposure)} can pick out "
            f"{percent(linked.singled_out)} of the people in the protected file for certain. With "
            f"lucky guesses, they match {percent(linked.value)} of its rows to the right person."
        )
    if has_uncounted_columns(exposure):
        lines.append(
            "The file's other columns were not counted. --known tests whether they pick people out."
        )
    return lines


def exposure_lines(exposure: Exposure | None, audits: Collection[Record]) -> Iterator[str]:
    """Counts the people who are exposed, in every way that was measured, and in one place."""
    yield " ".join(singling_out_lines(exposure))
    if exposure and (exposure.written or not exposure.linked):
        shared = exposure.written or exposure
        if given_away := [
            f"{quoted(name)} for {each.people:,} people ({percent(each.people / shared.people)})"
            for name, each in shared.sharing.items()
            if each.groups
        ]:
            yield (
                f"Knowing just these columns ({_column_names(shared)}) gives away "
                f"{all_of(given_away)}: all who are alike in them have the same value."
            )
    at_risk = []
    for name in dict.fromkeys(name for audit in audits for name in audit.leakage):
        risks = [audit.leakage[name].at_risk for audit in audits if name in audit.leakage]
        risk = max(filter(None, risks), key=lambda each: each.share, default=None)
        if risk and risk.people:
            mostly = f" (mostly {risk.mostly})" if risk.mostly else ""
            at_risk.append(f"{quoted(name)} for {percent(risk.share)} of people{mostly}")
    if at_risk:
        yield (
            f"From a whole row, an attacker is confident of {all_of(at_risk)}, and is then right "
            f"at least 9 times in 10.{' These groups may overlap.' if exposure else ''}"
        )


def group_lines(exposure: Exposure | None) -> Iterator[str]:
    """Describes the groups of people who are alike in the known or the kept columns."""
    if exposure is None:
        return
    if exposure.linked:
        yield f"Before protection: {_describe_unique(exposure, KNOWN)}"
    if exposure.written or not exposure.linked:
        shared = exposure.written or exposure
        yield f"A group is the people who are alike in {_column_names(shared)}."
        for name, sharing in shared.sharing.items():
            groups = count(sharing.groups, "group")
            yield f"In {groups} of two or more, all have the same {quoted(name)}."
    if exposure.without_id is None:
        yield "Each row counted as one person, since no column of ids was given (--person)."
    elif exposure.without_id:
        rows = count(exposure.without_id, "row")
        yield f"{rows} without an id may be anyone's, so no group is the larger for them."


def linkage_lines(record: Record) -> Iterator[str]:
    """Says how many released rows and people are matched to their source, if many are."""
    if record.link is None:
        return
    for link, linked in (
        (record.link, "the released ones"),
        (record.link.whole_person, "the released people, by all their rows,"),
    ):
        if link and link.value >= MIN_REPORTED_LINK and link.low > link.chance:
            yield (
                f"Whoever holds the unprotected rows can link {link.value:.1%} of {linked} to "
                f"them, among {link.candidates:,} candidates."
            )
