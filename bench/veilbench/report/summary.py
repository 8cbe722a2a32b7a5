"""One record, as `bench run` shows it."""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean

from rich.console import Group, RenderableType

from veilbench.core.formatting import count, format_settings
from veilbench.core.record import Estimate, Leakage, Record
from veilbench.report.embeddings import examples, linking
from veilbench.report.external import MADE_OUTSIDE, defense_title
from veilbench.report.findings import SIDE_CHANNELS
from veilbench.report.proof import attack_to_ceiling, proof_lines
from veilbench.report.terminal import dataset_title, metric_name, plain, table, with_interval
from veilbench.report.verdict import verdict


def summary(record: Record, with_proof: bool = True) -> Group:
    defense = record.defense
    name = defense_title(defense)
    title = f"{name} on {dataset_title(record)}: {size_of(record)}, seed {record.seed}"
    about = [format_settings(defense.settings), *about_the_data(record)]
    about += [MADE_OUTSIDE] * defense.made_outside
    guarantee = f"Guarantee: {defense.guarantee}" if defense.guarantee else ""
    details = [*attackers_lines(record), _in_the_papers_terms(record), guarantee]
    return Group(
        plain(title, "bold"),
        *(plain(line, "dim") for line in about if line),
        "",
        scores_table(record, name),
        "",
        *(plain(line) for line in details if line),
        *(plain(f"Warning: {warning}", "yellow") for warning in record.warnings),
        *examples(record),
        "",
        plain(verdict(record), "bold"),
        *map(plain, [*linking(record), *proof_lines(record)] * with_proof),
    )


def size_of(record: Record) -> str:
    data = record.dataset
    people = f", {data.people:,} people" * (data.people < data.rows)
    return f"{data.rows:,} rows{people}, {count(record.folds, 'fold')}"


def about_the_data(record: Record) -> list[str]:
    reasons = "; ".join(f"{rows:,}: {why}" for why, rows in record.dataset.dropped.items())
    return [f"Rows dropped: {reasons}."] * bool(reasons) + record.notes


def attackers_lines(record: Record) -> Iterator[str]:
    for name, leak in record.leakage.items():
        scores = sorted(leak.by_attack.items(), key=lambda scored: -scored[1])
        line = f"Fresh attackers on {name}: {', '.join(f'{k} {v:.3f}' for k, v in scores)}."
        if leak.own_adversary is not None:
            line += f" The defense's own adversary: {leak.own_adversary:.3f}."
        yield line


def scores_table(record: Record, heading: str, without: tuple[str, ...] = ()) -> RenderableType:
    shown = {key: title for key, title in _baselines(record).items() if key not in without}
    return table(("", "Metric", f"{heading} (95%)", *shown.values()), _rows(record, list(shown)))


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
    if not any(each.goal in ("", "task") for each in record.utility.values()):
        present.discard("label_only")
    return {key: heading for key, heading in headings.items() if key in present}


def _rows(record: Record, keys: list[str]) -> Iterator[tuple[str, ...]]:
    def values(found: Iterable[Estimate | None]) -> list[str]:
        return [f"{each.value:.3f}" if each else "" for each in found]

    for kind, scores in (("task", record.utility), ("secret", record.leakage)):
        for name, score in scores.items():
            title = f"{'unseen ' * score.unseen}{kind}".capitalize()
            baselines = [score.baselines.get(key) for key in keys]
            metric = metric_name(score.metric)
            yield f"{title} {name}", metric, with_interval(score), *values(baselines)
            if isinstance(score, Leakage) and score.ceiling is not None:
                yield "  attack to ceiling", "", attack_to_ceiling(score)
            if (exposed := score.most_exposed) and not math.isclose(exposed.value, score.value):
                yield f"  most exposed: {exposed.name}", "", with_interval(exposed)
            for part, estimate in score.parts.items():
                alike = values(each.parts.get(part) if each else None for each in baselines)
                yield f"  {part}", "", with_interval(estimate), *alike
            for rows, estimate in sorted(score.pooled.items())[1:]:
                pooled = values(each.pooled.get(rows) if each else None for each in baselines)
                yield f"  {rows} rows pooled", "", with_interval(estimate), *pooled
            if whole := score.whole_person:
                alike = values(each.whole_person if each else None for each in baselines)
                yield (
                    f"  whole person, {count(whole.rows, 'row')}",
                    "",
                    with_interval(whole),
                    *alike,
                )
            for key, channel in score.side_channels.items() if isinstance(score, Leakage) else ():
                title = SIDE_CHANNELS[key].title
                yield f"  {title}", "", with_interval(channel), f"{channel.chance:.3f}"
                if whole := channel.whole_person:
                    yield "    whole person", "", with_interval(whole), f"{whole.chance:.3f}"
    people = record.link and record.link.whole_person
    for title, link in (("Source", record.link), ("Source person", people)):
        if link:
            title = f"{title} among {link.candidates:,}"
            yield title, "top-1", with_interval(link), f"{link.chance:.3f}"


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
