"""One record, as `bench run` shows it."""

from collections.abc import Iterable, Iterator
from statistics import fmean

from rich.console import Group, RenderableType

from veilbench.bench.records.record import Estimate, Record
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
    if data.dropped:
        reasons = "; ".join(f"{rows:,}: {reason}" for reason, rows in data.dropped.items())
        parts.append(plain(f"Rows dropped: {reasons}.", "dim"))
    parts += [plain(note, "dim") for note in record.notes]
    headers = ("", "Metric", f"{defense.name} (95%)", *_baselines(record).values())
    parts += ["", table(headers, _rows(record)), ""]
    for name, leak in record.leakage.items():
        scores = sorted(leak.by_attack.items(), key=lambda scored: -scored[1])
        line = f"Fresh attackers on {name}: {', '.join(f'{k} {v:.3f}' for k, v in scores)}."
        if leak.own_adversary is not None:
            line += f" The defense's own adversary: {leak.own_adversary:.3f}."
        parts.append(plain(line))
    if figures := _in_the_papers_terms(record):
        parts.append(plain(figures))
    if defense.guarantee:
        parts.append(plain(f"Guarantee: {defense.guarantee}"))
    parts += [plain(f"Warning: {warning}", "yellow") for warning in record.warnings]
    return Group(*parts, "", plain(verdict(record), "bold"))


def _baselines(record: Record) -> dict[str, str]:
    """Those that this record has, with their headings."""
    context = (record.dataset.context or "").capitalize()
    headings = {
        "chance": "Chance",
        "context": f"{context} only",
        "label_only": f"Label + {context.lower()}" if context else "Label only",
        "undefended": "Undefended",
        "words": "Words",
    }
    present = {
        key for score in (record.utility | record.leakage).values() for key in score.baselines
    }
    return {key: heading for key, heading in headings.items() if key in present}


def _rows(record: Record) -> Iterator[tuple[str, ...]]:
    def values(found: Iterable[Estimate | None]) -> list[str]:
        return [f"{each.value:.3f}" if each else "" for each in found]

    keys = _baselines(record)
    for kind, scores in (("task", record.utility), ("secret", record.leakage)):
        for name, score in scores.items():
            title = f"{'unseen ' * score.unseen}{kind}".capitalize()
            baselines = [score.baselines.get(key) for key in keys]
            metric = metric_name(score.metric)
            yield f"{title} {name}", metric, with_interval(score), *values(baselines)
            for rows, estimate in sorted(score.pooled.items())[1:]:
                pooled = values(each.pooled.get(rows) if each else None for each in baselines)
                yield f"  {rows} rows pooled", "", with_interval(estimate), *pooled


def _in_the_papers_terms(record: Record) -> str:
    """Coavoux et al. give the task's accuracy, and the secrets' mean privacy."""
    tasks = [each for each in record.utility.values() if not each.unseen]
    leaks = [each for each in record.leakage.values() if "privacy" in each.also]
    if record.dataset.inputs != "text" or not tasks or not leaks:
        return ""

    def figures(baseline: str | None) -> str:
        task, *secrets = (each.baselines.get(baseline or "", each) for each in (tasks[0], *leaks))
        accuracy = 100 * task.also.get("accuracy", task.value)
        return f"{accuracy:.1f} and {fmean(each.also['privacy'] for each in secrets):.1f}"

    return (
        f"Accuracy and privacy as Coavoux et al. measure them: {figures(None)} "
        f"(undefended {figures('undefended')}; chance {figures('chance')})."
    )
