"""Does the work of `bench verify`: validates each record, reruns it, and lists the differences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rich.console import Group, RenderableType

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.formatting import count
from veilbench.core.progress import Stages
from veilbench.core.record import Record
from veilbench.datasets.loader import LoadOptions
from veilbench.evaluation.recording import Recorder
from veilbench.evaluation.run import Run
from veilbench.io import store
from veilbench.report.brief import setting_title
from veilbench.report.external import reliability_warning
from veilbench.report.terminal import Labelled, dataset_title, plain
from veilbench.runner.evaluate import evaluate_in_process

from .published import BOARDS, reference_records
from .record_validation import board_problems, form_problems, version_problems
from .rerun import CannotRerunError, RerunDifferences, RerunResolver, compare_with_rerun

OK, NEAR, FAILED, SKIPPED, WARNING = "ok", "near", "FAILED", "skipped", "warning"
OUTCOMES = {
    FAILED: "failed",
    NEAR: "repeated only approximately",
    SKIPPED: "passed without a rerun",
    OK: "passed with a rerun",
}
STATUS_WIDTH = 8


@dataclass
class Verification:
    """The checks of one record."""

    title: str
    # The status and the text of each check.
    checks: list[tuple[str, str]] = field(default_factory=list)

    def add(self, status: str, text: str) -> None:
        self.checks.append((status, text))

    def check(self, quality: str, problems: Iterable[str]) -> bool:
        """Adds a check that passes if there are no problems, and returns whether it passed."""
        text = "\n".join(problems)
        if text:
            self.add(FAILED, f"not {quality}. {text}")
        else:
            self.add(OK, quality)
        return not text

    def add_rerun(self, differences: RerunDifferences) -> None:
        listed = "\n".join(differences.lines)
        if not differences.lines:
            self.add(OK, "the scores repeat to four decimal places")
        elif differences.is_near:
            cause = "Training, or a small edit of the record, can cause that"
            self.add(NEAR, f"the scores differ within their intervals. {cause}:\n{listed}")
        else:
            self.add(FAILED, f"the scores do not repeat:\n{listed}")

    @property
    def status(self) -> str:
        statuses = {status for status, _ in self.checks}
        return next((each for each in (FAILED, SKIPPED, NEAR) if each in statuses), OK)

    def lines(self, verbose: bool) -> Iterator[RenderableType]:
        """Yields its title and its checks. Those that passed are left out unless `verbose`."""
        yield plain(self.title, "bold")
        shown = [(status, text) for status, text in self.checks if verbose or status != OK]
        for status, text in shown or [(OK, "every check passed, and the scores repeat")]:
            yield Labelled(status.ljust(STATUS_WIDTH), text, "red" if status == FAILED else "")


class _PendingRerun(NamedTuple):
    verification: Verification
    record: Record
    run: Run
    dataset: Dataset


def verify_records(
    paths: Sequence[Path], rerun: bool, device: str, stages: Stages
) -> list[Verification]:
    """Verifies the records in these files and folders."""
    files = list(_record_files(paths))
    references = reference_records(store.load_all(BOARDS)[0])
    resolver = RerunResolver(references, LoadOptions(device, stages))
    verifications = []
    by_dataset: defaultdict[int, list[_PendingRerun]] = defaultdict(list)
    for path in files:
        verification = Verification(str(path))
        verifications.append(verification)
        try:
            record = store.load(path)
        except InputError as error:
            verification.check("complete", [str(error)])
            continue
        verification.title += f": {setting_title(record)} on {dataset_title(record)}"
        if not verification.check("complete", form_problems(record)):
            continue
        is_current = verification.check("current", version_problems(record))
        verification.check("comparable with a published board", board_problems(record, references))
        if reason := reliability_warning([record]):
            verification.add(WARNING, reason)
        if not (rerun and is_current):
            reason = "Other code made it." if rerun else "--no-rerun was given."
            verification.add(SKIPPED, f"not rerun: {reason}")
            continue
        try:
            run, dataset = resolver.resolve(record)
        except CannotRerunError as error:
            verification.add(SKIPPED, f"not rerun: {error}")
        except InputError as error:
            verification.add(FAILED, f"its spec cannot be run. {error}")
        else:
            by_dataset[id(dataset)].append(_PendingRerun(verification, record, run, dataset))
    for group in by_dataset.values():
        _rerun(group, device, stages)
    return verifications


def _record_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no record at {path}.")
        files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"There is no record in {path}.")
        yield from files


def _rerun(group: Sequence[_PendingRerun], device: str, stages: Stages) -> None:
    """Reruns the records of one dataset together, so that they share their baselines."""
    dataset, runs = group[0].dataset, [each.run for each in group]
    try:
        reruns = {each.key: each for each in evaluate_in_process(runs, dataset, device, stages)}
    except InputError as error:
        if len(group) == 1:
            group[0].verification.add_rerun(RerunDifferences([f"The rerun failed: {error}"]))
        else:
            # Run them one by one, so that only the record with the bad input fails.
            for each in group:
                _rerun([each], device, stages)
        return
    data_sha256 = dataset.sha256()
    for each in group:
        rerun = reruns[Recorder(each.run, dataset, data_sha256).key]
        each.verification.add_rerun(compare_with_rerun(each.record, rerun))


def verification_report(verifications: Sequence[Verification], verbose: bool) -> Group:
    """Counts the outcomes, and then lists the checks of each record."""
    statuses = Counter(each.status for each in verifications)
    outcomes = [f"{statuses[key]:,} {text}" for key, text in OUTCOMES.items() if statuses[key]]
    lead = f"Of {count(len(verifications), 'record')}, {', '.join(outcomes)}."
    lines = (line for each in verifications for line in ("", *each.lines(verbose)))
    return Group(plain(lead, "bold"), *lines)
