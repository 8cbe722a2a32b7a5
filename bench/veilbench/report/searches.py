"""Presents the two searches that a user can ask for.

`--explain` ranks the columns by what they leak, and `--defense auto` chooses among defenses.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from veilbench.core.formatting import first_few, quoted
from veilbench.core.record import Record, Tried
from veilbench.report.terminal import metric_name, with_interval

# The most columns that --explain accepts.
MAX_EXPLAINED = 200
MAX_RANKED_COLUMNS, MAX_NAMED_COLUMNS = 10, 5
# A column's effect is often noise if it is below this, divided by the square root of the rows.
NOISE_SCALE = 5
ELSEWHERE = "found †"


class ReportTable(NamedTuple):
    """The cells of a table, for the terminal or for a page."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def column_tables(record: Record) -> Iterator[str | ReportTable]:
    """Yields what --explain found for each secret, with a caption before each table."""
    for name, ranked in record.columns.items():
        rows = [
            (each.column, f"{each.alone:.0%}", f"{each.together:.0%}")
            for each in ranked[:MAX_RANKED_COLUMNS]
        ]
        yield _describe_columns(record, name)
        yield (
            f"How much each column tells of {quoted(name)}, from 0% (nothing) to 100% (all of it). "
            "A few percent may be luck, and a column may tell more with others than alone."
        )
        yield ReportTable(("Column", "Tells alone", "Adds to the others"), rows)
        yield (
            f"What one row tells of {quoted(name)} as columns are dropped. This quick test draws "
            "its own fifth of the rows for each secret, so compare scores only within this table."
        )
        yield (dropping := _dropping_table(record, name))
        if any(ELSEWHERE in row for row in dropping.rows):
            yield "† Not in this score, but in another, such as that of one value of the secret."


def _dropping_table(record: Record, name: str) -> ReportTable:
    steps, columns = record.dropping[name], [each.column for each in record.columns[name]]
    rows, already_dropped = [], 0
    for step in steps:
        dropped = _listed(columns[already_dropped : step.dropped]) if step.dropped else "nothing"
        if already_dropped:
            dropped = f"and {dropped}"
        # Another measure, such as that of a whole person, may find what one row does not show.
        found = "found" if step.leak.low > record.leakage[name].chance else ELSEWHERE
        if not step.leaks:
            found = "not clear"
        utilities = [f"{each.value:.3f}" for each in step.utility.values()]
        rows.append((dropped, with_interval(step.leak), found, *utilities))
        already_dropped = step.dropped
    tasks = [f"{task} {metric_name(record.utility[task].metric)}" for task in steps[0].utility]
    leak = f"{name} {metric_name(record.leakage[name].metric)} (95%)"
    return ReportTable(("Dropped", leak, "Leak", *tasks), rows)


def _listed(columns: Sequence[str]) -> str:
    return first_few(columns, MAX_NAMED_COLUMNS)


def _describe_columns(record: Record, name: str) -> str:
    """Names the columns that leak a secret most, and says whether dropping them ends the leak."""
    ranked, steps = record.columns[name], record.dropping[name]
    if not steps[0].leaks:
        return f"A quick test shows no clear leak of {quoted(name)}, so this order may be luck."
    min_effect = NOISE_SCALE / min(record.dataset.rows, 10_000) ** 0.5
    leaking = [each.column for each in ranked if each.effect >= min_effect]
    text = f"{quoted(name)} shows most in these columns: {_listed(leaking or [ranked[0].column])}."
    last = steps[-1]
    if last.leaks:
        left = len(ranked) - last.dropped
        rest = "the last one still leaks" if left == 1 else f"the last {left} still leak"
        return f"{text} Dropping columns does not end the leak: {rest}."
    if last.dropped > 1:
        text += f" Dropping {quoted(ranked[0].column)} alone is not enough."
    dropped = _listed([each.column for each in ranked[: last.dropped]])
    return (
        f"{text} After dropping columns ({dropped}), a quick test cannot tell whether a leak is "
        f"left: the score may still be as high as {last.leak.high:.3f}."
    )


MAX_RUNNERS_UP = 6


def describe_choice(tried: Sequence[Tried]) -> str:
    """Says what `--defense auto` chose, and why. `tried` starts with the chosen or the nearest."""
    first, among = tried[0], f"of {len(tried)} settings"
    if first.chosen and first.defense == "none":
        return "No change was needed: the rows are within the limit as they are."
    if first.chosen:
        text = (
            f"Chose {_candidate_title(first)} {among}: on validation rows it keeps "
            f"{first.kept:.0%} of the utility within the limit."
        )
        if first.proved:
            text += " Its ceilings are within the limit too."
        return text
    text = f"None {among} is both useful and within the limit."
    if any(each.within for each in tried):
        text += " Those within it keep no clear utility."
    return (
        f"{text} The nearest is {_candidate_title(first)}, which keeps {first.kept:.0%} of the "
        f"utility, with {_candidate_scores(first)} on validation rows."
    )


def runners_up(tried: Sequence[Tried]) -> ReportTable:
    """Lists each defense at its best setting, which is its first in `tried`."""
    best: dict[str, Tried] = {}
    for each in tried:
        best.setdefault(each.defense, each)
    rows = [
        (_candidate_title(each), f"{each.kept:.0%}", _candidate_scores(each), _standing(each))
        for each in best.values()
    ]
    headers = "On validation rows", "Utility kept", "Leak", "Within the limit"
    return ReportTable(headers, rows[:MAX_RUNNERS_UP])


def _candidate_title(tried: Tried) -> str:
    return f"{tried.defense} {tried.settings}".rstrip()


def _candidate_scores(tried: Tried) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in tried.scores.items())


def _standing(tried: Tried) -> str:
    text = "yes" if tried.within else "no"
    if tried.chosen:
        text = "chosen"
    return f"{text}, proved" if tried.proved else text
