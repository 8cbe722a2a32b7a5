"""Records in groups that can be compared."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from veilbench.core.formatting import count, format_settings
from veilbench.core.record import SCORING, Record
from veilbench.report.external import MADE_OUTSIDE, defense_title, doubt
from veilbench.report.terminal import dataset_title
from veilbench.stats.arrays import spaced_rows

from .points import Point, RankedGoals
from .published import JoinAdvice

# More tries would buy a defense a better rank by luck.
MOST_SETTINGS = 8
UNDEFENDED = "none"


@dataclass(frozen=True, eq=False)
class Board:
    # Each with whether it is the user's own, among published ones.
    records: Sequence[tuple[Record, bool]]
    # What was left out for being made by other code, in sentences.
    left_out: Sequence[str] = ()
    # Whether a leak is judged by its ceiling, and not by the attack.
    by_ceiling: bool = False
    # Why its records are not on a published board, if they are the user's.
    apart: JoinAdvice | None = None

    @property
    def first(self) -> Record:
        return self.records[0][0]

    @property
    def title(self) -> str:
        return dataset_title(self.first)

    @property
    def method(self) -> str:
        first = self.first
        attackers = ", ".join(first.general_attackers)
        protocol = ", the papers' protocol" * (first.protocol == "paper")
        rows = f"{first.dataset.rows:,} rows, {count(first.folds, 'fold')}"
        return f"{rows}{protocol}, attacked by {attackers}"

    @cached_property
    def goals(self) -> RankedGoals:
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
        return RankedGoals(
            tuple(secrets), tuple(name for name in tasks if name not in unseen), unseen
        )

    @cached_property
    def _all_points(self) -> dict[str, list[Point]]:
        newest: defaultdict[tuple[str, bool, str], dict[int, Record]] = defaultdict(dict)
        for record, yours in sorted(self.records, key=lambda pair: pair[0].created):
            newest[_setting_of(record, yours)][record.seed] = record
        found = defaultdict(list)
        records = (record for by_seed in newest.values() for record in by_seed.values())
        tries = sum(any(e.proof and e.proof.margin for e in r.leakage.values()) for r in records)
        for (_, yours, _), by_seed in newest.items():
            seeds = [by_seed[seed] for seed in sorted(by_seed)]
            point = Point(seeds, self.goals, yours, max(tries, 1), self.by_ceiling)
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

    @property
    def points(self) -> list[Point]:
        return [point for points in self.curves.values() for point in points]

    @cached_property
    def least_margins(self) -> dict[str, float]:
        """For each secret: the narrowest reach above its estimate that any leak share has."""
        return {name: min(each.margin(name) for each in self.points) for name in self.goals.secrets}

    def setting(self, point: Point) -> str:
        return self._settings[point]

    @cached_property
    def _settings(self) -> dict[Point, str]:
        return {point: self._spelled(point) for point in self.points}

    def _spelled(self, point: Point) -> str:
        """Those that were typed, or that most of its neighbours do not share."""
        others = [each.first.defense.settings for each in self.curves[point.defense]]
        shown = {
            key: value
            for key, value in point.first.defense.settings.items()
            if point.first.was_set(key)
            or point.first.defense.made_outside
            or sum(each.get(key) == value for each in others) <= len(others) / 2
        }
        seeds = f" (mean of {len(point.records)} seeds)" * (len(point.records) > 1)
        return (format_settings(shown) or "default") + seeds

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
            if name not in self.goals.secrets
        ]
        if any(point.yours for point in self.points):
            notes.append("* marks your own records.")
        if any(point.first.defense.made_outside for point in self.points):
            notes.append(MADE_OUTSIDE)
        return [*notes, *self.doubts, *self.omissions, *([self.apart.reason] if self.apart else ())]

    @cached_property
    def doubts(self) -> list[str]:
        """Of every setting, since the curves and the areas use more than those in the table."""
        return [
            f"In doubt, at the setting {self.setting(point)}: {reason}."
            for point in self.points
            if (reason := doubt(point.records))
        ]

    @cached_property
    def omissions(self) -> list[str]:
        """The records that share its conditions and are not shown, in sentences."""
        found = [
            f"{name} has {len(points)} settings; {MOST_SETTINGS} evenly spaced ones enter."
            for name, points in self._all_points.items()
            if len(points) > MOST_SETTINGS
        ]
        used = {r.key for points in self._all_points.values() for p in points for r in p.records}
        older = [
            defense_title(record.defense) + " *" * yours
            for record, yours in self.records
            if record.key not in used and record.defense.name != UNDEFENDED
        ]
        if older:
            found.append(
                f"Left out: {count(len(older), 'record')} ({', '.join(sorted(set(older)))}), "
                "since a later run of the same setting and seed replaces each."
            )
        return [*found, *self.left_out]


def _setting_of(record: Record, yours: bool) -> tuple[str, bool, str]:
    settings = json.dumps(record.defense.settings, sort_keys=True)
    return defense_title(record.defense), yours, settings


def _in_order(point: Point) -> list[tuple[str, float, str]]:
    settings = sorted(point.first.defense.settings.items())
    return [(k, v, "") if isinstance(v, int | float) else (k, 0, str(v)) for k, v in settings]


def _of_one_version(records: list[tuple[Record, bool]]) -> Board:
    """The published records set the scoring version, or else today's does, or else the highest."""
    leading = [record for record, yours in records if not yours] or [each for each, _ in records]
    scoring = max((record.scoring for record in leading), key=lambda each: (each == SCORING, each))
    # A built-in enters with its highest version, and a plug-in with the source of its last run.
    by_age = sorted(records, key=lambda pair: (pair[0].defense.version, pair[0].created))
    latest = {
        (defense_title(r.defense), yours): r.defense for r, yours in by_age if r.scoring == scoring
    }
    kept, others = [], defaultdict(list)
    for record, yours in records:
        own, name = record.defense, defense_title(record.defense) + " *" * yours
        if record.scoring != scoring:
            others[f"scoring version {record.scoring}", f"version {scoring}"].append(name)
        elif own.version != (last := latest[defense_title(own), yours]).version:
            others[f"defense version {own.version}", f"version {last.version}"].append(name)
        elif own.source_sha256 != last.source_sha256:
            others["other source code", "that of the last run"].append(name)
        else:
            kept.append((record, yours))
    left_out = [
        f"Left out: {count(len(names), 'record')} of {theirs} ({', '.join(sorted(set(names)))}), "
        f"since this board ranks {ours}."
        for (theirs, ours), names in others.items()
    ]
    has_published = not all(yours for _, yours in records)
    if has_published and any(yours and each.scoring != scoring for each, yours in records):
        left_out.append("To rank your records alone, name their folder with --results.")
    return Board(kept, left_out)


def boards_of(records: Iterable[tuple[Record, bool]], by_ceiling: bool = False) -> list[Board]:
    """Real data first, tables before the rest, and a dataset's fullest board before its others."""
    groups = defaultdict(list)
    for record, yours in records:
        if record.status == "ok" and record.leakage:
            groups[record.conditions].append((record, yours))
    boards = (replace(_of_one_version(own), by_ceiling=by_ceiling) for own in groups.values())

    def order(board: Board) -> tuple[bool, bool, int, int, str]:
        data, folds = board.first.dataset, board.first.folds
        return data.simulated, data.inputs != "table", -len(board.curves), -folds, board.title

    return sorted(boards, key=order)
