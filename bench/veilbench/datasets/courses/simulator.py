"""Simulates a course, in which students with habits and skill watch videos and answer quizzes.

The constants are set so that the undefended scores resemble those of the real table.
"""

import math
from collections.abc import Iterator

import numpy as np

from veilbench.datasets.courses.course import Action, Click, Viewing
from veilbench.stats.arrays import Rng
from veilbench.stats.rng import stream

RATES = (0.75, 1.0, 1.25, 1.5, 1.75, 2.0)
FAVOURITE_RATE_SHARES = (0.01, 0.6, 0.15, 0.1, 0.08, 0.06)
MAX_CLICKS = 200
SECONDS_PER_DAY = 86_400


class _Student:
    """One student's skill and viewing habits, drawn at random."""

    def __init__(self, rng: Rng) -> None:
        self.skill = rng.normal(0, 0.7)
        self.rate = float(rng.choice(RATES, p=FAVOURITE_RATE_SHARES))
        # These are the expected numbers of each action in one pass through a video.
        self.pauses = rng.lognormal(0.1, 0.8)
        self.rewinds = rng.lognormal(-0.9, 1.3)
        self.skips = rng.lognormal(-1.6, 1.4)
        self.rate_changes = rng.lognormal(-1.6, 1.0)
        self.quits = rng.lognormal(-1.1, 0.9)
        self.log_pause_seconds = rng.normal(2.8, 0.9)


def simulate_course(students: int = 104, videos: int = 92, seed: int = 0) -> Iterator[Viewing]:
    """Yields the viewings of students who each watch between half of the videos and all of them."""
    course_rng = stream("course", seed)
    lengths = course_rng.uniform(180, 900, videos)
    difficulties = course_rng.normal(0, 0.9, videos)
    for number in range(students):
        rng = stream("student", seed, number)
        student = _Student(rng)
        watched = rng.choice(videos, rng.integers(math.ceil(videos / 2), videos + 1), replace=False)
        now = rng.uniform(0, 7 * SECONDS_PER_DAY)
        for video in np.sort(watched):
            effort = rng.normal()
            clicks = _simulate_clicks(student, lengths[video], effort, now, rng)
            submitted = clicks[-1].time + rng.uniform(5, 120)
            odds = math.exp(0.7 + student.skill - difficulties[video] + 1.0 * effort)
            correct = rng.random() < odds / (1 + odds)
            yield Viewing(number, int(video), float(lengths[video]), clicks, int(correct))
            now = submitted + rng.exponential(SECONDS_PER_DAY)


def _simulate_clicks(
    student: _Student, length: float, effort: float, now: float, rng: Rng
) -> tuple[Click, ...]:
    """Simulates one viewing, in which each action is a Poisson process along the video.

    More effort means more pauses and rewinds, and less skipping and quitting.
    """
    care = math.exp(0.7 * effort)
    frequencies = {
        "pause": student.pauses * care,
        "rewind": student.rewinds * care,
        "skip": student.skips / care,
        "rate": student.rate_changes,
        "quit": student.quits / care,
    }
    position = 0.0
    rate = student.rate if rng.random() < 0.85 else 1.0
    clicks: list[Click] = []

    def click(action: Action, playing: bool = True, jump: float = 0.0) -> None:
        nonlocal position
        previous = position
        position = min(max(position + jump, 0.0), length)
        clicks.append(Click(action, position, previous, now, playing, rate))

    click("play")
    while len(clicks) < MAX_CLICKS:
        waits = {name: rng.exponential(length / count) for name, count in frequencies.items()}
        action = min(waits, key=waits.__getitem__)
        advance = min(waits[action], length - position)
        position += advance
        now += advance / rate
        reached_end = advance < waits[action]
        if action == "quit" or reached_end:
            break
        if action == "pause":
            click("pause", playing=False)
            walked_away = rng.random() < 0.04
            now += rng.lognormal(9.5 if walked_away else student.log_pause_seconds, 1.2)
            click("play")
        elif action == "rate":
            step = RATES.index(rate) + int(rng.choice((-1, 1)))
            rate = RATES[min(max(step, 0), len(RATES) - 1)]
            click("rate")
        else:
            direction = -1 if action == "rewind" else 1
            click("seek", jump=direction * rng.lognormal(2.8, 0.8))
    click("pause", playing=False)
    return tuple(clicks)
