"""From what a player logged to what the learner did. Every format goes through this."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence

from veilbench.datasets.courses.clicks import ACTIONS, Click, at_end
from veilbench.datasets.courses.logs.ledger import NOTE, PAUSE, PLAY, RATE, SEEK, STOP, Event
from veilbench.datasets.courses.logs.values import UNKNOWN

# Events this close, in time or in position, are one act.
NEAR_SECONDS = 1.0
# Playback that falls this far behind the clock has stalled, or the learner has left.
STALL_SECONDS = 5.0
SITTING_SECONDS = 1800.0
USUAL_RATE_STEP = 0.25

# Events with one timestamp, in the order that makes sense while playing and while not.
_TIE_ORDERS = {
    True: (NOTE, SEEK, RATE, PAUSE, STOP, PLAY),
    False: (NOTE, SEEK, RATE, PLAY, PAUSE, STOP),
}


def replay(events: Sequence[Event], length: float, answered: float) -> list[Click]:
    """`events` are one learner's on one video, sorted, and before the time `answered`."""
    clicks: list[Click] = []
    rate, last_seek = _opening_rate(events, length), -math.inf
    last = Click("stop", 0.0, 0.0, 0.0, False, rate)
    for time, number, position, previous, stated_rate, state in _untied(events, clicks):
        kind = int(number)
        expected = min(last.position + (time - last.time) * last.rate * last.playing, length)
        position = expected if position == UNKNOWN else min(position, length)
        rate = rate if stated_rate == UNKNOWN else stated_rate
        playing = last.playing if state == UNKNOWN else bool(state)
        if kind == SEEK:
            previous = expected if previous == UNKNOWN else min(previous, length)
            dragging, last_seek = last.action == "seek" and time - last_seek <= NEAR_SECONDS, time
            if dragging:
                last = clicks[-1] = last._replace(position=position, playing=playing)
                continue
        else:
            if kind == PLAY and _is_stale(position, time, last, expected):
                position = expected
            if kind == NOTE and last.playing and at_end(position, length):
                # It need not be where the player stands, so it counts only for want of better.
                if _plays_on(last, time, _next_act(events, time), length, answered):
                    continue
                kind, position = STOP, expected
            previous = position
            if kind != RATE:
                playing = kind == PLAY
            if kind == PAUSE and at_end(position, length):
                kind = STOP
            if kind == STOP and last.action == "pause" and time - last.time <= NEAR_SECONDS:
                # The player's own pause, as it ends.
                last = clicks[-1] = last._replace(action="stop")
                continue
            repeats = playing == last.playing and abs(position - expected) <= NEAR_SECONDS
            if kind == STOP:
                repeats = last.action == "stop"
            elif kind == RATE:
                repeats = rate == last.rate
            if kind == NOTE or (repeats and (clicks or kind == RATE)):
                continue
        if last.playing and previous < expected - STALL_SECONDS:
            # It played as far as it is seen to have got.
            reached = max(previous, last.position)
            ended = last.time + (reached - last.position) / last.rate
            clicks.append(Click("stop", reached, reached, ended, False, last.rate))
        last = Click(ACTIONS[kind], position, previous, time, playing, rate)
        clicks.append(last)
    # An answer beside a playing video shows that the learner was still there.
    if last.playing and (reached := last.position + (answered - last.time) * last.rate) <= length:
        clicks.append(Click("stop", reached, reached, answered, False, last.rate))
    return clicks


def _next_act(events: Sequence[Event], time: float) -> Event | None:
    later = range(bisect.bisect_left(events, (time,)), len(events))
    return next((events[at] for at in later if events[at].kind != NOTE), None)


def _plays_on(last: Click, time: float, act: Event | None, length: float, answered: float) -> bool:
    """Whether the next act, or else the answer, shows that playback went on after `time`."""

    def by_the_clock(when: float) -> float:
        return last.position + (when - last.time) * last.rate

    if act is None:
        return by_the_clock(answered) <= length
    if act.kind == PLAY:
        return abs(act.position - by_the_clock(act.time)) <= STALL_SECONDS
    shown = act.previous if act.kind == SEEK else act.position
    if shown == UNKNOWN or at_end(shown, length):
        return not at_end(by_the_clock(time), length)
    return shown > last.position and act.time - time <= SITTING_SECONDS


def _is_stale(position: float, time: float, last: Click, expected: float) -> bool:
    """The play after a seek often carries the position from before it."""
    from_before = abs(position - last.previous_position)
    soon = time - last.time <= (STALL_SECONDS if last.playing else SITTING_SECONDS)
    return (
        last.action == "seek"
        and soon
        and from_before <= min(NEAR_SECONDS, abs(position - expected))
    )


def _untied(events: Sequence[Event], clicks: list[Click]) -> Iterator[Event]:
    if len({event.time for event in events}) == len(events):
        yield from events
        return
    for _, tied in itertools.groupby(events, lambda event: event.time):
        order = _TIE_ORDERS[bool(clicks) and clicks[-1].playing]
        yield from sorted(tied, key=lambda event: order.index(int(event.kind)))


def _opening_rate(events: Sequence[Event], length: float) -> float:
    """Players remember a rate from the last video, and some log it only when it changes."""
    for event in events:
        if event.kind == RATE and event.previous != UNKNOWN:
            return event.previous
        if event.kind == RATE:
            break
        if event.rate != UNKNOWN:
            return event.rate
    placed = (e for e in events if e.kind != NOTE or not at_end(e.position, length))
    for start, end in itertools.pairwise(placed):
        if start.kind == RATE:
            break
        reached, seconds = end.previous if end.kind == SEEK else end.position, end.time - start.time
        if start.kind == PLAY and UNKNOWN not in (start.position, reached) and seconds >= 5:
            pace = (reached - start.position) / seconds
            usual = round(pace / USUAL_RATE_STEP) * USUAL_RATE_STEP
            if 0.5 <= usual <= 3 and abs(pace - usual) < 0.03:
                return usual
    return 1.0
