"""Does the work of `bench compare`.

Two defenses are ordered as their board ranks them. Two records have no ranking, so one is better
only if it is clearly better in utility or in leak, and not clearly worse in the other.
"""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from veilbench.cli.console import notice
from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import format_settings
from veilbench.core.shares import Interval, Share
from veilbench.core.tracks import TRACKS
from veilbench.io import store
from veilbench.report.external import defense_title, reliability_warning

from .answers import context, drawback, kept_by, whole_percent
from .boards import UNDEFENDED, Board, boards_of
from .points import Point
from .published import conditions_with_version
from .ranking import Ranking, Standing, rank, utility_sign
from .selection import BoardSelection
from .tables import TextTable, format_share, score_cell, score_headers

# The verdict for each ground on which a ranking orders two defenses. `a` is the one listed first.
VERDICTS = {
    "utility": (
        "{a} ranks above {b}. Both are within the budget, and {a} keeps clearly more utility: "
        "{a_kept} against {b_kept}."
    ),
    "tie": "{a} and {b} tie. No clear difference in utility: {a} {a_kept}, {b} {b_kept}.",
    "close": (
        "{a} ranks above {b}, but narrowly. No clear difference in utility: {a} {a_kept}, "
        "{b} {b_kept}."
    ),
    "unranked": "{a} ranks above {b}, because {b} {b_drawback}.",
    "neither": "neither is ranked, because {a} {a_drawback} and {b} {b_drawback}.",
    "undecided": "{a} and {b} cannot be ranked.",
}
RECORD_VERDICTS = {
    "dominance": "{a} is better than {b}.",
    "trade-off": "{a} and {b} trade utility against leak.",
    "unclear": "{a} and {b} cannot be told apart.",
    "seed": "{a} and {b} are one setting, and differ only by luck.",
}
GROUNDS_WITH_A_WINNER = ("utility", "close", "unranked", "dominance")


def ground_of(ranking: Ranking, a: Standing, b: Standing) -> str:
    """Returns the key in `VERDICTS` for two defenses of one ranking, where `a` is listed first."""
    if ranking.obstacle:
        return "undecided"
    if not b.contends:
        return "unranked" if a.contends else "neither"
    if a.rank and b.rank and a.rank.number != b.rank.number:
        return "utility" if utility_sign(a.point, b.point) else "close"
    return "tie"


class Contender(NamedTuple):
    """One of the two settings in a comparison."""

    name: str
    standing: Standing
    setting: str = ""

    @property
    def point(self) -> Point:
        return self.standing.point


