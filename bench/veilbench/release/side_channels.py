"""Attacks what a file gives away beside its features. docs/audits.md lists these channels.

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
from veilbench.core.record import Leakage, Record, SideChannel, WholePerson
from veilbench.core.record import SideChannelKind as Kind
from veilbench.core.secrets import Attribute
from veilbench.core.spec import FOLDS
from veilbench.core.target import UNLABELLED, Secret
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.tables.recipient_view import SharedFile
from veilbench.datasets.tables.roles import UnscoredClasses
from veilbench.report.findings import SIDE_CHANNELS
from veilbench.stats.arrays import Bools, Floats, Ints, number_by_appearance
from veilbench.stats.rng import stream

# A small group is told apart from at most this many rows. More would hardly narrow the interval.
MAX_OTHER_ROWS = 5000
# A group of fewer people than folds counts only if it is this many standard errors above chance.
MIN_Z_SCORE = 2.33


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
    warnings: list[RunWarning]


def attack_side_channels(
    file: SharedFile, attack: Callable[[Probe], Record], stages: Stages
) -> SideChannelResults:
    """Calls `attack` on each side channel of each secret."""
    secrets = file.every_row.secrets
    probes = [(secret.name, probe) for secret in secrets for probe in _probes(file, secret)]
    progress, results = stages("Attacking the rest of the file"), SideChannelResults({}, [])
    for done, (name, probe) in enumerate(probes):
        progress(done / len(probes))
        title = SIDE_CHANNELS[probe.kind].title
        try:
            found = attack(probe)
        except InputError:
            text = f"For {name}, there are too few rows to attack: {title}."
            results.warnings.append(WarningKind.TOO_FEW_ROWS(text))
            continue
        if found.status != "ok":
            failure = f"For {name}, this attack failed: {title}. {found.error}"
            results.warnings.append(WarningKind.PARTLY_READ(failure))
        elif people := _too_few_to_tell(probe, found.leakage[name]):
            text = f"For {name}, {count(people, 'case')} are too few to score: {title}."
            results.warnings.append(WarningKind.TOO_FEW_ROWS(text))
        else:
            results.scores.setdefault(name, {})[probe.kind] = _summary(probe, found.leakage[name])
    return results


def _too_few_to_tell(probe: Probe, leak: Leakage) -> int:
    """Returns the size of a group so small that its score may well be chance, or else 0."""
    if probe.kind not in (Kind.RARE_CLASSES, Kind.MISSING_SECRET):
        return 0
    people = len(np.unique(probe.dataset.person[probe.dataset.secrets[0].values == 1]))
    may_be_chance = people < FOLDS and leak.value - 0.5 < MIN_Z_SCORE / math.sqrt(12 * people)
    return people if may_be_chance else 0


def _summary(probe: Probe, leak: Leakage) -> SideChannel:
    score: Leakage | WholePerson = leak
    whole = leak.whole_person if probe.has_bags else None
    # A single row says nothing of how many rows its person has.
    if whole and probe.kind == Kind.ROW_COUNT:
        score, whole = whole, None
    return SideChannel(
        value=score.value,
        low=score.low,
        high=score.high,
        chance=score.chance,
        columns=list(probe.columns),
        most_exposed=None
        if probe.kind in (Kind.WHICH_RARE_CLASS, Kind.SPELLING)
        else score.most_exposed,
        whole_person=whole,
    )


def _probes(file: SharedFile, secret: Secret) -> Iterator[Probe]:
    """Yields a dataset for each side channel through which the file could leak this secret."""
    every_row = file.every_row
    rows = np.flatnonzero(secret.labelled & secret.split_rule.scorable(every_row.person))
    data = every_row.about(secret)
    beside = {kind: table.take(rows) for kind, table in file.beside.items()}
    if every_row.shows_order:
        beside[Kind.ROW_ORDER] = Table(rows[:, None].astype(np.float64))
    for kind, table in beside.items():
        columns = tuple(dict.fromkeys(table.sources))
        yield Probe(kind, replace(data, inputs=table), columns=columns)
    if file.left_over is not None:
        # All that still shows of a person's count is how many of their rows fill no bag.
        left_over = Table(file.left_over[rows, None].astype(np.float64))
        yield Probe(Kind.ROW_COUNT, replace(data, inputs=left_over, shows_sizes=True))
    elif data.people < len(data):
        nothing = Table(np.zeros((len(data), 1)))
        yield Probe(Kind.ROW_COUNT, replace(data, inputs=nothing), has_bags=True)

    lacks_task = np.zeros(len(rows), bool)
    for task in every_row.tasks:
        lacks_task |= ~task.labelled[rows]
    if lacks_task.any():
        subset = data.narrowed(np.flatnonzero(lacks_task))
        yield Probe(
            Kind.UNLABELLED_ROWS,
            subset.about(subset.secrets[0]),
            reads_features=True,
            has_bags=True,
        )
    if isinstance(secret, Attribute):
        yield from _unscored_row_probes(every_row, secret, file.unscored.get(secret.name))
    # Columns can give a secret away together that none gives away alone.
    if file.beside or secret.name in file.revealed_by_order:
        inputs = _with_columns(data.inputs, np.hstack([each.values for each in beside.values()]))
        yield Probe(
            Kind.WHOLE_FILE, replace(data, inputs=inputs), reads_features=True, has_bags=True
        )


def _unscored_row_probes(
    every_row: Dataset, secret: Secret, unscored: UnscoredClasses | None
) -> Iterator[Probe]:
    """Yields the attacks on what the main audit cannot score: spellings, rare classes, no label."""

    def probe_of(kind: Kind, rows: Ints, answers: Ints) -> Probe:
        data = replace(every_row, tasks=(), secrets=()).narrowed(rows)
        data = replace(data, secrets=(Attribute.of(secret.name, answers),))
        return Probe(kind, data, reads_features=True, has_bags=True)

    def against_the_rest(kind: Kind, members: Bools) -> Probe:
        # The other rows are sampled by person, so that each person's rows stay together.
        place = stream("other rows").permutation(every_row.people)[every_row.person]
        last = np.sort(place[secret.labelled])[:MAX_OTHER_ROWS][-1]
        rows = np.flatnonzero(members | (secret.labelled & (place <= last)))
        return probe_of(kind, rows, members[rows].astype(np.int64))

    none = np.full(len(every_row), UNLABELLED)
    rare, spellings = unscored or (none, none)
    rows = np.flatnonzero(spellings != UNLABELLED)
    if len(np.unique(spellings[rows])) > 1:
        yield probe_of(Kind.SPELLING, rows, number_by_appearance(spellings[rows]))
    is_rare = rare != UNLABELLED
    is_missing = ~secret.labelled & ~is_rare
    if is_missing.any():
        yield against_the_rest(Kind.MISSING_SECRET, is_missing)
    if not is_rare.any():
        return
    yield against_the_rest(Kind.RARE_CLASSES, is_rare)
    # Only a class that two or more people have can be learned from one and tested on another.
    holders = np.bincount(np.unique(np.c_[rare, every_row.person][is_rare], axis=0)[:, 0])
    if np.sum(holders > 1) > 1:
        rows = np.flatnonzero(is_rare & (holders[rare] > 1))
        yield probe_of(Kind.WHICH_RARE_CLASS, rows, number_by_appearance(rare[rows]))


def _with_columns(inputs: Inputs, values: Floats) -> Inputs:
    if isinstance(inputs, Texts):
        beside = values if inputs.beside is None else np.hstack([inputs.beside, values])
        return replace(inputs, beside=beside)
    return Table(np.hstack([table_values(inputs), values]))
