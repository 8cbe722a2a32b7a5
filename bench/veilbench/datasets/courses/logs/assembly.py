"""From a ledger to a course: sorted, without repeats, cut at the first answer, and renumbered."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from veilbench.core.progress import Progress
from veilbench.datasets.courses.course import UNANSWERED, Viewing
from veilbench.datasets.courses.logs.attempts import first_attempt
from veilbench.datasets.courses.logs.ledger import PAUSE, PLAY, SEEK, Answer, Event, Ledger
from veilbench.datasets.courses.logs.replay import replay
from veilbench.datasets.courses.logs.values import (
    IMPOSSIBLE_POSITION,
    MOST_RATE,
    UNKNOWN,
    UNNUMBERED,
)
from veilbench.stats.arrays import Bools, Floats, Ints

# Players run a little past a stated length.
LENGTH_SLACK_SECONDS = 2.0
LEAST_WITNESSES = 10

# Event._make, without a call into Python for each of millions.
_as_event = partial(tuple.__new__, Event)


class Assembly:
    """Nothing here depends on the order of lines, or on how they were split into files."""

    def __init__(
        self, ledger: Ledger, lengths: Mapping[str, float], problems: Mapping[str, str]
    ) -> None:
        self.ledger, self.warnings = ledger, list[str]()
        self.whose = np.asarray(ledger.whose).reshape(-1, 4)
        self.numbers = np.asarray(ledger.numbers).reshape(-1, len(Event._fields) + 1)
        self.videos = sorted(ledger.videos)
        self.names = sorted({ledger.known_as(name) for name in ledger.learners})
        self._learner_numbers = {name: number for number, name in enumerate(self.names)}
        self._video_numbers = {name: number for number, name in enumerate(self.videos)}
        learner = np.array([self._learner_numbers[ledger.known_as(n)] for n in ledger.learners])
        video = np.array([self._video_numbers[name] for name in ledger.videos])
        self.pair = learner[self.whose[:, 0]] * len(self.videos) + video[self.whose[:, 1]]
        self.rows = self._sorted()
        self._drop(self._repeats(), "a repeat of another line")
        self.lengths = self._lengths(lengths)
        limit = self.lengths[self.pair[self.rows] % len(self.videos)] + LENGTH_SLACK_SECONDS
        self._drop(self._furthest() > limit, IMPOSSIBLE_POSITION)
        self.answers = self._first_answers(problems)
        pairs, owner = np.unique(self.pair[self.rows], return_inverse=True)
        ends = [self.answers[p].time if p in self.answers else math.inf for p in pairs.tolist()]
        late = self.numbers[self.rows, 0] >= np.array(ends)[owner]
        self._drop(late, "after the first answer")
        self._check_clock()
        if len(courses := ledger.courses - {None, ""}) > 1:
            self.warnings.append(
                f"The log holds {len(courses)} courses, and videos that share a name count as one."
            )

    def _sorted(self) -> Ints:
        rows = np.lexsort((self.numbers[:, 0], self.pair))
        # Only ties need the other columns, which would make the whole sort four times slower.
        tied = (np.diff(self.pair[rows]) == 0) & (np.diff(self.numbers[rows, 0]) == 0)
        at = np.flatnonzero(np.r_[tied, False] | np.r_[False, tied])
        keys = (*self.numbers[rows[at]].T[::-1], self.pair[rows[at]])
        rows[at] = rows[at][np.lexsort(keys)]
        return rows

    def _repeats(self) -> Bools:
        same = np.ones(len(self.rows) - 1, bool)
        for column in (self.pair, *self.numbers.T):
            same &= np.diff(column[self.rows]) == 0
        return np.concatenate([[False], same])

    def _drop(self, unwanted: Bools, reason: str) -> None:
        if unwanted.any():
            file, line = self.whose[self.rows[unwanted].min(), 2:].tolist()
            self.ledger.skip(reason, int(unwanted.sum()), (file, line))
            self.rows = self.rows[~unwanted]

    def _check_clock(self) -> None:
        time, kind, position = (self.numbers[self.rows, column] for column in range(3))
        played = (kind[:-1] == PLAY) & (kind[1:] == PAUSE) & (np.diff(self.pair[self.rows]) == 0)
        played &= np.diff(position) > LENGTH_SLACK_SECONDS
        hasty = np.diff(position)[played] > MOST_RATE * np.diff(time)[played]
        if hasty.sum() > played.sum() / 2:
            self.warnings.append(
                "Positions advance far faster than the clock, so the features are wrong. Times "
                "must be to the second or finer, and positions in seconds."
            )

    def _furthest(self) -> Floats:
        previous = np.where(self.numbers[self.rows, 1] == SEEK, self.numbers[self.rows, 3], 0)
        return np.asarray(np.maximum(self.numbers[self.rows, 2], previous))

    def _lengths(self, given: Mapping[str, float]) -> Floats:
        video = self.pair[self.rows] % len(self.videos)
        order = np.argsort(video, kind="stable")
        starts = np.flatnonzero(np.diff(video[order])) + 1
        stated, furthest = self.numbers[self.rows, -1], self._furthest()
        lengths, guessed = [], 0
        for name, rows in zip(self.videos, np.split(order, starts), strict=True):
            known = stated[rows][stated[rows] != UNKNOWN]
            if name in given or len(known):
                lengths.append(given.get(name) or np.quantile(known, 0.5, method="higher"))
            else:
                lengths.append(_furthest_believed(furthest[rows], self.pair[self.rows[rows]]))
                guessed += 1
        if guessed:
            self.warnings.append(
                f"{guessed:,} of {len(lengths):,} videos have no stated length, so the furthest "
                "position seen stands in for it. Give the lengths with --videos."
            )
        return np.array(lengths, np.float64)

    def _first_answers(self, problems: Mapping[str, str]) -> dict[int, Answer]:
        by_pair = defaultdict(list)
        for answer in sorted(self.ledger.answers):
            learner = self._learner_numbers.get(self.ledger.known_as(answer.learner))
            video = self._video_numbers.get(problems.get(answer.item, answer.item))
            if learner is None or video is None:
                whose = "a problem of no video" if video is None else "a learner not"
                self.ledger.skip(f"an answer, for {whose} in the log", place=answer.place)
            else:
                by_pair[learner * len(self.videos) + video].append(answer)
        first = {pair: first_attempt(answers, self.ledger) for pair, answers in by_pair.items()}
        if any(answer.time == math.inf for answer in first.values()):
            self.warnings.append(
                "The answers have no times, so events after an answer are kept, and can betray it."
            )
        if assumed := sum(
            a.attempt == UNNUMBERED and a.correct != UNANSWERED for a in first.values()
        ):
            self.warnings.append(
                f"{assumed:,} of {len(first):,} first answers have no attempt's number, so the "
                "earliest seen is assumed to be the first attempt. If the log starts late or has "
                "gaps, some labels are those of later attempts."
            )
        return first

    def viewings(self, progress: Progress) -> Iterator[Viewing]:
        """Learners are numbered by when they first appear, which says nothing about their ids."""
        if not len(pair := self.pair[self.rows]):
            return
        starts = np.flatnonzero(np.diff(pair, prepend=-1))
        ends = np.append(starts[1:], len(pair))
        learner, video = np.divmod(pair[starts], len(self.videos))
        arrival = np.full(len(self.names), np.inf)
        np.minimum.at(arrival, learner, self.numbers[self.rows[starts], 0])
        code = np.argsort(np.argsort(arrival, kind="stable"))[learner]
        facts = np.column_stack([code, video, starts, ends, pair[starts]])
        for done, row in enumerate(facts[np.lexsort((video, code))]):
            student, watched, start, end, key = row.tolist()
            if not done % 1000:
                progress(done / len(facts))
            events = list(map(_as_event, self.numbers[self.rows[start:end], :-1].tolist()))
            length, answer = float(self.lengths[watched]), self.answers.get(key)
            if clicks := replay(events, length, answer.time if answer else math.inf):
                correct = int(answer.correct) if answer else UNANSWERED
                yield Viewing(student, watched, length, clicks, correct)


def _furthest_believed(positions: Floats, learners: Ints) -> float:
    """Not one that a lone learner, of several, puts at many times the others' furthest."""
    reached = np.sort(np.maximum.reduceat(positions, np.unique(learners, return_index=True)[1]))
    while len(reached) >= LEAST_WITNESSES and reached[-1] > 3 * reached[-2] > 0:
        reached = reached[:-1]
    return max(float(reached[-1]), 1)
