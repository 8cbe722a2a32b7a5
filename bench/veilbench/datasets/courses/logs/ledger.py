"""What was read from the logs, held as compact columns so that millions of lines fit."""

from array import array
from collections import Counter
from typing import NamedTuple

from veilbench.datasets.courses.clicks import ACTIONS
from veilbench.datasets.courses.ids import plain_id
from veilbench.datasets.courses.logs.values import UNKNOWN, Skip, item

PLAY, PAUSE, SEEK, RATE, STOP = range(len(ACTIONS))
# Tells a length or a rate, and is nothing that the learner did.
NOTE = len(ACTIONS)


class Event(NamedTuple):
    """As logged. `previous` is a seek's old position, or a rate change's old rate."""

    time: float
    kind: float
    position: float
    previous: float
    rate: float
    playing: float


class Answer(NamedTuple):
    time: float
    attempt: int
    # 1, 0 or UNANSWERED.
    correct: int
    learner: str
    # A problem, or the video itself.
    item: str
    place: tuple[int, int]


class Ledger:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.line = self.lines = 0
        self.learners: dict[str, int] = {}
        self.videos: dict[str, int] = {}
        # A learner's second id, such as a number or an address, and the name that it stands for.
        self.aliases: dict[str, str] = {}
        # For each event: its learner, video, file and line; and an Event and a stated length.
        self.whose, self.numbers = array("I"), array("d")
        self.courses: set[str | None] = set()
        self.answers: list[Answer] = []
        self.logged: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.first_skipped: dict[str, str] = {}

    def open(self, name: str) -> None:
        self.files.append(name)
        self.line = 0

    def skip(self, reason: str, lines: int = 1, place: tuple[int, int] | None = None) -> None:
        if reason not in self.skipped:
            file, line = place or (-1, self.line)
            self.first_skipped[reason] = f"{self.files[file]}, line {line}"
        self.skipped[reason] += lines

    def meet(self, name: object, second_id: object = None) -> str:
        """The learner of this line, by either id."""
        alias = "" if second_id is None or second_id == "" else f"#{plain_id(str(second_id))}"
        if not (learner := plain_id(str(name)) if name or name == 0 else alias):
            raise Skip("no learner")
        # The least of several names, so that the order of lines does not matter.
        if alias and learner != alias and learner < self.aliases.setdefault(alias, learner):
            self.aliases[alias] = learner
        self.learners.setdefault(learner, len(self.learners))
        return learner

    def known_as(self, name: str) -> str:
        """The learner that a name in a log or in an extra table stands for."""
        if (name := plain_id(name)) not in self.learners:
            name = f"#{name}"
        return self.aliases.get(name, name)

    def event(
        self,
        learner: str,
        video: object,
        time: float,
        kind: int,
        position: float = UNKNOWN,
        previous: float = UNKNOWN,
        rate: float = UNKNOWN,
        length: float = UNKNOWN,
        playing: float = UNKNOWN,
    ) -> None:
        if video is None or video == "":
            raise Skip("no video")
        number = self.videos.setdefault(item(str(video)), len(self.videos))
        self.whose.fromlist([self.learners[learner], number, len(self.files) - 1, self.line])
        self.numbers.fromlist([time, kind, position, previous, rate, playing, length])

    def answer(self, learner: str, to: object, time: float, attempt: int, correct: int) -> None:
        place = len(self.files) - 1, self.line
        self.answers.append(Answer(time, attempt, correct, learner, item(str(to)), place))
