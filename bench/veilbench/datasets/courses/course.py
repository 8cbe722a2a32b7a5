"""The viewings of a course, simulated or imported, as arrays."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from veilbench.core.dataset import Context, Dataset
from veilbench.core.inputs import Events, Steps, Table
from veilbench.core.secrets import Identity
from veilbench.core.target import Task
from veilbench.datasets.courses.clicks import ACTIONS, Click, Features, summarise
from veilbench.stats.arrays import Floats, Ints, number_by_appearance

COMPLETED_SHARE = 0.9
UNANSWERED = -1
# Positions are shares of the video's length.
CLICK_COLUMNS = ("time", "position", "previous_position", "playing", "rate")

_ACTION_NUMBERS = {action: number for number, action in enumerate(ACTIONS)}


class Viewing(NamedTuple):
    """One student's clicks on one video, in order, before their first answer."""

    student: int
    video: int
    length: float
    clicks: Sequence[Click]
    correct: int


@dataclass(frozen=True)
class Course:
    student: Ints
    video: Ints
    # 1, 0 or UNANSWERED.
    correct: Ints
    features: Floats
    clicks: Steps | None = None

    @classmethod
    def of(cls, viewings: Iterable[Viewing]) -> "Course":
        facts, features, actions, values = array("q"), array("d"), array("b"), array("d")
        for student, video, length, clicks, correct in viewings:
            facts.fromlist([student, video, correct, len(clicks)])
            features.fromlist([*summarise(clicks, length)])
            for action, position, previous, time, playing, rate in clicks:
                actions.append(_ACTION_NUMBERS[action])
                values.fromlist([time, position / length, previous / length, playing, rate])
        students, videos, results, lengths = np.asarray(facts).reshape(-1, 4).T.copy()
        steps = Steps(
            np.asarray(actions), np.asarray(values).reshape(-1, len(CLICK_COLUMNS)), lengths
        )
        # Rounding noise in a rate of exactly 1.25 would be a fingerprint of the arithmetic.
        table = np.asarray(features).reshape(-1, len(Features._fields)).round(9)
        return cls(students, videos, results, table, steps)

    def __len__(self) -> int:
        return len(self.student)

    def take(self, rows: Ints) -> "Course":
        clicks = None if self.clicks is None else self.clicks.take(rows)
        return Course(
            self.student[rows], self.video[rows], self.correct[rows], self.features[rows], clicks
        )

    def dataset(self, events: bool = False, context: bool = False) -> Dataset:
        """An encoder of events releases a vector for the video, so there the video is public."""
        person, video = number_by_appearance(self.student), number_by_appearance(self.video)
        videos = Context("video", video, int(video.max()) + 1)
        inputs: Table | Events = Table(self.features, Features._fields)
        if events and self.clicks is not None:
            inputs = Events(self.clicks, ACTIONS, video, videos.classes)
        completed = self.features[:, Features._fields.index("fracComp")] >= COMPLETED_SHARE
        tasks = (
            Task("cfa", self.correct, 2),
            Task("completed", completed.astype(np.int64), 2, unseen=True),
        )
        return Dataset(
            "",
            inputs,
            tasks=tuple(each for each in tasks if len(np.unique(each.values)) > 1),
            secrets=(Identity.of("student", person),),
            person=person,
            context=videos if events or context else None,
        )
