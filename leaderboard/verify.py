"""`bench verify`: the checks of each record, and what they come to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.formatting import count, format_settings
from veilbench.core.progress import Stages
from veilbench.core.record import Record
from veilbench.datasets.loader import LoadOptions
from veilbench.evaluation.recording import blank_record
from veilbench.evaluation.run import Run
from veilbench.io import store
from veilbench.report.external import defense_title, doubt
from veilbench.report.terminal import dataset_title
from veilbench.runner.evaluate import run_cells

from .joining import standards
from .published import BOARDS
from .record_validation import flaws, mismatches, staleness
from .rerun import NotHereError, Planner, compared

OK, FAILED, SKIPPED, WARNING = "ok", "FAILED", "skipped", "warning"
NEAR = "near"
ROUGHLY = "the scores are only within their intervals, as after training, or a small edit"
WHOLE, CURRENT = "whole", "current"
COMPARABLE = "comparable with a published board"
REPEATS, DIFFER = "the scores repeat", "the scores do not repeat"


@dataclass
class Findings:
    path: Path
    record: Record | None = None
    # Each one's result, and its words.
    lines: list[tuple[str, str]] = field(default_factory=list)

    def check(self, title: str, problems: Iterable[str]) -> bool:
        found = "\n".join(problems)
        self.lines.append((FAILED, f"not {title}. {found}") if found else (OK, title))
        return not found

    def has(self, result: str) -> bool:
        return any(own == result for own, _ in self.lines)

    @property
    def title(self) -> str:
        if self.record is None:
            return str(self.path)
        defense = self.record.defense
        typed = {k: v for k, v in defense.settings.items() if self.record.was_set(k)}
        name = f"{defense_title(defense)} {format_settings(typed)}".rstrip()
        return f"{self.path}: {name} on {dataset_title(self.record)}"


def verified(paths: Sequence[Path], rerun: bool, device: str, stages: Stages) -> list[Findings]:
    everything = [Findings(path) for path in _files(paths)]
    boards = standards(store.load_all(BOARDS)[0])
    plan = Planner(boards, LoadOptions(device, stages))
    waiting: defaultdict[int, list[tuple[Findings, Run, Dataset]]] = defaultdict(list)
    for found in everything:
        try:
            record = found.record = store.load(found.path)
        except InputError as error:
            found.check(WHOLE, [str(error)])
            continue
        if not found.check(WHOLE, flaws(record)):
            continue
        is_current = found.check(CURRENT, staleness(record))
        found.check(COMPARABLE, mismatches(record, boards))
        if reason := doubt([record]):
            found.lines.append((WARNING, reason))
        try:
            if not (rerun and is_current):
                raise NotHereError("Other code made it." if rerun else "--no-rerun was given.")
            cell, dataset = plan(record)
            waiting[id(dataset)].append((found, cell, dataset))
        except NotHereError as error:
            found.lines.append((SKIPPED, f"not rerun: {error}"))
        except InputError as error:
            found.lines.append((FAILED, f"its command cannot be run. {error}"))
    for group in waiting.values():
        _rerun(group, device, stages)
    return everything


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no record at {path}.")
        if not (found := sorted(path.rglob("*.json")) if path.is_dir() else [path]):
            raise InputError(f"There is no record in {path}.")
        yield from found


def _rerun(group: Sequence[tuple[Findings, Run, Dataset]], device: str, stages: Stages) -> None:
    """Together, so that they share their baselines."""
    dataset, cells = group[0][2], [cell for _, cell, _ in group]
    try:
        again = {each.key: each for each in run_cells(cells, dataset, device, stages)}
    except InputError as error:
        if len(group) == 1:
            group[0][0].lines.append((FAILED, f"{DIFFER}. The rerun failed: {error}"))
        for each in group if len(group) > 1 else ():
            _rerun([each], device, stages)
        return
    sha256 = dataset.sha256()
    for found, cell, _ in group:
        if found.record:
            rerun = again[blank_record(cell, dataset, sha256).key]
            is_exact, is_near, words = compared(found.record, rerun)
            if is_exact:
                found.lines.append((OK, f"{REPEATS} {words}"))
            else:
                found.lines.append(
                    (NEAR, f"{ROUGHLY}: {words}") if is_near else (FAILED, f"{DIFFER}. {words}")
                )


def conclusion(everything: Sequence[Findings]) -> str:
    failed = sum(each.has(FAILED) for each in everything)
    skipped = sum(each.has(SKIPPED) and not each.has(FAILED) for each in everything)
    near = sum(each.has(NEAR) and not each.has(FAILED) for each in everything)
    repeated, nearly = len(everything) - failed - skipped - near, f"{near} came only near, "
    return (
        f"Of {count(len(everything), 'record')}, {repeated} passed with a rerun, "
        f"{nearly * bool(near)}{skipped} passed without one, and {failed} failed."
    )
