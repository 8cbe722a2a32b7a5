"""The table of Yang et al., and its simulated twin."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from veilbench.bench.arrays import Floats
from veilbench.bench.data.clicks import Features, summarise
from veilbench.bench.data.dataset import Dataset, Labels, Table, number_by_appearance
from veilbench.bench.data.delimited import read_sheet
from veilbench.bench.data.simulator import simulate_course
from veilbench.bench.data.sources import Download
from veilbench.bench.errors import InputError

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
COMPLETED_SHARE = 0.9


def read_mooc(path: Path, name: str, least_videos: int) -> Dataset:
    sheet = read_sheet(path, ("userID", "VidID", *Features._fields, "s"))
    student = number_by_appearance(sheet.text("userID"))
    features = np.column_stack([sheet.numbers(column) for column in Features._fields])
    correct = sheet.numbers("s")
    if (wrong := np.flatnonzero(~np.isin(correct, (0, 1)))).size:
        raise sheet.error(wrong[0], "s", "is not a quiz result, 0 or 1")
    # A repeated row could sit on both sides of a split, and be recognised there.
    seen: dict[tuple[int, str], int] = {}
    for row, pair in enumerate(zip(student.tolist(), sheet.text("VidID"), strict=True)):
        if seen.setdefault(pair, row) != row:
            problem = f"repeats this student's video from line {sheet.lines[seen[pair]]}"
            raise sheet.error(row, "VidID", problem)

    kept = np.bincount(student)[student] >= least_videos
    if len(np.unique(student[kept])) < 2:
        raise InputError(
            f"{name} needs two or more students with at least {least_videos} videos, and {path} "
            f"has {len(np.unique(student[kept]))}."
        )
    dataset = _course(name, features[kept], correct[kept], student[kept])
    if _course("", features, correct, student).sha256() == PUBLISHED_CONTENT:
        return dataset
    note = (
        f"This is not the published table ({len(student):,} rows here, {PUBLISHED_ROWS:,} there). "
        "Cut, rounded and re-sorted copies circulate, and their scores are not comparable."
    )
    return replace(dataset, notes=(note,))


def simulated_mooc(students: int = 104, videos: int = 92) -> Dataset:
    viewings = list(simulate_course(students, videos))
    features = np.array([summarise(v.clicks, v.length, v.submitted) for v in viewings])
    dataset = _course(
        "mooc-sim",
        # Rounding noise in a rate of exactly 1.25 would be a fingerprint of the arithmetic.
        features.round(9),
        [viewing.correct for viewing in viewings],
        [viewing.student for viewing in viewings],
    )
    return replace(dataset, simulated=True)


def _course(name: str, features: Floats, correct: ArrayLike, student: ArrayLike) -> Dataset:
    person = number_by_appearance(student)
    completed = features[:, Features._fields.index("fracComp")] >= COMPLETED_SHARE
    return Dataset(
        name,
        Table(features, Features._fields),
        tasks=(
            Labels("cfa", np.asarray(correct, dtype=np.int64), 2),
            Labels("completed", completed.astype(np.int64), 2, unseen=True),
        ),
        secrets=(Labels("student", person, int(person.max()) + 1, "identity"),),
        person=person,
    )
