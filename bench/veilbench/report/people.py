"""In words: who can be picked out, and who is most at risk."""

from collections.abc import Iterator

from veilbench.core.formatting import count, first_few
from veilbench.core.record import Exposure, Groups, Record

MOST_NAMED = 8


def of_a_hundred(share: float) -> str:
    """Never 0 or 100 unless it is so."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(100 * share, 0.1), 99.9):.1f}"
    return f"{100 * share:.0f}"


def _named(groups: Groups) -> str:
    return first_few(groups.columns, MOST_NAMED)


def _unique(groups: Groups, where: str) -> str:
    if not groups.unique_together:
        return (
            f"Nobody is unique on {where} ({_named(groups)}): the smallest group has "
            f"{groups.smallest_group:,} people."
        )
    text = (
        f"Of 100 people, {of_a_hundred(groups.unique_together / groups.people)} can be picked out: "
        f"{groups.unique_together:,} of {groups.people:,} are unique on {where} ({_named(groups)})"
    )
    if groups.unique_together > groups.unique_people:
        text += f" with their rows taken together, and {groups.unique_people:,} by a single row"
    return f"{text}."


def unsettled(exposure: Exposure) -> str:
    """What may single people out, and is in no figure that a limit judges."""
    if exposure.written and exposure.has_other_values and not exposure.linked:
        return (
            "The file's other columns were not counted. --known tests whether they pick people out."
        )
    return ""


def picked_out(exposure: Exposure | None) -> list[str]:
    """For the first lines of a verdict, which are about the file that is to be shared."""
    if exposure is None:
        return []
    written, linked, lines = exposure.written, exposure.linked, []
    # Where no release was made, the known columns are still in the file as they were.
    if not (linked or (written and written.columns == exposure.columns)):
        lines.append(_unique(exposure, "the known columns"))
    if written:
        which = "the kept columns" if exposure.has_other_values else "the columns of the file"
        lines.append(_unique(written, which))
    if linked:
        lines.append(
            f"Someone who knows {_named(exposure)} can pick out {of_a_hundred(linked.singled_out)} "
            f"of 100 people in the protected file. Counting lucky guesses, they match "
            f"{of_a_hundred(linked.value)} of 100 rows to the right person. A better attacker may "
            "do more."
        )
    return [*lines, *filter(None, [unsettled(exposure)])]


def about_groups(record: Record) -> Iterator[str]:
    if (exposure := record.exposure) is None:
        return
    shared = exposure.written or exposure
    if exposure.linked:
        yield f"Before protection: {_unique(exposure, 'the known columns')}"
    if exposure.written or not exposure.linked:
        if shared.unique_people:
            yield "The smallest group has 1 person."
        for name, sharing in shared.sharing.items():
            told = (
                f"In {count(sharing.groups, 'group')}, with {sharing.people:,} people in all, "
                f"everyone has the same {name}. To know someone's group is then to know it."
            )
            yield told if sharing.groups else f"In no group does everyone have the same {name}."
    if exposure.without_id is None:
        yield "Each row is counted as another person. If people have several rows, name --person."
    elif exposure.without_id:
        rows = count(exposure.without_id, "row")
        yield f"{rows} without an id may be anyone's, so no group is the larger for them."


def most_at_risk(record: Record, name: str) -> str:
    if (risk := record.leakage[name].at_risk) is None:
        return ""
    if not risk.people:
        return (
            f"Nobody was found whose {name} is guessed with high confidence. The attacker's surest "
            f"tenth of guesses is right in {risk.boldest_right:.0%} of cases; without the data, "
            f"{risk.boldest_blindly:.0%}."
        )
    return (
        f"For {of_a_hundred(risk.share)} of 100 people, {name} is guessed with high confidence: "
        "such guesses are right 9 times in 10 or more."
    ) + f" For most of them it is {risk.mostly}." * bool(risk.mostly)
