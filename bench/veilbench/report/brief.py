"""The short form of a run and of a sweep: the answer, and the few scores that decide it.

It may leave out what speaks for a defense, such as a ceiling. It never leaves out a secret's worst
leak, or a warning that puts a score in doubt.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from rich.console import Group, RenderableType

from veilbench.core.formatting import count, first_few, format_settings
from veilbench.core.record import Record, Utility, WholePerson
from veilbench.core.shares import Share
from veilbench.core.tracks import GENERAL, Leak
from veilbench.core.warnings import WarningKind
from veilbench.report.exposure import MIN_REPORTED_LINK
from veilbench.report.external import MADE_OUTSIDE, defense_title, reliability_warning
from veilbench.report.findings import findings, leaks, worst
from veilbench.report.summary import (
    ONE_ROW,
    OWN_ADVERSARY,
    WHOLE_PERSON,
    linkages,
    measures,
    size_of,
)
from veilbench.report.terminal import (
    dataset_title,
    join_present,
    metric_name,
    plain,
    table,
    warning_lines,
)

# The answer and the table say what the first two do. The third is about a guarantee, which the
# short form does not state.
OMITTED_WARNINGS = (
    WarningKind.NOTHING_TO_DEFEND,
    WarningKind.NO_UTILITY,
    WarningKind.LIMITED_GUARANTEE,
)
# The leak of the task label alone is given if it is further than this above chance.
NOTABLE_LABEL_LEAK = 0.02
SWEEP_KEY = (
    "Each figure is a share of what the undefended data scores above its baseline. For a secret, "
    "it is the worst leak of one row or of several. --verbose prints the scores."
)


class ShownLeak(NamedTuple):
    """One measure of a secret's leak, as a row of the short table."""

    measure: str
    value: float
    chance: float
    undefended: float | None = None
    # The share of the undefended leak that is left, from chance as on the general track. Where the
    # leak is not clearly above chance, it is the upper end of the 95% interval.
    left: float | None = None
    is_clear: bool = False

    @property
    def share(self) -> str:
        if self.left is None:
            return ""
        return f"{self.left:.0%}" if self.is_clear else f"up to {max(self.left, 0.01):.0%}"


def _is_defended(record: Record) -> bool:
    return record.defense.name != "none"


def _listed(names: Sequence[str], conjunction: str) -> str:
    return join_present(f" {conjunction} ", ", ".join(names[:-1]), names[-1])


def answer(record: Record) -> str:
    """Says which secrets leak in a run, and how much of the utility is kept."""
    if record.status == "failed":
        return f"The run failed, and has no scores. {record.error}"
    leaking = [name for name in record.leakage if leaks(record, name)]
    quiet = [name for name in record.leakage if name not in leaking]
    # A defense can only be said to hide what the undefended data gives away.
    untested = [
        name
        for name in quiet
        if _is_defended(record) and all(each.left is None for each in shown_leaks(record, name))
    ]
    sentences = [_opening(record, leaking)]
    if hidden := [name for name in quiet if name not in untested]:
        sentences.append(
            f"No leak of {_listed(hidden, 'or')} was found; a better attack may find one."
        )
    if untested:
        names = _listed(untested, "or")
        sentences.append(f"The run says little about {names}: even undefended, no leak is clear.")
    if reason := reliability_warning([record]):
        sentences.insert(0, f"These scores are in doubt: {reason}.")
    return join_present(" ", *sentences)


def _opening(record: Record, leaking: Sequence[str]) -> str:
    secrets = [
        f"who the {name} is" if record.leakage[name].goal == "identity" else name
        for name in leaking
    ]
    if not _is_defended(record):
        data = "simulated data" if record.dataset.simulated else "data"
        return f"The undefended {data} gives away {_listed(secrets, 'and')}." if secrets else ""
    tasks = [task for task in record.utility.values() if not task.unseen]
    clauses = []
    if tasks and all(task.low <= task.floor for task in tasks):
        clauses.append("keeps no clear utility")
    elif kept := _mean_kept(tasks):
        clauses.append(f"keeps {kept} of the utility")
    if secrets:
        clauses.append(f"does not hide {_listed(secrets, 'or')}")
    place = "On simulated data, " if record.dataset.simulated else ""
    return f"{place}{defense_title(record.defense)} {', and '.join(clauses)}." if clauses else ""


