"""The clicks of a video viewing, their nine features from Yang et al., and a course of viewings."""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

# "stop" means that the video ended or the learner left.
Action = Literal["play", "pause", "seek", "rate", "stop"]
ACTIONS: tuple[Action, ...] = get_args(Action)

# Players report the final position as slightly less than the video's length.
END_TOLERANCE_SECONDS = 0.5


class Click(NamedTuple):
    """One action of a learner in a video player.

    Positions and the time are in seconds. `playing` and `rate` are the state after the action.
    """

    action: Action
    position: float
    previous_position: float
    time: float
    playing: bool
    rate: float


class Features(NamedTuple):
    """The features of one viewing, named and ordered as in the published table.

    Fractions are of the video's length. PBR is the playback rate, RW a rewind, and FF a skip.
    """

    fracSpent: float = 0.0
    fracComp: float = 0.0
    fracPlayed: float = 0.0
    fracPaused: float = 0.0
    numPauses: float = 0.0
    avgPBR: float = 0.0
    stdPBR: float = 0.0
    numRWs: float = 0.0
    numFFs: float = 0.0


def summarise(clicks: Iterable[Click], length: float, submitted: float = math.inf) -> Features:
    """Computes the features of the clicks made before the first answer, at time `submitted`.

    Time after the last click is not counted, because nothing shows that the learner was present.
    """
    if not 0 < length < math.inf:
        raise ValueError(f"A video's length must be positive, not {length}.")
    ordered = sorted([click for click in clicks if click.time < submitted], key=attrgetter("time"))
    # Each stretch of playback between two clicks adds one entry to both lists.
    intervals: list[tuple[float, float]] = []
    durations_and_rates: list[tuple[float, float]] = []
    # `played` is in seconds of the video. The other two are in seconds of real time.
    played = time_playing = time_paused = 0.0
    pauses = rewinds = skips = 0
    has_left = False
    for click, following in zip(ordered, ordered[1:] + ordered[-1:], strict=True):
        action, position, previous, time, playing, rate = click
        ended = at_end(position, length)
        has_left = action == "stop" or (has_left and not playing)
        if action == "pause" and not ended:
            pauses += 1
        elif action == "seek" and position < previous:
            rewinds += 1
        elif action == "seek" and position > previous:
            skips += 1
        if playing and rate > 0:
            start = min(max(position, 0.0), length)
            end = min(start + (following.time - time) * rate, length)
            duration = (end - start) / rate
            intervals.append((start, end))
            durations_and_rates.append((duration, rate))
            played += end - start
            time_playing += duration
        elif not (has_left or ended):
            time_paused += following.time - time
    mean_rate = played / time_playing if time_playing else 0.0
    squares = sum([duration * (rate - mean_rate) ** 2 for duration, rate in durations_and_rates])
    return Features(
        fracSpent=(time_playing + time_paused) / length,
        fracComp=min(_union_length(intervals) / length, 1.0),
        fracPlayed=played / length,
        fracPaused=time_paused / length,
        numPauses=pauses,
        avgPBR=mean_rate,
        stdPBR=math.sqrt(squares / time_playing) if time_playing else 0.0,
        numRWs=rewinds,
        numFFs=skips,
    )


def at_end(position: float, length: float) -> bool:
    """Returns whether a position is the video's end, where the player pauses by itself."""
    return position >= length - END_TOLERANCE_SECONDS


def _union_length(intervals: list[tuple[float, float]]) -> float:
    total = reached = 0.0
    for start, end in sorted(intervals):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total
