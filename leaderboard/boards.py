"""Groups records into boards. The records of a board share their data, folds and attackers."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from statistics import fmean

from veilbench.core.formatting import count, format_settings
from veilbench.core.record import SCORING, DefenseInfo, Leakage, Record
from veilbench.core.shares import Score
from veilbench.core.spec import RunSpec
from veilbench.core.tracks import TASK, Leak, Track
from veilbench.report.external import MADE_OUTSIDE, reliability_warning
from veilbench.report.terminal import dataset_title
from veilbench.stats.arrays import spaced_rows

from .points import Point, RankedTargets, entry_name
from .published import JoinAdvice

# With more settings, a defense could reach a better rank by chance.
MAX_SETTINGS = 8
UNDEFENDED = "none"
CREDITS = ("description", "paper", "releases")

# A record, and whether it is the user's own among published ones.
MarkedRecord = tuple[Record, bool]


@dataclass(frozen=True, eq=False)
class Board:
    """Records that can be compared, and the trade-off curve of each defense among them."""

    records: Sequence[MarkedRecord]
    # Sentences about the records that were left out because other code made them.
    left_out: Sequence[str] = ()
    # Whether a leak is judged by its ceiling, and not by the attack.
    by_ceiling: bool = False
    # Why its records are not on a published board, if they are the user's.
    join_advice: JoinAdvice | None = None
    track: Track = TASK

    @property
    def first(self) -> Record:
        return self.records[0][0]

    @property
    def title(self) -> str:
        return dataset_title(self.first)

    @cached_property
    def name(self) -> str:
        """Its title, without a model's owner or a default setting."""
        return short_names([self])[0]

    @property
    def size(self) -> str:
        """Its rows and folds in words, with its track and protocol unless they are the default."""
        first = self.first
        parts = [f"{first.dataset.rows:,} rows", count(first.folds, "fold")]
        if self.track is not TASK:
            parts.insert(0, f"{self.track.name} track")
        if self.bag_rows:
            parts.append(f"bags of {count(self.bag_rows, 'row')}")
        if first.protocol == "paper":
            parts.append("the papers' protocol")
        return ", ".join(parts)

    @property
    def method(self) -> str:
        return f"{self.size}, attacked by {', '.join(self.first.general_attackers)}"

    @cached_property
    def targets(self) -> RankedTargets:
        """The targets that are ranked. A secret that leaks under any seed counts under all."""
        records = [record for record, _ in self.records]
        clear = {key for record in records for key in self.track.clear_leaks(record)}
        predicted = [
            name
            for name in self.first.utility
            if any(record.utility[name].kept is not None for record in records)
        ]
        return RankedTargets(
            self.track,
            leaks=tuple(key for key in self.leaks if key in clear),
            tasks=tuple(name for name in self.track.tasks(self.first) if name in predicted),
            unseen=tuple(name for name in predicted if self.first.utility[name].unseen),
        )

    @cached_property
    def leaks(self) -> dict[Leak, Leakage]:
        """Every leak of its track, as the first record has it."""
        return self.track.leaks(self.first)

    @cached_property
    def why_unfit(self) -> str | None:
        """The reason why its records cannot be judged on its track, if there is one."""
        return next(filter(None, (self.track.why_unfit(each) for each, _ in self.records)), None)

    @property
    def bag_rows(self) -> int | None:
        """The number of rows that the attacker had of each whole person, if the track has that."""
        bags = (
            self.first.leakage[key.secret].whole_person for key in self.leaks if key.whole_person
        )
        return min((each.rows for each in bags if each), default=None)

    @cached_property
    def _all_points(self) -> dict[str, list[Point]]:
        """Every setting of each defense, with the newest record of each seed."""
        if self.why_unfit:
            return {}
        newest: defaultdict[tuple[str, bool, str], dict[int, Record]] = defaultdict(dict)
        for record, yours in sorted(self.records, key=lambda pair: pair[0].created):
            settings = json.dumps(record.defense.settings, sort_keys=True)
            newest[entry_name(record, yours), yours, settings][record.seed] = record
        records = (record for by_seed in newest.values() for record in by_seed.values())
        ceilings_tried = max(sum(map(_has_sampled_ceiling, records)), 1)
        points = defaultdict(list)
        for (name, yours, _), by_seed in newest.items():
            seeds = [by_seed[seed] for seed in sorted(by_seed)]
            if seeds[0].defense.name != UNDEFENDED:
                point = Point(seeds, self.targets, yours, ceilings_tried, self.by_ceiling)
                points[name].append(point)
        return {name: sorted(points[name], key=_settings_order) for name in sorted(points)}

    @cached_property
    def curves(self) -> dict[str, list[Point]]:
        """The settings of each defense that enter. They are picked by order, never by score."""
        return {
            name: [points[index] for index in spaced_rows(len(points), MAX_SETTINGS)]
            for name, points in self._all_points.items()
        }

    @property
    def points(self) -> list[Point]:
        return [point for points in self.curves.values() for point in points]

    @cached_property
    def releases(self) -> dict[str, str]:
        """What each defense releases: "vectors", "predictions" or "groups"."""
        defenses = {name: points[0].first.defense for name, points in self.curves.items()}
        return {
            name: credits_of(each).get("releases", "vectors") for name, each in defenses.items()
        }

    @cached_property
    def min_margins(self) -> dict[Leak, float]:
        """For each leak, the smallest `Point.margin` of any setting."""
        return {key: min(each.margin(key) for each in self.points) for key in self.targets.leaks}

    def setting(self, point: Point) -> str:
        """Returns a point's settings as they are shown."""
        return self._settings[point]

    @cached_property
    def _settings(self) -> dict[Point, str]:
        return {point: self._format_setting(point) for point in self.points}

    def _format_setting(self, point: Point) -> str:
        """Shows the settings that were given, and those that most of the curve does not share."""
        record = point.first
        curve = [each.first.defense.settings for each in self.curves[point.defense]]
        shown = {
            key: value
            for key, value in record.defense.settings.items()
            if record.was_set(key)
            or record.defense.made_outside
            or sum(each.get(key) == value for each in curve) <= len(curve) / 2
        }
        text = format_settings(shown) or "default"
        return f"{text} (mean of {len(point.records)} seeds)" if len(point.records) > 1 else text

    @cached_property
    def _scores_by_seed(self) -> list[dict[str | Leak, Score]]:
        one_per_seed = {record.seed: record for record, _ in self.records}.values()
        return [dict(chain(e.utility.items(), self.track.leaks(e).items())) for e in one_per_seed]

    @property
    def scores(self) -> dict[str | Leak, Score]:
        """The scores of every task, by its name, and of every leak of the track, for one seed."""
        return self._scores_by_seed[0]

    def baseline(self, target: str | Leak, key: str) -> float | None:
        """Returns one baseline of a task or a leak, averaged over the seeds."""
        scores = [
            each[target].baselines.get(key) for each in self._scores_by_seed if target in each
        ]
        return fmean(each.value for each in scores if each) if any(scores) else None

    @cached_property
    def notes(self) -> list[str]:
        """Sentences on what the board leaves out, and on the marks beside its names."""
        notes = [
            f"{name} is left out: even undefended, no leak of it is clear beyond "
            f"{self.track.floor}. That is not proof of privacy."
            for name in self.first.leakage
            if name not in self.targets.secrets and not self.why_unfit
        ]
        if self.targets.tasks:
            notes += [
                f"{name} is left out: even the undefended data does not clearly predict it."
                for name in self.track.tasks(self.first)
                if name not in self.targets.tasks
            ]
        if any(point.yours for point in self.points):
            notes.append("* marks your own records.")
        if any(point.first.defense.made_outside for point in self.points):
            notes.append(MADE_OUTSIDE)
        return [*notes, *self.warnings, *self.omissions]

    @property
    def join_notes(self) -> list[str]:
        return [self.join_advice.reason] if self.join_advice else []

    @cached_property
    def warnings(self) -> list[str]:
        """Warnings about external vectors, at every setting that the curves and the areas use."""
        reasons = {point: reliability_warning(point.records) for point in self.points}
        return [
            f"In doubt, at the setting {self.setting(point)}: {reason}."
            for point, reason in reasons.items()
            if reason
        ]

    @cached_property
    def omissions(self) -> list[str]:
        """Sentences about the records that share the board's conditions and are not shown."""
        sentences = [
            f"{name} has {len(points)} settings; {MAX_SETTINGS} evenly spaced ones enter."
            for name, points in self._all_points.items()
            if len(points) > MAX_SETTINGS
        ]
        all_points = (point for points in self._all_points.values() for point in points)
        used = {record.key for point in all_points for record in point.records}
        replaced = [
            entry_name(record, yours)
            for record, yours in self.records
            if record.key not in used and record.defense.name != UNDEFENDED
        ]
        if replaced and not self.why_unfit:
            sentences.append(
                f"Left out: {count(len(replaced), 'record')} ({_distinct(replaced)}), "
                "since a later run of the same setting and seed replaces each."
            )
        return [*sentences, *self.left_out]