def _mean_kept(tasks: Sequence[Utility]) -> str:
    shares = [task.kept for task in tasks if task.kept is not None]
    return f"{fmean(shares):z.0%}" if shares else ""


def setting_title(record: Record, others: Sequence[Record] = ()) -> str:
    """Names the defense, with the settings that were typed or that differ among the records."""
    alike = [each.defense.settings for each in others if each.defense.name == record.defense.name]
    shown = {
        key: value
        for key, value in record.defense.settings.items()
        if record.was_set(key) or any(each.get(key) != value for each in alike)
    }
    if record.seed:
        shown["seed"] = record.seed
    return join_present(" ", defense_title(record.defense), format_settings(shown))


def run_title(record: Record) -> str:
    return f"{setting_title(record)} on {dataset_title(record)}: {size_of(record)}"


def shown_leaks(record: Record, name: str) -> list[ShownLeak]:
    """Returns the leak of one row, and then the worst leak, or else that of a whole person."""
    leak, found = record.leakage[name], worst(findings(record, name))
    row = _shown(record, name, ONE_ROW, leak.chance)
    if found and found.value != leak.value:
        for measure, score in measures(leak).items():
            if score.value == found.value:
                return [row, _shown(record, name, measure, found.chance)]
        # No baseline matches it, as with a score below chance that an attacker inverts.
        return [row, ShownLeak(found.how, found.value, found.chance, is_clear=True)]
    if whole := leak.whole_person:
        return [row, _shown(record, name, WHOLE_PERSON, whole.chance)]
    return [row]


def _shown(record: Record, name: str, measure: str, chance: float) -> ShownLeak:
    leak = record.leakage[name]
    score = measures(leak)[measure]
    before = measures(leak.undefended).get(ONE_ROW if measure == OWN_ADVERSARY else measure)
    is_clear, left = score.low > chance, None
    # A score that is clearly below chance is a leak too, so it must not count as none left.
    if before and before.low > chance and score.high >= chance:
        left = (score.value - chance) / (before.value - chance)
        if not is_clear and (paired := GENERAL.leaks(record).get(Leak(name, bool(measure)))):
            left = Share.of([paired], random_fit=record.defense.depends_on_luck).high
    undefended = before.value if before else None
    title = f"{measure}, {count(score.rows, 'row')}" if isinstance(score, WholePerson) else measure
    return ShownLeak(title, score.value, chance, undefended, left, is_clear)


def run_cells(record: Record) -> list[list[str]]:
    """Returns the short table of a run, starting with its headers."""
    rows = [["", "", "Score", "Undefended", "Chance", ""]]
    for role, own in (("Utility", _task_cells(record)), ("Leak", _leak_cells(record))):
        rows += [["" if index else role, *cells] for index, cells in enumerate(own)]
    return rows if _is_defended(record) else [[*row[:3], row[4]] for row in rows]


def _figures(*values: float | None) -> list[str]:
    return ["" if value is None else f"{value:.3f}" for value in values]


def _task_cells(record: Record) -> Iterator[list[str]]:
    """Yields a row for each named task, and one for the mean of the unseen tasks of each metric."""
    groups: defaultdict[tuple[str, str], dict[str, Utility]] = defaultdict(dict)
    for name, task in record.utility.items():
        groups["" if task.unseen else name, task.metric][name] = task
    for (named, metric), group in groups.items():
        tasks = list(group.values())
        title = named or f"unseen {next(iter(group))}"
        if len(tasks) > 1:
            title = count(len(tasks), "unseen task")
        scores = [(task.value, task.undefended.value, task.chance) for task in tasks]
        kept = _mean_kept(tasks)
        note = f"{kept} kept" if kept else ""
        if all(task.low <= task.floor for task in tasks):
            note = "no clear use"
        means = map(fmean, zip(*scores, strict=True))
        yield [f"{title} ({metric_name(metric)})", *_figures(*means), note]


