"""`bench data import`, and running on the course that it saves."""

import functools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from layout import assert_fits
from made_logs import edx_line, extra_tables, lines_of

from veilbench.datasets.courses.simulator import simulate_course
from veilbench.datasets.imported import course_path, load_course

FIXTURE = Path(__file__).parent.parent / "fixtures/imported-format-1.safetensors"
IMPORT = "data import log --format edx --name course"
RUN = "run --dataset course --defense none --attack linear --folds 1 --json"


@functools.cache
def viewings_and_log():
    viewings = list(simulate_course(students=10, videos=30))
    return viewings, "".join(lines_of(viewings, "edx"))


@pytest.fixture
def history(home):
    """Writes the files `log` and `problems.csv`, and returns the viewings in them."""
    viewings, log = viewings_and_log()
    (home / "log").write_text(log)
    extra_tables(viewings, "edx", home)
    return viewings


def test_an_import_is_counted_listed_and_free_of_ids(bench, history, home):
    done = bench(f"{IMPORT} --problems problems.csv --output features.csv")
    assert done.status == 0
    assert {"10", "30", str(len(history)), "seek_video"} <= set(done.out.split())
    assert re.search("^course: ", bench("data list").out, re.MULTILINE)
    for path in (course_path("course"), home / "features.csv"):
        assert b"learner-" not in path.read_bytes()
        assert b"192.0.2" not in path.read_bytes()


@pytest.mark.slow
def test_an_import_runs_as_features_and_as_events(bench, history):
    done = bench(f"{IMPORT} --problems problems.csv --output features.csv")
    assert done.status == 0
    table, events = (json.loads(bench(f"{RUN} {e}").out) for e in ("", "--encoder lstm"))
    assert (table["dataset"]["inputs"], events["dataset"]["inputs"]) == ("table", "events")
    assert table["leakage"]["student"]["low"] > table["leakage"]["student"]["chance"]
    again = RUN.replace("course", "mooc-all --set source=features.csv")
    assert json.loads(bench(again).out)["dataset"]["sha256"] == table["dataset"]["sha256"]


def test_a_log_without_answers_serves_for_re_identification(bench, history):
    out = bench(IMPORT, wrap=True).out
    assert "--problems" in out
    assert_fits(out)
    record = json.loads(bench(RUN).out)
    assert "cfa" not in record["utility"]
    assert "student" in record["leakage"]
    assert "re-identification" in record["notes"][-1]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("data import log --format xapi --name course", "--format edx"),
        ("data import log --format edz --name course", "'edx'"),
        ("data import log absent --format edx --name course", "absent"),
        ("data import empty --format edx --name course", "empty, line 1"),
        ("data import log --format edx --name ../course", "../course"),
        ("data import log --format edx --name mooc", "mooc"),
        (f"{IMPORT} --output log", "log"),
        (f"{IMPORT} --output log/features.csv", "log/features.csv"),
        (f"{IMPORT} --videos problems.csv", "length"),
    ],
)
def test_a_failed_import_leaves_the_earlier_dataset_whole(bench, history, home, line, named):
    (home / "empty").touch()
    bench(f"{IMPORT} --problems problems.csv")
    before = course_path("course").read_bytes()
    log = (home / "log").read_bytes()
    done = bench(line)
    assert (done.status, done.out) == (2, "")
    assert named in done.err
    assert [path.read_bytes() for path in (home / "cache/imported").iterdir()] == [before]
    assert (home / "log").read_bytes() == log


def test_a_videos_name_stays_text_in_the_feature_table(bench, home):
    (home / "log").write_text(json.dumps(edx_line("play_video", 0, id="=1+1")))
    bench(f"{IMPORT} --output features.csv")
    assert (home / "features.csv").read_text().splitlines()[1].startswith("0,'=1+1,")


def test_format_1_opens_whole():
    course = load_course(FIXTURE)
    assert (course.student.tolist(), course.correct.tolist()) == ([0, 1], [1, 0])
    assert course.clicks.tokens.tolist() == [0, 1, 0, 1, 2]
    np.testing.assert_allclose(course.clicks.values[-1], [1_600_000_025, 0.5, 16 / 300, 0, 2])
    np.testing.assert_allclose(course.features[:, 1], [8 / 300, 16 / 300], atol=1e-9)


def test_a_damaged_or_newer_import_is_named(bench, home):
    path = course_path("course")
    path.parent.mkdir(parents=True)
    content = FIXTURE.read_bytes()
    path.write_bytes(content[:-20])
    damaged = bench(RUN)
    path.write_bytes(content.replace(b'format\\": 1', b'format\\": 7'))
    newer = bench(RUN)
    for done in (damaged, newer):
        assert done.status == 2
        assert str(path) in done.err
    assert "format 7" in newer.err


def test_a_stray_file_among_the_imports_is_not_a_dataset(bench, home):
    path = course_path("course")
    path.parent.mkdir(parents=True)
    shutil.copy(FIXTURE, path.with_name("_backup.safetensors"))
    done = bench("data list")
    assert done.status == 0
    assert "_backup" not in done.out
