"""The nine features of a viewing, on clicks with known answers."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilbench.datasets.courses.course import Click, Features, summarise


def play(time, at, rate=1.0):
    return Click("play", at, at, time, True, rate)


def pause(time, at, rate=1.0):
    return Click("pause", at, at, time, False, rate)


def seek(time, start, end, playing=True):
    return Click("seek", end, start, time, playing, 1.0)


def test_watching_straight_through_has_no_pause_of_the_learners():
    assert summarise([play(0, 0), pause(100, 100)], 100) == Features(1, 1, 1, 0, 0, 1, 0, 0, 0)


def test_a_pause_a_rewind_and_a_skip():
    # Plays 0-40, waits 20 s, plays 40-50, again 30-60, then 90-100: 90 s played, 70 s covered.
    clicks = [
        play(0, 0),
        pause(40, 40),
        play(60, 40),
        seek(70, 50, 30),
        seek(100, 60, 90),
        pause(110, 100),
    ]
    assert summarise(clicks, 100) == pytest.approx(Features(1.1, 0.7, 0.9, 0.2, 1, 1, 0, 1, 1))


def test_the_rate_is_averaged_over_time_not_over_the_video():
    # 60 s at 1x, then 20 s at 2x: the mean is 1.25 and the variance 0.1875.
    clicks = [play(0, 0), Click("rate", 60, 60, 60, True, 2.0), pause(80, 100, 2.0)]
    expected = Features(0.8, 1, 1, 0, 0, 1.25, math.sqrt(0.1875), 0, 0)
    assert summarise(clicks, 100) == pytest.approx(expected)


def test_clicks_after_the_submission_do_not_count():
    clicks = [play(0, 0), pause(30, 30), play(50, 30), pause(120, 100)]
    assert summarise(clicks, 100, submitted=40) == pytest.approx(Features(0.3, 0.3, 0.3, 0, 1, 1))


def test_playback_stops_at_the_end_and_waiting_there_is_no_pause():
    clicks = [play(0, 50), pause(500, 100), seek(900, 100, 0, playing=False)]
    assert summarise(clicks, 100) == pytest.approx(Features(0.5, 0.5, 0.5, 0, 0, 1, 0, 1, 0))


def test_no_playback_gives_zeros():
    assert summarise([], 100) == summarise([play(0, 0)], 100) == Features()


def test_a_video_needs_a_length():
    with pytest.raises(ValueError, match="length"):
        summarise([], 0)


positions = st.floats(-10, 200)
any_click = st.builds(
    Click,
    st.sampled_from(["play", "pause", "seek", "rate"]),
    positions,
    positions,
    st.floats(0, 1e4),
    st.booleans(),
    st.sampled_from([0.75, 1.0, 2.0]),
)


@given(st.lists(any_click, max_size=12, unique_by=lambda click: click.time))
def test_any_clicks_give_consistent_features_in_any_order(clicks):
    features = summarise(clicks, 100)
    assert features == summarise(clicks[::-1], 100)
    assert min(features) >= 0
    assert features.fracComp <= min(1, features.fracPlayed + 1e-9)
    assert features.fracPaused <= features.fracSpent
