"""The same viewings give the same course, in whichever format they are logged."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_logs import (
    WRITERS,
    edx_line,
    extra_tables,
    header_of,
    lines_of,
    make_viewing,
    write_and_import,
)

from veilbench.core.errors import InputError
from veilbench.datasets.courses.course import summarise
from veilbench.datasets.courses.importing import import_logs

rates, waits = st.sampled_from([0.75, 1.0, 1.5, 2.0]), st.integers(2, 90)
steps = st.one_of(
    st.tuples(waits, st.just("toggle"), st.just(0)),
    st.tuples(waits, st.just("seek"), st.integers(0, 290).map(float)),
    st.tuples(waits, st.just("rate"), rates),
)
histories = st.lists(
    st.tuples(rates, st.lists(steps, max_size=8), st.integers(0, 1)), min_size=1, max_size=4
).map(lambda drawn: [make_viewing(n // 2, n % 2, *each) for n, each in enumerate(drawn)])


@pytest.mark.parametrize("log_format", WRITERS)
@given(histories)
def test_each_format_gives_the_features_of_the_history(tmp_path_factory, log_format, history):
    course = write_and_import(history, log_format, tmp_path_factory.mktemp("log")).course
    expected = [summarise(each.clicks, each.length) for each in history]
    np.testing.assert_allclose(course.features, expected, atol=1e-4)
    assert course.correct.tolist() == [each.correct for each in history]
    assert course.clicks.lengths.tolist() == [len(each.clicks) for each in history]


@pytest.mark.parametrize("log_format", WRITERS)
@settings(max_examples=25)
@given(histories, st.randoms(use_true_random=False))
def test_order_repeats_gzip_and_splitting_change_nothing(
    tmp_path_factory, log_format, history, random
):
    folder = tmp_path_factory.mktemp("log")
    plain, lines = write_and_import(history, log_format, folder), lines_of(history, log_format)
    lines += random.choices(lines, k=5)
    random.shuffle(lines)
    cut, header = random.randrange(len(lines)), header_of(log_format)
    (folder / "a").write_text(header + "".join(lines[:cut]))
    (folder / "b.gz").write_bytes(gzip.compress((header + "".join(lines[cut:])).encode()))
    extra = extra_tables(history, log_format, folder)
    messy = import_logs([folder / "b.gz", folder / "a"], log_format, **extra)
    for events in (True, False):
        assert messy.course.to_dataset(events).sha256() == plain.course.to_dataset(events).sha256()


wild = st.one_of(st.floats(), st.floats(0, 120), st.none(), st.text(max_size=3), st.integers())
names = st.sampled_from(["play", "pause", "stop", "seek", "speed_change"])


@given(st.lists(st.tuples(names, st.integers(0, 300), wild, wild), max_size=25), st.booleans())
@pytest.mark.slow
def test_the_fraction_completed_stays_within_0_and_1(tmp_path_factory, events, has_length):
    log, length = tmp_path_factory.mktemp("log") / "log", 100 if has_length else None
    lines = [edx_line("play_video", 0, currentTime=0, duration=length)]
    for name, time, one, other in events:
        facts = {"currentTime": one, "new_time": one, "old_time": other, "new_speed": other}
        lines.append(edx_line(f"{name}_video", time, **facts, duration=length))
    log.write_text("\n".join(map(json.dumps, lines)))
    course = import_logs([log], "edx").course
    assert 0 <= course.features[0, 1] <= 1
    assert (course.features >= 0).all()
    assert np.isfinite(course.clicks.values).all()


@pytest.mark.parametrize("written", WRITERS)
@pytest.mark.parametrize("claimed", WRITERS)
def test_a_file_of_another_format_is_refused(tmp_path, written, claimed):
    assert len(write_and_import([make_viewing(0, 0, 1.0, [], 1)], written, tmp_path).course) == 1
    if written != claimed:
        cause = "learner" if claimed == "events" else f"--format {written}"
        with pytest.raises(InputError, match=cause):
            import_logs([tmp_path / "log"], claimed)
