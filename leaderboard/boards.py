"""Records in groups that can be compared."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from veilbench.bench.arrays import spaced_rows
from veilbench.bench.records.record import Record
from veilbench.leaderboard.points import Labels, Point
from veilbench.leaderboard.terminal import count, dataset_title, spell_settings

# More tries would buy a defense a better rank by luck.
MOST_SETTINGS = 8
UNDEFENDED = "none"


def general_attackers(record: Record) -> tuple[str, ...]:
    """Without those aimed at one defense, which never meet the undefended data."""
    met = {name for leak in record.leakage.values() for name in leak.undefended.by_model}
    return tuple(sorted(met or record.attacks))


def comparable(record: Record) -> Hashable:
    data, encoder = record.dataset, json.dumps(dict(record.encoder), sort_keys=True)
    labels = tuple(record.utility), tuple(record.leakage)
    how = record.protocol, record.folds, general_attackers(record)
    return data.name, data.sha256, encoder, *how, labels


@dataclass(frozen=True, eq=False)
class Board:
    # Each with whether it is the user's own, among published ones.
    records: Sequence[tuple[Record, bool]]

    @property
    def first(self) -> Record:
        return self.records[0][0]

    @property
    def title(self) -> str:
        return dataset_title(self.first)

    @property
    def method(self) -> str:
        first = self.first
        attackers = ", ".join(general_attackers(first))
        protocol = ", the papers' protocol" * (first.protocol == "paper")
        rows = f"{first.dataset.rows:,} rows, {count(first.folds, 'fold')}"
        return f"{rows}{protocol}, attacked by {attackers}"

    @cached_property
    def labels(self) -> Labels:
        """A secret that leaks under any seed is defended under all."""
        records = [record for record, _ in self.records]
        secrets = (
            name
            for name in self.first.leakage
            if any(record.leakage[name].has_something_to_defend for record in records)
        )
        tasks = [
            n for n in self.first.utility if any(r.utility[n].kept is not None for r in records)
        ]
        unseen = tuple(name for name in tasks if self.first.utility[name].unseen)
        return Labels(tuple(secrets), tuple(name for name in tasks if name not in unseen), unseen)

    @cached_property
    def _all_points(self) -> dict[str, list[Point]]:
        newest: defaultdict[tuple[str, bool, str], dict[int, Record]] = defaultdict(dict)
        for record, yours in sorted(self.records, key=lambda pair: pair[0].created):
            key = record.defense.name, yours, json.dumps(record.defense.settings, sort_keys=True)
            newest[key][record.seed] = record
        found = defaultdict(list)
        for (_, yours, _), by_seed in newest.items():
            point = Point([by_seed[seed] for seed in sorted(by_seed)], self.labels, yours)
            if point.first.defense.name != UNDEFENDED:
                found[point.defense].append(point)
        return {name: sorted(found[name], key=_in_order) for name in sorted(found)}

    @cached_property
    def curves(self) -> dict[str, list[Point]]:
        """Past the limit, settings are picked by their order and never by their scores."""
        return {
            name: [points[at] for at in spaced_rows(len(points), MOST_SETTINGS)]
            for name, points in self._all_points.items()
        }

    def setting(self, point: Point) -> str:
        """Those that were typed, or that most of its neighbours do not share."""
        others = [each.first.defense.settings for each in self.curves[point.defense]]
        shown = {
            key: value
            for key, value in point.first.defense.settings.items()
            if f" {key}=" in point.first.command
            or sum(each.get(key) == value for each in others) <= len(others) / 2
        }
        seeds = f" (mean of {len(point.records)} seeds)" * (len(point.records) > 1)
        return (spell_settings(shown) or "default") + seeds

    def baseline(self, name: str, key: str) -> float | None:
        """Of a task or a secret, averaged over the seeds."""
        by_seed = {record.seed: record for record, _ in self.records}.values()
        found = [(r.utility | r.leakage)[name].baselines.get(key) for r in by_seed]
        return fmean(each.value for each in found if each) if any(found) else None

    @cached_property
    def notes(self) -> list[str]:
        notes = [
            f"{name} is left out: even undefended, no leak of it is clear beyond what the task's "
            "label gives. That is not proof of privacy."
            for name in self.first.leakage
            if name not in self.labels.secrets
        ]
        notes += [
            f"{name} has {len(points)} settings; {MOST_SETTINGS} evenly spaced ones enter."
            for name, points in self._all_points.items()
            if len(points) > MOST_SETTINGS
        ]
        if any(point.yours for points in self.curves.values() for point in points):
            notes.append("* marks your own records.")
        return notes


def _in_order(point: Point) -> list[tuple[str, float, str]]:
    settings = sorted(point.first.defense.settings.items())
    return [(k, v, "") if isinstance(v, int | float) else (k, 0, str(v)) for k, v in settings]


def boards_of(records: Iterable[tuple[Record, bool]]) -> list[Board]:
    """Real data first, and the fullest board of each dataset before its others."""
    groups = defaultdict(list)
    for record, yours in records:
        if record.status == "ok" and record.leakage:
            groups[comparable(record)].append((record, yours))
    boards = map(Board, groups.values())
    return sorted(
        boards, key=lambda b: (b.first.dataset.simulated, -len(b.curves), -b.first.folds, b.title)
    )
