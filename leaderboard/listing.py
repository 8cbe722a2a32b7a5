"""Records as plain tables, one for each group that can be compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from veilbench.bench.records.record import Record
from veilbench.leaderboard.terminal import (
    count,
    dataset_title,
    metric_name,
    plain,
    spell_settings,
    table,
    with_interval,
)


def listing(records: Sequence[Record]) -> Group:
    groups: defaultdict[tuple[object, ...], list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda r: (r.dataset.name, r.defense.name, r.created)):
        data = record.dataset.name, record.dataset.sha256
        groups[
            *data, record.encoder.model_dump_json(), record.protocol, record.folds, *record.attacks
        ].append(record)
    return Group(*(part for group in groups.values() for part in _section(group)))


def _section(records: list[Record]) -> Iterator[RenderableType]:
    first = records[0]
    how = f"{count(first.folds, 'fold')}, attacked by {', '.join(first.attacks)}"
    yield plain(f"{dataset_title(first)}: {how}", "bold")
    if scored := [record for record in records if record.status == "ok"]:
        model = scored[0]
        columns = [*model.utility.items(), *model.leakage.items()]
        headers = [f"{name} {metric_name(score.metric)}" for name, score in columns]
        blanks = [""] * len(model.utility)
        baselines = [
            ("(chance)", *(f"{score.chance:.3f}" for _, score in columns)),
            ("(label only)", *blanks, *(f"{s.label_only:.3f}" for s in model.leakage.values())),
            ("(undefended)", *(with_interval(score.undefended) for _, score in columns)),
        ]
        rows = [
            (_title(r, records), *map(with_interval, [*r.utility.values(), *r.leakage.values()]))
            for r in scored
        ]
        yield table(("Defense", *headers), [*rows, *baselines])
    for record in records:
        if record.status == "failed":
            yield plain(f"{_title(record, records)} failed: {record.error}", "red")
    yield ""


def _title(record: Record, others: list[Record]) -> str:
    """The defense, with the settings that were typed or that tell it from its neighbours."""
    alike = [each.defense.settings for each in others if each.defense.name == record.defense.name]
    shown = {
        key: value
        for key, value in record.defense.settings.items()
        if f"{key}=" in record.command or any(each.get(key) != value for each in alike)
    }
    if record.seed:
        shown["seed"] = record.seed
    return f"{record.defense.name} {spell_settings(shown)}".rstrip()
