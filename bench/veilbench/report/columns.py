"""What `--explain` found, in a sentence and two tables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from veilbench.core.formatting import first_few
from veilbench.core.record import Record
from veilbench.report.terminal import metric_name, with_interval

MOST_EXPLAINED, MOST_SHOWN, MOST_NAMED = 200, 10, 5
# An effect below this, over the root of the rows, is often luck.
LUCK = 5


class ReportTable(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class Explained(NamedTuple):
    sentence: str
    ranking: ReportTable
    dropping: ReportTable


def explained(record: Record) -> Iterator[Explained]:
    for name, ranked in record.columns.items():
        steps, names = record.dropping[name], [each.column for each in ranked]
        ranking = ReportTable(
            ("Column", "Tells alone", "Adds to the others"),
            [(e.column, f"{e.alone:.0%}", f"{e.together:.0%}") for e in ranked[:MOST_SHOWN]],
        )
        tasks = [f"{task} {metric_name(record.utility[task].metric)}" for task in steps[0].utility]
        leak = f"{name} {metric_name(record.leakage[name].metric)} (95%)"
        rows = [
            (
                _dropped(names, before.dropped, step.dropped),
                with_interval(step.leak),
                "yes" if step.leaks else "not found",
                *(f"{each.value:.3f}" for each in step.utility.values()),
            )
            for before, step in zip([steps[0], *steps], steps, strict=False)
        ]
        dropping = ReportTable(("Dropped", leak, "Leak", *tasks), rows)
        yield Explained(_sentence(record, name), ranking, dropping)


def _listed(names: Sequence[str]) -> str:
    return first_few(names, MOST_NAMED)


def _dropped(names: Sequence[str], before: int, now: int) -> str:
    return f"{'and ' * bool(before)}{_listed(names[before:now])}" if now else "nothing"


def _sentence(record: Record, name: str) -> str:
    ranked, steps = record.columns[name], record.dropping[name]
    if not steps[0].leaks:
        return f"The first fold alone shows no leak of {name}, so this order may be luck."
    least = LUCK / min(record.dataset.rows, 10_000) ** 0.5
    telling = [each.column for each in ranked if each.effect >= least]
    text = f"{name} shows most in {_listed(telling or [ranked[0].column])}."
    if steps[-1].leaks:
        left = _left(len(ranked), steps[-1].dropped)
        return f"{text} Dropping columns does not end the leak: {left}"
    if steps[-1].dropped > 1:
        text += f" Dropping {ranked[0].column} alone is not enough."
    worst = _listed([each.column for each in ranked[: steps[-1].dropped]])
    return (
        f"{text} Without {worst}, no leak was found in the first fold, though a score of up to "
        f"{steps[-1].leak.high:.3f} may remain."
    )


def _left(columns: int, dropped: int) -> str:
    left = columns - dropped
    return "the last one still leaks." if left == 1 else f"the last {left} still leak."
