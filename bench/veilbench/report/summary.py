"""Lays out a record in full for the terminal, as --verbose prints it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from rich.console import Group, RenderableType

from veilbench.core.formatting import count, format_settings
from veilbench.core.record import (
    Estimate,
    Exposed,
    Leakage,
    Linked,
    Measured,
    Record,
    Utility,
    WholePerson,
)
from veilbench.report.conclusions import unseen_task_lines
from veilbench.report.exposure import linkage_lines
from veilbench.report.external import MADE_OUTSIDE, defense_title
from veilbench.report.proof import proof_lines
from veilbench.report.terminal import (
    dataset_title,
    metric_name,
    plain,
    table,
    warning_lines,
    with_interval,
)

TableRow = tuple[str, ...]
# Titles of a score's `measures`.
ONE_ROW, WHOLE_PERSON, WORST_CLASS = "", "whole person", "worst class"
OWN_ADVERSARY = "its own adversary"


def summary(record: Record) -> Group:
    defense = record.defense
    name = defense_title(defense)
    title = f"{name} on {dataset_title(record)}: {size_of(record)}, seed {record.seed}"
    notes = [format_settings(defense.settings), *_data_notes(record)]
    if defense.made_outside:
        notes.append(MADE_OUTSIDE)
    details = [*_attacker_lines(record), *_coavoux_lines(record)]
    if defense.guarantee:
        details.append(f"Guarantee: {defense.guarantee}")
    closing = [*unseen_task_lines(record), *linkage_lines(record), *proof_lines(record)]
    return Group(
        plain(title, "bold"),
        *(plain(line, "dim") for line in notes if line),
        "",
        _scores_table(record),
        "",
        *map(plain, details),
        *warning_lines(record.warnings),
        *recovered_words(record),
        *map(plain, closing),
    )


def size_of(record: Record) -> str:
    data = record.dataset
    people = f", {data.people:,} people" if data.people < data.rows else ""
    return f"{data.rows:,} rows{people}, {count(record.folds, 'fold')}"


def _data_notes(record: Record) -> list[str]:
    """Returns the record's notes, after a count of any rows that were dropped."""
    if not record.dataset.dropped:
        return record.notes
    reasons = "; ".join(f"{rows:,} ({why})" for why, rows in record.dataset.dropped.items())
    return [f"Rows dropped: {reasons}.", *record.notes]


def _attacker_lines(record: Record) -> Iterator[str]:
    """Lists each attacker's score on each secret, the strongest first."""
    for name, leak in record.leakage.items():
        ranked = sorted(leak.by_attack.items(), key=lambda scored: -scored[1])
        scores = ", ".join(f"{attacker} {value:.3f}" for attacker, value in ranked)
        line = f"Attackers of {name}: {scores}."
        if leak.own_adversary is not None:
            line += f" The defense's own adversary: {leak.own_adversary:.3f}."
        yield line


def recovered_words(record: Record) -> Iterator[RenderableType]:
    """Shows some texts beside the words that were recovered from their vectors.

    These are single people's texts, so they must never reach a page or a record's JSON.
    """
    for name, leak in record.leakage.items():
        if leak.examples:
            yield plain(f"\nSome test rows of {name}, and the words that were read from each:")
        for text, words in leak.examples:
            yield plain(f"  text   {text}", "dim")
            yield plain(f"  words  {words or '(none)'}")


def _coavoux_lines(record: Record) -> list[str]:
    """Gives a text's scores as Coavoux et al. do: the task's accuracy, and the mean privacy."""
    tasks = [each for each in record.utility.values() if not each.unseen]
    leaks = [each for each in record.leakage.values() if "privacy" in each.also]
    if record.dataset.inputs != "text" or not tasks or not leaks:
        return []

    def figures(baseline: str = "") -> str:
        task, *secrets = (each.baselines.get(baseline, each) for each in (tasks[0], *leaks))
        accuracy = 100 * task.also.get("accuracy", task.value)
        return f"{accuracy:.1f} and {fmean(each.also['privacy'] for each in secrets):.1f}"

    return [
        f"Accuracy and privacy as Coavoux et al. measure them: {figures()} "
        f"(undefended {figures('undefended')}; chance {figures('chance')})."
    ]


def _scores_table(record: Record) -> RenderableType:
    """Lays out every score beside its baselines."""
    headings = _baseline_headings(record)
    sections: defaultdict[str, list[TableRow]] = defaultdict(list)
    for role, scores in (("tasks", record.utility), ("secrets", record.leakage)):
        for name, score in scores.items():
            section = f"Unseen {role}" if score.unseen else role.capitalize()
            sections[section] += _score_rows(name, score, headings)
    for title, link in linkages(record).items():
        sections["Linkage"].append((f"  {title}", with_interval(link), f"{link.chance:.3f}"))
    rows = [row for section, own in sections.items() for row in ((section,), *own)]
    return table(("", "Score (95%)", *headings.values()), rows)


def _baseline_headings(record: Record) -> dict[str, str]:
    """Returns the heading of each baseline that this record has."""
    context = (record.dataset.context or "").capitalize()
    headings = {
        "chance": "Chance",
        "context": f"{context} only",
        "label_only": f"Label + {context.lower()}" if context else "Label only",
        "undefended": "Undefended",
        "words": "Words",
    }
    present: set[str] = set()
    for score in (record.utility | record.leakage).values():
        present.update(score.baselines)
    if not any(each.goal in ("", "task") and not each.unseen for each in record.utility.values()):
        present.discard("label_only")
    return {key: heading for key, heading in headings.items() if key in present}


def measures(score: Utility | Leakage | Measured) -> dict[str, Estimate]:
    """Returns a score and its details by their titles, which are the same in its baselines."""
    found: dict[str, Estimate] = {ONE_ROW: score, **score.parts}
    found |= {f"{rows} rows pooled": each for rows, each in sorted(score.pooled.items())[1:]}
    if whole := score.whole_person:
        found[WHOLE_PERSON] = whole
        if whole.most_exposed and not math.isclose(whole.most_exposed.value, whole.value):
            found[f"{WORST_CLASS}, {WHOLE_PERSON}"] = whole.most_exposed
    # With two classes, the most exposed class has the same scores.
    if (exposed := score.most_exposed) and not math.isclose(exposed.value, score.value):
        found[WORST_CLASS] = exposed
        pooled = sorted(exposed.pooled.items())
        found |= {f"{WORST_CLASS}, {rows} rows": each for rows, each in pooled if rows > 1}
    if isinstance(score, Leakage) and score.own_adversary_estimate:
        found[OWN_ADVERSARY] = score.own_adversary_estimate
    return found


def _score_rows(name: str, score: Utility | Leakage, keys: Iterable[str]) -> Iterator[TableRow]:
    """Yields the row of a task or a secret, and then the rows of its details."""
    baselines = [measures(score.baselines[key]) if key in score.baselines else {} for key in keys]
    for measure, estimate in measures(score).items():
        title = f"    {measure}" if measure else f"  {name} ({metric_name(score.metric)})"
        if isinstance(estimate, Exposed):
            title += f": {estimate.name}"
        elif isinstance(estimate, WholePerson):
            title += f", {count(estimate.rows, 'row')}"
        beside = (f"{each[measure].value:.3f}" if measure in each else "" for each in baselines)
        yield title, with_interval(estimate), *beside


def linkages(record: Record) -> dict[str, Linked]:
    """Returns the shares of rows and of people that are matched to their source, by title."""
    if record.link is None:
        return {}
    links = {
        "rows linked to source": record.link,
        "people linked to source": record.link.whole_person,
    }
    return {title: link for title, link in links.items() if link}
