"""One record, as `bench run` shows it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from veilbench.bench.records.record import Leakage, Record
from veilbench.leaderboard.terminal import (
    count,
    dataset_title,
    metric_name,
    plain,
    spell_settings,
    table,
    with_interval,
)
from veilbench.leaderboard.verdict import verdict


def summary(record: Record) -> Group:
    data, defense = record.dataset, record.defense
    facts = f"{data.rows:,} rows, {data.people:,} people, {count(record.folds, 'fold')}"
    parts: list[RenderableType] = [
        plain(f"{defense.name} on {dataset_title(record)}: {facts}, seed {record.seed}", "bold")
    ]
    if defense.settings:
        parts.append(plain(spell_settings(defense.settings), "dim"))
    headers = ("", "Metric", f"{defense.name} (95%)", "Chance", "Label only", "Undefended")
    parts += ["", table(headers, _rows(record)), ""]
    for name, leak in record.leakage.items():
        scores = sorted(leak.by_attack.items(), key=lambda scored: -scored[1])
        line = f"Fresh attackers on {name}: {', '.join(f'{k} {v:.3f}' for k, v in scores)}."
        if leak.own_adversary is not None:
            line += f" The defense's own adversary: {leak.own_adversary:.3f}."
        parts.append(plain(line))
    if defense.guarantee:
        parts.append(plain(f"Guarantee: {defense.guarantee}"))
    parts += [plain(f"Warning: {warning}", "yellow") for warning in record.warnings]
    return Group(*parts, "", plain(verdict(record), "bold"))


def _rows(record: Record) -> Iterator[tuple[str, ...]]:
    for name, use in record.utility.items():
        scores = with_interval(use), f"{use.chance:.3f}", "", f"{use.undefended.value:.3f}"
        yield f"{'Unseen' if use.unseen else 'Task'} {name}", metric_name(use.metric), *scores
    for name, leak in record.leakage.items():
        baselines = (f"{x:.3f}" for x in (leak.chance, leak.label_only, leak.undefended.value))
        title = f"{'Unseen secret' if leak.unseen else 'Secret'} {name}"
        yield title, metric_name(leak.metric), with_interval(leak), *baselines
        yield from _pooled_rows(leak)


def _pooled_rows(leak: Leakage) -> Iterator[tuple[str, ...]]:
    for rows, estimate in sorted(leak.pooled.items())[1:]:
        found = (leak.baselines[k].pooled.get(rows) for k in ("chance", "label_only", "undefended"))
        baselines = (f"{each.value:.3f}" if each else "" for each in found)
        yield f"  {rows} rows pooled", "", with_interval(estimate), *baselines
