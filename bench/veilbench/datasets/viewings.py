"""What the datasets of video viewings share: the paper's filters, and a choice of inputs."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.datasets.courses.course import UNANSWERED, Course
from veilbench.datasets.loader import Loader

LeastVideos = Annotated[
    int, Field(ge=1, description="Keep the students who have at least this many videos.")
]
EventsOrFeatures = Annotated[
    Literal["events", "features"],
    Field(description="The events themselves, or a table that sums them up."),
]


class Viewings(Loader):
    least_videos: LeastVideos = 45
    context: bool = False
    """Make the video's id public: task models, attackers and baselines all get it."""

    def filters(self, course: Course) -> dict[str, np.ndarray]:
        """Which rows each filter keeps, by the reason that it drops the others."""
        # Without any answer, a log still serves for re-identification.
        answered = (course.correct != UNANSWERED) | np.all(course.correct == UNANSWERED)
        videos = np.bincount(course.student, answered)[course.student]
        few = f"a student with fewer than {self.least_videos} videos"
        return {"no answer": answered, few: videos >= self.least_videos}

    def chosen(self, course: Course) -> Dataset:
        kept, dropped = np.ones(len(course), bool), {}
        for reason, passes in self.filters(course).items():
            if lost := int(np.sum(kept & ~passes)):
                dropped[reason] = lost
            kept &= passes
        if (students := len(np.unique(course.student[kept]))) < 2:
            raise InputError(
                f"{self.name} needs two or more students with at least {self.least_videos} videos "
                f"that pass its filters, and has {students}. See --set least_videos."
            )
        dataset = course.take(np.flatnonzero(kept)).dataset(self.kind == "events", self.context)
        return replace(dataset, dropped=dropped)


class ViewingsWithClicks(Viewings):
    inputs: EventsOrFeatures = "events"
    least_events: int = Field(1, ge=1)
    """Then keep the viewings with at least this many events. The paper has 7 to 9, and 3 to 15."""
    most_events: int = Field(0, ge=0)
    """And with at most this many; 0 for no limit."""

    @property
    def kind(self) -> str:
        return "events" if self.inputs == "events" else "table"

    def filters(self, course: Course) -> dict[str, np.ndarray]:
        events = course.clicks.lengths if course.clicks else np.ones(len(course))
        return super().filters(course) | {
            f"fewer than {self.least_events} events": events >= self.least_events,
            f"more than {self.most_events} events": events <= (self.most_events or np.inf),
        }
