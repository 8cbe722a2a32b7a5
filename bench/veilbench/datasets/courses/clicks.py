"""A learner's clicks on one video, and the nine features of Yang et al. that sum them up."""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

# A stop is the video's end, or the learner leaving.
Action = Literal["play", "pause", "seek", "rate", "stop"]
ACTIONS: tuple[Action, ...] = get_args(Action)

# Players report the last position a little short of the length.
END_TOLERANCE_SECONDS = 0.5


class Click(NamedTuple):
    """One event. Positions and time are in seconds; `playing` and `rate` hold after it."""

    action: Action
    position: float
    previous_position: float
    time: float
    playing: bool
    rate: float


class Features(NamedTuple):
    """Named and ordered as in the published table. Fractions are of the video's length."""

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
    """The features of the clicks made before the first submission, at time `submitted`.

    Time after the last click is not counted: nothing shows that the learner was still there.
    """
    if not 0 < length < math.inf:
        raise ValueError(f"A video's length must be positive, not {length}.")
    ordered = sorted([click for click in clicks if click.time < submitted], key=attrgetter("time"))
    # Of playback between two clicks: where it began and ended, and its seconds and rate.
    stretches, paces = list[tuple[float, float]](), list[tuple[float, float]]()
    playing = played = paused = 0.0
    pauses = rewinds = skips = 0
    left = False
    for click, following in zip(ordered, ordered[1:] + ordered[-1:], strict=True):
        action, position, previous, time, plays, rate = click
        ended, left = at_end(position, length), action == "stop" or (left and not plays)
        if action == "pause":
            pauses += not ended
        elif action == "seek":
            rewinds, skips = rewinds + (position < previous), skips + (position > previous)
        if plays and rate > 0:
            start = min(max(position, 0.0), length)
            end = min(start + (following.time - time) * rate, length)
            stretches.append((start, end))
            paces.append((seconds := (end - start) / rate, rate))
            played, playing = played + (end - start), playing + seconds
        elif not (left or ended):
            paused += following.time - time
    mean_rate = played / playing if playing else 0.0
    spread = sum([seconds * (rate - mean_rate) ** 2 for seconds, rate in paces])
    return Features(
        fracSpent=(playing + paused) / length,
        fracComp=min(_covered(stretches) / length, 1.0),
        fracPlayed=played / length,
        fracPaused=paused / length,
        numPauses=pauses,
        avgPBR=mean_rate,
        stdPBR=math.sqrt(spread / playing) if playing else 0.0,
        numRWs=rewinds,
        numFFs=skips,
    )


def at_end(position: float, length: float) -> bool:
    """A pause here is the player's doing, not the learner's."""
    return position >= length - END_TOLERANCE_SECONDS


def _covered(stretches: list[tuple[float, float]]) -> float:
    total = reached = 0.0
    for start, end in sorted(stretches):
        if end > reached:
            total, reached = total + (end - max(start, reached)), end
    return total
