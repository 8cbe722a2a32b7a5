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

# A video counts as completed when at least this share of it was played.
COMPLETED_SHARE = 0.9
UNANSWERED = -1
# The numbers stored for each click. Positions are stored as shares of the video's length.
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
    """All the viewings of a course, as arrays with one row per viewing."""

    student: Ints
    video: Ints
    # Whether the first answer was correct: 1, 0 or UNANSWERED.
    correct: Ints
    features: Floats
    # This is None for the published table, which has only the features.
    clicks: Steps | None = None

    @classmethod
    def from_viewings(cls, viewings: Iterable[Viewing]) -> "Course":
        # Typed arrays hold millions of clicks in far less memory than lists do.
        rows = array("q")
        features = array("d")
        actions = array("b")
        values = array("d")
        for student, video, length, clicks, correct in viewings:
            rows.fromlist([student, video, correct, len(clicks)])
            features.fromlist(list(summarise(clicks, length)))
            for action, position, previous, time, playing, rate in clicks:
                actions.append(_ACTION_NUMBERS[action])
                values.fromlist([time, position / length, previous / length, playing, rate])
        students, videos, results, lengths = np.asarray(rows).reshape(-1, 4).T.copy()
        steps = Steps(
            np.asarray(actions), np.asarray(values).reshape(-1, len(CLICK_COLUMNS)), lengths
        )
        # Rounding removes floating-point error, such as in a mean rate of exactly 1.25. An
        # attacker could otherwise learn from the error itself.
        table = np.asarray(features).reshape(-1, len(Features._fields)).round(9)
        return cls(students, videos, results, table, steps)

    def __len__(self) -> int:
        return len(self.student)

    def take(self, rows: Ints) -> "Course":
        clicks = None if self.clicks is None else self.clicks.take(rows)
        return Course(
            self.student[rows], self.video[rows], self.correct[rows], self.features[rows], clicks
        )

    def to_dataset(self, events: bool = False, context: bool = False) -> Dataset:
        """Builds a dataset of the features, or of the clicks if `events` is set.

        `context` makes the video's id public. It is always public with `events`, because an
        encoder of events releases a vector for the video. A task with only one class is left out.
        """
        person = number_by_appearance(self.student)
        video = number_by_appearance(self.video)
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
            tasks=tuple(task for task in tasks if len(np.unique(task.values)) > 1),
            secrets=(Identity.of("student", person),),
            person=person,
            context=videos if events or context else None,
        )