def _distinct(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))


def _has_sampled_ceiling(record: Record) -> bool:
    return any(leak.proof and leak.proof.margin for leak in record.leakage.values())


def _settings_order(point: Point) -> list[tuple[str, float, str]]:
    settings = sorted(point.first.defense.settings.items())
    return [
        (key, value, "") if isinstance(value, int | float) else (key, 0, str(value))
        for key, value in settings
    ]


def boards_of(
    records: Iterable[MarkedRecord], by_ceiling: bool = False, track: Track = TASK
) -> list[Board]:
    """Groups scored records into boards.

    Real data comes before simulated data, tables before other inputs, and fuller boards first.
    """
    groups = defaultdict(list)
    for record, yours in records:
        if record.status == "ok" and record.leakage:
            groups[record.conditions].append((record, yours))
    boards = (
        on_track(replace(_of_one_version(each), by_ceiling=by_ceiling), track)
        for each in groups.values()
    )

    def order(board: Board) -> tuple[bool, bool, int, int, str]:
        data, folds = board.first.dataset, board.first.folds
        return data.simulated, data.inputs != "table", -len(board.curves), -folds, board.title

    return sorted(boards, key=order)


def on_track(board: Board, track: Track) -> Board:
    """Leaves out the records that the track cannot judge, unless that would leave none."""
    fit, unfit = [], defaultdict(list)
    for record, yours in board.records:
        if reason := track.why_unfit(record):
            unfit[reason].append(entry_name(record, yours))
        else:
            fit.append((record, yours))
    if not fit:
        return replace(board, track=track)
    left_out = [
        f"Left out: {count(len(names), 'record')} ({_distinct(names)}), since {reason}."
        for reason, names in unfit.items()
    ]
    return replace(board, records=fit, left_out=[*board.left_out, *left_out], track=track)


