"""Does the work of `bench attack`: sets one attacker on each defense of a published board."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from rich.console import Group

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import count
from veilbench.core.progress import Stages
from veilbench.core.record import Record
from veilbench.core.shares import Interval
from veilbench.core.spec import ALL, RunSpec
from veilbench.datasets.loader import LoadOptions
from veilbench.report.external import defense_title
from veilbench.report.terminal import join_present, metric_name, plain, table, with_interval
from veilbench.runner import catalog
from veilbench.runner.evaluate import Plan, evaluate
from veilbench.runner.executors import SweepOptions
from veilbench.runner.resolve import resolve_and_load

from .boards import Board
from .comparison import Contender, contenders_of
from .ranking import rank
from .selection import BoardSelection


class AttackScore(NamedTuple):
    """The attacker's own score on single test rows, beside that of the board's strongest."""

    defense: str
    setting: str
    secret: str
    metric: str
    value: float
    published: Interval

    @property
    def clearly_beats(self) -> bool:
        return self.value > self.published.high

    @property
    def outcome(self) -> str:
        if self.clearly_beats:
            return "beats it"
        # Published scores are rounded, and a difference that the table cannot show is none.
        is_higher = round(self.value, 3) > round(self.published.value, 3)
        return "not clearly higher" if is_higher else ""

    def as_dict(self) -> dict[str, Any]:
        names = {"defense": self.defense, "secret": self.secret}
        return names | {"value": self.value, "published": self.published.value}


@dataclass(frozen=True)
class Challenge:
    """How one attacker did against a board."""

    attacker: str
    board: Board
    scores: Sequence[AttackScore]
    # What was left out, and where the runs differ from the published ones.
    notes: Sequence[str]
    failures: Sequence[str]

    def summary(self, verbose: bool) -> Group:
        """Lays out the answer and the scores. `verbose` adds the settings and the intervals."""
        rows = []
        for each in self.scores:
            defense = join_present(" ", each.defense, each.setting) if verbose else each.defense
            published = with_interval(each.published) if verbose else f"{each.published.value:.3f}"
            secret = f"{each.secret} ({metric_name(each.metric)})"
            rows.append((defense, secret, f"{each.value:.3f}", published, each.outcome))
        beaten = dict.fromkeys(each.defense for each in self.scores if each.clearly_beats)
        finding = "does not clearly beat any published leak"
        if beaten:
            finding = f"clearly beats the published leak of {', '.join(beaten)}"
        answer = f"On {self.board.title}, {self.attacker} {finding}."
        headers = "Defense", "Secret", self.attacker, "Published" + " (95%)" * verbose, ""
        return Group(plain(answer, "bold"), "", table(headers, rows), "")


def challenge(
    name: str,
    dataset: str,
    encoder: str | None,
    only: Sequence[str],
    how: SweepOptions,
    stages: Stages,
) -> Challenge:
    """Runs each row of a board again, at its setting, folds and seeds, with one attacker."""
    if name == ALL:
        raise InputError("Name one attacker. The published leaks are already those of all.")
    attacker = catalog.classifier(name)
    board, notes = _published_board(dataset, encoder)
    rows = _rows(board, only, attacker.aimed_at)
    if outside := [key for key, row in rows.items() if row.point.first.defense.made_outside]:
        notes.append(f"Left out, since their vectors are not here: {', '.join(outside)}.")
    published = [
        (record, replace(record.spec, attacks=[name]))
        for row in rows.values()
        for record in row.point.records
        if isinstance(record.spec, RunSpec)
    ]
    if not published:
        raise InputError(" ".join(["No defense is left to attack.", *notes]))
    runs = resolve_and_load([spec for _, spec in published], LoadOptions(how.device, stages))
    secrets = [each.name for each in runs[0][1].labelled.secrets]
    if not secrets:
        raise InputError(f"The secret of {dataset} has no classes, which {attacker.name} needs.")

    # No utility is shown, and the slower models of the tasks would take most of the time.
    runs = [(replace(run, utility_models=run.utility_models[:1]), data) for run, data in runs]
    plan, progress = Plan(runs), stages(f"Attacking {count(len(runs), 'release')}")
    progress(0)
    for done, _ in enumerate(evaluate(plan, how.workers(plan.runs)), 1):
        progress(done / len(runs))
    reruns = {old.key: new for (old, _), new in zip(published, plan.records, strict=True)}

    scores, failures = [], []
    for defense, row in rows.items():
        if defense in outside:
            continue
        old = row.point.records
        new = [reruns[each.key] for each in old]
        if errors := [each.error for each in new if each.status == "failed"]:
            failures.append(f"The attack on {defense} failed, and has no score. {errors[0]}")
            continue
        notes += _differences(old[0], new[0], runs[0][1])
        for secret in secrets:
            # The record's own `value` may be that of a specialised attacker.
            value = fmean(each.leakage[secret].by_attack[attacker.name] for each in new)
            leaks = [each.leakage[secret] for each in old]
            figures = leaks[0].metric, value, Interval.mean(leaks)
            scores.append(AttackScore(defense, row.setting, secret, *figures))
    return Challenge(attacker.name, board, scores, list(dict.fromkeys(notes)), failures)


def _published_board(dataset: str, encoder: str | None) -> tuple[Board, list[str]]:
    """Returns a dataset's board, and a note if it has others."""
    selection = BoardSelection(published=True, dataset=dataset)
    boards = {each.first.encoder.name: each for each in selection.boards(selection.records())}
    if not boards or (encoder and encoder not in boards):
        raise unknown(f"encoder on the boards of {dataset}:", encoder or "", boards)
    board = boards.pop(encoder or next(iter(boards)))
    if encoder or not boards:
        return board, []
    return board, [f"{dataset} has another board for --encoder {' and for '.join(boards)}."]


def _rows(board: Board, only: Sequence[str], aimed_at: str | None) -> dict[str, Contender]:
    """Returns the undefended data and each defense, at the setting that the board shows."""
    named = contenders_of(rank(board))
    rows = {}
    for row in named.values():
        defense = row.point.first.defense
        rows[defense_title(defense) if defense.our_change else defense.name] = row
    for name in only:
        if name not in rows:
            raise unknown(f"defense on the board of {board.title}:", name, rows)
    wanted = only or ([aimed_at] if aimed_at else rows)
    return {name: row for name, row in rows.items() if name in wanted}


def _differences(published: Record, rerun: Record, dataset: Dataset) -> Iterator[str]:
    """Describes what else, beside the attacker, may have moved a score."""
    old, new = published.defense, rerun.defense
    if published.scoring != rerun.scoring:
        yield (
            f"The board is of scoring version {published.scoring}, and these runs are of version "
            f"{rerun.scoring}, so part of a difference may be due to the protocol. To see how "
            "much, run this command with a built-in attacker too."
        )
    # Further unseen tasks move no leak, so they are not mentioned.
    if not dataset.extends(published.dataset.sha256):
        yield f"This copy of {rerun.dataset.name} is not the one that the board was made from."
    if published.conditions_by_name["encoder"] != rerun.conditions_by_name["encoder"]:
        yield "The encoder's settings have changed since the board was made."
    if (old.version, old.settings) != (new.version, new.settings):
        yield f"{old.name} or its default settings have changed since the board was made."
    elif new.depends_on_luck:
        yield "A defense that draws random numbers was fitted again, and its leak varies by fit."
