"""Records as plain tables, one for each group that can be compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from veilbench.core.formatting import count, format_settings
from veilbench.core.record import Leakage, Record, Utility
from veilbench.report.external import defense_title
from veilbench.report.terminal import (
    dataset_title,
    metric_name,
    plain,
    table,
    with_interval,
)
from veilbench.stats.ceilings import rounded_up


def listing(records: Sequence[Record]) -> Group:
    groups, failures = defaultdict(list), []
    for record in sorted(records, key=lambda r: (r.dataset.name, r.defense.name, r.created)):
        if record.status == "ok":
            groups[record.conditions].append(record)
        else:
            title = f"{_title(record, records)} on {dataset_title(record)}"
            failures.append(plain(f"{title} failed: {record.error}", "red"))
    return Group(*(part for group in groups.values() for part in _section(group)), *failures)


def _section(records: list[Record]) -> Iterator[RenderableType]:
    first = records[0]
    attacks = sorted({name for record in records for name in record.attacks})
    how = f"{count(first.folds, 'fold')}, attacked by {', '.join(attacks)}"
    columns, blanks = first.utility | first.leakage, [""] * len(first.utility)
    rows = [
        (_title(record, records), *map(_cell, (record.utility | record.leakage).values()))
        for record in records
    ]
    rows += [
        ("(chance)", *(f"{score.chance:.3f}" for score in columns.values())),
        ("(label only)", *blanks, *(f"{leak.label_only:.3f}" for leak in first.leakage.values())),
        ("(undefended)", *(with_interval(score.undefended) for score in columns.values())),
    ]
    headers = [f"{name} {metric_name(score.metric)}" for name, score in columns.items()]
    yield plain(f"{dataset_title(first)}: {how}", "bold")
    yield table(("Defense", *headers), rows)
    yield ""


def _cell(score: Utility | Leakage) -> str:
    ceiling = score.ceiling if isinstance(score, Leakage) else None
    return with_interval(score) + (f", ceiling {rounded_up(ceiling):.3f}" if ceiling else "")


def _title(record: Record, others: Sequence[Record]) -> str:
    """The defense, with the settings that were typed or that tell it from its neighbours."""
    alike = [each.defense.settings for each in others if each.defense.name == record.defense.name]
    shown = {
        key: value
        for key, value in record.defense.settings.items()
        if record.was_set(key) or any(each.get(key) != value for each in alike)
    }
    if record.seed:
        shown["seed"] = record.seed
    return f"{defense_title(record.defense)} {format_settings(shown)}".rstrip()
