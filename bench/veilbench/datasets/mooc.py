"""The table of Yang et al., and its simulated twin."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from veilbench.core.dataset import Dataset
from veilbench.core.warnings import WarningKind
from veilbench.datasets.courses.clicks import Features
from veilbench.datasets.courses.course import Course
from veilbench.datasets.courses.simulator import simulate_course
from veilbench.datasets.loader import FromFiles, LoadOptions, Simulated
from veilbench.datasets.viewings import EventsOrFeatures, LeastVideos, Viewings, ViewingsWithClicks
from veilbench.io.delimited import read_columns
from veilbench.io.downloads import Download
from veilbench.stats.arrays import number_by_appearance

TABLE = Download(
    path="mooc/behavior-performance.txt",
    urls=tuple(
        f"https://raw.githubusercontent.com/{commit}/behavior-performance.txt"
        for commit in (
            "lritchis/20875proj/3c60052f7bb4d40fca9070c10b3fb0657524ac69",
            "manavjhaveri5/ECE20875_MiniProject/7408dfbb5be6c4a06287c0940237f16ab6060504",
        )
    ),
    sha256=(
        "7e454b532c5dd8d658ed8f724843cbcee649abf11c616d13515e2d8343951b07",
        "c076d27d04e0e7d8473dfbd7d3f6fba468039dd7eb877874fe0f861e7ae4ac9f",
    ),
    most_bytes=10_000_000,
)
PUBLISHED_ROWS = 29_304
# Of the parsed numbers, so that the same table saved another way still matches.
PUBLISHED_CONTENT = "4eb347052b6bb677fc1188e8b17f6f7b87fda3d255a46d466d5b966fbe1eda3f"


class Mooc(Viewings, FromFiles):
    """How students with 45 or more videos watched each, and if they passed its quiz (cfa)."""

    name = "mooc"
    origin = (
        "Coursera's 'Networks: Friends, Money, and Bytes'; matches the counts in Yang et al. "
        "A Purdue ECE 20875 handout, copied on GitHub at lritchis/20875proj."
    )
    terms = (
        "No licence is stated, so Veilbench does not ship it. The rows describe real "
        "learners: check that your use is allowed, and do not try to find out who they are."
    )
    download = TABLE
    patterns = (TABLE.path,)

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        course = _read_table(path)
        if course.dataset().sha256() == PUBLISHED_CONTENT:
            return self.chosen(course)
        warning = (
            f"This is not the published table ({len(course):,} rows here, {PUBLISHED_ROWS:,} "
            "there). Cut, rounded and re-sorted copies circulate, and their scores differ."
        )
        return replace(self.chosen(course), warnings=(WarningKind.OTHER_COPY(warning),))


class MoocAll(Mooc):
    """The same table, with every student who has 2 or more videos."""

    name = "mooc-all"

    least_videos: LeastVideos = 2


def _read_table(path: Path) -> Course:
    table = read_columns(path, ("userID", "VidID", *Features._fields, "s"))
    student, video = (number_by_appearance(table.text(column)) for column in ("userID", "VidID"))
    features = np.column_stack([table.numbers(column) for column in Features._fields])
    correct = table.numbers("s")
    if (wrong := np.flatnonzero(~np.isin(correct, (0, 1)))).size:
        raise table.error(wrong[0], "s", "is not a quiz result, 0 or 1")
    # A repeated row could sit on both sides of a split, and be recognised there.
    seen: dict[tuple[int, int], int] = {}
    for row, pair in enumerate(zip(student.tolist(), video.tolist(), strict=True)):
        if seen.setdefault(pair, row) != row:
            problem = f"repeats this student's video from line {table.lines[seen[pair]]}"
            raise table.error(row, "VidID", problem)
    return Course(student, video, correct.astype(np.int64), features)


class SimulatedClicks(ViewingsWithClicks, Simulated):
    """The clicks of made-up students. The events behind the real table are not public."""

    name = "clicks-sim"

    students: int = Field(104, ge=2, le=100_000)
    """How many to simulate."""
    videos: int = Field(92, ge=2, le=10_000)
    """How many the course has. Each student watches half of them or more."""

    def build(self, options: LoadOptions) -> Dataset:
        course = Course.of(simulate_course(self.students, self.videos))
        return replace(self.chosen(course), simulated=True)


class SimulatedMooc(SimulatedClicks):
    """The nine features of those made-up clicks."""

    name = "mooc-sim"

    inputs: EventsOrFeatures = "features"
