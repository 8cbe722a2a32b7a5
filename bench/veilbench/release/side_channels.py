"""Attacks on what a file gives away beside its features. docs/audit-table.md lists them.

Each side channel becomes a small dataset of its own, which is scored like any other.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.formatting import count
from veilbench.core.inputs import Inputs, Table, Texts, table_values
from veilbench.core.progress import Stages
from veilbench.core.record import Leakage, Record, SideChannel
from veilbench.core.record import SideChannelKind as Kind
from veilbench.core.secrets import Attribute
from veilbench.core.spec import FOLDS
from veilbench.core.target import UNLABELLED, Secret
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io.shared_file import SharedFile
from veilbench.report.findings import SIDE_CHANNELS
from veilbench.stats.arrays import Bools, Floats, Ints, number_by_appearance
from veilbench.stats.rng import stream

# Of the rows that a small group is told apart from. More would hardly narrow the interval.
MOST_OTHER_ROWS = 5000
# In standard errors: how far above chance the score of fewer people than folds must be to count.
BEYOND_LUCK = 2.33


class Probe(NamedTuple):
    """A side channel as a dataset with one secret."""

    kind: Kind
    dataset: Dataset
    # Whether its inputs hold the features, and whether whole people are attacked too.
    reads_features: bool = False
    has_bags: bool = False
    columns: tuple[str, ...] = ()


class SideChannelResults(NamedTuple):
    """The score of each side channel by secret, and why the others have none."""

    scores: dict[str, dict[str, SideChannel]]
    notes: list[str]
    warnings: list[RunWarning]


def attack_side_channels(
    file: SharedFile, attack: Callable[[Probe], Record], stages: Stages
) -> SideChannelResults:
    """Calls `attack` on each side channel of each secret."""
    probes = [(each.name, p) for each in file.every_row.secrets for p in _probes(file, each)]
    progress, results = stages("Attacking the rest of the file"), SideChannelResults({}, [], [])
    for done, (name, probe) in enumerate(probes):
        progress(done / len(probes))
        title = SIDE_CHANNELS[probe.kind].title
        try:
            found = attack(probe)
        except InputError:
            results.notes.append(f"For {name}, there are too few rows to attack: {title}.")
            continue
        if found.status != "ok":
            failure = f"For {name}, this attack failed: {title}. {found.error}"
            results.warnings.append(WarningKind.PARTLY_READ(failure))
        elif people := _too_few_to_tell(probe, found.leakage[name]):
            cases = count(people, "case")
            results.notes.append(f"For {name}, {cases} are too few to score: {title}.")
        else:
            results.scores.setdefault(name, {})[probe.kind] = _summary(probe, found.leakage[name])
    return results


def _too_few_to_tell(probe: Probe, leak: Leakage) -> int:
    """The people in a group so small that its score may well be luck, or else 0."""
    if probe.kind not in (Kind.RARE_CLASSES, Kind.MISSING_SECRET):
        return 0
    people = len(np.unique(probe.dataset.person[probe.dataset.secrets[0].values == 1]))
    is_luck = people < FOLDS and leak.value - 0.5 < BEYOND_LUCK / math.sqrt(12 * people)
    return people if is_luck else 0


def _summary(probe: Probe, leak: Leakage) -> SideChannel:
    whole = leak.whole_person if probe.has_bags else None
    # A single row says nothing of how many rows its person has.
    score, whole = (whole, None) if whole and probe.kind == Kind.ROW_COUNT else (leak, whole)
    return SideChannel(
        value=score.value,
        low=score.low,
        high=score.high,
        chance=score.chance,
        columns=list(probe.columns),
        most_exposed=None if probe.kind == Kind.WHICH_RARE_CLASS else score.most_exposed,
        whole_person=whole,
    )


def _probes(file: SharedFile, secret: Secret) -> Iterator[Probe]:
    every_row = file.every_row
    rows = np.flatnonzero(secret.labelled & secret.split_rule.scorable(every_row.person))
    data = every_row.about(secret)
    beside = {kind: table.take(rows) for kind, table in file.beside.items()}
    if every_row.shows_order:
        beside[Kind.ROW_ORDER] = Table(rows[:, None].astype(np.float64))
    for kind, table in beside.items():
        columns = tuple(dict.fromkeys(table.sources))
        yield Probe(kind, replace(data, inputs=table), columns=columns)
    if data.people < len(data):
        nothing = Table(np.zeros((len(data), 1)))
        yield Probe(Kind.ROW_COUNT, replace(data, inputs=nothing), has_bags=True)

    lacks_task = np.any(
        [np.zeros(len(rows)), *(~e.labelled[rows] for e in every_row.tasks)], axis=0
    )
    if lacks_task.any():
        subset = data.narrowed(np.flatnonzero(lacks_task))
        yield Probe(Kind.UNLABELLED_ROWS, subset.about(subset.secrets[0]), True, True)
    if isinstance(secret, Attribute):
        yield from _of_unscored_rows(every_row, secret, file.rare.get(secret.name))
    # Columns can give a secret away together that none gives away alone.
    if file.beside or secret.name in file.told_by_order:
        inputs = _joined(data.inputs, np.hstack([each.values for each in beside.values()]))
        yield Probe(Kind.WHOLE_FILE, replace(data, inputs=inputs), True, True)


def _of_unscored_rows(every_row: Dataset, secret: Secret, rare: Ints | None) -> Iterator[Probe]:
    """Rows with a rare class, and rows with no label, are in no class that can be scored."""

    def asking(kind: Kind, rows: Ints, answers: Ints) -> Probe:
        data = replace(every_row, tasks=(), secrets=()).narrowed(rows)
        return Probe(kind, replace(data, secrets=(Attribute.of(secret.name, answers),)), True, True)

    def against_the_rest(kind: Kind, members: Bools) -> Probe:
        place = stream("other rows").permutation(every_row.people)[every_row.person]
        last = np.sort(place[secret.labelled])[:MOST_OTHER_ROWS][-1]
        rows = np.flatnonzero(members | (secret.labelled & (place <= last)))
        return asking(kind, rows, members[rows].astype(np.int64))

    is_rare = np.zeros(len(every_row), bool) if rare is None else rare != UNLABELLED
    if (is_missing := ~secret.labelled & ~is_rare).any():
        yield against_the_rest(Kind.MISSING_SECRET, is_missing)
    if rare is None or not is_rare.any():
        return
    yield against_the_rest(Kind.RARE_CLASSES, is_rare)
    holders = np.bincount(np.unique(np.c_[rare, every_row.person][is_rare], axis=0)[:, 0])
    if np.sum(holders > 1) > 1:
        rows = np.flatnonzero(is_rare & (holders[rare] > 1))
        yield asking(Kind.WHICH_RARE_CLASS, rows, number_by_appearance(rare[rows]))


def _joined(inputs: Inputs, values: Floats) -> Inputs:
    if isinstance(inputs, Texts):
        beside = values if inputs.beside is None else np.hstack([inputs.beside, values])
        return replace(inputs, beside=beside)
    return Table(np.hstack([table_values(inputs), values]))