def _leak_cells(record: Record) -> Iterator[list[str]]:
    for name, leak in record.leakage.items():
        for each in shown_leaks(record, name):
            title = f"  {each.measure}" if each.measure else f"{name} ({metric_name(leak.metric)})"
            note = f"{each.share} left" if each.share else ""
            yield [title, *_figures(each.value, each.undefended, each.chance), note]
    links = sorted(linkages(record).items(), key=lambda each: -each[1].value)
    for title, link in links[:1]:
        if link.value >= MIN_REPORTED_LINK:
            yield [title, *_figures(link.value, None, link.chance), ""]


def run_notes(record: Record) -> list[str]:
    """Returns what a reader must know to interpret the short table."""
    floors = [
        f"{name} ({leak.floor:.3f})"
        for name, leak in record.leakage.items()
        if leak.floor > leak.chance + NOTABLE_LABEL_LEAK
    ]
    notes = [MADE_OUTSIDE] if record.defense.made_outside else []
    if floors:
        notes.append(
            f"The task label alone gives away {_listed(floors, 'and')}. "
            "The task leaderboard counts only the leak above that."
        )
    return notes


def _warnings(record: Record) -> list[str]:
    return [text for kind, text in record.coded_warnings if kind not in OMITTED_WARNINGS]


def brief(record: Record) -> Group:
    """Lays out the short form of a run that has scores."""
    headers, *rows = run_cells(record)
    return Group(
        plain(answer(record), "bold"),
        "",
        plain(run_title(record)),
        table(headers, rows, ruled=False),
        "",
        *map(plain, run_notes(record)),
        *warning_lines(_warnings(record)),
    )


def listing(records: Sequence[Record]) -> Group:
    """Lays out a sweep: a table for each group of comparable records, and then the failures."""
    groups, failures = defaultdict(list), []
    for record in sorted(records, key=lambda r: (r.dataset.name, r.defense.name)):
        if record.status == "ok":
            groups[record.conditions].append(record)
        else:
            title = f"{setting_title(record, records)} on {dataset_title(record)}"
            failures.append(plain(f"{title} failed: {record.error}", "red"))
    scored = [record for group in groups.values() for record in group]
    leaking = sum(any(leaks(record, name) for name in record.leakage) for record in scored)
    lead = f"A secret clearly leaks in {leaking:,} of {count(len(scored), 'scored run')}."
    parts: list[RenderableType] = [plain(lead if scored else "No run has scores.", "bold"), ""]
    for group in groups.values():
        parts += [*_listed_group(group), ""]
    key = [plain(SWEEP_KEY)] if scored else []
    warned = defaultdict(list)
    for record in scored:
        for text in _warnings(record):
            warned[text].append(setting_title(record, records))
    warnings = (
        text if len(titles) == len(scored) else f"{text} ({first_few(titles, 3)})"
        for text, titles in warned.items()
    )
    return Group(*parts, *key, *warning_lines(warnings), *failures)


def _listed_group(records: list[Record]) -> list[RenderableType]:
    first = records[0]
    attacks = ", ".join(sorted({name for record in records for name in record.attacks}))
    columns = {f"{name} kept": [name] for name, task in first.utility.items() if not task.unseen}
    if unseen := [name for name, task in first.utility.items() if task.unseen]:
        columns["Unseen tasks kept"] = unseen
    rows = [
        (
            setting_title(record, records),
            *(_listed_utility([record.utility[name] for name in own]) for own in columns.values()),
            *(_listed_leak(record, name) for name in first.leakage),
        )
        for record in records
    ]
    headers = "Defense", *columns, *(f"{name} left" for name in first.leakage)
    title = f"{dataset_title(first)}: {count(first.folds, 'fold')}, attacked by {attacks}"
    return [plain(title), table(headers, rows)]


def _listed_utility(tasks: Sequence[Utility]) -> str:
    """Gives the share that is kept, or the first score if the tasks have no share."""
    return _mean_kept(tasks) or f"{metric_name(tasks[0].metric)} {tasks[0].value:.3f}"


def _listed_leak(record: Record, name: str) -> str:
    """Gives the largest share that is left, or the score of a leak that has no share."""
    shown = shown_leaks(record, name)
    shared = [each for each in shown if each.left is not None]
    if not shared or (shown[-1].is_clear and shown[-1].left is None):
        return f"{metric_name(record.leakage[name].metric)} {max(e.value for e in shown):.3f}"
    return max(shared, key=lambda each: each.left or 0).share
