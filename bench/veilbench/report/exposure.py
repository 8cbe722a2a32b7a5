"""Says who can be singled out, who can be linked to their source, and who is most at risk."""

from collections.abc import Iterator

from veilbench.core.formatting import count, first_few
from veilbench.core.record import Exposure, Groups, Record
from veilbench.report.findings import beyond_one_row

MAX_NAMED_COLUMNS = 8
# A linkage attack that matches a smaller share is shown in the table only.
MIN_REPORTED_LINK = 0.1


def _per_hundred(share: float) -> str:
    """Formats a share as a count out of 100. Only an exact 0 or 1 is shown as 0 or 100."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(100 * share, 0.1), 99.9):.1f}"
    return f"{100 * share:.0f}"


def _column_names(groups: Groups) -> str:
    return first_few(groups.columns, MAX_NAMED_COLUMNS)


def _describe_unique(groups: Groups, which_columns: str) -> str:
    where = f"{which_columns} ({_column_names(groups)})"
    if not groups.unique_together:
        return (
            f"Nobody is unique on {where}: the smallest group has {groups.smallest_group:,} people."
        )
    text = (
        f"Of 100 people, {_per_hundred(groups.unique_together / groups.people)} can be picked out: "
        f"{groups.unique_together:,} of {groups.people:,} are unique on {where}"
    )
    if groups.unique_together > groups.unique_people:
        text += f" with their rows taken together, and {groups.unique_people:,} by a single row"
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
        lines.append(_describe_unique(exposure, "the known columns"))
    if written:
        which = "the kept columns" if exposure.has_other_values else "the columns of the file"
        lines.append(_describe_unique(written, which))
    if linked:
        lines.append(
            f"Someone who knows {_column_names(exposure)} can pick out "
            f"{_per_hundred(linked.singled_out)} of 100 people in the protected file. Counting "
            f"lucky guesses, they match {_per_hundred(linked.value)} of 100 rows to the right "
            "person. A better attacker may do more."
        )
    if has_uncounted_columns(exposure):
        lines.append(
            "The file's other columns were not counted. --known tests whether they pick people out."
        )
    return lines


def group_lines(exposure: Exposure | None) -> Iterator[str]:
    """Describes the groups of people who are alike in the known or the kept columns."""
    if exposure is None:
        return
    shared = exposure.written or exposure
    if exposure.linked:
        yield f"Before protection: {_describe_unique(exposure, 'the known columns')}"
    if exposure.written or not exposure.linked:
        if shared.unique_people:
            yield "The smallest group has 1 person."
        for name, sharing in shared.sharing.items():
            if sharing.groups:
                yield (
                    f"In {count(sharing.groups, 'group')}, with {sharing.people:,} people in all, "
                    f"everyone has the same {name}. To know someone's group is then to know it."
                )
            else:
                yield f"In no group does everyone have the same {name}."
    if exposure.without_id is None:
        yield "Each row is counted as another person. If people have several rows, name --person."
    elif exposure.without_id:
        rows = count(exposure.without_id, "row")
        yield f"{rows} without an id may be anyone's, so no group is the larger for them."


def describe_at_risk(record: Record, name: str) -> str:
    """Says for how many people the secret is guessed with high confidence, if that was measured."""
    risk = record.leakage[name].at_risk
    if risk is None:
        return ""
    missed = beyond_one_row(record, name)
    if missed and not risk.people:
        return (
            "The people at risk are counted from the features of one row. That count misses those "
            f"whose {name} leaks {missed.how}."
        )
    if not risk.people:
        return (
            f"Nobody was found whose {name} is guessed with high confidence. The attacker's surest "
            f"tenth of guesses is right in {risk.boldest_right:.0%} of cases; without the data, "
            f"{risk.boldest_blindly:.0%}."
        )
    text = (
        f"For {_per_hundred(risk.share)} of 100 people, {name} is guessed with high confidence: "
        "such guesses are right 9 times in 10 or more."
    )
    if risk.mostly:
        text += f" For most of them it is {risk.mostly}."
    if missed:
        text += f" That counts only the features of one row, and more leaks {missed.how}."
    return text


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
