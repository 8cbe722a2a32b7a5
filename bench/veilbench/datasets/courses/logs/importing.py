"""Logs in, a course out, with an account of every line."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilbench.core.errors import InputError, unknown
from veilbench.core.progress import Stages, quietly
from veilbench.datasets.courses.clicks import ACTIONS, Features
from veilbench.datasets.courses.course import UNANSWERED, Course
from veilbench.datasets.courses.logs import tables
from veilbench.datasets.courses.logs.assembly import Assembly
from veilbench.datasets.courses.logs.files import FORMATS, read_logs
from veilbench.datasets.courses.logs.ledger import Ledger
from veilbench.io.parsing import inert


@dataclass(frozen=True)
class ImportedLogs:
    course: Course
    videos: list[str]
    lines: int
    learners: int
    # Events by the log's own names; and for each reason to skip lines, how many and the first.
    logged: dict[str, int]
    skipped: dict[str, tuple[int, str]]
    warnings: list[str]

    def summary(self) -> str:
        def listed(counts: Iterable[tuple[str, int]]) -> str:
            return ", ".join(f"{kind} {number:,}" for kind, number in counts if number)

        course = self.course
        answered = np.sum(course.correct != UNANSWERED)
        kept = np.bincount(course.clicks.tokens if course.clicks else [], minlength=len(ACTIONS))
        return (
            f"Learners: {self.learners:,} ({len(np.unique(course.student)):,} with a sequence)\n"
            f"Videos: {len(self.videos):,}\n"
            f"Sequences: {len(course):,} ({answered:,} with an answer)\n"
            f"Events in the log: {listed(self.logged.items())}\n"
            f"Events in the sequences: {listed(zip(ACTIONS, kept.tolist(), strict=True))}"
        )

    def write_features(self, path: Path) -> None:
        """With the columns of the published table, where `s` is the quiz result."""
        course = self.course
        with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
            writer = csv.writer(file)
            writer.writerow(("userID", "VidID", *Features._fields, "s"))
            rows = zip(course.student, course.video, course.features, course.correct, strict=True)
            for student, video, features, correct in rows:
                result = "" if correct == UNANSWERED else correct
                writer.writerow((student, inert(self.videos[video]), *features.tolist(), result))


def import_logs(
    paths: list[Path],
    log_format: str,
    answers: Path | None = None,
    problems: Path | None = None,
    videos: Path | None = None,
    stages: Stages = quietly,
    encoding: str | None = None,
) -> ImportedLogs:
    if log_format not in FORMATS:
        raise unknown("format", log_format, FORMATS)
    # The small files go first, so that a mistake in one shows at once.
    ledger = Ledger()
    lengths = tables.read_lengths(videos, encoding) if videos else {}
    video_of = tables.read_problems(problems, encoding) if problems else {}
    if answers:
        tables.read_answers(answers, ledger, encoding)
    passed_over = read_logs(paths, log_format, ledger, stages("Reading the logs"), encoding)
    if not ledger.videos:
        raise _nothing_found(ledger)
    assembly = Assembly(ledger, lengths, video_of)
    course = Course.of(assembly.viewings(stages("Replaying the viewings")))
    if not len(course):
        raise _nothing_found(ledger)
    if np.all(course.correct == UNANSWERED):
        assembly.warnings.append(_why_unanswered(bool(ledger.answers)))
    skipped = {why: (n, ledger.first_skipped[why]) for why, n in ledger.skipped.most_common()}
    logged = dict(ledger.logged.most_common())
    learners = len(assembly.names)
    warnings = passed_over + assembly.warnings
    return ImportedLogs(course, assembly.videos, ledger.lines, learners, logged, skipped, warnings)


def _nothing_found(ledger: Ledger) -> InputError:
    reasons = "".join(
        f"\n  {lines:,}: {reason} (first at {ledger.first_skipped[reason]})"
        for reason, lines in ledger.skipped.most_common()
    )
    return InputError(f"No usable video event is in the {ledger.lines:,} lines.{reasons}")


def _why_unanswered(has_answers: bool) -> str:
    cause = (
        "No answer could be matched to a viewing; --problems gives each problem's video"
        if has_answers
        else "The log has no answers; --answers takes a table of them"
    )
    return f"{cause}. Without a quiz result to learn, this serves for re-identification alone."
