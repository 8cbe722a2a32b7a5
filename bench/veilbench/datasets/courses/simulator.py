"""A made-up course: students with habits and skill click through videos and answer quizzes.

The constants are set so that the undefended scores resemble those of the real table.
"""

import math
from collections.abc import Iterator

import numpy as np

from veilbench.datasets.courses.clicks import Action, Click
from veilbench.datasets.courses.course import Viewing
from veilbench.stats.arrays import Rng
from veilbench.stats.rng import stream

RATES = (0.75, 1.0, 1.25, 1.5, 1.75, 2.0)
FAVOURITE_RATE_SHARES = (0.01, 0.6, 0.15, 0.1, 0.08, 0.06)
MOST_CLICKS = 200


class _Student:
    def __init__(self, rng: Rng) -> None:
        self.skill = rng.normal(0, 0.7)
        self.rate = float(rng.choice(RATES, p=FAVOURITE_RATE_SHARES))
        # How often each thing happens in one pass through a video.
        self.pauses = rng.lognormal(0.1, 0.8)
        self.rewinds = rng.lognormal(-0.9, 1.3)
        self.skips = rng.lognormal(-1.6, 1.4)
        self.rate_changes = rng.lognormal(-1.6, 1.0)
        self.quits = rng.lognormal(-1.1, 0.9)
        self.log_pause_seconds = rng.normal(2.8, 0.9)


def simulate_course(students: int = 104, videos: int = 92, seed: int = 0) -> Iterator[Viewing]:
    """Each student watches between half of the videos and all of them."""
    course = stream("course", seed)
    lengths = course.uniform(180, 900, videos)
    difficulties = course.normal(0, 0.9, videos)
    for number in range(students):
        rng = stream("student", seed, number)
        student = _Student(rng)
        watched = rng.choice(videos, rng.integers(math.ceil(videos / 2), videos + 1), replace=False)
        now = rng.uniform(0, 7 * 86_400)
        for video in np.sort(watched):
            effort = rng.normal()
            clicks = _watch(student, lengths[video], effort, now, rng)
            submitted = clicks[-1].time + rng.uniform(5, 120)
            odds = math.exp(0.7 + student.skill - difficulties[video] + 1.0 * effort)
            correct = rng.random() < odds / (1 + odds)
            yield Viewing(number, int(video), float(lengths[video]), clicks, int(correct))
            now = submitted + rng.exponential(86_400)


def _watch(
    student: _Student, length: float, effort: float, now: float, rng: Rng
) -> tuple[Click, ...]:
    """More effort means more pauses and rewinds, and less skipping and giving up."""
    care = math.exp(0.7 * effort)
    urges = {
        "pause": student.pauses * care,
        "rewind": student.rewinds * care,
        "skip": student.skips / care,
        "rate": student.rate_changes,
        "quit": student.quits / care,
    }
    position, rate = 0.0, student.rate if rng.random() < 0.85 else 1.0
    clicks: list[Click] = []

    def click(action: Action, playing: bool = True, jump: float = 0.0) -> None:
        nonlocal position
        previous, position = position, min(max(position + jump, 0.0), length)
        clicks.append(Click(action, position, previous, now, playing, rate))

    click("play")
    while len(clicks) < MOST_CLICKS:
        waits = {urge: rng.exponential(length / often) for urge, often in urges.items()}
        urge = min(waits, key=waits.__getitem__)
        advance = min(waits[urge], length - position)
        position, now = position + advance, now + advance / rate
        if urge == "quit" or advance < waits[urge]:
            break
        if urge == "pause":
            click("pause", playing=False)
            walked_away = rng.random() < 0.04
            now += rng.lognormal(9.5 if walked_away else student.log_pause_seconds, 1.2)
            click("play")
        elif urge == "rate":
            step = RATES.index(rate) + int(rng.choice((-1, 1)))
            rate = RATES[min(max(step, 0), len(RATES) - 1)]
            click("rate")
        else:
            direction = -1 if urge == "rewind" else 1
            click("seek", jump=direction * rng.lognormal(2.8, 0.8))
    click("pause", playing=False)
    return tuple(clicks)
