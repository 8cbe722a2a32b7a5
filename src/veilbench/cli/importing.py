"""`bench data import`."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from veilbench import catalog
from veilbench.bench.data.clicks import ACTIONS
from veilbench.bench.data.course import UNANSWERED
from veilbench.bench.datasets import imported
from veilbench.bench.errors import InputError
from veilbench.bench.files import check_output, replacing, writing
from veilbench.bench.logs.importing import ImportedLogs, import_logs
from veilbench.cli.console import notice, progress, show
from veilbench.leaderboard.terminal import count, plain, table


def import_and_report(
    files: list[Path],
    log_format: str,
    name: str,
    answers: Path | None,
    problems: Path | None,
    videos: Path | None,
    output: Path | None,
) -> None:
    target = imported.path_of(name)
    if name in catalog.built_in_datasets() and not target.exists():
        raise InputError(f"{name} is a built-in dataset. Choose another --name.")
    if output:
        check_output(output, [*files, answers, problems, videos])
    with progress() as stages:
        found = import_logs(files, log_format, answers, problems, videos, stages)
    with ExitStack() as finishing:
        if output:
            finishing.enter_context(writing(output))
            found.write_features(finishing.enter_context(replacing(output)))
        with writing(target):
            imported.save(name, found.course, found.videos)
    _report(found)
    for warning in found.warnings:
        show(plain(f"Warning: {warning}", "yellow"))
    if output:
        notice(f"Features: {output}")
    notice(
        f"Saved {target}\nNext: bench run --dataset {name} --defense none --attack all\n"
        "Add --encoder lstm to learn from the events instead of the nine features."
    )


def _report(found: ImportedLogs) -> None:
    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{kind} {number:,}" for kind, number in counts.items() if number)

    course = found.course
    answered = np.sum(course.correct != UNANSWERED)
    kept = np.bincount(course.clicks.tokens if course.clicks else [], minlength=len(ACTIONS))
    show(
        plain(f"Read {count(found.lines, 'line')}.", "bold"),
        plain(
            f"Learners: {found.learners:,} ({len(np.unique(course.student)):,} with a sequence)\n"
            f"Videos: {len(found.videos):,}\n"
            f"Sequences: {len(course):,} ({answered:,} with an answer)\n"
            f"Events in the log: {listed(found.logged)}\n"
            f"Events in the sequences: {listed(dict(zip(ACTIONS, kept.tolist(), strict=True)))}"
        ),
    )
    if found.skipped:
        rows = [(f"{lines:,}", why, first) for why, (lines, first) in found.skipped.items()]
        show("", table(("Skipped", "Reason", "First at"), rows))
