"""Turns the events that a video player logged into the clicks that the learner made.

Players log one action several times, leave out values and report stale positions. The events of
every log format are corrected here, by following the player's state through them.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence

from veilbench.datasets.courses.course import ACTIONS, Click, at_end
from veilbench.datasets.courses.event_log import (
    PAUSE,
    PLAY,
    RATE,
    SEEK,
    STATUS,
    STOP,
    UNKNOWN,
    Event,
)

# Events this close together, in time or in position, belong to one action.
SAME_ACTION_SECONDS = 1.0
# If playback falls this far behind the clock, it has stalled or the learner has left.
STALL_SECONDS = 5.0
# Events further apart than this belong to different visits.
VISIT_SECONDS = 1800.0
# Players offer playback rates in steps of this size.
RATE_STEP = 0.25

# Events with equal timestamps are put in the order that is plausible for the player's state.
_TIE_ORDER_WHILE_PLAYING = (STATUS, SEEK, RATE, PAUSE, STOP, PLAY)
_TIE_ORDER_WHILE_PAUSED = (STATUS, SEEK, RATE, PLAY, PAUSE, STOP)


def replay(events: Sequence[Event], length: float, answered: float) -> list[Click]:
    """Returns the clicks of one viewing.

    `events` are sorted by time. They all come before `answered`, the time of the first answer,
    which is infinite if it is not known.
    """
    clicks: list[Click] = []
    rate = _initial_rate(events, length)
    last = Click("stop", 0.0, 0.0, 0.0, False, rate)
    last_seek_time = -math.inf
    for time, number, position, previous, logged_rate, logged_playing in _ordered(events, clicks):
        kind = int(number)
        # Values that the event lacks are filled in from the player's state.
        expected = min(_position_at(time, last), length)
        position = expected if position == UNKNOWN else min(position, length)
        rate = rate if logged_rate == UNKNOWN else logged_rate
        playing = last.playing if logged_playing == UNKNOWN else bool(logged_playing)

        if kind == SEEK:
            previous = expected if previous == UNKNOWN else min(previous, length)
            is_dragging = last.action == "seek" and time - last_seek_time <= SAME_ACTION_SECONDS
            last_seek_time = time
            if is_dragging:
                # Dragging the slider logs a burst of seeks, which count as one.
                last = clicks[-1] = last._replace(position=position, playing=playing)
                continue
        else:
            if kind == STATUS:
                # A status event that reports the end need not show the player's real position.
                # So it ends playback only if nothing later shows that playback continued.
                if not (last.playing and at_end(position, length)):
                    continue
                if _playback_continues(last, time, _next_action(events, time), length, answered):
                    continue
                kind = STOP
                position = expected
            elif kind == PLAY and _has_stale_position(position, time, last, expected):
                position = expected
            elif kind == PAUSE and at_end(position, length):
                kind = STOP
            previous = position
            if kind != RATE:
                playing = kind == PLAY

            # An event that changes nothing is not a click.
            if kind == STOP:
                if last.action == "pause" and time - last.time <= SAME_ACTION_SECONDS:
                    # The player pauses by itself as it stops, so that pause was not the learner's.
                    last = clicks[-1] = last._replace(action="stop")
                    continue
                if clicks and last.action == "stop":
                    continue
            elif kind == RATE:
                if rate == last.rate:
                    continue
            else:
                is_in_place = abs(position - expected) <= SAME_ACTION_SECONDS
                if clicks and playing == last.playing and is_in_place:
                    continue

        if last.playing and previous < expected - STALL_SECONDS:
            # Playback stopped without an event. It is assumed to have run only to this position.
            reached = max(previous, last.position)
            stopped = last.time + (reached - last.position) / last.rate
            clicks.append(Click("stop", reached, reached, stopped, False, last.rate))
        last = Click(ACTIONS[kind], position, previous, time, playing, rate)
        clicks.append(last)

    # An answer given while the video plays shows that the learner was present until then.
    reached = _position_at(answered, last)
    if last.playing and reached <= length:
        clicks.append(Click("stop", reached, reached, answered, False, last.rate))
    return clicks


def _position_at(time: float, last: Click) -> float:
    """Returns the player's position at `time`, if nothing happened after the click `last`."""
    if last.playing:
        return last.position + (time - last.time) * last.rate
    return last.position


def _next_action(events: Sequence[Event], time: float) -> Event | None:
    """Returns the first event at or after `time` that is not a status event."""
    start = bisect.bisect_left(events, time, key=lambda event: event.time)
    for index in range(start, len(events)):
        if events[index].kind != STATUS:
            return events[index]
    return None


def _playback_continues(
    last: Click, time: float, next_action: Event | None, length: float, answered: float
) -> bool:
    """Returns whether the next action, or else the answer, shows playback after `time`."""
    if next_action is None:
        return _position_at(answered, last) <= length
    if next_action.kind == PLAY:
        return abs(next_action.position - _position_at(next_action.time, last)) <= STALL_SECONDS
    reached = _position_before(next_action)
    if reached == UNKNOWN or at_end(reached, length):
        return not at_end(_position_at(time, last), length)
    return reached > last.position and next_action.time - time <= VISIT_SECONDS


def _position_before(event: Event) -> float:
    """Returns the position that playback had reached when the event happened."""
    return event.previous if event.kind == SEEK else event.position


def _has_stale_position(position: float, time: float, last: Click, expected: float) -> bool:
    """Returns whether a play that follows a seek reports the position from before that seek."""
    if last.action != "seek":
        return False
    is_soon = time - last.time <= (STALL_SECONDS if last.playing else VISIT_SECONDS)
    distance = abs(position - last.previous_position)
    return is_soon and distance <= min(SAME_ACTION_SECONDS, abs(position - expected))


def _ordered(events: Sequence[Event], clicks: list[Click]) -> Iterator[Event]:
    """Yields the events, and orders those with equal timestamps by the player's state.

    That state is read from `clicks`, which the caller extends while it iterates.
    """
    if len({event.time for event in events}) == len(events):
        yield from events
        return
    for _, tied in itertools.groupby(events, lambda event: event.time):
        is_playing = bool(clicks) and clicks[-1].playing
        order = _TIE_ORDER_WHILE_PLAYING if is_playing else _TIE_ORDER_WHILE_PAUSED
        yield from sorted(tied, key=lambda event: order.index(int(event.kind)))


def _initial_rate(events: Sequence[Event], length: float) -> float:
    """Returns the playback rate at the start of a viewing.

    Players keep the rate from the previous video, and some log it only when it changes. If no
    event states it, it is inferred from how fast the position advances, and failing that it is 1.
    """
    for event in events:
        if event.kind == RATE and event.previous != UNKNOWN:
            return event.previous
        if event.kind == RATE:
            break
        if event.rate != UNKNOWN:
            return event.rate
    # A status event that reports the end need not show the player's real position.
    reliable = (e for e in events if e.kind != STATUS or not at_end(e.position, length))
    for start, end in itertools.pairwise(reliable):
        if start.kind == RATE:
            break
        reached = _position_before(end)
        seconds = end.time - start.time
        if start.kind == PLAY and UNKNOWN not in (start.position, reached) and seconds >= 5:
            measured = (reached - start.position) / seconds
            nearest = round(measured / RATE_STEP) * RATE_STEP
            if 0.5 <= nearest <= 3 and abs(measured - nearest) < 0.03:
                return nearest
    return 1.0