@dataclass(frozen=True)
class Comparison:
    """The differences between two settings on one board. Each is `a` minus `b`."""

    ranking: Ranking
    a: Contender
    b: Contender
    # It is False where two records were named, so that no budget chose the settings.
    is_ranked: bool = True

    @cached_property
    def kept(self) -> Interval | None:
        ours, theirs = self.a.point.kept, self.b.point.kept
        return ours.minus(theirs) if ours and theirs else None

    def _leaks(self, contender: Contender) -> list[Share]:
        return contender.point.every_leak(self.ranking.secrets)

    @cached_property
    def leak(self) -> Interval | None:
        """The largest leak share of `a` minus the largest of `b`."""
        if not self.ranking.secrets:
            return None
        ours, theirs = self._leaks(self.a), self._leaks(self.b)
        return Interval.largest(Interval.smallest(map(each.minus, theirs)) for each in ours)

    @property
    def is_paired(self) -> bool:
        shares = self.a.point.kept, self.b.point.kept, *self._leaks(self.a), *self._leaks(self.b)
        return all(each.uncertainty for each in shares if each)

    @cached_property
    def _judged(self) -> tuple[str, Contender, Contender]:
        """The ground of the verdict, and the two settings with any better one first."""
        a, b = self.a, self.b
        if self.is_ranked:
            order = {each.point: at for at, each in enumerate(self.ranking.standings)}
            a, b = sorted((a, b), key=lambda each: order.get(each.point, len(order)))
            return ground_of(self.ranking, a.standing, b.standing), a, b
        utility, leak = (each.sign if each else 0 for each in (self.kept, self.leak))
        ours, theirs = (
            each.point.first.defense.model_dump(exclude={"found", "description", "paper"})
            for each in (a, b)
        )
        if not (utility or leak):
            return "unclear", a, b
        if ours == theirs:
            return "seed", a, b
        if utility == leak:
            return "trade-off", a, b
        return ("dominance", a, b) if utility > leak else ("dominance", b, a)

    @property
    def better(self) -> str | None:
        ground, first, _ = self._judged
        return first.name if ground in GROUNDS_WITH_A_WINNER else None

    def _verdict(self) -> list[str]:
        """Returns the verdict, and then what counts against each of the two."""
        ground, a, b = self._judged
        words = {"a": a.name, "b": b.name}
        for key, each in (("a", a), ("b", b)):
            words[f"{key}_kept"] = kept_by(each.point)
            words[f"{key}_drawback"] = drawback(self.ranking, each.standing)
        sentences = [(VERDICTS | RECORD_VERDICTS)[ground].format(**words)]
        for each in (a, b):
            if self.is_ranked and each.name != UNDEFENDED:
                sentences += remarks(self.ranking, each.standing)
            elif reason := reliability_warning(each.point.records):
                sentences.append(f"Warning: {reason}.")
        return sentences

    def _differences(self) -> list[str]:
        """Says whether the two clearly differ in utility and in leak, unless the verdict does."""

        def in_words(sign: int, name: str, better: str, shares: list[str]) -> str:
            if not sign:
                a, b = shares
                return f"No clear difference in {name}: {self.a.name} {a}, {self.b.name} {b}."
            winner = self.a if sign > 0 else self.b
            return f"{winner.name} {better}: {' against '.join(shares[::sign])}."

        sentences, points = [], (self.a.point, self.b.point)
        if self.kept and self._judged[0] not in ("utility", "tie", "close"):
            kept = list(map(kept_by, points))
            sentences.append(
                in_words(self.kept.sign, "utility", "keeps clearly more utility", kept)
            )
        if self.leak:
            leaks = [whole_percent(each.worst_test_leak(self.ranking.secrets)) for each in points]
            sentences.append(in_words(-self.leak.sign, "leak", "leaks clearly less", leaks))
        return sentences

    @property
    def answer(self) -> str:
        opening = context(self.ranking, with_budget=self.is_ranked)
        return " ".join([f"{opening},", *self._verdict(), *self._differences()])

    def table(self, verbose: bool) -> TextTable:
        board, secrets = self.ranking.board, self.ranking.secrets
        headers, rows = ["Defense", "Setting", "Utility kept", "Leak share"], []
        for name, (point, *_), setting in (self.a, self.b):
            shares = map(format_share, (point.kept, point.leak(secrets)))
            scores = (score_cell(point, each) for each in board.scores if verbose)
            rows.append([name, setting or "default", *shares, *scores])
        headers += score_headers(board) if verbose else []
        difference = ["(difference)", "", *map(format_share, (self.kept, self.leak))]
        difference += [""] * (len(headers) - len(difference))
        how = "paired by person" if self.is_paired else "unpaired, and so is wide"
        notes = [f"In brackets are 95% intervals. That of the difference is {how}."]
        title = f"{board.name}: {board.size}"
        return TextTable(title, self.answer, headers, rows, [difference], notes, name_column=0)

    def as_dict(self) -> dict[str, Any]:
        has_budget = self.is_ranked and not self.ranking.obstacle
        return {
            "utility_kept": self.kept._asdict() if self.kept else None,
            "leak_share": self.leak._asdict() if self.leak else None,
            "budget": self.ranking.budget if has_budget else None,
            "paired": self.is_paired,
            "answer": self.answer,
            "track": self.ranking.board.track.name,
            "better": self.better,
            "ground": self._judged[0],
        }


def remarks(ranking: Ranking, standing: Standing) -> list[str]:
    """Returns the sentences about one defense that follow a verdict on it."""
    name, sentences = standing.point.defense, []
    if standing.contends and standing.over_on_test:
        sentences.append(f"But {name} {drawback(ranking, standing)}.")
    if (kind := ranking.board.releases[name]) != "vectors":
        sentences.append(f"{name} releases {kind}, not vectors.")
    if reason := reliability_warning(standing.point.records):
        sentences.append(f"Warning: {reason}.")
    return sentences


def compare(a: str, b: str, selection: BoardSelection) -> Comparison:
    """Compares two defenses by their names, or two records by their paths."""
    are_paths = [each.lower().endswith(".json") or Path(each).is_file() for each in (a, b)]
    if all(are_paths):
        return _compare_records(a, b, selection)
    if any(are_paths):
        raise InputError("Give two defenses or the paths of two records, not one of each.")
    return _compare_defenses(a, b, selection)