def _of_one_version(records: list[MarkedRecord]) -> Board:
    """Makes a board of one scoring version, with one version of each defense.

    The published records set the scoring version. Among several, today's wins, then the highest.
    A built-in defense enters with its highest version, and a plug-in with its last run's source.
    """
    published = [record for record, yours in records if not yours]
    versions = (record.scoring for record in published or (each for each, _ in records))
    scoring = max(versions, key=lambda each: (each == SCORING, each))
    newest_last = sorted(records, key=lambda pair: (pair[0].defense.version, pair[0].created))
    latest = {
        entry_name(record, yours): record.defense
        for record, yours in newest_last
        if record.scoring == scoring
    }
    kept, others = [], defaultdict(list)
    for record, yours in records:
        defense, name = record.defense, entry_name(record, yours)
        if record.scoring != scoring:
            others[f"scoring version {record.scoring}", f"version {scoring}"].append(name)
        elif defense.version != latest[name].version:
            ranked = f"version {latest[name].version}"
            others[f"defense version {defense.version}", ranked].append(name)
        elif defense.source_sha256 != latest[name].source_sha256:
            others["other source code", "that of the last run"].append(name)
        else:
            kept.append((record, yours))
    left_out = [
        f"Left out: {count(len(names), 'record')} of {theirs} ({_distinct(names)}), "
        f"since this board ranks {ours}."
        for (theirs, ours), names in others.items()
    ]
    if published and any(yours and record.scoring != scoring for record, yours in records):
        left_out.append("To rank your records alone, name their folder with --results.")
    return Board(kept, left_out)


def short_names(boards: Sequence[Board]) -> list[str]:
    """Returns a distinct name for each board, without a model's owner or a default setting."""
    titles = [re.sub(r"hf:(\S*/)?", "", _title_among(each, boards)) for each in boards]
    names, seen = [], Counter[str]()
    for title, board in zip(titles, boards, strict=True):
        name = f"{title}, {count(board.first.folds, 'fold')}" if titles.count(title) > 1 else title
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _title_among(board: Board, boards: Sequence[Board]) -> str:
    """Drops the dataset's settings, unless they were given or tell two of the boards apart.

    A record can state a setting that nobody gave, where its default has changed.
    """
    data, spec = board.first.dataset, board.first.spec
    given = spec.settings if isinstance(spec, RunSpec) else {}
    was_given = any(key in given or f"dataset.{key}" in given for key in data.settings)
    others = (each.first.dataset for each in boards if each.first.dataset.name == data.name)
    if was_given or not data.settings or any(each.settings != data.settings for each in others):
        return board.title
    return board.title.replace(f" {format_settings(data.settings)}", "", 1)


def credits_of(defense: DefenseInfo) -> dict[str, str]:
    """Returns a defense's `description`, `paper` and `releases`, where they are known.

    They come from its file if it is built in, and otherwise from the record.
    """
    is_built_in = not (defense.made_outside or defense.source_sha256)
    if is_built_in and (credits := _built_in_credits(defense.name)):
        return credits
    stored = defense.model_extra or {}
    return {key: str(stored[key]) for key in CREDITS if stored.get(key)}


@cache
def _built_in_credits(name: str) -> dict[str, str]:
    # Imported late, so that a command which describes no defense loads no plug-in.
    from veilbench.runner import catalog

    cls = catalog.defenses().get(name)
    return cls.credits() | {"releases": cls.releases} if cls else {}
