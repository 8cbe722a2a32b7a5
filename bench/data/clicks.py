"""A learner's clicks on one video, and the nine features of Yang et al. that sum them up."""

import itertools
import math
from collections.abc import Iterable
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


class _Stretch(NamedTuple):
    """Playback between two clicks."""

    start: float
    end: float
    rate: float

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / self.rate


def summarise(clicks: Iterable[Click], length: float, submitted: float = math.inf) -> Features:
    """The features of the clicks made before the first submission, at time `submitted`.

    Time after the last click is not counted: nothing shows that the learner was still there.
    """
    if not 0 < length < math.inf:
        raise ValueError(f"A video's length must be positive, not {length}.")
    ordered = sorted((c for c in clicks if c.time < submitted), key=lambda click: click.time)
    stretches, paused, left = [], 0.0, False
    for click, following in itertools.pairwise(ordered):
        elapsed = following.time - click.time
        left = click.action == "stop" or (left and not click.playing)
        if click.playing and click.rate > 0:
            start = min(max(click.position, 0.0), length)
            stretches.append(_Stretch(start, min(start + elapsed * click.rate, length), click.rate))
        elif not (left or at_end(click.position, length)):
            paused += elapsed
    playing = sum(stretch.seconds for stretch in stretches)
    played = sum(stretch.end - stretch.start for stretch in stretches)
    mean_rate = played / playing if playing else 0.0
    spread = sum(stretch.seconds * (stretch.rate - mean_rate) ** 2 for stretch in stretches)
    jumps = [c.position - c.previous_position for c in ordered if c.action == "seek"]
    return Features(
        fracSpent=(playing + paused) / length,
        fracComp=min(_covered(stretches) / length, 1.0),
        fracPlayed=played / length,
        fracPaused=paused / length,
        numPauses=sum(c.action == "pause" and not at_end(c.position, length) for c in ordered),
        avgPBR=mean_rate,
        stdPBR=math.sqrt(spread / playing) if playing else 0.0,
        numRWs=sum(jump < 0 for jump in jumps),
        numFFs=sum(jump > 0 for jump in jumps),
    )


def at_end(position: float, length: float) -> bool:
    """A pause here is the player's doing, not the learner's."""
    return position >= length - END_TOLERANCE_SECONDS


def _covered(stretches: list[_Stretch]) -> float:
    total = reached = 0.0
    for stretch in sorted(stretches):
        total += max(stretch.end - max(stretch.start, reached), 0.0)
        reached = max(reached, stretch.end)
    return total