def _compare_records(a: str, b: str, selection: BoardSelection) -> Comparison:
    if selection != BoardSelection(secret=selection.secret, track=selection.track):
        raise InputError(
            "Two records are compared as they are. Only --secret, --track and --json apply."
        )
    records = [store.load(Path(each)) for each in (a, b)]
    for path, record in zip((a, b), records, strict=True):
        if record.status != "ok":
            raise InputError(f"{path} is of a run that failed: {record.error}")
        if record.protocol == "paper":
            raise InputError(f"{path} is of the papers' protocol, which understates leaks.")
    ours, theirs = map(conditions_with_version, records)
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise InputError(f"These cannot be compared: they differ in {', '.join(differing)}.")
    board = Board([(each, False) for each in records], track=TRACKS[selection.track])
    if board.why_unfit:
        raise InputError(f"These cannot be compared on this track: {board.why_unfit}.")
    (ranking,) = selection.rankings([board])
    names = [defense_title(each.defense) for each in records]
    if names[0] == names[1]:
        names = [f"{names[0]} (A)", f"{names[1]} (B)"]
    first, second = (
        Contender(
            name,
            Standing(Point([record], board.targets), qualifies=False),
            format_settings(
                {k: v for k, v in record.defense.settings.items() if record.was_set(k)}
            ),
        )
        for name, record in zip(names, records, strict=True)
    )
    return Comparison(ranking, first, second, is_ranked=False)


def _compare_defenses(a: str, b: str, selection: BoardSelection) -> Comparison:
    """Compares two defenses on the first board that has both. The user's own runs come first."""
    records = selection.records()
    boards = selection.boards(records)
    # A published board leaves out the user's runs of another scoring version. They get their own.
    shown = {(board.first.conditions, board.first.scoring) for board in boards}
    apart = (e for e, yours in records if yours and (e.conditions, e.scoring) not in shown)
    own_boards = boards_of(((each, False) for each in apart), track=TRACKS[selection.track])
    candidates = [
        (ranking, contenders_of(ranking))
        for ranking in selection.rankings([*own_boards, *boards])
        if ranking.board.first.protocol != "paper"
    ]
    with_both = [(ranking, named) for ranking, named in candidates if a in named and b in named]

    def is_own(ranking: Ranking, named: dict[str, Contender]) -> bool:
        has_both = all(_own_name(each) in named for each in (a, b))
        return ranking.board in own_boards or has_both

    with_both.sort(key=lambda pair: not is_own(*pair))
    chosen = with_both[0][0].board if with_both else None
    for board in boards:
        _tell_unused_runs(board, chosen, (a, b))
    if not with_both:
        for board in boards:
            if board.why_unfit and {a, b} & {each.defense.name for each, _ in board.records}:
                raise InputError(f"{board.title}: {rank(board).obstacle}")
        names = {name for _, named in candidates for name in named}
        if missing := [name for name in (a, b) if name not in names]:
            raise unknown("defense in these records:", missing[0], names)
        raise InputError(
            f"No board has both {a} and {b}. Run them with the same data, folds and attackers."
        )
    ranking, named = with_both[0]
    datasets = {each.board.first.dataset.name for each, _ in with_both}
    if others := datasets - {ranking.board.first.dataset.name}:
        notice(f"--dataset compares them on {', '.join(sorted(others))}.")
    if ranking.obstacle:
        notice(ranking.obstacle)
    if _own_name(a) != _own_name(b) and all(_own_name(each) in named for each in (a, b)):
        a, b = _own_name(a), _own_name(b)
    for name in (a, b):
        if not named[name].point.yours and _own_name(name) in named:
            notice(f"This is the published {name}. Yours is {shlex.quote(_own_name(name))}.")
    return Comparison(ranking.deciding, named[a], named[b])


def _own_name(name: str) -> str:
    return f"{name.removesuffix(' *')} *"


def _tell_unused_runs(board: Board, chosen: Board | None, names: tuple[str, str]) -> None:
    """Prints why the user's runs of these defenses on this board are not the ones compared."""
    if not any(yours and record.defense.name in names for record, yours in board.records):
        return
    if chosen and chosen.first.dataset.name != board.first.dataset.name:
        return
    is_chosen = chosen is not None and chosen.first.conditions == board.first.conditions
    if board.join_advice and not is_chosen:
        notice(str(board.join_advice))
    for line in board.left_out:
        notice(line)


def contenders_of(ranking: Ranking) -> dict[str, Contender]:
    """Returns each defense at its chosen setting, under every name that the user may give.

    If no budget can be ranked, each is at its least leaky setting.
    """
    board, named = ranking.board, {}
    undefended = {each.seed: each for each, _ in board.records if each.defense.name == UNDEFENDED}
    if undefended and not board.why_unfit:
        point = Point(list(undefended.values()), board.targets, by_ceiling=board.by_ceiling)
        named[UNDEFENDED] = Contender(UNDEFENDED, Standing(point, qualifies=False))
    for standing in ranking.deciding.standings:
        point, setting = standing.point, board.setting(standing.point)
        contender = Contender(point.defense, standing, "" if setting == "default" else setting)
        named[point.defense] = contender
        named.setdefault(defense_title(point.first.defense), contender)
        named.setdefault(point.first.defense.name, contender)
    return named
